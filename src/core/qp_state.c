/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of a QP's states, and its attributes. */
#include "core/roles.h"

#include <errno.h>
#include <string.h>

enum {
	ACK_TIMEOUT_UNIT_NS = 4096,
	RNR_TIMER_UNIT_NS = 10000,
	RNR_TIMER_LONGEST = 32, /* which is written as 0 */
	RNR_RETRY_FOR_EVER = 7,
};

/* What InfiniBand demands, so that what passes here passes there. */
enum {
	TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	TO_NAME_PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
};

static const struct {
	int for_init;
	int for_rtr;
	int for_rts;
} needed[SERVICE_COUNT] = {
	[SERVICE_RC] = { TO_INIT | IBV_QP_ACCESS_FLAGS,
	                 TO_NAME_PEER | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	                 IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	                         IBV_QP_MAX_QP_RD_ATOMIC },
	[SERVICE_UC] = { TO_INIT | IBV_QP_ACCESS_FLAGS, TO_NAME_PEER, IBV_QP_SQ_PSN },
	[SERVICE_UD] = { TO_INIT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
};

enum step {
	REFUSE,
	STAY,
	MOVE,
	OPEN,  /* a MOVE after which a UD QP receives */
	START, /* a MOVE that needs InfiniBand's attributes for sending */
	CLOSE,
	FLUSH,
};

/*
 * Every state also leads to RESET and to ERR. librdmacm asks an RNIC for a graceful close by SQD,
 * and walks an initiator through the other states when its connection is already up.
 */
/* clang-format off */
static const enum step steps[RULES_COUNT][QP_STATE_COUNT][IBV_QPS_SQD - IBV_QPS_INIT + 1] = {
	/*                 to:   INIT    RTR     RTS     SQD */
	[RULES_UNCONNECTED] = {
		[QP_RESET]   = { MOVE,   REFUSE, REFUSE, FLUSH },
		[QP_INIT]    = { MOVE,   MOVE,   MOVE,   FLUSH },
		[QP_RTR]     = { MOVE,   MOVE,   MOVE,   FLUSH },
		[QP_RTS]     = { MOVE,   MOVE,   MOVE,   FLUSH },
		[QP_ERROR]   = { REFUSE, REFUSE, REFUSE, STAY },
	},
	[RULES_IWARP] = {
		[QP_RESET]   = { MOVE,   REFUSE, REFUSE, FLUSH },
		[QP_INIT]    = { MOVE,   MOVE,   MOVE,   FLUSH },
		[QP_RTR]     = { MOVE,   MOVE,   MOVE,   FLUSH },
		[QP_RTS]     = { STAY,   STAY,   STAY,   CLOSE },
		[QP_CLOSING] = { STAY,   STAY,   STAY,   STAY },
		[QP_ERROR]   = { STAY,   STAY,   STAY,   STAY },
	},
	/* UC's too. The step to RTR is name_peer(). */
	[RULES_INFINIBAND] = {
		[QP_RESET]   = { MOVE,   REFUSE, REFUSE, REFUSE },
		[QP_INIT]    = { MOVE,   REFUSE, REFUSE, REFUSE },
		[QP_RTR]     = { REFUSE, REFUSE, START,  REFUSE },
		[QP_RTS]     = { REFUSE, REFUSE, MOVE,   MOVE },
		[QP_SQD]     = { REFUSE, REFUSE, MOVE,   MOVE },
	},
	[RULES_DATAGRAM] = {
		[QP_RESET]   = { MOVE,   REFUSE, REFUSE, REFUSE },
		[QP_INIT]    = { MOVE,   OPEN,   REFUSE, REFUSE },
		[QP_RTR]     = { REFUSE, REFUSE, START,  REFUSE },
		[QP_RTS]     = { REFUSE, REFUSE, MOVE,   MOVE },
		[QP_SQD]     = { REFUSE, REFUSE, MOVE,   MOVE },
	},
};
/* clang-format on */

static const char no_such_step[] = "a QP goes from RESET to INIT, RTR and RTS, one step at a time";
static const char lacks_attributes[] = "attr_mask lacks";

static int refuse(struct qp *qp, const struct ibv_qp_attr *attr, const char *why, int missing)
{
	TAP(qp, refused_change, attr, ((struct refusal){ EINVAL, why, missing }));
	return EINVAL;
}

static int attributes_for(const struct qp *qp, enum step step)
{
	if (qp->state == QP_RESET && qp->config.is_roce)
		return needed[qp->config.service].for_init;
	return step == START ? needed[qp->config.service].for_rts : 0;
}

static enum step step_to(const struct qp *qp, enum ibv_qp_state state)
{
	const bool is_like_rc = qp->rules == RULES_UNRELIABLE ||
	                        (qp->rules == RULES_UNCONNECTED &&
	                         (qp->config.is_roce || qp->config.service == SERVICE_UC));

	return steps[is_like_rc ? RULES_INFINIBAND : qp->rules][qp->state][state - IBV_QPS_INIT];
}

static void move(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	static const enum qp_state states[] = { [IBV_QPS_INIT] = QP_INIT,
		                                [IBV_QPS_RTR] = QP_RTR,
		                                [IBV_QPS_RTS] = QP_RTS,
		                                [IBV_QPS_SQD] = QP_SQD };
	struct requester *const requester = &qp->requester;

	qp->state = states[attr->qp_state];
	requester->limit =
		qp->state == QP_SQD ? MIN(requester->limit, qp->sq.wqes.tail) : UINT64_MAX;
	qp->tells_drained = qp->state == QP_SQD && (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) &&
	                    attr->en_sqd_async_notify;
	if (qp->tells_drained)
		completer_retire(qp);
}

static int change_state(struct qp *qp, const struct ibv_qp_attr *attr, int mask,
                        enum qp_action *action)
{
	static const enum qp_action actions[] = {
		[OPEN] = ACTION_CONNECT, [CLOSE] = ACTION_CLOSE, [FLUSH] = ACTION_FLUSH
	};

	if (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR) {
		*action = attr->qp_state == IBV_QPS_RESET ? ACTION_RESET : ACTION_FLUSH;
		return 0;
	}
	if (attr->qp_state > IBV_QPS_SQD)
		return refuse(qp, attr, no_such_step, 0);

	const enum step step = step_to(qp, attr->qp_state);
	/* With IBV_QP_DEST_QPN it would have come to name_peer(). */
	if (step == REFUSE && qp->state == QP_INIT && attr->qp_state == IBV_QPS_RTR)
		return refuse(qp, attr, lacks_attributes,
		              needed[qp->config.service].for_rtr & ~mask);
	if (step == REFUSE)
		return refuse(qp, attr, no_such_step, 0);
	if (attributes_for(qp, step) & ~mask)
		return refuse(qp, attr, lacks_attributes, attributes_for(qp, step) & ~mask);
	if (step == MOVE || step == OPEN || step == START)
		move(qp, attr, mask);
	*action = actions[step];
	return 0;
}

/* Naming a peer on the way to RTR is what connects a QP by hand, unless rdma_cm is at it. */
static int name_peer(struct qp *qp, const struct ibv_qp_attr *attr, int mask,
                     enum qp_action *action)
{
	const int missing = (IBV_QP_STATE | needed[qp->config.service].for_rtr) & ~mask;

	if (qp->rules != RULES_UNCONNECTED && !qp_outlasts_peer(qp))
		return refuse(qp, attr,
		              "a UD QP, or one that rdma_cm connects, takes no IBV_QP_DEST_QPN", 0);
	if (attr->qp_state != IBV_QPS_RTR || qp->state != QP_INIT)
		return refuse(qp, attr, "IBV_QP_DEST_QPN goes only with the step from INIT to RTR",
		              0);
	if (missing)
		return refuse(qp, attr, lacks_attributes, missing);
	*action = qp->rules == RULES_UNCONNECTED ? ACTION_CONNECT : ACTION_NONE;
	qp->state = QP_RTR;
	qp->rules = qp_rules_by_hand(qp);
	qp->peer_is_ours = true;
	return 0;
}

void qp_cancel_connect(struct qp *qp)
{
	if (qp->state != QP_RTR)
		return;
	qp->state = QP_INIT;
	qp_expect_nobody(qp);
}

static void check_psn(struct qp *qp)
{
	struct requester *const requester = &qp->requester;

	if (qp->rules == RULES_INFINIBAND && (qp->state == QP_RTS || qp->state == QP_SQD) &&
	    requester->expected_psn <= PSN_MASK &&
	    requester->expected_psn != (qp->attr.sq_psn & PSN_MASK))
		requester->state = REQUESTER_OUT_OF_SEQUENCE;
}

void qp_expect_psn(struct qp *qp, uint32_t psn)
{
	qp->requester.expected_psn = psn & PSN_MASK;
	check_psn(qp);
}

/* Some of these mean nothing to us, but programs read them back. */
static void remember(struct ibv_qp_attr *kept, const struct ibv_qp_attr *attr, int mask)
{
#define FIELD(bit, name)                                                                           \
	{                                                                                          \
		bit, offsetof(struct ibv_qp_attr, name), sizeof(attr->name)                        \
	}
	static const struct {
		enum ibv_qp_attr_mask bit;
		size_t offset;
		size_t len;
	} fields[] = {
		FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
		FIELD(IBV_QP_QKEY, qkey),
		FIELD(IBV_QP_AV, ah_attr),
		FIELD(IBV_QP_PATH_MTU, path_mtu),
		FIELD(IBV_QP_TIMEOUT, timeout),
		FIELD(IBV_QP_RETRY_CNT, retry_cnt),
		FIELD(IBV_QP_RNR_RETRY, rnr_retry),
		FIELD(IBV_QP_RQ_PSN, rq_psn),
		FIELD(IBV_QP_SQ_PSN, sq_psn),
		FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
		FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
		FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	};
#undef FIELD

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		if (mask & (int)fields[i].bit)
			memcpy((uint8_t *)kept + fields[i].offset,
			       (const uint8_t *)attr + fields[i].offset, fields[i].len);
	}
}

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask, enum qp_action *action)
{
	const enum qp_state before = qp->state;
	int error = 0;

	*action = ACTION_NONE;
	if (mask & IBV_QP_DEST_QPN)
		error = name_peer(qp, attr, mask, action);
	else if (mask & IBV_QP_STATE)
		error = change_state(qp, attr, mask, action);
	if (error)
		return error;
	remember(&qp->attr, attr, mask);
	if (before == QP_RTR)
		check_psn(qp);
	return 0;
}

