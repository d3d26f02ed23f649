/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's completions, on their way to its CQs. */
#include <stdlib.h>

#include "engine/turns.h"
#include "verbs/cq.h"
#include "verbs/qp.h"

enum {
	MAX_LEAD = 2 << 20,
	/* A pause holds up every QP, and a program that is still not back has other things to do.
	 */
	MAX_PAUSES = 8,
};

static struct ibv_wc translate(const struct qp *qp, const struct rdmap_completion *completion)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[RDMAP_WORK_SEND] = IBV_WC_SEND,
		[RDMAP_WORK_WRITE] = IBV_WC_RDMA_WRITE,
		[RDMAP_WORK_READ] = IBV_WC_RDMA_READ,
		[RDMAP_WORK_RECEIVE] = IBV_WC_RECV,
		[RDMAP_WORK_FETCH_ADD] = IBV_WC_FETCH_ADD,
		[RDMAP_WORK_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
		[RDMAP_WORK_WRITTEN] = IBV_WC_RECV_RDMA_WITH_IMM,
	};
	static const enum ibv_wc_status statuses[] = {
		[RDMAP_SUCCESS] = IBV_WC_SUCCESS,
		[RDMAP_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[RDMAP_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
		[RDMAP_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
		[RDMAP_LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
		[RDMAP_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
		[RDMAP_REMOTE_INVALID] = IBV_WC_REM_INV_REQ_ERR,
		[RDMAP_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
		[RDMAP_REMOTE_NOT_READY] = IBV_WC_RNR_RETRY_EXC_ERR,
		[RDMAP_PEER_MISSING] = IBV_WC_RETRY_EXC_ERR,
		[RDMAP_BAD_RESPONSE] = IBV_WC_BAD_RESP_ERR,
	};
	static const unsigned int flags[] = {
		[RDMAP_RIDER_IMMEDIATE] = IBV_WC_WITH_IMM,
		[RDMAP_RIDER_INVALIDATE] = IBV_WC_WITH_INV,
	};

	return (struct ibv_wc){
		.wr_id = completion->id,
		.status = statuses[completion->status],
		.opcode = opcodes[completion->work],
		.byte_len = completion->len,
		.qp_num = qp->verbs.qp_num,
		.wc_flags = flags[completion->rider],
		.imm_data = completion->rider == RDMAP_RIDER_IMMEDIATE ? htonl(completion->tag)
		                                                       : completion->tag,
	};
}

static bool is_receive(const struct rdmap_completion *completion)
{
	return completion->work == RDMAP_WORK_RECEIVE || completion->work == RDMAP_WORK_WRITTEN;
}

/* When so much comes in with no poll, we may be what keeps the program from its processor or from
 * the QP's lock. */
static void watch_lead(struct qp *qp, uint32_t len)
{
	const uint64_t polled = cq_polled(qp->verbs.recv_cq);

	if (polled != qp->lead.since_polled) {
		qp->lead = (struct lead){ .since_polled = polled };
	} else if (qp->lead.bytes >= MAX_LEAD && qp->lead.pauses < MAX_PAUSES) {
		qp->lead.bytes = 0;
		qp->lead.pauses++;
		turns_give_way();
	}
	qp->lead.bytes += len;
}

static bool push(struct qp *qp, const struct rdmap_completion *completion)
{
	const struct ibv_wc wc = translate(qp, completion);
	const bool received = is_receive(completion);
	const uint64_t position = cq_push(received ? qp->verbs.recv_cq : qp->verbs.send_cq, &wc,
	                                  completion->solicited);

	if (received && wc.status == IBV_WC_SUCCESS) {
		qp->last_receive = position;
		watch_lead(qp, wc.byte_len);
	}
	return position != 0;
}

/* The program may exit as soon as it sees a receive, so the acknowledgement has to go first. */
static bool withhold(struct withheld *withheld, const struct rdmap_completion *completion)
{
	if (withheld->count == withheld->room) {
		const size_t room = 2 * withheld->room + 1;
		struct rdmap_completion *const grown =
			reallocarray(withheld->completions, room, sizeof(*grown));

		if (!grown)
			return false;
		withheld->completions = grown;
		withheld->room = room;
	}
	withheld->completions[withheld->count++] = *completion;
	return true;
}

bool qp_complete(void *context, const struct rdmap_completion *completion)
{
	struct qp *const qp = context;

	if (qp->discarding)
		return true;
	return qp->by_hand && is_receive(completion) ? withhold(&qp->withheld, completion)
	                                             : push(qp, completion);
}

void qp_release_completions(struct qp *qp)
{
	for (size_t i = 0; i < qp->withheld.count; i++) {
		if (!push(qp, &qp->withheld.completions[i]))
			conn_overflow(&qp->conn);
	}
	qp->withheld.count = 0;
}
