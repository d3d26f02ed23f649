/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting work requests. Sending happens on the poster's thread. */
#include "common/util.h"
#include "engine/turns.h"
#include "verbs/qp.h"

enum {
	MAX_HELD_BACK = 256 * 1024,
	REQUEST_CHARGE = MAX_HELD_BACK / RDMAP_BATCH_SEGMENTS,
	RECEIVE_EVERY = 2 * MAX_HELD_BACK,
};

uint64_t qp_copy_sges(struct rdmap_sge *to, const struct ibv_sge *from, int count)
{
	uint64_t len = 0;

	for (int i = 0; i < count; i++) {
		to[i] = (struct rdmap_sge){ from[i].addr, from[i].length, from[i].lkey };
		len += from[i].length;
	}
	return len;
}

/* Returns 0 or an errno. */
static int post(struct qp *qp, struct rdmap_request *request, const struct ibv_sge *list, int count)
{
	struct rdmap_sge sges[RDMAP_MAX_SGE];

	if (count < 0 || count > RDMAP_MAX_SGE || qp->attr.qp_state == IBV_QPS_RESET)
		return EINVAL;

	const uint64_t len = qp_copy_sges(sges, list, count);
	if (request->work != RDMAP_WORK_RECEIVE)
		qp->held_back += (size_t)len + REQUEST_CHARGE;
	request->sge_count = (uint32_t)count;
	return -rdmap_post(&qp->conn.stream, request, sges);
}

static const struct verb {
	enum rdmap_work work;
	enum rdmap_rider rider;
} verbs_by_opcode[] = {
	[IBV_WR_SEND] = { RDMAP_WORK_SEND, RDMAP_RIDER_NONE },
	[IBV_WR_SEND_WITH_IMM] = { RDMAP_WORK_SEND, RDMAP_RIDER_IMMEDIATE },
	[IBV_WR_SEND_WITH_INV] = { RDMAP_WORK_SEND, RDMAP_RIDER_INVALIDATE },
	[IBV_WR_RDMA_WRITE] = { RDMAP_WORK_WRITE, RDMAP_RIDER_NONE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { RDMAP_WORK_WRITE, RDMAP_RIDER_IMMEDIATE },
	[IBV_WR_RDMA_READ] = { RDMAP_WORK_READ, RDMAP_RIDER_NONE },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { RDMAP_WORK_FETCH_ADD, RDMAP_RIDER_NONE },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { RDMAP_WORK_COMPARE_SWAP, RDMAP_RIDER_NONE },
};

static struct rdmap_request request_of(const struct qp *qp, const struct ibv_send_wr *wr)
{
	const struct verb *const verb = &verbs_by_opcode[wr->opcode];
	const bool carries_data = verb->work == RDMAP_WORK_SEND || verb->work == RDMAP_WORK_WRITE;
	struct rdmap_request request = {
		.id = wr->wr_id,
		.work = verb->work,
		.signalled = qp->signal_all || (wr->send_flags & IBV_SEND_SIGNALED),
		.solicited = wr->send_flags & IBV_SEND_SOLICITED,
		.fenced = wr->send_flags & IBV_SEND_FENCE,
		.is_inline = (wr->send_flags & IBV_SEND_INLINE) && carries_data,
		.remote_key = wr->wr.rdma.rkey,
		.remote_address = wr->wr.rdma.remote_addr,
		.rider = verb->rider,
		.tag = verb->rider == RDMAP_RIDER_IMMEDIATE ? ntohl(wr->imm_data)
		                                            : wr->invalidate_rkey,
	};

	if (verb->work == RDMAP_WORK_FETCH_ADD || verb->work == RDMAP_WORK_COMPARE_SWAP) {
		request.remote_key = wr->wr.atomic.rkey;
		request.compare = wr->wr.atomic.compare_add;
		request.operand =
			verb->work == RDMAP_WORK_FETCH_ADD ? request.compare : wr->wr.atomic.swap;
	}
	return request;
}

static int post_send(struct qp *qp, const struct ibv_send_wr *wr)
{
	const bool ended = conn_has_ended(&qp->conn);

	if ((size_t)wr->opcode >= ARRAY_LEN(verbs_by_opcode) ||
	    verbs_by_opcode[wr->opcode].work == RDMAP_WORK_NONE)
		return EOPNOTSUPP;
	/* An RNIC has no state between receiving and sending, and perftest counts on that. */
	if (!ended && (!qp->claim.observer || (qp->attr.qp_state != IBV_QPS_RTS && !qp->by_hand)))
		return EINVAL;
	/* iWARP has no such message, so only a peer of our own kind can take it. */
	if (wr->opcode == IBV_WR_SEND_WITH_IMM && !ended && !qp->claim.peer_extensions &&
	    !qp->conn.stream.terms.extensions)
		return EOPNOTSUPP;

	struct rdmap_request request = request_of(qp, wr);
	return post(qp, &request, wr->sg_list, wr->num_sge);
}

/* A poster in full flow keeps the progress thread off the lock, so it has to receive as well. */
static void send_posted(struct qp *qp)
{
	qp->sent_deaf += qp->held_back;
	qp->held_back = 0;
	qp->sent_this_turn = true;
	if (qp->sent_deaf < RECEIVE_EVERY) {
		conn_send(&qp->conn);
	} else {
		qp->sent_deaf = 0;
		conn_spin(&qp->conn);
	}
}

static void send_and_leave(struct qp *qp)
{
	struct conn *const conn = &qp->conn;

	if (!conn->spinning || !qp->sent_this_turn || qp->held_back >= MAX_HELD_BACK ||
	    conn->transport->in_memory)
		send_posted(qp);
	if (!conn->spinning && conn->transport && qp->watch)
		turns_heat(&qp->watch->watch);
	qp_leave(qp);
	turns_help(false);
}

int qp_post_all_or_none(struct qp *qp, const struct ibv_send_wr *wr)
{
	size_t count = 0;
	int error = 0;

	lock_take(&qp->lock);
	for (; wr && !(error = post_send(qp, wr)); wr = wr->next)
		count++;
	if (error)
		rdmap_unpost(&qp->conn.stream, count);
	send_and_leave(qp);
	return error;
}

int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *const qp = qp_of(verbs);
	int error = 0;

	lock_take(&qp->lock);
	while (wr && !(error = post_send(qp, wr)))
		wr = wr->next;
	send_and_leave(qp);
	if (!error)
		return 0;
	*bad_wr = wr;
	return fail_code(error);
}

static int post_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
	struct rdmap_request request = { .id = wr->wr_id,
		                         .work = RDMAP_WORK_RECEIVE,
		                         .signalled = true };

	return qp->verbs.srq ? EINVAL : post(qp, &request, wr->sg_list, wr->num_sge);
}

int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct qp *const qp = qp_of(verbs);
	int error = 0;

	lock_take(&qp->lock);
	while (wr && !(error = post_receive(qp, wr)))
		wr = wr->next;
	if (conn_resume(&qp->conn) || conn_has_ended(&qp->conn))
		qp_leave(qp);
	else
		lock_release(&qp->lock);
	if (!error)
		return 0;
	*bad_wr = wr;
	return fail_code(error);
}
