/* SPDX-License-Identifier: BSD-2-Clause */
/* Changing and querying a QP. */
#include "control/by_hand.h"
#include "control/datagrams.h"
#include "control/link.h"
#include "control/personality.h"
#include "control/route.h"
#include "verbs/memory.h"
#include "verbs/qp.h"

enum {
	MAX_ACK_TIMEOUT = 31,
	MAX_RETRY_COUNT = 7,
};

static const char call[] = "ibv_modify_qp";

static int check_ranges(const struct ibv_qp_attr *attr, int mask)
{
	const struct {
		enum ibv_qp_attr_mask bit;
		const char *name;
		uint32_t value;
		uint32_t min;
		uint32_t max;
	} ranges[] = {
		{ IBV_QP_PORT, "port_num", attr->port_num, DEVICE_PORT, DEVICE_PORT },
		{ IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, 0 },
		{ IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, MAX_ACK_TIMEOUT },
		{ IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, MAX_RETRY_COUNT },
		{ IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, QP_MAX_READS },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		  QP_MAX_READS },
		{ IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0, IWCM_QP_NUM_LIMIT - 1 },
	};

	for (size_t i = 0; i < ARRAY_LEN(ranges); i++) {
		if ((mask & (int)ranges[i].bit) &&
		    check_range(call, ranges[i].name, ranges[i].value, ranges[i].min,
		                ranges[i].max))
			return EINVAL;
	}
	return 0;
}

static int check(const struct ibv_qp_attr *attr, int mask)
{
	if (mask & (IBV_QP_CAP | IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT))
		return say_refusal(
			call, EOPNOTSUPP,
			"the device has no IBV_QP_CAP, IBV_QP_ALT_PATH or IBV_QP_RATE_LIMIT");
	if (check_ranges(attr, mask))
		return EINVAL;
	return mask & IBV_QP_AV ? route_from(&attr->ah_attr, &(struct route){ 0 }) : 0;
}

static int connect_by_hand(struct ibv_qp *qp)
{
	struct numbered_endpoint *const numbered = &verbs_qp_of(qp)->numbered;
	struct endpoint *const endpoint = &numbered->endpoint;

	if (!device_is_roce())
		pd_forgive_regions(qp->pd);
	link_enter();

	const int error =
		qp->qp_type == IBV_QPT_UD ? -datagrams_open(numbered) : -by_hand_connect(numbered);
	link_leave();
	if (error) {
		struct engine *const engine = engine_enter(&endpoint->member);

		qp_cancel_connect(&endpoint->qp);
		engine_leave(engine);
	}
	return error;
}

static bool may_end_connection(const struct ibv_qp_attr *attr, int mask)
{
	return (mask & IBV_QP_STATE) &&
	       (attr->qp_state == IBV_QPS_RESET || attr->qp_state >= IBV_QPS_SQD);
}

/* If the link is free, the daemon is told from here, and the control thread need not wake. */
static int modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const bool has_link = may_end_connection(attr, mask) && link_try_enter();
	enum qp_action action;
	const int error = endpoint_modify(endpoint_of(qp), attr, mask, &action);

	if (has_link)
		link_leave();
	return !error && action == ACTION_CONNECT ? connect_by_hand(qp) : error;
}

static void query(struct ibv_qp *qp, struct ibv_qp_attr *attr)
{
	struct endpoint *const endpoint = endpoint_of(qp);
	struct engine *const engine = engine_enter(&endpoint->member);

	qp_query(&endpoint->qp, attr);
	qp->state = attr->qp_state;
	engine_leave(engine);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	int error = MEET_TOOLS(IWCM_CALL_MODIFY_QP);

	if (!error)
		error = check(attr, attr_mask);
	if (error)
		return fail_code(error);
	error = modify(qp, attr, attr_mask);
	query(qp, &(struct ibv_qp_attr){ 0 }); /* which brings qp->state up to date */
	return error ? fail_code(error) : 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
	query(qp, attr);
	attr->port_num = DEVICE_PORT;
	*init_attr =
		(struct ibv_qp_init_attr){ .qp_context = qp->qp_context,
		                           .send_cq = qp->send_cq,
		                           .recv_cq = qp->recv_cq,
		                           .srq = qp->srq,
		                           .cap = attr->cap,
		                           .qp_type = qp->qp_type,
		                           .sq_sig_all = endpoint_of(qp)->qp.config.signal_all };
	return 0;
}
