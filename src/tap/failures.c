/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/failures.h"

#include <inttypes.h>

#include "common/cause.h"
#include "tap/faults.h"
#include "tap/keys.h"
#include "tap/words.h"

/* Our own work */

static struct phrase why_buffers_fail(const struct qp *qp, const struct wqe *wqe)
{
	const bool is_receive = wqe_is_receive(wqe);
	const unsigned int right =
		is_receive || wqe_wants_response(wqe) ? IBV_ACCESS_LOCAL_WRITE : 0U;
	uint32_t covered = 0;

	for (const struct ibv_sge *sge = wqe->sges; covered < wqe->len; covered += sge++->length) {
		const struct phrase fault =
			diagnose_local_access(is_receive ? &qp->receive_keys : &qp->config.keys,
		                              sge->lkey, sge->addr, sge->length, right);

		if (sge->length > 0 && *fault.text)
			return phrase("sg_list[%td], %u bytes at 0x%" PRIx64 " with lkey 0x%x, %s",
			              sge - wqe->sges, sge->length, sge->addr, sge->lkey,
			              fault.text);
	}
	return phrase("the region of one of its buffers has just been changed");
}

static struct phrase why_bind_fails(const struct qp *qp, const struct wqe *wqe)
{
	const struct window_request *const bind = &wqe->bind;

	if (wqe->opcode == IBV_WC_LOCAL_INV)
		return phrase("that is not the key of a window of type 2 that this QP has bound");

	const struct phrase fault = diagnose_local_access(
		&qp->config.keys, bind->region_key, bind->address, bind->len, window_needs(bind));
	if (bind->len > 0 && *fault.text)
		return phrase("it %s", fault.text);
	return phrase("the window is in another protection domain; or it is of type 2, and is "
	              "still bound or is to get no bytes");
}

static struct phrase why_peer_refuses(enum qp_error error)
{
	const char *const text = terminate_text((uint16_t)error);

	return phrase("the peer says that %s; run -v there tells more",
	              text ? text : "it has failed");
}

/* An InfiniBand QP keeps the code of a Terminate that it has ignored. */
static struct phrase why_injected(const struct qp *qp, const struct wqe *wqe)
{
	if (!qp->owes_terminate && qp->rules != RULES_DATAGRAM)
		return phrase("a fault was injected at the peer");
	return phrase(faults_cut_port() && wqe->failure == IBV_WC_RETRY_EXC_ERR
	                      ? "an injected fault has kept the port down"
	                      : "a fault was injected");
}

static struct phrase why_it_fails(const struct qp *qp, const struct wqe *wqe)
{
	if (error_is_injected(qp->error))
		return why_injected(qp, wqe);
	switch (wqe->failure) {
	case IBV_WC_LOC_PROT_ERR:
		return why_buffers_fail(qp, wqe);
	case IBV_WC_MW_BIND_ERR:
		return why_bind_fails(qp, wqe);
	case IBV_WC_LOC_LEN_ERR:
		if (!wqe_is_receive(wqe))
			return phrase("a datagram holds at most %d bytes", DATAGRAM_MAX_LEN);
		return phrase("the message is longer%s",
		              qp->rules == RULES_DATAGRAM ? ", with the 40 bytes of its GRH" : "");
	case IBV_WC_LOC_QP_OP_ERR:
		return phrase("the QP may have no Read or atomic out: its max_rd_atomic or "
		              "initiator_depth is 0, or the peer's responder_resources");
	case IBV_WC_BAD_RESP_ERR:
		return phrase("the peer's response does not fit it");
	case IBV_WC_RETRY_EXC_ERR:
		return phrase("the peer QP does not answer");
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return phrase("the peer has posted no receive within rnr_retry %u%s",
		              qp->attr.rnr_retry,
		              qp->config.is_strict ? ", and --strict allows no more"
		                                   : " and data.receive_wait");
	default:
		return why_peer_refuses(qp->error);
	}
}

/* Explains those with a failure of their own. Returns how many others there are. */
static uint64_t explain_queue(const struct qp *qp, const struct wq *wq)
{
	uint64_t flushed = 0;

	for (uint64_t index = wq->wqes.head; index < wq->wqes.tail; index++) {
		const struct wqe *const wqe = wq_at(wq, index);

		if (wqe->failure == IBV_WC_WR_FLUSH_ERR)
			flushed++;
		else
			say(subject_of_request(qp, wqe->wr_id), "%s fails with %s: %s",
			    describe_wqe(wqe).text, status_name(wqe->failure),
			    why_it_fails(qp, wqe).text);
	}
	return flushed;
}

static const char *why_it_flushes(const struct qp *qp, bool has_got_terminate, bool has_culprit)
{
	if (qp->state == QP_ERROR)
		return "the QP is in ERR, and so is all that is posted until it is reset";
	if (error_is_injected(qp->error))
		return "an injected fault has put the QP in ERR";
	if (has_culprit || qp->owes_terminate)
		return "that failure has put the QP in ERR";
	return has_got_terminate ? "the peer has ended the connection with a Terminate"
	                         : "the connection has ended, or the QP was moved to ERR";
}

