/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registered memory, by key. Every byte that a QP touches goes through region_map().
 *
 * Looking a key up takes no lock, and may happen on any thread. Calls that change the table must be
 * serialised. They publish the change, and then wait out those who may have seen the old state.
 */
#ifndef CORE_REGION_H
#define CORE_REGION_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
	REGION_MAX = 1 << 17,
	REGION_REMOTE_ACCESS =
		IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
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
	const void *pd;
	uint8_t *memory;
	uint64_t address; /* what requests call its first byte */
	uint64_t len;
	unsigned int access; /* enum ibv_access_flags */
};

struct region {
	struct region_spec spec;
	uint32_t key;
	atomic_bool invalidated;
	/* Which peer used it last, and when. The count of region_new_peer() serves as the clock. */
	_Atomic uint64_t last_peer;
	_Atomic uint64_t last_use;
	_Atomic uint64_t last_use_by_another;
};

/* A key's low bits are its slot. At most half are in use, so a random key soon finds a free one. */
struct region_slots {
	uint32_t mask;
	struct region *_Atomic at[];
};

/* Starts as zero, but for quiesce. */
struct region_table {
	struct region_slots *_Atomic slots;
	uint32_t count;
	/* Returns once all who were using a key have finished. NULL if there is only one thread. */
	void (*quiesce)(void);
};

/* Returns 0, ENOMEM, or EEXIST if this key will not do and the caller should draw another. */
int region_add(struct region_table *table, uint32_t key, const struct region_spec *spec);

/*
 * Gives a registered key a new meaning, which also undoes an invalidation. At every moment the key
 * has the old one or the new one. Returns 0 once the old one is out of use, or ENOMEM.
 */
int region_replace(struct region_table *table, uint32_t key, const struct region_spec *spec);

/* Returns once no QP can touch the memory any more. */
void region_remove(struct region_table *table, uint32_t key);

/* A number for the peer of a new connection, higher than all before. */
uint64_t region_new_peer(void);

/* The region of a key, or NULL. */
static inline struct region *region_find(const struct region_table *table, uint32_t key)
{
	struct region_slots *const slots = table->slots;
	struct region *const region = slots ? slots->at[key & slots->mask] : NULL;

	return region && region->key == key ? region : NULL;
}

/*
 * Checks an access to a range, and finds its memory. region may be NULL. right is 0 for a local
 * read. The memory may be used only for as long as the table's quiesce would wait.
 */
static inline enum region_verdict region_map(const struct region *region, const void *pd,
                                             const struct ibv_sge *range, unsigned int right,
                                             uint8_t **memory)
{
	if (!region)
		return REGION_BAD_KEY;

	const struct region_spec *const spec = &region->spec;
	if (spec->pd != pd)
		return REGION_FOREIGN;
	if ((spec->access & right) != right)
		return REGION_NO_RIGHT;
	if (range->length > UINT64_MAX - range->addr)
		return REGION_WRAP;
	if (range->addr < spec->address || range->length > spec->len ||
	    range->addr - spec->address > spec->len - range->length)
		return REGION_OUT_OF_BOUNDS;
	*memory = spec->memory + (range->addr - spec->address);
	return REGION_GRANTED;
}

/* The same for a peer, whose rkey is in range->lkey. It remembers who has used the key. */
enum region_verdict region_map_for_peer(const struct region_table *table, const void *pd,
                                        uint64_t peer, const struct ibv_sge *range,
                                        unsigned int right, uint8_t **memory);

/*
 * Takes a key away from all peers, at the word of one. Returns false if peers have no right to it,
 * or if another has used it since this one came: RFC 5040 lets no peer invalidate what is shared.
 */
bool region_invalidate(const struct region_table *table, const void *pd, uint64_t peer,
                       uint32_t key);

#endif
