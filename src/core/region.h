/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registered memory, by key. Every byte that a QP touches goes through region_map_spec().
 *
 * Looking a key up takes no lock, and may happen on any thread. Calls that change the table must be
 * serialised. They publish the change, and then wait out those who may have seen the old state.
 */
#ifndef CORE_REGION_H
#define CORE_REGION_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "core/key_table.h"

enum {
	REGION_MAX = KEY_TABLE_MAX,
	KEY_TAG_BITS = 8, /* the low ones of a window's key */
	KEY_TAG_MASK = (1 << KEY_TAG_BITS) - 1,
	REGION_REMOTE_ACCESS =
		IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

enum region_verdict {
	REGION_GRANTED,
	REGION_BAD_KEY,
	REGION_FOREIGN, /* of another protection domain, or a window of another QP */
	REGION_NO_RIGHT,
	REGION_WRAP,
	REGION_OUT_OF_BOUNDS,
};

struct region_spec {
	const void *pd;
	uint8_t *memory;
	uint64_t address; /* what requests call its first byte */
	uint64_t len;
	unsigned int access; /* enum ibv_access_flags */
};

struct region {
	struct keyed name;
	atomic_bool invalidated;
	struct region_spec spec;
	_Atomic uint32_t holds; /* by windows */
	/* Which peer used it last, and when. The count of region_new_peer() serves as the clock. */
	_Atomic uint64_t last_peer;
	_Atomic uint64_t last_use;
	_Atomic uint64_t last_use_by_another;
};

/* Starts as zero, but for the last two. No region has a key that a window could have. */
struct region_table {
	struct key_table regions;
	struct key_table windows; /* by their keys without the tag; see window.h */
	key_quiesce *quiesce;
	/* May be NULL. Takes a key back from the peers that check it by themselves. */
	void (*revoke)(uint32_t key);
};

/* Returns 0, ENOMEM, or EEXIST if this key will not do and the caller should draw another. */
int region_add(struct region_table *table, uint32_t key, const struct region_spec *spec);

/*
 * Gives a registered key a new meaning, which also undoes an invalidation. At every moment the key
 * has the old one or the new one. Returns 0 once the old one is out of use, ENOMEM, or EBUSY
 * if a window is bound to it.
 */
int region_replace(struct region_table *table, uint32_t key, const struct region_spec *spec);

/* Returns 0 once no QP can touch the memory any more, or EBUSY if a window is bound to it. */
int region_remove(struct region_table *table, uint32_t key);

/* For a window, on any thread. The first returns false if the region is invalid or is going. */
bool region_hold(struct region *region);
void region_release(struct region *region);

/* A number for the peer of a new connection, higher than all before. */
uint64_t region_new_peer(void);

/* The region of a key, or NULL. */
static inline struct region *region_find(const struct region_table *table, uint32_t key)
{
	return key_table_find(&table->regions, key);
}

static inline enum region_verdict region_check(const struct region_spec *spec, const void *pd,
                                               uint64_t start, uint64_t len, unsigned int rights)
{
	if (spec->pd != pd)
		return REGION_FOREIGN;
	if ((spec->access & rights) != rights)
		return REGION_NO_RIGHT;
	if (len > UINT64_MAX - start)
		return REGION_WRAP;
	if (start < spec->address || len > spec->len || start - spec->address > spec->len - len)
		return REGION_OUT_OF_BOUNDS;
	return REGION_GRANTED;
}

/*
 * Checks an access to a range, and finds its memory. right is 0 for a local read. The memory may be
 * used only for as long as the table's quiesce would wait.
 */
static inline enum region_verdict region_map_spec(const struct region_spec *spec, const void *pd,
                                                  const struct ibv_sge *range, unsigned int right,
                                                  uint8_t **memory)
{
	const enum region_verdict verdict =
		region_check(spec, pd, range->addr, range->length, right);

	if (verdict == REGION_GRANTED)
		*memory = spec->memory + (range->addr - spec->address);
	return verdict;
}

/* The same for a region, which may be NULL. */
static inline enum region_verdict region_map(const struct region *region, const void *pd,
                                             const struct ibv_sge *range, unsigned int right,
                                             uint8_t **memory)
{
	return region ? region_map_spec(&region->spec, pd, range, right, memory) : REGION_BAD_KEY;
}

/* The same for a peer, whose rkey is in range->lkey. It remembers who has used the key. */
enum region_verdict region_map_for_peer(const struct region_table *table, const void *pd,
                                        uint64_t peer, const struct ibv_sge *range,
                                        unsigned int right, uint8_t **memory);

/* Remembers that alone. */
void region_note_peer(struct region *region, uint64_t peer);

/*
 * Takes a key away from all peers, at the word of one. Returns false if peers have no right to it,
 * if a window is bound to it, or if another has used it since this one came: RFC 5040 lets no peer
 * invalidate what is shared.
 */
bool region_invalidate(const struct region_table *table, const void *pd, uint64_t peer,
                       uint32_t key);

#endif
