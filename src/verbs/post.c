/* SPDX-License-Identifier: BSD-2-Clause */
/* Work requests in and completions out. Sending happens on the poster's thread. */
#include "verbs/cq.h"
#include "verbs/qp.h"

bool qp_complete(void *context, const struct rdmap_completion *completion)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[RDMAP_WORK_SEND] = IBV_WC_SEND,
		[RDMAP_WORK_WRITE] = IBV_WC_RDMA_WRITE,
		[RDMAP_WORK_READ] = IBV_WC_RDMA_READ,
		[RDMAP_WORK_RECEIVE] = IBV_WC_RECV,
	};
	static const enum ibv_wc_status statuses[] = {
		[RDMAP_SUCCESS] = IBV_WC_SUCCESS,
		[RDMAP_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[RDMAP_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
		[RDMAP_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
		[RDMAP_LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
		[RDMAP_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
		[RDMAP_BAD_RESPONSE] = IBV_WC_BAD_RESP_ERR,
	};
	const struct qp *const qp = context;
	const struct ibv_wc wc = {
		.wr_id = completion->id,
		.status = statuses[completion->status],
		.opcode = opcodes[completion->work],
		.byte_len = completion->len,
		.qp_num = qp->verbs.qp_num,
	};

	return qp->discarding ||
	       cq_push(wc.opcode == IBV_WC_RECV ? qp->verbs.recv_cq : qp->verbs.send_cq, &wc,
	               completion->solicited);
}

/* Returns 0 or an errno. */
static int post(struct qp *qp, struct rdmap_request *request, const struct ibv_sge *list, int count)
{
	struct rdmap_sge sges[RDMAP_MAX_SGE];

	if (count < 0 || count > RDMAP_MAX_SGE || qp->attr.qp_state == IBV_QPS_RESET)
		return EINVAL;
	for (int i = 0; i < count; i++)
		sges[i] = (struct rdmap_sge){ list[i].addr, list[i].length, list[i].lkey };
	request->sge_count = (uint32_t)count;
	return -rdmap_post(&qp->conn.stream, request, sges);
}

static enum rdmap_work work_of(enum ibv_wr_opcode opcode)
{
	switch (opcode) {
	case IBV_WR_SEND:
		return RDMAP_WORK_SEND;
	case IBV_WR_RDMA_WRITE:
		return RDMAP_WORK_WRITE;
	case IBV_WR_RDMA_READ:
		return RDMAP_WORK_READ;
	default:
		return RDMAP_WORK_NONE;
	}
}

static int post_send(struct qp *qp, const struct ibv_send_wr *wr)
{
	struct rdmap_request request = {
		.id = wr->wr_id,
		.work = work_of(wr->opcode),
		.signalled = qp->signal_all || (wr->send_flags & IBV_SEND_SIGNALED),
		.solicited = wr->send_flags & IBV_SEND_SOLICITED,
		.fenced = wr->send_flags & IBV_SEND_FENCE,
		.is_inline = (wr->send_flags & IBV_SEND_INLINE) && wr->opcode != IBV_WR_RDMA_READ,
		.remote_key = wr->wr.rdma.rkey,
		.remote_address = wr->wr.rdma.remote_addr,
	};

	if (request.work == RDMAP_WORK_NONE)
		return EOPNOTSUPP;
	if (qp->attr.qp_state != IBV_QPS_RTS && !conn_has_ended(&qp->conn))
		return EINVAL;
	return post(qp, &request, wr->sg_list, wr->num_sge);
}

int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *const qp = qp_of(verbs);
	int error = 0;

	lock_take(&qp->lock);
	while (wr && !(error = post_send(qp, wr)))
		wr = wr->next;
	conn_send(&qp->conn);
	qp_leave(qp);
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

	return post(qp, &request, wr->sg_list, wr->num_sge);
}

int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct qp *const qp = qp_of(verbs);
	int error = 0;

	lock_take(&qp->lock);
	while (wr && !(error = post_receive(qp, wr)))
		wr = wr->next;
	conn_resume(&qp->conn);
	qp_leave(qp);
	if (!error)
		return 0;
	*bad_wr = wr;
	return fail_code(error);
}
