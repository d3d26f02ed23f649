/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's states and attributes. */
#include <errno.h>

#include "core/pair.h"

enum {
	EVERY_ATTRIBUTE = IBV_QP_DEST_QPN - 1, /* but the peer */
};

static struct qp *const qp = &initiator.qp;

static int try_state(enum ibv_qp_state state, int mask, enum qp_action *action)
{
	return qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = state }, mask, action);
}

/* For RESET, INIT, RTR, RTS, SQD, SQE and ERR: moves, is refused, stays, resets, closes, flushes.
 */
static const struct {
	enum qp_rules rules;
	enum qp_state state;
	const char *outcomes;
} table[] = {
	{ RULES_UNCONNECTED, QP_RESET, "rm--f-f" }, { RULES_UNCONNECTED, QP_INIT, "rmmmf-f" },
	{ RULES_UNCONNECTED, QP_RTR, "rmmmf-f" },   { RULES_UNCONNECTED, QP_RTS, "rmmmf-f" },
	{ RULES_UNCONNECTED, QP_ERROR, "r---s-f" }, { RULES_IWARP, QP_RESET, "rm--f-f" },
	{ RULES_IWARP, QP_INIT, "rmmmf-f" },        { RULES_IWARP, QP_RTR, "rmmmf-f" },
	{ RULES_IWARP, QP_RTS, "rsssc-f" },         { RULES_IWARP, QP_CLOSING, "rssss-f" },
	{ RULES_IWARP, QP_ERROR, "rssss-f" },       { RULES_INFINIBAND, QP_RTR, "r--m--f" },
	{ RULES_INFINIBAND, QP_RTS, "r--mm-f" },    { RULES_INFINIBAND, QP_SQD, "r--mm-f" },
	{ RULES_INFINIBAND, QP_ERROR, "r-----f" },
};

START_TEST(each_state_leads_where_it_should)
{
	static const enum qp_action actions[] = { ['r'] = ACTION_RESET,
		                                  ['c'] = ACTION_CLOSE,
		                                  ['f'] = ACTION_FLUSH,
		                                  ['s'] = ACTION_NONE };
	enum qp_action action;

	make_side(&initiator, 1, NULL);
	for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
		const unsigned char outcome = table[_i].outcomes[to];

		qp->rules = table[_i].rules;
		qp->state = table[_i].state;
		ck_assert_int_eq(try_state(to, EVERY_ATTRIBUTE, &action),
		                 outcome == '-' ? EINVAL : 0);
		ck_assert_int_eq(action, actions[outcome]);
		ck_assert(outcome == 'm' ? qp_verbs_state(qp) == to : qp->state == table[_i].state);
	}
}

START_TEST(connecting_by_hand_needs_infinibands_attributes_and_can_be_cancelled)
{
	const int naming = EVERY_ATTRIBUTE | IBV_QP_DEST_QPN;
	enum qp_action action;

	make_side(&initiator, 1, NULL);
	ck_assert_int_eq(post(&initiator, IBV_WR_SEND, 0, 0), EINVAL);
	ck_assert_int_eq(try_state(IBV_QPS_RTR, naming & ~IBV_QP_AV, &action), EINVAL);
	ck_assert_int_eq(try_state(IBV_QPS_RTR, naming, &action), 0);
	ck_assert_int_eq(try_state(IBV_QPS_RTR, naming, &action), EINVAL);
	ck_assert_int_eq(try_state(IBV_QPS_RTS, IBV_QP_STATE, &action), EINVAL);
	qp_hear_peer(qp);
	ck_assert_uint_eq(initiator.events, 1U << IBV_EVENT_COMM_EST);
	qp_cancel_connect(qp);
	ck_assert(qp->state == QP_INIT && qp->rules == RULES_UNCONNECTED);
}

START_TEST(a_close_whose_connection_never_comes_flushes)
{
	make_side(&initiator, 1, NULL);
	qp_expect_peer(qp, true);
	post_recv(&initiator, 0, 8);
	qp_close(qp);
	qp_expect_nobody(qp);
	assert_done(&initiator, 0, IBV_WC_RECV, IBV_WC_WR_FLUSH_ERR);
	ck_assert_int_eq(qp->rules, RULES_UNCONNECTED);
}

