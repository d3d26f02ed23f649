/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, changing, querying and destroying QPs. */
#include "verbs/qp.h"

#include <stdlib.h>

#include "common/util.h"
#include "verbs/cq.h"
#include "verbs/memory.h"

enum {
	MIN_INLINE = 64, /* it costs little, and some programs keep what they are offered */
};

struct lock qp_table_lock = LOCK_INITIALIZER;
static struct qp *qps;
static uint32_t last_number;

struct qp *qp_of(struct ibv_qp *verbs)
{
	return CONTAINER_OF(verbs, struct qp, verbs);
}

static struct qp *look_up(uint32_t number)
{
	struct qp *qp;

	HASH_FIND(by_number, qps, &number, sizeof(number), qp);
	return qp;
}

struct qp *qp_find(uint32_t number)
{
	lock_take(&qp_table_lock);

	struct qp *const qp = look_up(number);
	if (qp)
		qp->references++;
	lock_release(&qp_table_lock);
	return qp;
}

void qp_put(struct qp *qp)
{
	if (--qp->references == 0)
		free(qp);
}

static bool give_number(struct qp *qp)
{
	lock_take(&qp_table_lock);
	do {
		last_number = last_number % DEVICE_MAX_QP_NUM + 1;
	} while (look_up(last_number));
	qp->verbs.qp_num = qp->verbs.handle = last_number;
	HASH_ADD(by_number, qps, verbs.qp_num, sizeof(uint32_t), qp);
	lock_release(&qp_table_lock);
	return HASH_ADDED(qp->by_number);
}

static int init_conn(const struct qp *qp, struct conn *conn)
{
	const struct rdmap_config config = {
		.regions = &memory_regions,
		.domain = qp->verbs.pd,
		.send_depth = qp->cap.max_send_wr,
		.receive_depth = qp->cap.max_recv_wr,
		.max_send_sge = qp->cap.max_send_sge,
		.max_receive_sge = qp->cap.max_recv_sge,
		.max_inline = qp->cap.max_inline_data,
		.complete = qp_complete,
		.context = (void *)qp,
	};

	return conn_init(conn, &config);
}

static int check_init_attr(const struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap *const cap = &attr->cap;

	if (attr->qp_type != IBV_QPT_RC || attr->srq)
		return EOPNOTSUPP;
	if (!attr->send_cq || !attr->recv_cq || cap->max_send_wr > DEVICE_MAX_WR ||
	    cap->max_recv_wr > DEVICE_MAX_WR || cap->max_send_sge > RDMAP_MAX_SGE ||
	    cap->max_recv_sge > RDMAP_MAX_SGE || cap->max_inline_data > DEVICE_MAX_INLINE)
		return EINVAL;
	return 0;
}

static struct qp *make_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	struct qp *const qp = calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	/* An RNIC's QP starts out ready for receives to be posted. */
	qp->verbs = (struct ibv_qp){ .context = pd->context,
		                     .qp_context = attr->qp_context,
		                     .pd = pd,
		                     .send_cq = attr->send_cq,
		                     .recv_cq = attr->recv_cq,
		                     .state = IBV_QPS_INIT,
		                     .qp_type = IBV_QPT_RC };
	qp->attr.qp_state = IBV_QPS_INIT;
	qp->references = 1;
	qp->cap = attr->cap;
	qp->cap.max_send_sge = MAX(qp->cap.max_send_sge, 1U);
	qp->cap.max_recv_sge = MAX(qp->cap.max_recv_sge, 1U);
	qp->cap.max_inline_data = MAX(qp->cap.max_inline_data, (uint32_t)MIN_INLINE);
	qp->signal_all = attr->sq_sig_all;
	lock_init(&qp->lock);
	if (init_conn(qp, &qp->conn) == 0) {
		if (give_number(qp))
			return qp;
		conn_destroy(&qp->conn);
	}
	free(qp);
	return NULL;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	const int error = check_init_attr(qp_init_attr);

	if (error)
		return fail_null(error);

	struct qp *const qp = make_qp(pd, qp_init_attr);
	if (!qp)
		return fail_null(ENOMEM);
	pd_hold(pd);
	cq_hold(qp->verbs.send_cq);
	cq_hold(qp->verbs.recv_cq);
	qp_init_attr->cap = qp->cap;
	return &qp->verbs;
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	const uint32_t harmless = attr->create_flags == 0 ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0;

	if ((attr->comp_mask & ~harmless) != IBV_QP_INIT_ATTR_PD)
		return fail_null(EOPNOTSUPP);
	/* The extended struct begins with the plain one. */
	return ibv_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct qp *const self = qp_of(qp);

	lock_take(&qp_table_lock);
	HASH_DELETE(by_number, qps, self);
	lock_release(&qp_table_lock);

	lock_take(&self->lock);
	self->discarding = true;
	qp_drop_conn(self);
	qp_leave(self);

	cq_release(qp->send_cq);
	cq_release(qp->recv_cq);
	pd_release(qp->pd);
	qp_put(self);
	return 0;
}

