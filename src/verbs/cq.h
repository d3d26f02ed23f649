/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues and their channels. */
#ifndef VERBS_CQ_H
#define VERBS_CQ_H

#include <stdbool.h>

#include "verbs/device.h"

/* What every queue begins with. */
struct cq_cursor {
	union {
		struct ibv_cq verbs;
		struct ibv_cq_ex extended;
	};
	pthread_mutex_t mutex; /* held from ibv_start_poll() to ibv_end_poll() */
	struct ibv_wc current;
};

/* For the device's operations. */
struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *out);
int cq_request_notify(struct ibv_cq *verbs, int solicited_only);

/*
 * Returns how many completions the queue has ever had, with this one. Or 0 if it is full; polls
 * then fail once it has been drained.
 */
uint64_t cq_push(struct ibv_cq *verbs, const struct ibv_wc *completion, bool solicited);

/* Takes a QP's completions out. */
void cq_purge(struct ibv_cq *verbs, uint32_t qp_num);

/* How many have ever been polled or purged. */
uint64_t cq_polled(struct ibv_cq *verbs);

/* A queue cannot be destroyed while it is held. */
void cq_hold(struct ibv_cq *verbs);
void cq_release(struct ibv_cq *verbs);

#endif
