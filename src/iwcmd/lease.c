/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/lease.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"

enum {
	/* Without the first, since QPs 0 and 1 are special to programs. */
	BLOCK_COUNT = IWCM_QP_NUM_LIMIT / IWCM_QP_LEASE_LEN - 1,
};

struct lease *lease_of(const struct daemon *daemon, uint32_t qp_num)
{
	const uint32_t first = qp_num - qp_num % IWCM_QP_LEASE_LEN;
	struct lease *lease;

	HASH_FIND(hh, daemon->leases, &first, sizeof(first), lease);
	return lease;
}

/*
 * Blocks go round, so that a dead QP's number is not soon another's. Where the round starts differs
 * with each daemon, so that clients of the one before it are likely to find their blocks free.
 */
static uint32_t free_block(struct daemon *daemon)
{
	uint32_t first;

	do {
		const uint64_t turn = daemon->started_ns / NS_PER_US + daemon->lease_turns++;

		first = (uint32_t)(turn % BLOCK_COUNT + 1) * IWCM_QP_LEASE_LEN;
	} while (lease_of(daemon, first));
	return first;
}

int lease_take(struct link *link, uint32_t *first)
{
	struct daemon *const daemon = link->daemon;

	if (*first % IWCM_QP_LEASE_LEN != 0 || *first >= IWCM_QP_NUM_LIMIT)
		return -EINVAL;
	if (lease_of(daemon, *first))
		return -EADDRINUSE;
	if (user_is_at_limit(link->user, HOLDING_LEASES)) {
		user_note_refusal(link->user, IWCM_REASON_TOO_MANY_LEASES);
		return -EDQUOT;
	}
	if (HASH_COUNT(daemon->leases) == BLOCK_COUNT)
		return -ENOSPC;

	struct lease *const lease = calloc(1, sizeof(*lease));
	if (!lease)
		return -ENOMEM;
	lease->first = *first ? *first : free_block(daemon);
	lease->link = link;
	HASH_ADD(hh, daemon->leases, first, sizeof(lease->first), lease);
	if (!HASH_ADDED(lease->hh)) {
		free(lease);
		return -ENOMEM;
	}
	SLIST_INSERT_HEAD(&link->leases, lease, siblings);
	link->user->held[HOLDING_LEASES]++;
	*first = lease->first;
	return 0;
}

void leases_release(struct link *link)
{
	while (!SLIST_EMPTY(&link->leases)) {
		struct lease *const lease = SLIST_FIRST(&link->leases);

		assert(link->daemon->leases);
		SLIST_REMOVE_HEAD(&link->leases, siblings);
		link->user->held[HOLDING_LEASES]--;
		HASH_DEL(link->daemon->leases, lease);
		free(lease);
	}
}
