/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs, as verbs shows them. */
#ifndef VERBS_QP_H
#define VERBS_QP_H

#include "control/qp_number.h"
#include "verbs/device.h"
#include "verbs/section.h"

struct verbs_qp {
	union {
		struct ibv_qp verbs;
		struct ibv_qp_ex extended;
	};
	struct numbered_endpoint numbered;
	struct builder *builder; /* NULL unless it is extended */
	struct section building;
};

static inline struct verbs_qp *verbs_qp_of(struct ibv_qp *qp)
{
	return CONTAINER_OF(qp, struct verbs_qp, verbs);
}

static inline struct endpoint *endpoint_of(struct ibv_qp *qp)
{
	return &verbs_qp_of(qp)->numbered.endpoint;
}

/* For the device's operations. */
struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int verbs_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int verbs_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

#endif
