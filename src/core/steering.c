/* SPDX-License-Identifier: BSD-2-Clause */
/* Does what a QP's tap asks for: it holds requests back, and makes them fail as if for real. */
#include "core/roles.h"

static bool is_held(struct qp *qp, uint64_t index, enum stage stage)
{
	struct qp_tap *const tap = qp->config.tap;
	const uint64_t until_ns = tap->hooks->holds(qp, index, stage);

	if (until_ns != 0)
		tap->wake_ns = MIN(tap->wake_ns, until_ns);
	return until_ns != 0;
}

static bool is_doomed(const struct qp_tap *tap, uint64_t index)
{
	return tap->send_doom.status != IBV_WC_SUCCESS && index + 1 == tap->offered;
}

static bool takes_full_effect(struct doom doom, const struct wqe *wqe)
{
	return doom.placed > 0 && (doom.placed >= wqe->len || wqe_is_atomic(wqe));
}

/* Returns the Terminate that has the peer do its part of such a failure. */
static enum qp_error condemn(struct wqe *wqe, enum ibv_wc_status status)
{
	wqe->failure = status;
	if (wqe_is_receive(wqe))
		return status == IBV_WC_LOC_LEN_ERR ? ERROR_INJECTED_TOO_LONG
		                                    : ERROR_INJECTED_RECEIVE;
	if (status == IBV_WC_REM_ACCESS_ERR)
		return ERROR_INJECTED_ACCESS;
	return status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_OP_ERR
	               ? ERROR_INJECTED_REQUEST
	               : ERROR_INJECTED;
}

static void strike(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status)
{
	const enum qp_error error = condemn(wqe, status);

	if (qp->rules != RULES_DATAGRAM) {
		qp_terminate(qp, error);
		return;
	}
	qp->error = ERROR_INJECTED; /* there is nobody to tell */
	qp_flush(qp);
}

/* Returns whether the next request may go on. Nothing follows one that is doomed. */
static bool offer_next(struct qp *qp)
{
	struct qp_tap *const tap = qp->config.tap;
	const uint64_t index = qp->requester.next;
	const struct wqe *const wqe = wq_at(&qp->sq, index);

	if (index < tap->offered || wqe->state != WQE_POSTED)
		return true;
	if (tap->send_doom.status != IBV_WC_SUCCESS || is_held(qp, index, STAGE_DEPARTURE))
		return false;
	tap->offered = index + 1;
	tap->send_doom = tap->hooks->dooms(qp, wqe);
	return true;
}

SLOW_PATH bool steer_next_request(struct qp *qp, const struct outgoing *out)
{
	if (!requester_do_local_work(qp) || !offer_next(qp))
		return false;

	struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);
	const struct doom doom = qp->config.tap->send_doom;
	if (!is_doomed(qp->config.tap, qp->requester.next) || takes_full_effect(doom, wqe))
		return requester_next(qp, out);
	if (wqe->done < doom.placed) {
		const uint32_t left = doom.placed - wqe->done;
		const struct payload_limits limits = { MIN(out->limits.send, left),
			                               MIN(out->limits.placed, left) };

		return requester_next(qp, &(struct outgoing){ limits, out->packet, out->payload });
	}
	if (requester_may_fail(qp, wqe))
		strike(qp, wqe, doom.status);
	return false;
}

/* Each datagram completes before the next is made, and none is held back. */
SLOW_PATH bool steer_next_datagram(struct qp *qp)
{
	struct qp_tap *const tap = qp->config.tap;
	struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);

	tap->offered = qp->requester.next + 1;
	tap->send_doom = tap->hooks->dooms(qp, wqe);
	if (tap->send_doom.status == IBV_WC_SUCCESS || takes_full_effect(tap->send_doom, wqe))
		return true;
	strike(qp, wqe, tap->send_doom.status);
	return false;
}

SLOW_PATH bool steer_completion(struct qp *qp)
{
	struct qp_tap *const tap = qp->config.tap;
	const uint64_t index = qp->sq.wqes.head;

	if (!is_doomed(tap, index))
		return tap->lets_all_complete || !is_held(qp, index, STAGE_COMPLETION);
	if (!tap->lets_all_complete)
		strike(qp, wq_first(&qp->sq), tap->send_doom.status);
	return false;
}

