/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory windows: keys for peers alone, which a QP binds to part of a region and takes away again.
 * One of type 1 serves its whole protection domain. One of type 2 serves the QP that has bound it,
 * and only that can invalidate it. The high bits of a key name the window, and each bind chooses
 * the low ones, its tag.
 *
 * Adding and removing are changes to the table, as in region.h. The other calls may come from any
 * thread that the table's quiesce would wait for, and they never wait themselves.
 */
#ifndef CORE_WINDOW_H
#define CORE_WINDOW_H

#include "core/region.h"

enum {
	WINDOW_MAX = KEY_TABLE_MAX,
};

/* The QP on whose behalf a call is made. Calls for one must be serialised. */
struct window_user {
	const struct region_table *table;
	const void *pd;
	/* How many of type 2 it has bound, counting those that were removed in that state. */
	uint64_t bound;
};

/* What a bind asks for. It has no pointer, since the region may go while the request waits. */
struct window_request {
	uint64_t address; /* as the region counts them */
	uint64_t len;     /* 0 unbinds one of type 1 */
	uint32_t region_key;
	unsigned int access; /* enum ibv_access_flags */
};

/* The rights that its region must have. */
static inline unsigned int window_needs(const struct window_request *request)
{
	const bool writes = request->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

	return IBV_ACCESS_MW_BIND | (writes ? IBV_ACCESS_LOCAL_WRITE : 0U);
}

enum bind_outcome {
	BIND_REFUSED, /* nothing has changed */
	BIND_DONE,
	/* Other threads may go on using the earlier binding until the table's quiesce returns. */
	BIND_DONE_AFTER_QUIESCE,
};

/* Adds one that is unbound. Returns as region_add() does. */
int window_add(struct region_table *table, uint32_t key, const void *pd, enum ibv_mw_type type);

/* Any tag will do. Returns once no QP can touch memory through it any more. */
void window_remove(struct region_table *table, uint32_t key);

/* The key that a window has once it is bound with another's tag. */
static inline uint32_t window_retag(uint32_t key, uint32_t tagged)
{
	return (key & ~(uint32_t)KEY_TAG_MASK) | (tagged & KEY_TAG_MASK);
}

/* key is the one that the window is to have. */
enum bind_outcome window_bind(struct window_user *user, uint32_t key,
                              const struct window_request *request);

/* Both are for type 2, and return false if the key is not the user's to invalidate. */
bool window_invalidate_for_peer(struct window_user *user, uint32_t key);
bool window_invalidate(struct window_user *user, uint32_t key); /* it may be unbound already */

/* Invalidates all that the user has bound of type 2. If there is any, it searches the table. */
void window_invalidate_all(struct window_user *user);

/* Like region_map_for_peer(). */
enum region_verdict window_map(const struct window_user *user, const struct ibv_sge *range,
                               unsigned int right, uint8_t **memory);

#endif
