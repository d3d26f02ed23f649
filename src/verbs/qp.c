/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, resetting and destroying QPs. */
#include "verbs/qp.h"

#include <stdlib.h>

#include "common/util.h"
#include "control/link.h"
#include "control/qp_number.h"
#include "events/async.h"
#include "verbs/builder.h"
#include "verbs/cq.h"
#include "verbs/memory.h"
#include "verbs/srq.h"

enum {
	MIN_INLINE = 64, /* it costs little, and some programs keep what they are offered */
};

struct qp *qp_of(struct ibv_qp *verbs)
{
	return CONTAINER_OF(verbs, struct qp, verbs);
}

void qp_put(struct qp *qp)
{
	if (--qp->references > 0)
		return;
	free(qp->builder);
	free(qp->withheld.completions);
	free(qp);
}

static int init_conn(const struct qp *qp, struct conn *conn)
{
	struct ibv_srq *const srq = qp->verbs.srq;
	const struct rdmap_config config = {
		.regions = &memory_regions,
		.domain = qp->verbs.pd,
		.send_depth = qp->cap.max_send_wr,
		.receive_depth = srq ? 1 : qp->cap.max_recv_wr,
		.max_send_sge = qp->cap.max_send_sge,
		.max_receive_sge = srq ? srq_max_sge(srq) : qp->cap.max_recv_sge,
		.max_inline = qp->cap.max_inline_data,
		.complete = qp_complete,
		.context = (void *)qp,
		.shared_domain = srq ? srq->pd : NULL,
		.refill = srq ? srq_refill : NULL,
	};

	return conn_init(conn, &config);
}

static int check_init_attr(const struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap *const cap = &attr->cap;

	if (attr->qp_type != IBV_QPT_RC)
		return EOPNOTSUPP;
	if (!attr->send_cq || !attr->recv_cq || cap->max_send_wr > DEVICE_MAX_WR ||
	    cap->max_send_sge > RDMAP_MAX_SGE || cap->max_inline_data > DEVICE_MAX_INLINE)
		return EINVAL;
	return attr->srq || (cap->max_recv_wr <= DEVICE_MAX_WR &&
	                     cap->max_recv_sge <= RDMAP_MAX_SGE)
	               ? 0
	               : EINVAL;
}

static void init_qp(struct qp *qp, struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	qp->verbs = (struct ibv_qp){ .context = pd->context,
		                     .qp_context = attr->qp_context,
		                     .pd = pd,
		                     .send_cq = attr->send_cq,
		                     .recv_cq = attr->recv_cq,
		                     .srq = attr->srq,
		                     .state = IBV_QPS_RESET,
		                     .qp_type = IBV_QPT_RC };
	/* An RNIC's QP starts out ready for receives, though only a query says so. */
	qp->attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .path_mtu = IBV_MTU_4096 };
	qp->references = 1;
	qp->cap = (struct ibv_qp_cap){
		.max_send_wr = attr->cap.max_send_wr,
		.max_recv_wr = attr->srq ? 0 : attr->cap.max_recv_wr,
		.max_send_sge = MAX(attr->cap.max_send_sge, 1U),
		.max_recv_sge = attr->srq ? 0 : MAX(attr->cap.max_recv_sge, 1U),
		.max_inline_data = MAX(attr->cap.max_inline_data, (uint32_t)MIN_INLINE),
	};
	qp->signal_all = attr->sq_sig_all;
	lock_init(&qp->lock);
}

/* Returns 0 or an errno. */
static int equip(struct qp *qp, bool extended)
{
	if ((extended && !builder_equip(qp)) || init_conn(qp, &qp->conn) != 0)
		return ENOMEM;
	lock_take(&link_lock);

	const int error = -qp_number_give(qp);
	lock_release(&link_lock);
	if (error)
		conn_destroy(&qp->conn);
	return error;
}

static struct ibv_qp *create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, bool extended)
{
	int error = check_init_attr(attr);

	if (error)
		return fail_null(error);

	struct qp *const qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	init_qp(qp, pd, attr);
	error = equip(qp, extended);
	if (error) {
		qp_put(qp);
		return fail_null(error);
	}
	pd_hold(pd);
	cq_hold(attr->send_cq);
	cq_hold(attr->recv_cq);
	if (attr->srq)
		srq_attach(qp);
	attr->cap = qp->cap;
	return &qp->verbs;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	return create(pd, qp_init_attr, false);
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
	                       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	const bool extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

	if ((attr->comp_mask & ~known) || attr->qp_type != IBV_QPT_RC ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags) ||
	    (extended && !builder_can(attr->send_ops_flags)))
		return fail_null(EOPNOTSUPP);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD))
		return fail_null(EINVAL);
	/* The extended struct begins with the plain one. */
	return create(attr->pd, (struct ibv_qp_init_attr *)attr, extended);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct qp *const self = qp_of(qp);

	lock_take(&link_lock);
	qp_number_take_back(self);
	lock_release(&link_lock);

	lock_take(&self->lock);
	self->discarding = true;
	qp_drop_conn(self);
	qp_leave(self);

	async_forget(qp->context, qp);
	if (qp->srq)
		srq_detach(self);
	cq_release(qp->send_cq);
	cq_release(qp->recv_cq);
	pd_release(qp->pd);
	qp_put(self);
	return 0;
}

int qp_reset(struct qp *qp)
{
	struct conn fresh;

	if (init_conn(qp, &fresh) != 0)
		return ENOMEM;
	qp->discarding = true; /* a reset discards work, where an error would flush it */
	qp_drop_conn(qp);
	qp->discarding = false;
	cq_purge(qp->verbs.send_cq, qp->verbs.qp_num);
	cq_purge(qp->verbs.recv_cq, qp->verbs.qp_num);
	qp->conn = fresh;
	qp->attr.qp_state = IBV_QPS_RESET;
	qp->by_hand = qp->announced_peer = qp->announced_end = qp->wants_drained_event = false;
	return 0;
}