START_TEST(a_close_sends_only_what_was_posted_before)
{
	struct ibv_qp_attr attr;

	start(_i);
	post(&initiator, IBV_WR_RDMA_READ, 0, 8);
	qp_close(qp);
	post(&initiator, IBV_WR_RDMA_WRITE, 8, 8);
	qp_query(qp, &attr);
	ck_assert(attr.qp_state == IBV_QPS_SQD && attr.sq_draining);
	ck_assert(attr.max_rd_atomic == READ_DEPTH && attr.max_dest_rd_atomic == READ_DEPTH);
	settle();
	ck_assert(count_done(&initiator) == 1 && !qp_has_sends(qp));
}

START_TEST(sqd_drains_says_so_and_resumes)
{
	start(NATIVE_INFINIBAND);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, 8);
	modify(&initiator,
	       (struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 });
	post(&initiator, IBV_WR_RDMA_WRITE, 8, 8);
	ck_assert_uint_eq(initiator.events, 0);
	settle();
	ck_assert_uint_eq(initiator.events, 1U << IBV_EVENT_SQ_DRAINED);
	ck_assert_uint_eq(count_done(&initiator), 1);
	modify(&initiator, (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS });
	settle();
	assert_done(&initiator, 1, IBV_WC_RDMA_WRITE, IBV_WC_SUCCESS);
}

START_TEST(bad_work_is_refused_at_the_post)
{
	struct ibv_send_wr bad = { .opcode = IBV_WR_TSO };
	struct ibv_send_wr good = { .opcode = IBV_WR_SEND, .next = &bad };

	start(IWARP);
	ck_assert_int_eq(post(&initiator, IBV_WR_SEND_WITH_IMM, 0, 8), EOPNOTSUPP);
	ck_assert_int_eq(post(&initiator, IBV_WR_ATOMIC_CMP_AND_SWP, 0, 4), EINVAL);
	ck_assert_int_eq(post(&initiator, IBV_WR_ATOMIC_WRITE, 0, 4), EINVAL);
	ck_assert_int_eq(post(&initiator, IBV_WR_ATOMIC_WRITE, 4, 8), EINVAL);
	ck_assert_int_eq(post(&initiator, IBV_WR_BIND_MW, 0, 0), EINVAL);
	ck_assert_int_eq(qp_post_all_or_none(qp, &good), EOPNOTSUPP);
	ck_assert(!qp_has_output(qp) && qp->sq.used == 0);
	qp_reset(qp);
	ck_assert_int_eq(post_recv(&initiator, 0, 8), EINVAL);
}

START_TEST(the_rnr_timer_has_infinibands_values)
{
	static const uint32_t us[] = {
		655360, 10,    20,    30,    40,    60,     80,     120,    160,    240,   320,
		480,    640,   960,   1280,  1920,  2560,   3840,   5120,   7680,   10240, 15360,
		20480,  30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520
	};

	qp->attr.rnr_retry = 3;
	for (size_t code = 0; code < ARRAY_LEN(us); code++) {
		qp->requester.rnr_timer = code;
		ck_assert_uint_eq(qp_rnr_time_ns(qp), 3 * NS_PER_US * us[code]);
	}
	qp->attr.rnr_retry = 7;
	ck_assert_uint_eq(qp_rnr_time_ns(qp), NEVER);
}

START_TEST(so_has_the_retry_time)
{
	ck_assert_uint_eq(qp_retry_time_ns(qp), NEVER);
	qp->attr = (struct ibv_qp_attr){ .timeout = 14, .retry_cnt = 7 };
	ck_assert_uint_eq(qp_retry_time_ns(qp), 8 * 67108864ULL);
}

void add_tests(TCase *tests)
{
	add_table_test(tests, each_state_leads_where_it_should, table);
	tcase_add_test(tests, connecting_by_hand_needs_infinibands_attributes_and_can_be_cancelled);
	tcase_add_test(tests, a_close_whose_connection_never_comes_flushes);
	tcase_add_loop_test(tests, a_close_sends_only_what_was_posted_before, IWARP, NATIVE + 1);
	tcase_add_test(tests, sqd_drains_says_so_and_resumes);
	tcase_add_test(tests, bad_work_is_refused_at_the_post);
	tcase_add_test(tests, the_rnr_timer_has_infinibands_values);
	tcase_add_test(tests, so_has_the_retry_time);
}
