/* SPDX-License-Identifier: BSD-2-Clause */
/* QP numbers, which go to links in blocks, so that making a QP seldom needs the daemon. */
#ifndef IWCMD_CLIENTS_LEASE_H
#define IWCMD_CLIENTS_LEASE_H

#include "iwcmd/clients/link.h"

struct lease {
	uint32_t first;
	struct link *link;
	uint64_t listener_number; /* of the id that listens for its QPs. It may be gone */
	/* For each number, the id that last asked to be connected by hand. It may be gone. */
	uint64_t id_numbers[IWCM_QP_LEASE_LEN];
	SLIST_ENTRY(lease) siblings;
	UT_hash_handle hh;
};

/* Takes the block at *first or, if that is 0, sets it to a free one. 0 or a negative errno. */
int lease_take(struct link *link, uint32_t *first);

/* The lease that a QP number is in, or NULL. */
struct lease *lease_of(const struct clients *clients, uint32_t qp_num);

/* Ends all of the link's leases. */
void leases_release(struct link *link);

#endif
