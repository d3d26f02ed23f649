/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one link to the daemon, whose events become rdma_cm's on the progress thread.
 * Everything here needs ucma_lock, except ucma_link_on_qp_news().
 */
#ifndef VERBS_UCMA_LINK_H
#define VERBS_UCMA_LINK_H

#include "verbs/ucma_id.h"

/* Good whenever some id has a handle. */
struct iwcm_channel *ucma_link(void);

/* Gives the id a handle, linking first if need be. Returns 0 or a negative errno. */
int ucma_link_add(struct ucma_id *id);

/* Destroys an id here and in the daemon, with its events and the requests among them. */
void ucma_destroy(struct ucma_id *id);

/* Passes the QP's news on to the daemon, and raises the events that were waiting for them. */
void ucma_link_sync(struct ucma_id *id);
qp_observer ucma_link_on_qp_news;

#endif
