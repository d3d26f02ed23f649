/* SPDX-License-Identifier: BSD-2-Clause */
/* Changing and querying a QP. */
#include <string.h>

#include "common/util.h"
#include "control/by_hand.h"
#include "control/verbose.h"
#include "verbs/memory.h"

enum {
	ACK_TIMEOUT_UNIT_NS = 4096,
	MAX_ACK_TIMEOUT = 31,
	MAX_RETRY_COUNT = 7,
	MIN_PATIENCE_MS = 1000, /* finding a peer takes us longer than a card, on a busy machine */
};

/* What InfiniBand demands, so that what passes here passes there. */
enum {
	NEEDED_FOR_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
	                 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	NEEDED_FOR_RTS = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	                 IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
};

static enum ibv_qp_state current_state(const struct qp *qp)
{
	if (conn_has_ended(&qp->conn))
		return IBV_QPS_ERR;
	return qp->conn.closing ? IBV_QPS_SQD : qp->attr.qp_state;
}

static int change_for_rdma_cm(struct qp *qp, enum ibv_qp_state state)
{
	/* This is how librdmacm asks an RNIC for a graceful close. */
	if (state == IBV_QPS_SQD) {
		qp_close_locked(qp);
		return 0;
	}
	/* It walks an initiator through the others after the connection is already up. */
	if (qp->conn.transport)
		return 0;
	if (conn_has_ended(&qp->conn) ||
	    (qp->attr.qp_state == IBV_QPS_RESET && state != IBV_QPS_INIT))
		return EINVAL;
	qp->attr.qp_state = state;
	return 0;
}

static int change_by_hand(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const enum ibv_qp_state from = current_state(qp);
	const enum ibv_qp_state to = attr->qp_state;
	const bool starts = from == IBV_QPS_RTR && to == IBV_QPS_RTS &&
	                    (mask & NEEDED_FOR_RTS) == NEEDED_FOR_RTS;
	const bool stays = (from == IBV_QPS_RTS || from == IBV_QPS_SQD) &&
	                   (to == IBV_QPS_RTS || to == IBV_QPS_SQD);

	if (!starts && !stays)
		return EINVAL;
	if (to == IBV_QPS_SQD)
		rdmap_close_sends(&qp->conn.stream);
	else
		rdmap_open_sends(&qp->conn.stream);
	qp->wants_drained_event = to == IBV_QPS_SQD && (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) &&
	                          attr->en_sqd_async_notify;
	qp->attr.qp_state = to;
	return 0;
}

static int change_state(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	switch (attr->qp_state) {
	case IBV_QPS_RESET:
		return qp_reset(qp);
	case IBV_QPS_INIT:
	case IBV_QPS_RTR:
	case IBV_QPS_RTS:
	case IBV_QPS_SQD:
		return qp->by_hand ? change_by_hand(qp, attr, mask)
		                   : change_for_rdma_cm(qp, attr->qp_state);
	case IBV_QPS_ERR:
		qp_abort_locked(qp);
		return 0;
	default:
		return EINVAL;
	}
}

/* Most of these mean nothing to us, but programs read them back. */
static void remember(struct ibv_qp_attr *kept, const struct ibv_qp_attr *attr, int mask)
{
#define FIELD(bit, name)                                                                           \
	{                                                                                          \
		bit, offsetof(struct ibv_qp_attr, name), sizeof(attr->name)                        \
	}
	static const struct {
		enum ibv_qp_attr_mask bit;
		size_t offset;
		size_t len;
	} fields[] = {
		FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
		FIELD(IBV_QP_AV, ah_attr),
		FIELD(IBV_QP_PATH_MTU, path_mtu),
		FIELD(IBV_QP_TIMEOUT, timeout),
		FIELD(IBV_QP_RETRY_CNT, retry_cnt),
		FIELD(IBV_QP_RNR_RETRY, rnr_retry),
		FIELD(IBV_QP_RQ_PSN, rq_psn),
		FIELD(IBV_QP_SQ_PSN, sq_psn),
		FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
		FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
		FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	};
#undef FIELD

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		if (mask & (int)fields[i].bit)
			memcpy((uint8_t *)kept + fields[i].offset,
			       (const uint8_t *)attr + fields[i].offset, fields[i].len);
	}
}

/* As on InfiniBand, a time-out of 0 is for ever. */
static uint64_t patience_of(const struct ibv_qp_attr *attr)
{
	const uint64_t per_try_ns = (uint64_t)ACK_TIMEOUT_UNIT_NS << attr->timeout;

	return attr->timeout == 0
	               ? NEVER
	               : MAX(per_try_ns * (attr->retry_cnt + 1U), MIN_PATIENCE_MS * NS_PER_MS);
}

