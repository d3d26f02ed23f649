/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues, as verbs shows them. */
#ifndef VERBS_CQ_H
#define VERBS_CQ_H

#include "engine/engine.h"
#include "verbs/device.h"
#include "verbs/section.h"

struct verbs_cq {
	union {
		struct ibv_cq verbs;
		struct ibv_cq_ex extended;
	};
	struct engine_cq served;
	atomic_int users;
	_Atomic int64_t demand; /* the depths of their queues together */
	struct section polling; /* from ibv_start_poll() to ibv_end_poll() */
	struct ibv_wc current;
	struct ibv_pd *parent_domain; /* may be NULL */
};

static inline struct verbs_cq *verbs_cq_of(struct ibv_cq *cq)
{
	return CONTAINER_OF(cq, struct verbs_cq, verbs);
}

/* Like ibv_poll_cq(), for a caller that is in the polling section. */
int verbs_cq_take(struct verbs_cq *cq, int count, struct ibv_wc *out);

/* For the device's operations. */
struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int verbs_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *out);
int verbs_req_notify_cq(struct ibv_cq *cq, int solicited_only);

#endif
