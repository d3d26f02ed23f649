/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/describe.h"

#include "control/questions.h"
#include "engine/grants.h"
#include "tap/tap.h"
#include "verbs/cq.h"
#include "verbs/qp.h"
#include "verbs/srq.h"

static struct object_request request_at(const struct wq *wq, uint64_t index)
{
	const struct wqe *const wqe = wq_at(wq, index);
	const bool is_done = index < wq->wqes.head;
	const enum request_progress progress =
		wqe->state == WQE_POSTED ? REQUEST_POSTED : REQUEST_UNDER_WAY;
	const bool has_failed = wqe->state == WQE_FAILED;

	return (struct object_request){
		.wr_id = wqe->wr_id,
		.len = is_done && !has_failed && wqe_is_receive(wqe) ? wqe->done : wqe->len,
		.progress = (uint8_t)(is_done ? REQUEST_COMPLETED : progress),
		.opcode = (uint8_t)wqe->opcode,
		.status = (uint8_t)(has_failed ? wqe->failure : IBV_WC_SUCCESS),
		.is_signalled = wqe_is_receive(wqe) || wqe->signalled,
	};
}

/* A WQE stays in its slot until another is posted there, so this history costs nothing. */
static struct object_queue queue_of(const struct wq *wq, const struct ibv_cq *cq)
{
	const struct fifo *const wqes = &wq->wqes;
	const uint64_t outstanding = wqes->tail - wqes->head;
	const uint64_t kept = MIN(wqes->head, wqes->mask + 1 - outstanding);
	const uint64_t first = wqes->head - MIN(kept, (uint64_t)RECENT_REQUESTS);
	const uint64_t end = wqes->head + MIN(outstanding, (uint64_t)RECENT_REQUESTS);
	struct object_queue queue = { .cq = (uintptr_t)cq,
		                      .posted = wqes->tail,
		                      .succeeded = wq_successes(wq),
		                      .failed = wq->failed,
		                      .depth = wqes->depth,
		                      .outstanding = (uint32_t)outstanding };

	for (uint64_t index = first; index < end; index++)
		queue.requests[index - first] = request_at(wq, index);
	return queue;
}

static enum object_wait wait_of_sends(const struct conn *conn)
{
	const struct qp *const qp = conn->qp;

	if (conn->tx == TX_HELD)
		return WAIT_FIRST_MESSAGE;
	if (qp->requester.state == REQUESTER_AWAITS_READY)
		return WAIT_PEERS_RECEIVE;
	if (conn->tx == TX_BLOCKED)
		return WAIT_PEER_TO_READ;
	if (qp->requester.reads_out > 0)
		return WAIT_RESPONSE;
	if (qp->requester.next > qp->sq.wqes.head)
		return WAIT_ACK;
	return qp->config.tap && qp->config.tap->wake_ns != NEVER ? WAIT_FAULT : WAIT_PEER_TO_READ;
}

static bool has_receives(const struct qp *qp)
{
	return !wq_is_empty(qp->config.srq ? &qp->config.srq->wq : &qp->rq);
}

static enum object_wait wait_of(const struct conn *conn, size_t unread)
{
	const struct qp *const qp = conn->qp;

	if (qp->state >= QP_CLOSING)
		return qp->state == QP_ERROR ? WAIT_RESET : WAIT_CLOSE;
	if (qp->state < QP_RTR || qp->rules == RULES_UNCONNECTED)
		return WAIT_CONNECT;
	if (tap_is_stalling(qp))
		return WAIT_FAULT;
	if (conn->rx == RX_CLOSED)
		return WAIT_PEER_GONE;
	if (conn_awaits_receive(conn))
		return WAIT_OUR_RECEIVE;
	if (qp_has_sends(qp))
		return conn->carrier || qp->rules == RULES_DATAGRAM ? wait_of_sends(conn)
		                                                    : WAIT_DIALLING;
	if (unread > 0)
		return WAIT_PEER_TO_READ;
	return has_receives(qp) ? WAIT_MESSAGE : WAIT_NOTHING;
}

void describe_qp(struct engine_member *member, FILE *out)
{
	struct verbs_qp *const self =
		CONTAINER_OF(member, struct verbs_qp, numbered.endpoint.member);
	struct endpoint *const endpoint = &self->numbered.endpoint;
	const struct qp *const qp = &endpoint->qp;
	const struct conn *const conn = &endpoint->conn;

	grants_count(endpoint);

	const size_t unread = conn->carrier && conn->tx != TX_CLOSED
	                              ? conn->carrier->ops->backlog(conn->carrier)
	                              : 0;
	const struct object_qp record = {
		.id_number = qp->label.id_number,
		.srq = (uintptr_t)self->verbs.srq,
		.bytes_sent = endpoint->counted.bytes_sent + conn->traffic.bytes_sent,
		.bytes_received = endpoint->counted.bytes_received + conn->traffic.bytes_received,
		.bytes_unread = unread,
		.qp_num = qp->number,
		.peer_qp_num = qp->attr.dest_qp_num,
		.type = (uint8_t)self->verbs.qp_type,
		.state = (uint8_t)qp_verbs_state(qp),
		.wait = (uint8_t)wait_of(conn, unread),
		.send = queue_of(&qp->sq, self->verbs.send_cq),
		.receive = queue_of(&qp->rq, self->verbs.recv_cq),
	};
	question_add(out, OBJECT_QP, &record, sizeof(record));
}

void describe_cq(struct engine_member *member, FILE *out)
{
	const struct verbs_cq *const self = CONTAINER_OF(member, struct verbs_cq, served.member);
	const struct cq *const cq = &self->served.cq;
	const struct event_counts events = channel_count(&self->served.source);
	const struct object_cq record = { .address = (uintptr_t)&self->verbs,
		                          .polled = cq->polled,
		                          .depth = cq->capacity,
		                          .unpolled = cq_count(cq),
		                          .events_pending = events.pending,
		                          .events_unacknowledged = events.unacknowledged,
		                          .has_channel = self->verbs.channel != NULL,
		                          .is_armed = cq_is_armed(cq),
		                          .has_overflowed = cq->overflowed };

	question_add(out, OBJECT_CQ, &record, sizeof(record));
}

void describe_srq(struct engine_member *member, FILE *out)
{
	const struct verbs_srq *const self = CONTAINER_OF(member, struct verbs_srq, member);
	const struct fifo *const wqes = &self->srq.wq.wqes;
	const struct object_srq record = { (uintptr_t)&self->verbs, wqes->depth,
		                           (uint32_t)(wqes->tail - wqes->head) };

	question_add(out, OBJECT_SRQ, &record, sizeof(record));
}
