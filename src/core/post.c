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

enum data {
	DATA_GATHERED, /* so it may be inline */
	DATA_SCATTERED,
	/* These have ATOMIC_LEN bytes. */
	DATA_WORD_GATHERED,
	DATA_WORD_SCATTERED,
	DATA_NONE,
};

/* clang-format off */
static const struct verb {
	uint8_t services; /* that have it */
	enum data data;
	enum ibv_wc_opcode opcode;
	enum attachment with;
} verbs[] = {
	[IBV_WR_SEND]                 = { ALL,       DATA_GATHERED,       IBV_WC_SEND,         WITH_NOTHING },
	[IBV_WR_SEND_WITH_IMM]        = { ALL,       DATA_GATHERED,       IBV_WC_SEND,         WITH_IMMEDIATE },
	[IBV_WR_SEND_WITH_INV]        = { CONNECTED, DATA_GATHERED,       IBV_WC_SEND,         WITH_INVALIDATE },
	[IBV_WR_RDMA_WRITE]           = { CONNECTED, DATA_GATHERED,       IBV_WC_RDMA_WRITE,   WITH_NOTHING },
	[IBV_WR_RDMA_WRITE_WITH_IMM]  = { CONNECTED, DATA_GATHERED,       IBV_WC_RDMA_WRITE,   WITH_IMMEDIATE },
	[IBV_WR_RDMA_READ]            = { RC,        DATA_SCATTERED,      IBV_WC_RDMA_READ,    WITH_NOTHING },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { RC,        DATA_WORD_SCATTERED, IBV_WC_FETCH_ADD,    WITH_NOTHING },
	[IBV_WR_ATOMIC_CMP_AND_SWP]   = { RC,        DATA_WORD_SCATTERED, IBV_WC_COMP_SWAP,    WITH_NOTHING },
	[IBV_WR_ATOMIC_WRITE]         = { RC,        DATA_WORD_GATHERED,  IBV_WC_ATOMIC_WRITE, WITH_NOTHING },
	[IBV_WR_BIND_MW]              = { CONNECTED, DATA_NONE,           IBV_WC_BIND_MW,      WITH_NOTHING },
	[IBV_WR_LOCAL_INV]            = { CONNECTED, DATA_NONE,           IBV_WC_LOCAL_INV,    WITH_NOTHING },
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

static void copy_options(const struct qp *qp, struct wqe *wqe, const struct ibv_send_wr *wr)
{
	wqe->with = verbs[wr->opcode].with;
	wqe->value = wqe->with == WITH_IMMEDIATE ? ntohl(wr->imm_data) : wr->invalidate_rkey;
	wqe->signalled = qp->config.signal_all || (wr->send_flags & IBV_SEND_SIGNALED);
	wqe->solicited = wr->send_flags & IBV_SEND_SOLICITED;
	wqe->fenced = wr->send_flags & IBV_SEND_FENCE;
}

/* A handle is the window's first key. As on a card, only the tag of the new one counts. */
static void copy_bind(struct wqe *wqe, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *const info = &wr->bind_mw.bind_info;

	wqe->rkey = window_retag(wr->bind_mw.mw->handle, wr->bind_mw.rkey);
	wqe->bind = (struct window_request){ .address = info->addr,
		                             .len = info->length,
		                             .region_key = info->mr ? info->mr->lkey : 0,
		                             .access = info->mw_access_flags };
}

static SLOW_PATH int post_local_work(struct qp *qp, const struct ibv_send_wr *wr)
{
	if (wr->opcode == IBV_WR_BIND_MW && !wr->bind_mw.mw)
		return EINVAL;

	struct wqe *const wqe = wq_append(&qp->sq, wr->wr_id, verbs[wr->opcode].opcode, 0);
	if (!wqe)
		return ENOMEM;
	copy_options(qp, wqe, wr);
	if (wr->opcode == IBV_WR_BIND_MW)
		copy_bind(wqe, wr);
	else
		wqe->rkey = wr->invalidate_rkey;
	return 0;
}

/* An Atomic Write leaves as a plain one, so its peer would not refuse a word that is misaligned. */
static bool is_word(const struct ibv_send_wr *wr, uint64_t len)
{
	return len == ATOMIC_LEN &&
	       (wr->opcode != IBV_WR_ATOMIC_WRITE || wr->wr.rdma.remote_addr % ATOMIC_LEN == 0);
}

static int post_send(struct qp *qp, const struct ibv_send_wr *wr)
{
	const int error = check_send(qp, wr);

	if (error)
		return error;

	const struct verb *const verb = &verbs[wr->opcode];
	if (verb->data == DATA_NONE)
		return post_local_work(qp, wr);

	const bool is_inline = (wr->send_flags & IBV_SEND_INLINE) &&
	                       (verb->data == DATA_GATHERED || verb->data == DATA_WORD_GATHERED);
	const uint64_t len = wq_measure(&qp->sq, wr->sg_list, wr->num_sge);
	if (len > (is_inline ? qp->config.cap.max_inline_data : UINT32_MAX) ||
	    (verb->data >= DATA_WORD_GATHERED && !is_word(wr, len)))
		return EINVAL;

	struct wqe *const wqe = wq_append(&qp->sq, wr->wr_id, verb->opcode, (uint32_t)len);
	if (!wqe)
		return ENOMEM;
	copy_options(qp, wqe, wr);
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
		if (verbs[wr->opcode].data == DATA_NONE)
			requester_do_local_work(qp);
	}
	return 0;
}

SLOW_PATH int qp_post_all_or_none(struct qp *qp, struct ibv_send_wr *wr)
{
	const bool begins_locally =
		wr && (wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV);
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
	if (begins_locally)
		requester_do_local_work(qp);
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
