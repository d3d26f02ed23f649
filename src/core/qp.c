/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's life: how it starts, fails and is reset. */
#include "core/roles.h"

#include <assert.h>
#include <errno.h>

static void forget_connection(struct qp *qp)
{
	const uint64_t tail = qp->sq.wqes.tail;

	free(qp->responder.responses.entries);
	qp->requester = (struct requester){
		.next = tail, .carried = tail, .limit = UINT64_MAX, .expected_psn = UINT32_MAX
	};
	qp->responder = (struct responder){ .limit = UINT64_MAX };
	qp->rules = qp->config.service == SERVICE_UD ? RULES_DATAGRAM : RULES_UNCONNECTED;
	qp->label = (struct qp_label){ 0 };
	qp->ending = ENDING_NONE;
	qp->error = ERROR_NONE;
	qp->heard_peer = qp->peer_is_ours = qp->overflowed = false;
	qp->tells_drained = qp->owes_terminate = false;
}

int qp_init(struct qp *qp, const struct qp_config *config)
{
	const struct ibv_qp_cap *const cap = &config->cap;
	struct srq *const srq = config->srq;

	*qp = (struct qp){ .state = config->is_roce ? QP_RESET : QP_INIT,
		           .config = *config,
		           .receive_keys = { config->keys.regions,
		                             srq ? srq->pd : config->keys.pd },
		           .windows = { .table = config->keys.regions, .pd = config->keys.pd },
		           .waiter.rq = &qp->rq,
		           .attr.path_mtu = IBV_MTU_4096 };
	if (!wq_init(&qp->sq, cap->max_send_wr, cap->max_send_sge, cap->max_inline_data) ||
	    !wq_init(&qp->rq, srq ? 1 : cap->max_recv_wr, srq ? srq->wq.max_sge : cap->max_recv_sge,
	             0)) {
		wq_destroy(&qp->sq);
		return ENOMEM;
	}
	if (srq)
		qp->rq.pool = &srq->wq;
	forget_connection(qp);
	cq_attach(config->send_cq, &qp->sq);
	cq_attach(config->recv_cq, &qp->rq);
	return 0;
}

void qp_destroy(struct qp *qp)
{
	qp_discard(qp);
	window_invalidate_all(&qp->windows);
	cq_detach(qp->config.send_cq, &qp->sq);
	cq_detach(qp->config.recv_cq, &qp->rq);
	wq_destroy(&qp->sq);
	wq_destroy(&qp->rq);
	free(qp->responder.responses.entries);
}

void qp_expect_peer(struct qp *qp, bool peer_is_ours)
{
	if (qp->rules == RULES_UNCONNECTED)
		qp->rules = qp->config.is_roce ? qp_rules_by_hand(qp) : RULES_IWARP;
	qp->peer_is_ours |= peer_is_ours;
}

void qp_expect_nobody(struct qp *qp)
{
	if (qp->rules != RULES_IWARP && !(qp_outlasts_peer(qp) && qp->state < QP_RTR))
		return;
	/* Only a connection could finish what a close has begun. */
	if (qp->state == QP_CLOSING)
		qp_flush(qp);
	qp->rules = RULES_UNCONNECTED;
	qp->peer_is_ours = false;
}

int qp_start(struct qp *qp, uint32_t ird, uint32_t ord)
{
	struct responder *const responder = &qp->responder;

	assert(qp->rules != RULES_UNCONNECTED && !responder->responses.entries);
	/* One more than the IRD, because a peer need not count its Read RTR against it. */
	if (!fifo_init(&responder->responses, ird + 1, sizeof(struct response)))
		return ENOMEM;
	responder->ird = ird;
	responder->peer = region_new_peer();
	qp->requester.ord = ord;
	if (qp->rules == RULES_IWARP && qp->state < QP_RTS)
		qp->state = QP_RTS;
	return 0;
}

void qp_reset(struct qp *qp)
{
	qp_discard(qp);
	cq_purge(qp->config.send_cq, &qp->sq);
	cq_purge(qp->config.recv_cq, &qp->rq);
	forget_connection(qp);
	qp->state = QP_RESET;
}

void qp_close(struct qp *qp)
{
	if (qp->state >= QP_CLOSING)
		return;
	qp->state = QP_CLOSING;
	qp->requester.limit = qp->sq.wqes.tail;
}

void qp_lose_peer(struct qp *qp)
{
	steer_release_completions(qp);
	if (qp->config.srq)
		srq_stop_waiting(qp->config.srq, &qp->waiter);
	qp->responder.state = RESPONDER_READY;
}

