/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of a QP's roles makes the next packet, and which takes one that has come. */
#include "core/roles.h"

#include <assert.h>

static bool make_terminate(struct qp *qp, struct packet *packet)
{
	const struct response *const refused = &qp->responder.refused;

	if (!qp->owes_terminate)
		return false;
	qp->owes_terminate = false;
	packet->type = PACKET_TERMINATE;
	packet->error = qp->error;
	packet->id = refused->id;
	packet->value = refused->value;
	packet->offset = refused->offset;
	packet->key = refused->source.lkey;
	packet->address = refused->source.addr;
	packet->len = refused->source.length;
	return true;
}

static bool make_control(struct qp *qp, const struct outgoing *out)
{
	if (qp->requester.state != REQUESTER_OWES_RETRY)
		return responder_next_control(qp, out);
	qp->requester.state = REQUESTER_SENDING;
	out->packet->type = PACKET_RETRY;
	return true;
}

static bool work_is_started(const struct qp *qp)
{
	return requester_may_go_on(qp) && wq_at(&qp->sq, qp->requester.next)->state != WQE_POSTED;
}

static bool make_request(struct qp *qp, const struct outgoing *out)
{
	return IS_TAPPED(qp) ? steer_next_request(qp, out) : requester_next(qp, out);
}

/*
 * Responses alternate with our own messages, since a peer can always have another Read out. Under
 * iWARP's rules messages never interleave, which siw could not take.
 */
static bool make_message(struct qp *qp, const struct outgoing *out)
{
	if (!qp_owes_response(qp))
		return make_request(qp, out);

	const bool work_goes_first = work_is_started(qp) || qp->requester.goes_next;
	qp->requester.goes_next = false;
	if (work_goes_first && make_request(qp, out))
		return true;
	if (qp->state == QP_ERROR || (work_is_started(qp) && qp->rules == RULES_IWARP))
		return false;
	return responder_next_response(qp, out);
}

bool qp_next_packet(struct qp *qp, struct payload_limits limits, struct packet *packet,
                    struct payload *payload)
{
	const struct outgoing out = { limits, packet, payload };

	payload_clear(payload);
	if (qp_owes_control(qp))
		return make_control(qp, &out);
	if (qp->state != QP_ERROR && make_message(qp, &out))
		return true;
	if (qp->state != QP_ERROR)
		return false;
	return (qp_owes_response(qp) && responder_next_response(qp, &out)) ||
	       make_terminate(qp, packet);
}

void qp_carried(struct qp *qp)
{
	if (qp->rules == RULES_INFINIBAND || qp->requester.carried == qp->requester.next)
		return;
	qp->requester.carried = qp->requester.next;
	completer_retire(qp);
}

void qp_hear_peer(struct qp *qp)
{
	if (!qp->heard_peer && qp->state == QP_RTR)
		qp->config.raise(qp, IBV_EVENT_COMM_EST);
	qp->heard_peer = true;
}

static enum qp_error take(struct qp *qp, const struct packet *packet)
{
	switch (packet->type) {
	case PACKET_SEND:
		return responder_take_send(qp, packet);
	case PACKET_WRITE:
		return responder_take_write(qp, packet);
	case PACKET_IMMEDIATE:
		return responder_take_immediate(qp, packet);
	case PACKET_READ:
		return responder_take_read(qp, packet);
	case PACKET_FETCH_ADD:
	case PACKET_COMPARE_SWAP:
		return responder_take_atomic(qp, packet);
	case PACKET_RETRY:
		return responder_take_retry(qp, packet);
	case PACKET_READ_RESPONSE:
		return completer_take_read_response(qp, packet);
	case PACKET_ATOMIC_RESPONSE:
		return completer_take_atomic_response(qp, packet);
	case PACKET_TERMINATE:
		return completer_take_terminate(qp, packet);
	case PACKET_ACK:
		return completer_take_ack(qp, packet);
	case PACKET_RNR:
		return completer_take_rnr(qp, packet);
	default:
		return completer_take_ready(qp, packet);
	}
}

enum qp_error qp_receive(struct qp *qp, const struct packet *packet)
{
	const enum qp_error injected = IS_TAPPED(qp) ? steer_arrival(qp, packet) : ERROR_NONE;

	assert(packet->type < PACKET_TYPE_COUNT);
	if (injected != ERROR_NONE)
		return injected;
	if (qp->rules == RULES_UNRELIABLE)
		return responder_take_unreliably(qp, packet);
	if (qp->state == QP_ERROR ||
	    (qp->responder.state != RESPONDER_READY && packet->type <= PACKET_COMPARE_SWAP))
		return ERROR_NONE;
	if (packet->type >= PACKET_ACK && qp->rules != RULES_INFINIBAND)
		return ERROR_OPCODE;

	const enum qp_error error = take(qp, packet);
	if (error != ERROR_NONE && error != ERROR_NO_RECEIVE)
		TAP(qp, refused_packet, packet, error);
	if (!qp->heard_peer && packet->type != PACKET_TERMINATE &&
	    (error == ERROR_NONE || error == ERROR_NO_RECEIVE))
		qp_hear_peer(qp);
	return error;
}

void qp_count_read(struct qp *qp, bool is_out)
{
	assert(is_out || qp->requester.reads_out > 0);
	qp->requester.reads_out =
		is_out ? qp->requester.reads_out + 1 : qp->requester.reads_out - 1;
}

void qp_close_responses(struct qp *qp)
{
	qp->responder.limit = MIN(qp->responder.limit, qp->responder.responses.tail);
}

bool qp_is_sending_message(const struct qp *qp)
{
	return work_is_started(qp) || qp_owes_response(qp);
}

bool qp_is_receiving_message(const struct qp *qp)
{
	if (qp->responder.in_write ||
	    (!wq_is_empty(&qp->rq) && wq_first(&qp->rq)->state == WQE_STARTED))
		return true;
	for (uint64_t index = qp->sq.wqes.head; index < qp->requester.next; index++) {
		if (wq_at(&qp->sq, index)->state == WQE_ANSWERING)
			return true;
	}
	return false;
}
