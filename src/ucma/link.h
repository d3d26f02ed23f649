/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * rdma_cm ids as users of the link: the daemon's events, and a QP's changes of state, become
 * rdma_cm's. Everything here needs the link's lock.
 */
#ifndef UCMA_LINK_H
#define UCMA_LINK_H

#include "ucma/id.h"

/* Returns an id that has no handle yet, or NULL. */
struct ucma_id *ucma_create(struct ucma_channel *channel, enum iwcm_service service);

/* Gives it a handle and passes its options on, unless it has one. 0 or a negative errno. */
int ucma_link_add(struct ucma_id *id);

/* Destroys an id here and in the daemon, with its events and the requests among them. */
void ucma_destroy(struct ucma_id *id);

/* Reports the QP's state to the daemon, and raises the events that were waiting for it. */
void ucma_link_sync(struct ucma_id *id);

/* The initiator has taken CONNECT_RESPONSE, and its QP is ready. 0 or a negative errno. */
int ucma_link_establish(struct ucma_id *id);

/* Gives its QP up, if it has one. */
void ucma_release_qp(struct ucma_id *id);

#endif
