/* SPDX-License-Identifier: BSD-2-Clause */
/* What UC and UD QPs do with a message that an RC QP would refuse or retry: they drop it. */
#include "core/roles.h"

static bool program_lags(const struct qp *qp)
{
	/* Any QP of an SRQ may have had the earlier ones. */
	return qp->config.srq ? cq_count(qp->config.recv_cq) > 0 : qp_has_unpolled_receive(qp);
}

bool responder_waits_for_receive(struct qp *qp, bool may_wait)
{
	if (may_wait && program_lags(qp))
		return true;
	if (qp->config.srq && qp->responder.state != RESPONDER_AWAITS_RECEIVE)
		srq_stop_waiting(qp->config.srq, &qp->waiter);
	return false;
}

void qp_lose_patience(struct qp *qp)
{
	qp->responder.is_impatient = true;
}

static enum qp_error skip(struct responder *responder, const struct packet *packet)
{
	if (packet->type != PACKET_IMMEDIATE && !packet->last)
		responder->state = RESPONDER_DROPS_MESSAGE;
	else
		responder->state =
			packet->type == PACKET_WRITE ? RESPONDER_DROPS_IMMEDIATE : RESPONDER_READY;
	return ERROR_NONE;
}

static enum qp_error take(struct qp *qp, const struct packet *packet)
{
	if (packet->type == PACKET_WRITE)
		return responder_take_write(qp, packet);

	const enum qp_error error = packet->type == PACKET_SEND
	                                    ? responder_take_send(qp, packet)
	                                    : responder_take_immediate(qp, packet);
	qp->responder.is_impatient &= error == ERROR_NO_RECEIVE;
	return error;
}

enum qp_error responder_take_unreliably(struct qp *qp, const struct packet *packet)
{
	struct responder *const responder = &qp->responder;

	if (qp->state == QP_ERROR || packet->type == PACKET_TERMINATE)
		return ERROR_NONE;
	if (packet->type > PACKET_IMMEDIATE)
		return ERROR_OPCODE;
	qp_hear_peer(qp);
	if (responder->state == RESPONDER_DROPS_MESSAGE ||
	    (responder->state == RESPONDER_DROPS_IMMEDIATE && packet->type == PACKET_IMMEDIATE))
		return skip(responder, packet);
	responder->state = RESPONDER_READY;

	const enum qp_error error = take(qp, packet);
	if (error == ERROR_NO_RECEIVE ? responder_waits_for_receive(qp, !responder->is_impatient)
	                              : error == ERROR_NONE || packet->type != PACKET_WRITE)
		return error;
	TAP(qp, refused_packet, packet, error);
	responder->dropped++;
	responder->in_write = false;
	return skip(responder, packet);
}

void qp_drop_partial_messages(struct qp *qp)
{
	qp_drop_sends(qp);
	qp->responder.in_write = false;
	if (!wq_is_empty(&qp->rq)) {
		wq_first(&qp->rq)->state = WQE_POSTED;
		wq_first(&qp->rq)->done = 0;
	}
}

void qp_drop_sends(struct qp *qp)
{
	const uint32_t longest = UINT32_MAX - (uint32_t)(sizeof(uint64_t) - 1);
	struct packet packet;
	struct payload payload;

	do {
		const uint64_t first = qp->requester.next;

		while (requester_next(
			qp, &(struct outgoing){ { longest, longest }, &packet, &payload }))
			continue;
		if (qp->state != QP_ERROR)
			qp->responder.dropped += (uint32_t)(qp->requester.next - first);
		qp_carried(qp);
	} while (qp_has_unsent_work(qp));
}
