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

/* Returns error. */
static SLOW_PATH int refuse(struct qp *qp, const struct ibv_send_wr *wr, int error, const char *why)
{
	TAP(qp, refused_send, wr, ((struct refusal){ .error = error, .why = why }));
	return error;
}

static SLOW_PATH int refuse_for_room(struct qp *qp, const struct ibv_send_wr *wr)
{
	return refuse(qp, wr, ENOMEM,
	              "the send queue is full; a request keeps its slot until it has completed and "
	              "been polled");
}

static int check_send(struct qp *qp, const struct ibv_send_wr *wr)
{
	if ((size_t)wr->opcode >= ARRAY_LEN(verbs) || !verbs[wr->opcode].services)
		return refuse(qp, wr, EOPNOTSUPP, "the device has no such opcode");
	if (!takes_sends(qp))
		return refuse(qp, wr, EINVAL, "the QP has to be connected and in RTS first");
	if (!(verbs[wr->opcode].services & 1U << qp->config.service))
		return refuse(qp, wr, EINVAL, "this type of QP has no such opcode");
	if (qp->rules == RULES_DATAGRAM)
		return wr->wr.ud.ah ? 0 : refuse(qp, wr, EINVAL, "wr.ud.ah is NULL");
	if (wr->opcode == IBV_WR_SEND_WITH_IMM && !qp->peer_is_ours && qp->state != QP_ERROR)
		return refuse(
			qp, wr, EOPNOTSUPP,
			"iWARP has no Send with immediate data, and the peer is not known to be "
			"iwcm");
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
		return refuse(qp, wr, EINVAL, "bind_mw.mw is NULL");

	struct wqe *const wqe = wq_append(&qp->sq, wr->wr_id, verbs[wr->opcode].opcode, 0);
	if (!wqe)
		return refuse_for_room(qp, wr);
	copy_options(qp, wqe, wr);
	if (wr->opcode == IBV_WR_BIND_MW)
		copy_bind(wqe, wr);
	else
		wqe->rkey = wr->invalidate_rkey;
	TAP(qp, posted, wqe);
	return 0;
}

/* An Atomic Write leaves as a plain one, so its peer would not refuse a word that is misaligned. */
static bool is_word(const struct ibv_send_wr *wr, uint64_t len)
{
	return len == ATOMIC_LEN &&
	       (wr->opcode != IBV_WR_ATOMIC_WRITE || wr->wr.rdma.remote_addr % ATOMIC_LEN == 0);
}

static const char *why_too_large(uint64_t len, bool is_inline)
{
	if (len == UINT64_MAX)
		return "num_sge is above the QP's max_send_sge";
	return is_inline ? "it is inline, and longer than the QP's max_inline_data"
	                 : "a message must be shorter than 4 GiB";
}

static int post_send(struct qp *qp, const struct ibv_send_wr *wr)
{
	const int error = check_send(qp, wr);

	if (error)
		return error;

	const struct verb *const verb = &verbs[wr->opcode];
	if (TAP_SAYS(qp, is_full))
		return refuse_for_room(qp, wr);
	if (verb->data == DATA_NONE)
		return post_local_work(qp, wr);

	const bool is_inline = (wr->send_flags & IBV_SEND_INLINE) &&
	                       (verb->data == DATA_GATHERED || verb->data == DATA_WORD_GATHERED);
	const uint64_t len = wq_measure(&qp->sq, wr->sg_list, wr->num_sge);
	if (len > (is_inline ? qp->config.cap.max_inline_data : UINT32_MAX))
		return refuse(qp, wr, EINVAL, why_too_large(len, is_inline));
	if (verb->data >= DATA_WORD_GATHERED && !is_word(wr, len))
		return refuse(qp, wr, EINVAL, "an atomic works on one aligned word of 8 bytes");

	struct wqe *const wqe = wq_append(&qp->sq, wr->wr_id, verb->opcode, (uint32_t)len);
	if (!wqe)
		return refuse_for_room(qp, wr);
	copy_options(qp, wqe, wr);
	wqe->is_inline = is_inline;
	if (qp->rules == RULES_DATAGRAM)
		copy_destination(wqe, wr);
	else
		copy_target(wqe, wr);
	copy_buffers(wqe, wr);
	TAP(qp, posted, wqe);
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

static const char *why_no_receive(const struct qp *qp, int error)
{
	if (qp->config.srq)
		return "the QP has an SRQ, and receives are posted to that";
	if (qp->state == QP_RESET)
		return "the QP has to be in INIT first";
	return error == ENOMEM
	               ? "the receive queue is full"
	               : "num_sge is above the QP's max_recv_sge, or the buffers reach 4 GiB";
}

int qp_post_receive(struct qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	for (; wr; wr = wr->next) {
		const int error = qp->config.srq || qp->state == QP_RESET
		                          ? EINVAL
		                          : wq_post_receive(&qp->rq, wr);

		if (error) {
			TAP(qp, refused_receive, wr,
			    ((struct refusal){ .error = error, .why = why_no_receive(qp, error) }));
			*bad = wr;
			return error;
		}
		TAP(qp, posted, wq_at(&qp->rq, qp->rq.wqes.tail - 1));
		flush_if_failed(qp);
	}
	return 0;
}