static int reset(struct qp *qp)
{
	struct conn fresh;

	if (init_conn(qp, &fresh) != 0)
		return ENOMEM;
	qp->discarding = true; /* a reset discards work, where an error would flush it */
	qp_drop_conn(qp);
	qp->discarding = false;
	qp->conn = fresh;
	qp->attr.qp_state = IBV_QPS_RESET;
	return 0;
}

static int change_state(struct qp *qp, enum ibv_qp_state state)
{
	switch (state) {
	case IBV_QPS_RESET:
		return reset(qp);
	case IBV_QPS_INIT:
	case IBV_QPS_RTR:
	case IBV_QPS_RTS:
		/* librdmacm walks an initiator through these after the connection is already up. */
		if (qp->conn.transport)
			return 0;
		if (conn_has_ended(&qp->conn))
			return EINVAL;
		qp->attr.qp_state = state;
		return 0;
	case IBV_QPS_SQD: /* how librdmacm asks an RNIC for a graceful close */
		qp_close_locked(qp);
		return 0;
	case IBV_QPS_ERR:
		conn_abort(&qp->conn);
		return 0;
	default:
		return EINVAL;
	}
}

static enum ibv_qp_state current_state(const struct qp *qp)
{
	if (conn_has_ended(&qp->conn))
		return IBV_QPS_ERR;
	return qp->conn.closing ? IBV_QPS_SQD : qp->attr.qp_state;
}

/* These mean nothing on TCP, but programs read them back. */
static void remember(struct ibv_qp_attr *kept, const struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_ACCESS_FLAGS)
		kept->qp_access_flags = attr->qp_access_flags;
	if (mask & IBV_QP_TIMEOUT)
		kept->timeout = attr->timeout;
	if (mask & IBV_QP_RETRY_CNT)
		kept->retry_cnt = attr->retry_cnt;
	if (mask & IBV_QP_RNR_RETRY)
		kept->rnr_retry = attr->rnr_retry;
	if (mask & IBV_QP_MIN_RNR_TIMER)
		kept->min_rnr_timer = attr->min_rnr_timer;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct qp *const self = qp_of(qp);

	if (attr_mask & (IBV_QP_DEST_QPN | IBV_QP_AV | IBV_QP_CAP))
		return fail_code(EOPNOTSUPP); /* only rdma_cm can connect an iWARP QP */
	if ((attr_mask & IBV_QP_PORT) && attr->port_num != DEVICE_PORT)
		return fail_code(EINVAL);
	lock_take(&self->lock);

	const int error = attr_mask & IBV_QP_STATE ? change_state(self, attr->qp_state) : 0;
	if (!error)
		remember(&self->attr, attr, attr_mask);
	qp->state = current_state(self);
	qp_leave(self);
	return error ? fail_code(error) : 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
	struct qp *const self = qp_of(qp);

	lock_take(&self->lock);
	*attr = self->attr;
	attr->qp_state = attr->cur_qp_state = qp->state = current_state(self);
	attr->max_rd_atomic = (uint8_t)self->conn.stream.terms.ord;
	attr->max_dest_rd_atomic = (uint8_t)self->conn.stream.terms.ird;
	lock_release(&self->lock);
	attr->cap = self->cap;
	attr->path_mtu = IBV_MTU_4096;
	attr->port_num = DEVICE_PORT;
	*init_attr = (struct ibv_qp_init_attr){ .qp_context = qp->qp_context,
		                                .send_cq = qp->send_cq,
		                                .recv_cq = qp->recv_cq,
		                                .cap = self->cap,
		                                .qp_type = IBV_QPT_RC,
		                                .sq_sig_all = self->signal_all };
	return 0;
}
