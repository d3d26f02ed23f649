/* SPDX-License-Identifier: BSD-2-Clause */
/* Cuts the SQ's WQEs into packets. */
#include "core/roles.h"

/*
 * A WQE fails once the work before it has completed. But an iWARP message that has begun holds up
 * our responses, which the peer may need before it answers us, so that only waits for the carrier.
 */
bool requester_may_fail(const struct qp *qp, const struct wqe *wqe)
{
	const bool holds_up = qp->rules == RULES_IWARP && wqe->state != WQE_POSTED;

	return qp->requester.next == (holds_up ? qp->requester.carried : qp->sq.wqes.head);
}

bool requester_fail(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status)
{
	if (requester_may_fail(qp, wqe)) {
		wqe->failure = status;
		qp_terminate(qp, ERROR_LOCAL);
	}
	return false;
}

static void finish(struct requester *requester, struct wqe *wqe, uint32_t number)
{
	wqe->number = number;
	wqe->state = WQE_SENT;
	requester->next++;
}

static bool make_data(struct qp *qp, struct wqe *wqe, const struct outgoing *out)
{
	struct packet *const packet = out->packet;
	const bool is_send = wqe->opcode == IBV_WC_SEND;

	packet->type = is_send ? PACKET_SEND : PACKET_WRITE;
	packet->len = MIN(wqe->len - wqe->done, is_send ? out->limits.send : out->limits.placed);
	packet->last = wqe->done + packet->len == wqe->len;
	packet->offset = wqe->done;
	packet->key = wqe->rkey;
	packet->address = wqe->remote_address + wqe->done;
	packet->solicited = wqe->solicited;
	packet->with = wqe->with;
	packet->value = wqe->value;
	if (!buffers_gather(&qp->config.keys, wqe, packet->len, out->payload))
		return requester_fail(qp, wqe, IBV_WC_LOC_PROT_ERR);
	qp->requester.has_needed_receive |= is_send || wqe->with == WITH_IMMEDIATE;
	if (!packet->last) {
		wqe->state = WQE_STARTED;
	} else if (!is_send && wqe->with == WITH_IMMEDIATE) {
		wqe->state = WQE_WRITTEN;
		qp->requester.sent++;
	} else {
		finish(&qp->requester, wqe, ++qp->requester.sent);
	}
	return true;
}

static bool make_immediate(struct qp *qp, struct wqe *wqe, struct packet *packet)
{
	packet->type = PACKET_IMMEDIATE;
	packet->solicited = wqe->solicited;
	packet->value = wqe->value;
	finish(&qp->requester, wqe, ++qp->requester.sent);
	return true;
}

static void fill_in_atomic(const struct wqe *wqe, struct packet *packet)
{
	const bool swaps = wqe->opcode == IBV_WC_COMP_SWAP;

	packet->type = swaps ? PACKET_COMPARE_SWAP : PACKET_FETCH_ADD;
	packet->atomic = (struct atomic_operands){ .operand = wqe->operand,
		                                   .operand_mask = swaps ? UINT64_MAX : 0,
		                                   .compare = swaps ? wqe->compare : 0,
		                                   .compare_mask = UINT64_MAX };
}

/* Its id is no key of ours. So the peer learns nothing to write to, and a Read can scatter. */
static bool make_read_or_atomic(struct qp *qp, struct wqe *wqe, struct packet *packet)
{
	struct requester *const requester = &qp->requester;

	if (requester->ord == 0)
		return requester_fail(qp, wqe, IBV_WC_LOC_QP_OP_ERR);
	if (requester->reads_out >= requester->ord)
		return false;
	requester->reads_out++;
	/* Never 0, which some cards refuse as an STag. */
	requester->last_read_id = MAX(requester->last_read_id + 1, 1U);
	packet->type = PACKET_READ;
	packet->id = requester->last_read_id;
	packet->offset = 0;
	packet->key = wqe->rkey;
	packet->address = wqe->remote_address;
	packet->len = wqe->len;
	if (wqe_is_atomic(wqe))
		fill_in_atomic(wqe, packet);
	finish(requester, wqe, packet->id);
	return true;
}

bool requester_next(struct qp *qp, const struct outgoing *out)
{
	if (!requester_may_go_on(qp) ||
	    (wqe_is_local(wq_at(&qp->sq, qp->requester.next)) && !requester_do_local_work(qp)))
		return false;

	struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);
	if (requester_is_fenced(qp, wqe))
		return false;
	if (wqe->state == WQE_WRITTEN)
		return make_immediate(qp, wqe, out->packet);
	return wqe_wants_response(wqe) ? make_read_or_atomic(qp, wqe, out->packet)
	                               : make_data(qp, wqe, out);
}
