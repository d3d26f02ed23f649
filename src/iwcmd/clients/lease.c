/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/clients/lease.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

enum {
	/* The first block is left out, since QPs 0 and 1 are special to programs. */
	BLOCK_COUNT = IWCM_QP_NUM_LIMIT / IWCM_QP_LEASE_LEN - 1,
};

struct lease *lease_of(const struct clients *clients, uint32_t qp_num)
{
	const uint32_t first = qp_num - qp_num % IWCM_QP_LEASE_LEN;
	struct lease *lease;

	HASH_FIND(hh, clients->leases, &first, sizeof(first), lease);
	return lease;
}

/* Blocks are given out in rotation, so that a dead QP's number is not soon used again. */
static uint32_t free_block(struct clients *clients)
{
	uint32_t first;

	do {
		first = (uint32_t)(clients->next_lease++ % BLOCK_COUNT + 1) * IWCM_QP_LEASE_LEN;
	} while (lease_of(clients, first));
	return first;
}

int lease_take(struct link *link, uint32_t *first)
{
	struct clients *const clients = link->clients;

	if (*first % IWCM_QP_LEASE_LEN != 0 || *first >= IWCM_QP_NUM_LIMIT)
		return -EINVAL;
	if (lease_of(clients, *first))
		return -EADDRINUSE;
	if (user_is_at_limit(link->user, QUOTA_LEASES)) {
		user_note_refusal(link->user, IWCM_REASON_TOO_MANY_LEASES);
		return -EDQUOT;
	}
	if (HASH_COUNT(clients->leases) == BLOCK_COUNT)
		return -ENOSPC;

	struct lease *const lease = calloc(1, sizeof(*lease));
	if (!lease)
		return -ENOMEM;
	lease->first = *first ? *first : free_block(clients);
	lease->link = link;
	HASH_ADD(hh, clients->leases, first, sizeof(lease->first), lease);
	if (!HASH_ADDED(lease->hh)) {
		free(lease);
		return -ENOMEM;
	}
	SLIST_INSERT_HEAD(&link->leases, lease, siblings);
	link->user->held[QUOTA_LEASES]++;
	*first = lease->first;
	return 0;
}

void leases_release(struct link *link)
{
	while (!SLIST_EMPTY(&link->leases)) {
		struct lease *const lease = SLIST_FIRST(&link->leases);

		assert(link->clients->leases);
		SLIST_REMOVE_HEAD(&link->leases, siblings);
		link->user->held[QUOTA_LEASES]--;
		HASH_DEL(link->clients->leases, lease);
		free(lease);
	}
}