static bool is_out_of_range(const struct ibv_qp_attr *attr, int mask)
{
	return ((mask & IBV_QP_PORT) && attr->port_num != DEVICE_PORT) ||
	       ((mask & IBV_QP_PKEY_INDEX) && attr->pkey_index != 0) ||
	       ((mask & IBV_QP_TIMEOUT) && attr->timeout > MAX_ACK_TIMEOUT) ||
	       ((mask & IBV_QP_RETRY_CNT) && attr->retry_cnt > MAX_RETRY_COUNT) ||
	       ((mask & IBV_QP_MAX_QP_RD_ATOMIC) && attr->max_rd_atomic > DEVICE_MAX_READS) ||
	       ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) &&
	        attr->max_dest_rd_atomic > DEVICE_MAX_READS) ||
	       ((mask & IBV_QP_DEST_QPN) && attr->dest_qp_num >= IWCM_QP_NUM_LIMIT);
}

static int check(const struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	if (mask & (IBV_QP_CAP | IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT))
		return EOPNOTSUPP;
	if (is_out_of_range(attr, mask))
		return EINVAL;
	if ((mask & IBV_QP_AV) && attr->ah_attr.is_global &&
	    !device_is_here(&attr->ah_attr.grh.dgid)) {
		warn_of_other_host(qp->verbs.qp_num, attr->ah_attr.grh.dgid.raw);
		return EOPNOTSUPP;
	}
	return 0;
}

/* Naming a peer on the way from INIT to RTR is what connects a QP by hand. */
static int connect_by_hand(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	lock_take(&qp->lock);

	const bool ready = (mask & NEEDED_FOR_RTR) == NEEDED_FOR_RTR &&
	                   attr->qp_state == IBV_QPS_RTR && current_state(qp) == IBV_QPS_INIT &&
	                   !qp->claim.observer;
	if (ready) {
		remember(&qp->attr, attr, mask);
		qp->conn.stream.peer_rights = memory_rights(qp->attr.qp_access_flags);
		qp->attr.qp_state = IBV_QPS_RTR;
		qp->by_hand = true;
	}
	lock_release(&qp->lock);
	if (!ready)
		return EINVAL;
	pd_forgive_regions(qp->verbs.pd);

	const int error = -by_hand_connect(qp, attr->dest_qp_num);
	lock_take(&qp->lock);
	if (error) {
		qp->attr.qp_state = IBV_QPS_INIT;
		qp->by_hand = false;
	}
	qp->verbs.state = current_state(qp);
	lock_release(&qp->lock);
	return error;
}

static int change(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	lock_take(&qp->lock);

	const int error = mask & IBV_QP_STATE ? change_state(qp, attr, mask) : 0;
	if (!error)
		remember(&qp->attr, attr, mask);
	if (!error && qp->by_hand) {
		qp->conn.stream.peer_rights = memory_rights(qp->attr.qp_access_flags);
		qp->conn.patience_ns = patience_of(&qp->attr);
		conn_send(&qp->conn);
	}
	qp->verbs.state = current_state(qp);
	qp_leave(qp);
	return error;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct qp *const self = qp_of(qp);
	int error = check(self, attr, attr_mask);

	if (!error)
		error = (attr_mask & IBV_QP_DEST_QPN ? connect_by_hand : change)(self, attr,
		                                                                 attr_mask);
	return error ? fail_code(error) : 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
	struct qp *const self = qp_of(qp);

	lock_take(&self->lock);
	*attr = self->attr;
	attr->qp_state = attr->cur_qp_state = qp->state = current_state(self);
	attr->sq_draining = qp->state == IBV_QPS_SQD && rdmap_has_sends(&self->conn.stream);
	if (!self->by_hand && self->conn.transport) {
		attr->max_rd_atomic = (uint8_t)self->conn.stream.terms.ord;
		attr->max_dest_rd_atomic = (uint8_t)self->conn.stream.terms.ird;
	}
	lock_release(&self->lock);
	attr->cap = self->cap;
	attr->port_num = DEVICE_PORT;
	*init_attr = (struct ibv_qp_init_attr){ .qp_context = qp->qp_context,
		                                .send_cq = qp->send_cq,
		                                .recv_cq = qp->recv_cq,
		                                .srq = qp->srq,
		                                .cap = self->cap,
		                                .qp_type = IBV_QPT_RC,
		                                .sq_sig_all = self->signal_all };
	return 0;
}
