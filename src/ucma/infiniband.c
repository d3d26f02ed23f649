/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/infiniband.h"

#include <string.h>

#include "common/clock.h"
#include "control/gids.h"
#include "control/route.h"

enum {
	MAX_RETRY_COUNT = 7,
	/* The statuses of a connection's REJECTED, */
	REJECT_UNSUPPORTED = 5,
	REJECT_INVALID_SERVICE = 8,
	REJECT_BY_CONSUMER = 28,
	/* and of a look-up's UNREACHABLE. */
	LOOKUP_UNSUPPORTED = 1,
	LOOKUP_REJECTED = 2,
};

/* The room for the program's private data. The peer is given all of it, filled up with zeros. */
static uint8_t room_in(const struct ucma_id *id, enum cm_message message)
{
	static const uint8_t of_connection[] = {
		[CM_REQUEST] = 56, [CM_REPLY] = 196, [CM_REJECT] = 148
	};
	static const uint8_t of_lookup[] = {
		[CM_REQUEST] = 180, [CM_REPLY] = 136, [CM_REJECT] = 136
	};

	return (id->service == IWCM_SERVICE_LOOKUP ? of_lookup : of_connection)[message];
}

/* Nothing checks the PSN. It only has to differ from what a by-hand QP is likely to be given. */
void infiniband_prepare(struct ucma_id *id)
{
	id->ours = (struct introduction){ .service = id->service,
		                          .receive_psn = (clock_now_ns() & PSN_MASK) | 1 };
}

bool infiniband_compose(struct ucma_id *id, enum cm_message message,
                        const struct rdma_ucm_conn_param *param, struct introduced_data *out)
{
	struct introduction *const ours = &id->ours;

	if (param->private_data_len > room_in(id, message))
		return false;
	ours->flags = (param->srq ? INTRODUCTION_SRQ : 0U) |
	              (param->flow_control ? INTRODUCTION_FLOW_CONTROL : 0U);
	ours->retry_count = MIN(param->retry_count, (uint8_t)MAX_RETRY_COUNT);
	ours->rnr_retry_count = MIN(param->rnr_retry_count, (uint8_t)MAX_RETRY_COUNT);
	ours->qp_num = param->qp_num;
	ours->peer_qp_num = id->theirs.qp_num;
	introduction_encode(ours, out->bytes);
	memcpy(out->bytes + INTRODUCTION_LEN, param->private_data, param->private_data_len);
	out->len = INTRODUCTION_LEN + (size_t)param->private_data_len;
	return true;
}

struct ib_uverbs_ah_attr infiniband_address(const struct ucma_id *id)
{
	const struct in6_addr source = route_gid_of(&id->local);
	const struct in6_addr destination = route_gid_of(&id->remote);
	struct ib_uverbs_ah_attr attr = {
		.grh = { .sgid_index = (uint8_t)MAX(gid_index_of(&source), 0),
		         .hop_limit = HOP_LIMIT,
		         .traffic_class = (uint8_t)MAX(id->options[IWCM_OPTION_TOS], 0) },
		.is_global = true,
		.port_num = DEVICE_PORT,
	};

	memcpy(attr.grh.dgid, &destination, sizeof(attr.grh.dgid));
	return attr;
}

static void describe_connection(struct ucma_id *id, const struct iwcm_event *event,
                                struct rdma_ucm_conn_param *param)
{
	const struct introduction *const theirs = &id->theirs;

	param->qp_num = theirs->qp_num;
	param->srq = (theirs->flags & INTRODUCTION_SRQ) != 0;
	param->flow_control = (theirs->flags & INTRODUCTION_FLOW_CONTROL) != 0;
	param->retry_count = id->passive ? theirs->retry_count : 0;
	param->rnr_retry_count = theirs->rnr_retry_count;
	param->responder_resources = id->responder_resources = ucma_depth_of(event->peer_ord);
	param->initiator_depth = id->initiator_depth = ucma_depth_of(event->peer_ird);
}

void infiniband_describe(struct ucma_id *id, enum cm_message message,
                         const struct iwcm_event *event, struct rdma_ucm_event_resp *body)
{
	/* A fault's Reject, or a stranger's, has no introduction. */
	const size_t skipped =
		introduction_decode(event->private_data, event->private_data_len, &id->theirs)
			? INTRODUCTION_LEN
			: 0;
	const uint8_t room = room_in(id, message);
	const size_t len = MIN(event->private_data_len - skipped, (size_t)room);

	if (id->service == IWCM_SERVICE_ROCE) {
		body->param.conn.private_data_len = room;
		memcpy(body->param.conn.private_data, event->private_data + skipped, len);
		if (message != CM_REJECT)
			describe_connection(id, event, &body->param.conn);
		return;
	}
	body->param.ud.private_data_len = room;
	memcpy(body->param.ud.private_data, event->private_data + skipped, len);
	if (message == CM_REPLY) {
		body->param.ud.qp_num = id->theirs.qp_num;
		body->param.ud.qkey = UDP_QKEY;
		body->param.ud.ah_attr = infiniband_address(id);
	}
}

static int status_of_reject(const struct ucma_id *id, enum iwcm_reason reason)
{
	const bool has_no_listener =
		reason == IWCM_REASON_NO_LISTENER || reason == IWCM_REASON_WRONG_QP_TYPE;

	if (id->service == IWCM_SERVICE_LOOKUP)
		return has_no_listener ? LOOKUP_UNSUPPORTED : LOOKUP_REJECTED;
	if (reason == IWCM_REASON_OTHER_PERSONALITY)
		return REJECT_UNSUPPORTED;
	return has_no_listener ? REJECT_INVALID_SERVICE : REJECT_BY_CONSUMER;
}

void infiniband_raise_reject(struct ucma_id *id, const struct iwcm_event *event)
{
	struct rdma_ucm_event_resp *const body = ucma_raise(
		id, id->service == IWCM_SERVICE_LOOKUP ? UCMA_UNREACHABLE : UCMA_REJECTED,
		status_of_reject(id, event->reason));

	if (body)
		infiniband_describe(id, CM_REJECT, event, body);
}