struct ibv_wc *qp_complete(struct qp *qp, struct wq *wq, enum ibv_wc_status status, bool solicited)
{
	struct cq *const cq = wq == &qp->sq ? qp->config.send_cq : qp->config.recv_cq;
	const struct wqe *const wqe = wq_at(wq, wq->wqes.head++);
	struct ibv_wc *const wc = cq_push(cq, wq, solicited || status != IBV_WC_SUCCESS);

	TAP(qp, completed, wqe, status);
	if (!wc) {
		qp->overflowed = true;
		return NULL;
	}
	*wc = (struct ibv_wc){ .wr_id = wqe->wr_id,
		               .status = status,
		               .opcode = wqe->opcode,
		               .byte_len = wqe->done,
		               .qp_num = qp->number };
	return wc;
}

/* Call it once the queues are empty. */
static void enter_error(struct qp *qp, enum qp_ending ending)
{
	struct requester *const requester = &qp->requester;
	struct fifo *const responses = &qp->responder.responses;

	requester->next = requester->carried = qp->sq.wqes.tail;
	if (qp->state == QP_ERROR)
		return;
	qp->state = QP_ERROR;
	qp->ending = ending;
	requester->state = REQUESTER_SENDING;
	requester->reads_out = 0;
	qp_lose_peer(qp);
	/* The peer blames its oldest request for such a Terminate, so those before are answered. */
	if (ending != ENDING_SENT_TERMINATE ||
	    !(qp->rules == RULES_INFINIBAND || error_is_about_access(qp->error)))
		responses->head = responses->tail;
}

/* Why this end has refused a request, or is to act as if it had. ERROR_LOCAL if neither. */
static enum qp_error refusal_of(const struct qp *qp)
{
	const bool terminates = qp->ending == ENDING_SENT_TERMINATE;

	switch (qp->error) {
	case ERROR_INJECTED:
		return ERROR_LOCAL;
	case ERROR_INJECTED_ACCESS:
		return terminates ? ERROR_LOCAL : ERROR_TAGGED_BAD_KEY;
	case ERROR_INJECTED_REQUEST:
		return terminates ? ERROR_LOCAL : ERROR_INVALID_REQUEST;
	case ERROR_INJECTED_RECEIVE:
		return terminates && qp->rules == RULES_INFINIBAND ? ERROR_UNSPECIFIED
		                                                   : ERROR_LOCAL;
	default:
		return terminates ? qp->error : ERROR_LOCAL;
	}
}

/* On InfiniBand, a Terminate from the peer is a failed work request and no more. */
static void announce_error(struct qp *qp)
{
	const enum qp_error refusal = refusal_of(qp);

	if (error_is_about_access(refusal))
		qp->config.raise(qp, IBV_EVENT_QP_ACCESS_ERR);
	else if (refusal != ERROR_LOCAL)
		qp->config.raise(qp, IBV_EVENT_QP_REQ_ERR);
	else if (qp->overflowed || (qp->ending != ENDING_FLUSHED && !qp_outlasts_peer(qp)))
		qp->config.raise(qp, IBV_EVENT_QP_FATAL);
	if (qp->config.srq)
		qp->config.raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void flush_queue(struct qp *qp, struct wq *wq)
{
	for (; !wq_is_empty(wq); wq->failed++) {
		wq_first(wq)->state = WQE_FAILED;
		qp_complete(qp, wq, wq_first(wq)->failure, false);
	}
}

SLOW_PATH void qp_fail(struct qp *qp, enum qp_ending ending)
{
	const bool is_new = qp->state != QP_ERROR;

	steer_release_completions(qp);
	TAP(qp, failing, ending == ENDING_GOT_TERMINATE);
	flush_queue(qp, &qp->sq);
	flush_queue(qp, &qp->rq);
	enter_error(qp, ending);
	if (is_new)
		announce_error(qp);
}

SLOW_PATH void qp_flush(struct qp *qp)
{
	qp_fail(qp, ENDING_FLUSHED);
}

SLOW_PATH void qp_terminate(struct qp *qp, enum qp_error error)
{
	if (qp->state == QP_ERROR)
		return;
	qp->error = error;
	qp->owes_terminate = true;
	qp_fail(qp, ENDING_SENT_TERMINATE);
}

void qp_discard(struct qp *qp)
{
	wq_discard(&qp->sq);
	wq_discard(&qp->rq);
	enter_error(qp, ENDING_FLUSHED);
	if (qp->config.tap)
		steer_discard(qp);
}

void qp_give_up(struct qp *qp, enum ibv_wc_status status)
{
	steer_release_completions(qp);

	const uint64_t culprit =
		status == IBV_WC_RNR_RETRY_EXC_ERR ? qp->requester.next : qp->sq.wqes.head;
	if (culprit < qp->sq.wqes.tail)
		wq_at(&qp->sq, culprit)->failure = status;
	qp_flush(qp);
}