SLOW_PATH void steer_release_completions(struct qp *qp)
{
	struct qp_tap *const tap = qp->config.tap;

	if (!tap || tap->lets_all_complete)
		return;
	tap->lets_all_complete = true;
	completer_take_finished(qp);
	tap->lets_all_complete = false;
}

/* Returns ERROR_NONE if all of this packet is to take effect, and more may follow. */
static enum qp_error cut_short(const struct key_space *keys, struct wqe *wqe, struct doom doom,
                               const struct packet *packet)
{
	const uint32_t most = MIN(doom.placed, wqe->len);
	const uint32_t left = most - MIN(most, wqe->done);

	if (packet->type == PACKET_IMMEDIATE)
		return condemn(wqe, doom.status);
	if (!packet->last && packet->len < left)
		return ERROR_NONE;
	buffers_scatter(keys, wqe, packet->bytes, MIN(packet->len, left));
	return condemn(wqe, doom.status);
}

static enum qp_error steer_message(struct qp *qp, const struct packet *packet)
{
	struct qp_tap *const tap = qp->config.tap;
	struct wqe *const wqe =
		qp->responder.state == RESPONDER_READY ? responder_next_receive(qp) : NULL;

	if (!wqe)
		return ERROR_NONE;
	if (wqe->state == WQE_POSTED)
		tap->receive_doom = tap->hooks->dooms(qp, wqe);
	return tap->receive_doom.status == IBV_WC_SUCCESS
	               ? ERROR_NONE
	               : cut_short(&qp->receive_keys, wqe, tap->receive_doom, packet);
}

static enum qp_error steer_read_response(struct qp *qp, const struct packet *packet)
{
	const struct qp_tap *const tap = qp->config.tap;

	if (!is_doomed(tap, qp->requester.next - 1) || wq_is_empty(&qp->sq))
		return ERROR_NONE;

	struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next - 1);
	return wqe->opcode != IBV_WC_RDMA_READ || packet->id != wqe->number ||
	                       takes_full_effect(tap->send_doom, wqe)
	               ? ERROR_NONE
	               : cut_short(&qp->config.keys, wqe, tap->send_doom, packet);
}

SLOW_PATH enum qp_error steer_arrival(struct qp *qp, const struct packet *packet)
{
	if (qp->state == QP_ERROR)
		return ERROR_NONE;
	TAP(qp, arriving, packet);
	if (packet->type == PACKET_SEND || packet->type == PACKET_IMMEDIATE)
		return steer_message(qp, packet);
	return packet->type == PACKET_READ_RESPONSE ? steer_read_response(qp, packet) : ERROR_NONE;
}

SLOW_PATH bool steer_datagram_receive(struct qp *qp, struct wqe *wqe)
{
	const struct doom doom = qp->config.tap->hooks->dooms(qp, wqe);

	if (doom.status != IBV_WC_SUCCESS)
		strike(qp, wqe, doom.status);
	return doom.status == IBV_WC_SUCCESS;
}

void tap_watch_polls(struct qp *qp, bool watches)
{
	struct qp_tap *const tap = qp->config.tap;

	if (watches && !tap->watcher)
		LIST_INSERT_HEAD(&qp->config.send_cq->taps, tap, in_cq);
	else if (!watches && tap->watcher)
		LIST_REMOVE(tap, in_cq);
	tap->watcher = watches ? qp : NULL;
}

void taps_note_poll(struct cq *cq)
{
	for (struct qp_tap *next = LIST_FIRST(&cq->taps); next;) {
		const struct qp_tap *const tap = next;

		next = LIST_NEXT(tap, in_cq);
		tap->hooks->polled(tap->watcher);
	}
}

SLOW_PATH void steer_discard(struct qp *qp)
{
	struct qp_tap *const tap = qp->config.tap;

	tap_watch_polls(qp, false);
	*tap = (struct qp_tap){ .hooks = tap->hooks, .wake_ns = NEVER };
	TAP(qp, discarded);
}

void qp_wake(struct qp *qp)
{
	qp->config.tap->wake_ns = NEVER;
	completer_retire(qp);
}
