/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, as verbs shows them. */
#ifndef VERBS_SRQ_H
#define VERBS_SRQ_H

#include "engine/endpoint.h"
#include "verbs/device.h"

struct verbs_srq {
	struct ibv_srq verbs;
	struct engine_member member;
	struct srq srq;
	atomic_int users;
	atomic_bool has_been_full;
};

static inline struct verbs_srq *verbs_srq_of(struct ibv_srq *srq)
{
	return CONTAINER_OF(srq, struct verbs_srq, verbs);
}

/* For the device's operations. */
int verbs_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

#endif