enum ibv_qp_state qp_verbs_state(const struct qp *qp)
{
	static const enum ibv_qp_state states[QP_STATE_COUNT] = {
		[QP_RESET] = IBV_QPS_RESET, [QP_INIT] = IBV_QPS_INIT, [QP_RTR] = IBV_QPS_RTR,
		[QP_RTS] = IBV_QPS_RTS,     [QP_SQD] = IBV_QPS_SQD,   [QP_CLOSING] = IBV_QPS_SQD,
		[QP_ERROR] = IBV_QPS_ERR,
	};

	return states[qp->state];
}

void qp_query(const struct qp *qp, struct ibv_qp_attr *attr)
{
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = qp_verbs_state(qp);
	attr->sq_draining = attr->qp_state == IBV_QPS_SQD && qp_has_sends(qp);
	attr->cap = qp->config.cap;
	if (qp->rules == RULES_IWARP && qp->responder.responses.entries) {
		attr->max_rd_atomic = (uint8_t)qp->requester.ord;
		attr->max_dest_rd_atomic = (uint8_t)qp->responder.ird;
	}
}

uint64_t qp_retry_time_ns(const struct qp *qp)
{
	const uint64_t per_try_ns = (uint64_t)ACK_TIMEOUT_UNIT_NS << qp->attr.timeout;

	return qp->attr.timeout == 0 ? NEVER : per_try_ns * (qp->attr.retry_cnt + 1U);
}

/* InfiniBand's codes from 1 on stand for 1, 2, 3, 4, 6, 8, 12, 16, 24 ... units. */
static uint64_t rnr_timer_ns(uint8_t field)
{
	const unsigned int code = (field + RNR_TIMER_LONGEST - 1U) % RNR_TIMER_LONGEST + 1;
	const uint64_t units = code == 1 ? 1 : (uint64_t)(2 + code % 2) << (code / 2 - 1);

	return units * RNR_TIMER_UNIT_NS;
}

uint64_t qp_rnr_time_ns(const struct qp *qp)
{
	return qp->attr.rnr_retry >= RNR_RETRY_FOR_EVER
	               ? NEVER
	               : qp->attr.rnr_retry * rnr_timer_ns(qp->requester.rnr_timer);
}
