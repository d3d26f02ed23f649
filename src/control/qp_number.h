/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's QPs by number. A number is an address: a TCP port that the process has bound, and
 * an index. So the kernel keeps numbers unique on a host, and a lease from the daemon does so among
 * the network namespaces that share that. Everything here needs the link's lock.
 */
#ifndef CONTROL_QP_NUMBER_H
#define CONTROL_QP_NUMBER_H

#include "common/hash.h"
#include "engine/endpoint.h"

struct numbered_endpoint {
	struct endpoint endpoint;
	struct answerer *answerer; /* see control/request.h */
	UT_hash_handle hh;
};

/* Sets endpoint.qp.number. Returns 0 or a negative errno. */
int qp_number_give(struct numbered_endpoint *qp);
void qp_number_take_back(struct numbered_endpoint *qp);

/* NULL if there is none. */
struct numbered_endpoint *qp_number_find(uint32_t number);

/* Any one, and through hh.next all the others. */
struct numbered_endpoint *qp_number_first(void);

/*
 * Listens at the port of this number, unless it does so already. Returns 0 or a negative errno:
 * -EADDRINUSE for a QP of our parent's, while that has the port.
 */
int qp_number_listen(uint32_t number, void (*on_request)(const struct iwcm_event *event));

#endif
