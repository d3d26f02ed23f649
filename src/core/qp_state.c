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
	NEEDED_FOR_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	NEEDED_FOR_RTS = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
	                 IBV_QP_MAX_QP_RD_ATOMIC,
};

enum step {
	REFUSE,
	STAY,
	MOVE,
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
	[RULES_INFINIBAND] = {
		[QP_RTR]     = { REFUSE, REFUSE, START,  REFUSE },
		[QP_RTS]     = { REFUSE, REFUSE, MOVE,   MOVE },
		[QP_SQD]     = { REFUSE, REFUSE, MOVE,   MOVE },
	},
};
/* clang-format on */

static bool has_all(int mask, int needed)
{
	return (mask & needed) == needed;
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
	if (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR) {
		*action = attr->qp_state == IBV_QPS_RESET ? ACTION_RESET : ACTION_FLUSH;
		return 0;
	}
	if (attr->qp_state > IBV_QPS_SQD)
		return EINVAL;

	const enum step step = steps[qp->rules][qp->state][attr->qp_state - IBV_QPS_INIT];
	if (step == REFUSE || (step == START && !has_all(mask, NEEDED_FOR_RTS)))
		return EINVAL;
	if (step == MOVE || step == START)
		move(qp, attr, mask);
	else if (step != STAY)
		*action = step == CLOSE ? ACTION_CLOSE : ACTION_FLUSH;
	return 0;
}

/* Naming a peer on the way from INIT to RTR is what connects a QP by hand. */
static int name_peer(struct qp *qp, const struct ibv_qp_attr *attr, int mask,
                     enum qp_action *action)
{
	if (!has_all(mask, IBV_QP_STATE | NEEDED_FOR_RTR) || attr->qp_state != IBV_QPS_RTR ||
	    qp->state != QP_INIT || qp->rules != RULES_UNCONNECTED)
		return EINVAL;
	qp->state = QP_RTR;
	qp->rules = RULES_INFINIBAND;
	qp->peer_is_ours = true;
	*action = ACTION_CONNECT;
	return 0;
}

void qp_cancel_connect(struct qp *qp)
{
	if (qp->state != QP_RTR)
		return;
	qp->state = QP_INIT;
	qp->rules = RULES_UNCONNECTED;
	qp->peer_is_ours = false;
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
	int error = 0;

	*action = ACTION_NONE;
	if (mask & IBV_QP_DEST_QPN)
		error = name_peer(qp, attr, mask, action);
	else if (mask & IBV_QP_STATE)
		error = change_state(qp, attr, mask, action);
	if (!error)
		remember(&qp->attr, attr, mask);
	return error;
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