void explain_failing_qp(const struct qp *qp, bool has_got_terminate)
{
	const uint64_t posted =
		qp->sq.wqes.tail - qp->sq.wqes.head + qp->rq.wqes.tail - qp->rq.wqes.head;
	const uint64_t sends = explain_queue(qp, &qp->sq);
	const uint64_t receives = explain_queue(qp, &qp->rq);

	if (qp->overflowed && qp->state != QP_ERROR)
		say(subject_of_qp(qp),
		    "its CQ has overflowed: it is smaller than its queues together, "
		    "and was not polled in time");
	if (sends + receives > 0)
		say(subject_of_qp(qp),
		    "wr_flush_err for %" PRIu64 " in the send queue and %" PRIu64
		    " in the receive queue: %s",
		    sends, receives,
		    why_it_flushes(qp, has_got_terminate, sends + receives < posted));
}

/* The peer's work */

static unsigned int right_for(enum packet_type type)
{
	if (type == PACKET_WRITE)
		return IBV_ACCESS_REMOTE_WRITE;
	return type == PACKET_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_ATOMIC;
}

static struct phrase why_access_is_refused(const struct qp *qp, const struct packet *packet,
                                           enum qp_error error)
{
	const bool is_atomic = packet->type > PACKET_READ;
	const struct ibv_sge range = { packet->address, is_atomic ? ATOMIC_LEN : packet->len,
		                       packet->key };

	if (error == ERROR_INVALID_REQUEST && fifo_is_full(&qp->responder.responses))
		return phrase(
			"is one more than this QP's max_dest_rd_atomic or responder_resources "
			"of %u allows",
			qp->responder.ird);
	if (error == ERROR_INVALID_REQUEST)
		return phrase("is not aligned to 8 bytes");

	const struct phrase fault = diagnose_peers_access(qp, &range, right_for(packet->type));
	return *fault.text ? fault : phrase("has met its key just as that was changed");
}

static struct phrase why_message_is_refused(const struct qp *qp, const struct packet *packet,
                                            enum qp_error error)
{
	switch (error) {
	case ERROR_TOO_LONG:
		return phrase("does not fit the receive of %u", wq_first(&qp->rq)->len);
	case ERROR_NO_RECEIVE:
		return phrase("finds no receive%s",
		              qp->config.is_strict ? ", and under --strict does not wait" : "");
	case ERROR_CANNOT_INVALIDATE:
		return phrase(
			"cannot invalidate key 0x%x, which is unknown, not for peers, or shared",
			packet->value);
	default:
		return (struct phrase){ "" }; /* the receive, or the Terminate, says it */
	}
}

/* A Write comes in packets, and those before this one have been placed. */
static struct phrase describe_request(const struct qp *qp, const struct packet *packet)
{
	const uint32_t placed = qp->responder.in_write ? qp->responder.write_len : 0;

	if (packet->type != PACKET_WRITE || (placed == 0 && packet->last))
		return describe_packet(packet);
	return phrase("Write at 0x%" PRIx64
	              " with key 0x%x, in its part of %u bytes from byte %u on,",
	              packet->address - placed, packet->key, packet->len, placed);
}

void explain_refused_packet(const struct qp *qp, const struct packet *packet, enum qp_error error)
{
	if (packet->type > PACKET_COMPARE_SWAP)
		return;

	const struct phrase why = packet->type == PACKET_SEND || packet->type == PACKET_IMMEDIATE
	                                  ? why_message_is_refused(qp, packet, error)
	                                  : why_access_is_refused(qp, packet, error);
	if (*why.text)
		say(subject_of_qp(qp), "the peer's %s %s%s", describe_request(qp, packet).text,
		    why.text, qp_may_drop(qp) ? ", so it is dropped" : "");
}

static struct phrase why_datagram_is_dropped(const struct qp *qp, const struct datagram *datagram)
{
	if (qp->state < QP_RTR || qp->state == QP_ERROR)
		return phrase("this QP is in %s", qp_state_name(qp_verbs_state(qp)));
	if (datagram->qkey != qp->attr.qkey)
		return phrase("it has Q_Key 0x%x, and this QP has 0x%x", datagram->qkey,
		              qp->attr.qkey);
	return phrase(datagram->len > DATAGRAM_MAX_LEN ? "it is too long" : "it finds no receive");
}

void explain_dropped_datagram(const struct qp *qp, const struct origin *origin,
                              const struct datagram *datagram)
{
	say(subject_of_qp(qp), "a datagram of %u bytes from QP %u is dropped: %s", datagram->len,
	    origin->qp_num, why_datagram_is_dropped(qp, datagram).text);
}

void explain_wait(const struct qp *qp, bool is_here)
{
	if (is_here) {
		say(subject_of_qp(qp),
		    "the peer's Send has waited 1 s for a receive to be posted to this QP%s, and "
		    "holds up all behind it until data.receive_wait is over",
		    qp->config.srq ? "'s SRQ" : "");
		return;
	}

	const struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);
	say(subject_of_request(qp, wqe->wr_id),
	    "%s has waited 1 s for the peer to post a receive%s", describe_wqe(wqe).text,
	    qp_rnr_time_ns(qp) == NEVER ? ", and with rnr_retry 7 will wait for ever" : "");
}
