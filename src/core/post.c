/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns work requests into WQEs. */
#include "core/datagram.h"
#include "core/roles.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

enum {
	RC = 1 << SERVICE_RC,
	CONNECTED = RC | 1 << SERVICE_UC,
	ALL = CONNECTED | 1 << SERVICE_UD,
};

/* clang-format off */
static const struct verb {
	uint8_t services; /* that have it */
	bool may_be_inline;
	enum ibv_wc_opcode opcode;
	enum attachment with;
} verbs[] = {
	[IBV_WR_SEND]                 = { ALL,       true,  IBV_WC_SEND,       WITH_NOTHING },
	[IBV_WR_SEND_WITH_IMM]        = { ALL,       true,  IBV_WC_SEND,       WITH_IMMEDIATE },
	[IBV_WR_SEND_WITH_INV]        = { CONNECTED, true,  IBV_WC_SEND,       WITH_INVALIDATE },
	[IBV_WR_RDMA_WRITE]           = { CONNECTED, true,  IBV_WC_RDMA_WRITE, WITH_NOTHING },
	[IBV_WR_RDMA_WRITE_WITH_IMM]  = { CONNECTED, true,  IBV_WC_RDMA_WRITE, WITH_IMMEDIATE },
	[IBV_WR_RDMA_READ]            = { RC,        false, IBV_WC_RDMA_READ,  WITH_NOTHING },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { RC,        false, IBV_WC_FETCH_ADD,  WITH_NOTHING },
	[IBV_WR_ATOMIC_CMP_AND_SWP]   = { RC,        false, IBV_WC_COMP_SWAP,  WITH_NOTHING },
};
/* clang-format on */

/* An RNIC has no state between receiving and sending, so by hand perftest posts from RTR on. */
static bool takes_sends(const struct qp *qp)
{
	if (qp->state >= QP_RTS)
		return qp->rules != RULES_UNCONNECTED || qp->state == QP_ERROR;
	return qp->state == QP_RTR && qp->rules >= RULES_INFINIBAND && !qp->config.is_roce;
}

static int check_send(const struct qp *qp, const struct ibv_send_wr *wr)
{
	if ((size_t)wr->opcode >= ARRAY_LEN(verbs) || !verbs[wr->opcode].services)
		return EOPNOTSUPP;
	if (!takes_sends(qp) || !(verbs[wr->opcode].services & 1U << qp->config.service))
		return EINVAL;
	if (qp->rules == RULES_DATAGRAM)
		return wr->wr.ud.ah ? 0 : EINVAL;
	/* iWARP has no such message. */
	if (wr->opcode == IBV_WR_SEND_WITH_IMM && !qp->peer_is_ours && qp->state != QP_ERROR)
		return EOPNOTSUPP;
	return 0;
}

static void copy_buffers(struct wqe *wqe, const struct ibv_send_wr *wr)
{
	uint8_t *to = (uint8_t *)wqe->sges;

	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *const sge = &wr->sg_list[i];

		if (!wqe->is_inline)
			wqe->sges[i] = *sge;
		else if (sge->length > 0)
			to = mempcpy(to, pointer_from(sge->addr), sge->length);
	}
}

static void copy_target(struct wqe *wqe, const struct ibv_send_wr *wr)
{
	if (wqe_is_atomic(wqe)) {
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->remote_address = wr->wr.atomic.remote_addr;
		wqe->compare = wr->wr.atomic.compare_add;
		wqe->operand = wqe->opcode == IBV_WC_FETCH_ADD ? wqe->compare : wr->wr.atomic.swap;
	} else {
		wqe->rkey = wr->wr.rdma.rkey;
		wqe->remote_address = wr->wr.rdma.remote_addr;
	}
}

static void copy_destination(struct wqe *wqe, const struct ibv_send_wr *wr)
{
	wqe->destination = CONTAINER_OF(wr->wr.ud.ah, struct address_handle, verbs)->destination;
	wqe->destination.qp_num = wr->wr.ud.remote_qpn;
	wqe->rkey = wr->wr.ud.remote_qkey;
}

static int post_send(struct qp *qp, const struct ibv_send_wr *wr)
{
	const int error = check_send(qp, wr);

	if (error)
		return error;

	const struct verb *const verb = &verbs[wr->opcode];
	const bool is_inline = (wr->send_flags & IBV_SEND_INLINE) && verb->may_be_inline;
	const bool is_atomic = verb->opcode == IBV_WC_FETCH_ADD || verb->opcode == IBV_WC_COMP_SWAP;
	const uint64_t len = wq_measure(&qp->sq, wr->sg_list, wr->num_sge);
	if (len > (is_inline ? qp->config.cap.max_inline_data : UINT32_MAX) ||
	    (is_atomic && len != ATOMIC_LEN))
		return EINVAL;

	struct wqe *const wqe = wq_append(&qp->sq, wr->wr_id, verb->opcode, (uint32_t)len);
	if (!wqe)
		return ENOMEM;
	wqe->with = verb->with;
	wqe->value = verb->with == WITH_IMMEDIATE ? ntohl(wr->imm_data) : wr->invalidate_rkey;
	wqe->signalled = qp->config.signal_all || (wr->send_flags & IBV_SEND_SIGNALED);
	wqe->solicited = wr->send_flags & IBV_SEND_SOLICITED;
	wqe->fenced = wr->send_flags & IBV_SEND_FENCE;
	wqe->is_inline = is_inline;
	if (qp->rules == RULES_DATAGRAM)
		copy_destination(wqe, wr);
	else
		copy_target(wqe, wr);
	copy_buffers(wqe, wr);
	return 0;
}

static void flush_if_failed(struct qp *qp)
{
	if (qp->state == QP_ERROR)
		qp_flush(qp);
}

int qp_post_send(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	for (; wr; wr = wr->next) {
		const int error = post_send(qp, wr);

		if (error) {
			*bad = wr;
			return error;
		}
		flush_if_failed(qp);
	}
	return 0;
}

SLOW_PATH int qp_post_all_or_none(struct qp *qp, struct ibv_send_wr *wr)
{
	uint32_t count = 0;

	for (; wr; wr = wr->next, count++) {
		const int error = post_send(qp, wr);

		if (error) {
			qp->sq.wqes.tail -= count;
			qp->sq.used -= count;
			return error;
		}
	}
	flush_if_failed(qp);
	return 0;
}

int qp_post_receive(struct qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	for (; wr; wr = wr->next) {
		const int error = qp->config.srq || qp->state == QP_RESET
		                          ? EINVAL
		                          : wq_post_receive(&qp->rq, wr);

		if (error) {
			*bad = wr;
			return error;
		}
		flush_if_failed(qp);
	}
	return 0;
}
