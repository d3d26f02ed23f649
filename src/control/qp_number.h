/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's QPs by number, out of blocks leased from the daemon. It needs the link's lock. */
#ifndef CONTROL_QP_NUMBER_H
#define CONTROL_QP_NUMBER_H

#include "common/hash.h"
#include "engine/endpoint.h"

struct numbered_endpoint {
	struct endpoint endpoint;
	UT_hash_handle hh;
};

/* Sets endpoint.qp.number. Returns 0 or a negative errno. */
int qp_number_give(struct numbered_endpoint *qp);
void qp_number_take_back(struct numbered_endpoint *qp);

/* NULL if there is none. */
struct endpoint *qp_number_find(uint32_t number);

/* Links if need be, and leases the same blocks on a new link. 0 or a negative errno. */
int qp_numbers_renew(void);

#endif
