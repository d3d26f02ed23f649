/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registered memory, by key. Every byte that a stream touches goes through region_pin().
 *
 * Pinning takes no lock and may happen on any thread. Calls to region_add() and region_remove()
 * must be serialised. A region's record is recycled but never freed, so a racing pin can always
 * look.
 */
#ifndef RDMAP_REGION_H
#define RDMAP_REGION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	REGION_SLOTS = 1 << 18,
	REGION_MAX = REGION_SLOTS / 2, /* so that a random key soon finds a free slot */
};

enum region_rights {
	REGION_LOCAL_READ = 0,
	REGION_LOCAL_WRITE = 1 << 0,
	REGION_REMOTE_WRITE = 1 << 1,
	REGION_REMOTE_READ = 1 << 2,
	REGION_REMOTE_ATOMIC = 1 << 3,
	REGION_REMOTE_ALL = REGION_REMOTE_WRITE | REGION_REMOTE_READ | REGION_REMOTE_ATOMIC,
};

enum region_verdict {
	REGION_GRANTED,
	REGION_BAD_KEY,
	REGION_FOREIGN, /* of another protection domain */
	REGION_NO_RIGHT,
	REGION_WRAP,
	REGION_OUT_OF_BOUNDS,
};

struct region_spec {
	const void *domain;
	uint8_t *memory;
	uint64_t address; /* what requests call its first byte */
	uint64_t len;
	unsigned int rights; /* enum region_rights */
};

struct region {
	_Atomic uint32_t key; /* 0 while it is not registered */
	_Atomic uint32_t pins;
	/* A time is the number of the newest peer. */
	_Atomic uint64_t last_peer;
	_Atomic uint64_t last_use;
	_Atomic uint64_t last_use_by_another;
	atomic_bool invalidated;
	struct region_spec spec;
	struct region *next_spare;
};

/* Starts as all zero. */
struct region_table {
	struct region *_Atomic slots[REGION_SLOTS];
	struct region *spares;
	uint32_t count;
};

struct region_access {
	const void *domain;
	uint32_t key;
	uint64_t address;
	uint64_t len;
	enum region_rights right;
	uint64_t peer; /* who asks; 0 for our own work */
};

/* Returns 0, -ENOMEM, or -EEXIST if this key will not do and the caller should draw another. */
int region_add(struct region_table *table, uint32_t key, const struct region_spec *spec);

/* Returns once no stream can touch the memory any more. */
void region_remove(struct region_table *table, uint32_t key);

/* If granted, *memory is good until region_unpin(*region). Hold a pin briefly, and never asleep. */
enum region_verdict region_pin(const struct region_table *table, const struct region_access *access,
                               struct region **region, uint8_t **memory);
void region_unpin(struct region *region);

/* A number for the peer of a new stream, higher than all before. */
uint64_t region_new_peer(void);

/*
 * Takes a key away from all peers, at the word of one. Returns false if peers have no right to it,
 * or if another has used it since this one came: RFC 5040 lets no peer invalidate what is shared.
 */
bool region_invalidate(const struct region_table *table, const void *domain, uint32_t key,
                       uint64_t peer);

#endif
