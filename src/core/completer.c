/* SPDX-License-Identifier: BSD-2-Clause */
/* Completes our work by what the peer says of it. */
#include "core/roles.h"

#include <assert.h>

static bool is_acked(const struct qp *qp, const struct wqe *wqe)
{
	return wqe->state == WQE_SENT && (int32_t)(qp->requester.acked - wqe->number) >= 0;
}

static bool first_is_through(const struct qp *qp)
{
	const struct wqe *const wqe = wq_first(&qp->sq);

	if (wqe_wants_response(wqe))
		return wqe->state == WQE_ANSWERED;
	return qp->rules == RULES_INFINIBAND ? is_acked(qp, wqe) || wqe->state == WQE_APPLIED
	                                     : qp->sq.wqes.head < qp->requester.carried;
}

void completer_take_finished(struct qp *qp)
{
	struct wq *const sq = &qp->sq;

	while (sq->wqes.head < qp->requester.next && first_is_through(qp)) {
		const struct wqe *const wqe = wq_first(sq);

		if (IS_TAPPED(qp) && !steer_completion(qp))
			return;
		if (wqe->signalled) {
			qp_complete(qp, sq, IBV_WC_SUCCESS, false);
		} else {
			sq->wqes.head++;
			sq->used--;
			TAP(qp, completed, wqe, IBV_WC_SUCCESS);
		}
	}
}

void completer_retire(struct qp *qp)
{
	completer_take_finished(qp);
	if (qp->overflowed)
		qp_terminate(qp, ERROR_LOCAL);
	if (qp->tells_drained && !qp_has_sends(qp)) {
		qp->tells_drained = false;
		qp->config.raise(qp, IBV_EVENT_SQ_DRAINED);
	}
}

/* The Read or atomic that the next response must be for, or NULL. */
static struct wqe *oldest_read(struct qp *qp)
{
	struct requester *const requester = &qp->requester;

	requester->oldest_read = MAX(requester->oldest_read, qp->sq.wqes.head);
	for (; requester->oldest_read < requester->next; requester->oldest_read++) {
		struct wqe *const wqe = wq_at(&qp->sq, requester->oldest_read);

		if (wqe_wants_response(wqe) && wqe->state != WQE_ANSWERED)
			return wqe;
	}
	return NULL;
}

static enum qp_error place_response(struct qp *qp, struct wqe *wqe, const uint8_t *bytes,
                                    uint32_t len, bool last)
{
	if (!buffers_scatter(&qp->config.keys, wqe, bytes, len)) {
		wqe->failure = IBV_WC_LOC_PROT_ERR;
		return ERROR_LOCAL;
	}
	wqe->state = last ? WQE_ANSWERED : WQE_ANSWERING;
	if (last) {
		assert(qp->requester.reads_out > 0);
		qp->requester.reads_out--;
		completer_retire(qp);
	}
	return ERROR_NONE;
}

static enum qp_error check_read_response(const struct wqe *wqe, const struct packet *packet)
{
	const uint32_t missing = wqe->len - wqe->done;

	if (wqe_is_atomic(wqe) || (packet->len > 0 && packet->id != wqe->number))
		return ERROR_TAGGED_BAD_KEY;
	if ((packet->len > 0 && packet->offset != wqe->done) || packet->len > missing ||
	    (packet->last && packet->len != missing))
		return ERROR_TAGGED_BOUNDS;
	return ERROR_NONE;
}

enum qp_error completer_take_read_response(struct qp *qp, const struct packet *packet)
{
	struct wqe *const wqe = oldest_read(qp);

	if (!wqe)
		return ERROR_TAGGED_BAD_KEY;

	const enum qp_error error = check_read_response(wqe, packet);
	if (error != ERROR_NONE) {
		wqe->failure = IBV_WC_BAD_RESP_ERR;
		return error;
	}
	return place_response(qp, wqe, packet->bytes, packet->len, packet->last);
}

enum qp_error completer_take_atomic_response(struct qp *qp, const struct packet *packet)
{
	struct wqe *const wqe = oldest_read(qp);

	if (!wqe)
		return ERROR_OPCODE;
	if (!wqe_is_atomic(wqe) || packet->len != ATOMIC_LEN || packet->id != wqe->number) {
		wqe->failure = IBV_WC_BAD_RESP_ERR;
		return ERROR_INVALID_REQUEST;
	}
	return place_response(qp, wqe, (const uint8_t *)&packet->atomic.operand, ATOMIC_LEN, true);
}

enum qp_error completer_take_ack(struct qp *qp, const struct packet *packet)
{
	struct requester *const requester = &qp->requester;

	if (packet->value - requester->acked > requester->sent - requester->acked)
		return ERROR_INVALID_REQUEST;
	requester->acked = packet->value;
	completer_retire(qp);
	return ERROR_NONE;
}

