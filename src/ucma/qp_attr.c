/* SPDX-License-Identifier: BSD-2-Clause */
/* The attributes with which librdmacm, or the program, is to take an id's QP to each state. */
#include "common/addr.h"
#include "ucma/commands.h"
#include "ucma/infiniband.h"

enum {
	DEFAULT_ACK_TIMEOUT = 17, /* about half a second, as Linux has it for RoCE */
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

static int for_iwarp(const struct ucma_id *id, struct ib_uverbs_qp_attr *out)
{
	out->qp_attr_mask |= IBV_QP_ACCESS_FLAGS | IBV_QP_PORT;
	out->qp_access_flags = REMOTE_ACCESS;
	if (id->ack_timeout >= 0) {
		out->qp_attr_mask |= IBV_QP_TIMEOUT;
		out->timeout = (uint8_t)id->ack_timeout;
	}
	return 0;
}

static int for_datagrams(struct ib_uverbs_qp_attr *out)
{
	out->qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	out->qkey = UDP_QKEY;
	return 0;
}

static void for_receiving(const struct ucma_id *id, struct ib_uverbs_qp_attr *out)
{
	out->qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	out->ah_attr = infiniband_address(id);
	out->path_mtu = IBV_MTU_4096;
	out->dest_qp_num = id->theirs.qp_num;
	out->rq_psn = id->ours.receive_psn;
	out->max_dest_rd_atomic = id->responder_resources;
}

/* The initiator sets both ends' retry count, and each end sets the other's for RNRs. */
static void for_sending(const struct ucma_id *id, struct ib_uverbs_qp_attr *out)
{
	out->qp_attr_mask |= IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	                     IBV_QP_MAX_QP_RD_ATOMIC;
	out->sq_psn = id->theirs.receive_psn;
	out->timeout = (uint8_t)(id->ack_timeout >= 0 ? id->ack_timeout : DEFAULT_ACK_TIMEOUT);
	out->retry_cnt = (id->passive ? &id->theirs : &id->ours)->retry_count;
	out->rnr_retry = id->theirs.rnr_retry_count;
	out->max_rd_atomic = id->initiator_depth;
}

static int for_roce(const struct ucma_id *id, struct ib_uverbs_qp_attr *out)
{
	if (out->qp_state == IBV_QPS_INIT) {
		out->qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
		out->qp_access_flags = REMOTE_ACCESS;
		return 0;
	}
	if (id->theirs.service != IWCM_SERVICE_ROCE)
		return -EINVAL; /* the peer has said nothing yet */
	(out->qp_state == IBV_QPS_RTR ? for_receiving : for_sending)(id, out);
	return 0;
}

int ucma_init_qp_attr(struct ucma_call *call)
{
	const struct ucma_id *const id = call->id;
	struct ib_uverbs_qp_attr *const out = &call->out.qp_attr;
	const uint32_t state = call->in.qp_attr.qp_state;

	if (addr_is_wildcard(&id->local) ||
	    (id->state == UCMA_LISTENING && id->service != IWCM_SERVICE_LOOKUP) ||
	    (state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS))
		return -EINVAL;
	out->qp_attr_mask = IBV_QP_STATE;
	out->qp_state = state;
	out->port_num = DEVICE_PORT;
	if (id->service == IWCM_SERVICE_LOOKUP)
		return for_datagrams(out);
	return id->service == IWCM_SERVICE_ROCE ? for_roce(id, out) : for_iwarp(id, out);
}