static bool awaits_delivery(const struct qp *qp, const struct wqe *wqe)
{
	return !wqe_wants_response(wqe) && wqe->state != WQE_APPLIED && !is_acked(qp, wqe);
}

/* The first Send or Write that has not been delivered; or the SQ's tail. */
static uint64_t first_undelivered(const struct qp *qp)
{
	uint64_t index = qp->sq.wqes.head;

	while (index < qp->sq.wqes.tail && !awaits_delivery(qp, wq_at(&qp->sq, index)))
		index++;
	return index;
}

static bool can_have_lacked_receive(const struct wqe *wqe)
{
	return wqe->opcode == IBV_WC_SEND ? wqe->state != WQE_POSTED
	                                  : wqe->with == WITH_IMMEDIATE && wqe->state == WQE_SENT;
}

/* The peer has dropped all from here on, Reads and atomics too, so none will take effect twice. */
static void go_back(struct qp *qp, uint64_t first)
{
	struct requester *const requester = &qp->requester;
	const uint64_t end = MIN(requester->next + 1, qp->sq.wqes.tail);

	for (uint64_t index = first; index < end; index++) {
		struct wqe *const wqe = wq_at(&qp->sq, index);

		if (wqe_wants_response(wqe) && wqe->state != WQE_POSTED &&
		    wqe->state != WQE_ANSWERED)
			requester->reads_out--;
		/* Of a Write, only the immediate data can have lacked a receive. */
		if (index == first && wqe->opcode == IBV_WC_RDMA_WRITE) {
			wqe->state = WQE_WRITTEN;
		} else if (wqe->state != WQE_APPLIED) {
			wqe->state = WQE_POSTED;
			wqe->done = 0;
		}
	}
	requester->next = first;
	requester->oldest_read = MIN(requester->oldest_read, first);
	requester->sent = requester->acked;
}

SLOW_PATH enum qp_error completer_take_rnr(struct qp *qp, const struct packet *packet)
{
	const enum qp_error error = completer_take_ack(qp, packet);

	if (error != ERROR_NONE || qp->state == QP_ERROR)
		return error;

	const uint64_t first = first_undelivered(qp);
	if (first == qp->sq.wqes.tail || !can_have_lacked_receive(wq_at(&qp->sq, first)))
		return ERROR_INVALID_REQUEST;
	go_back(qp, first);
	qp->requester.state = REQUESTER_AWAITS_READY;
	qp->requester.rnr_timer = packet->rnr_timer;
	TAP(qp, lacks_receive, false);
	return ERROR_NONE;
}

enum qp_error completer_take_ready(struct qp *qp, const struct packet *packet)
{
	if (qp->requester.state != REQUESTER_AWAITS_READY)
		return ERROR_INVALID_REQUEST;
	qp->requester.state = REQUESTER_OWES_RETRY;
	return ERROR_NONE;
}

static enum ibv_wc_status status_of(enum qp_error error)
{
	switch (error) {
	case ERROR_TOO_LONG:
	case ERROR_INJECTED_TOO_LONG:
	case ERROR_INVALID_REQUEST:
	case ERROR_OPCODE:
		return IBV_WC_REM_INV_REQ_ERR;
	default:
		return error_is_about_access(error) ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_OP_ERR;
	}
}

/* The WQE that a Terminate is about, or NULL. It follows all that is owed for earlier ones. */
static struct wqe *culprit_of(struct qp *qp, enum qp_error error)
{
	if (error == ERROR_INJECTED_ACCESS || error == ERROR_INJECTED_REQUEST)
		return NULL;
	if (qp->rules == RULES_INFINIBAND)
		return wq_is_empty(&qp->sq) ? NULL : wq_first(&qp->sq);

	/* Sends and Writes have completed long before. */
	struct wqe *const wqe = oldest_read(qp);
	if (!wqe || error == ERROR_CANNOT_INVALIDATE)
		return NULL;
	if ((error & ERROR_CLASS_MASK) == ERROR_CLASS_PROTECTION)
		return wqe;
	return wqe_is_atomic(wqe) && (error == ERROR_INVALID_REQUEST || error == ERROR_OPCODE)
	               ? wqe
	               : NULL;
}

/* However odd a Terminate is, it is never answered with another. */
SLOW_PATH enum qp_error completer_take_terminate(struct qp *qp, const struct packet *packet)
{
	/* On InfiniBand, a peer's own trouble shows only as its silence. */
	if (qp->rules == RULES_INFINIBAND &&
	    (packet->error == ERROR_LOCAL || packet->error == ERROR_INJECTED)) {
		qp->error = packet->error;
		return ERROR_NONE;
	}
	steer_release_completions(qp);

	struct wqe *const culprit = culprit_of(qp, packet->error);
	if (culprit)
		culprit->failure = status_of(packet->error);
	qp->error = packet->error;
	qp_fail(qp, ENDING_GOT_TERMINATE);
	return ERROR_NONE;
}
