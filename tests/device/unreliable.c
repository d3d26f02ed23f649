/* SPDX-License-Identifier: BSD-2-Clause */
/* UC QPs, which drop what an RC QP would refuse or retry. */
#include <errno.h>
#include <string.h>

#include "device/numbers.h"

enum {
	LARGE = 300000, /* it takes several packets */
};

static void start_pair(void)
{
	daemon_start(DEFAULTS);
	make_ready_pair(IBV_QPT_UC);
}

static void perform(enum ibv_wr_opcode opcode, uint32_t len, const struct ibv_mr *remote)
{
	post_send(&client, opcode, len, remote);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static void expect_message(uint32_t len)
{
	ck_assert_uint_eq(expect_completion(&server, IBV_WC_SUCCESS).byte_len, len);
	ck_assert(memcmp(server.memory, client.memory, len) == 0);
}

START_TEST(it_sends_and_writes_but_does_not_read)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
		                                      IBV_WR_RDMA_WRITE_WITH_IMM };

	if (_i)
		present_as_roce();
	start_pair();
	for (size_t i = 0; i < ARRAY_LEN(opcodes); i++) {
		fill(client.memory, i);
		post_receive(&server, LEN);
		perform(opcodes[i], LEN, server.mr);
		expect_message(LEN);
	}
	ck_assert_int_eq(
		try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ }, 1, server.mr),
		EINVAL);
	ck_assert_int_eq(await_state(IWCM_STATE_TSA).service, IWCM_SERVICE_UC);
}

static const struct {
	enum ibv_wr_opcode opcode;
	bool has_bad_key;
} losses[] = {
	{ IBV_WR_SEND, false },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, false },
	{ IBV_WR_RDMA_WRITE, true },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, true },
};

/* Those with a bad key have a receive, which they must leave alone. The others have none. */
START_TEST(a_message_that_cannot_be_placed_is_dropped_whole)
{
	start_pair();

	struct ibv_mr target = *server.mr;
	target.rkey += losses[_i].has_bad_key;
	if (losses[_i].has_bad_key)
		post_receive(&server, LARGE);
	perform(losses[_i].opcode, LARGE, &target);
	await_count(traffic.dropped, 1);
	fill(client.memory, 1);
	post_receive(&server, LARGE);
	perform(IBV_WR_SEND, LARGE - 1, NULL);
	expect_message(LARGE - 1);
	ck_assert(state_of(&client) == IBV_QPS_RTS && state_of(&server) == IBV_QPS_RTS);
}

START_TEST(a_receiver_that_keeps_up_loses_nothing_of_a_burst)
{
	start_pair();
	for (int i = 0; i < 8; i++)
		post_receive(&server, QUEUE_DEPTH);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		post_send(&client, IBV_WR_SEND, i, NULL);
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		expect_message(i);
		post_receive(&server, QUEUE_DEPTH);
	}
}

START_TEST(one_that_has_stopped_reading_loses_the_rest)
{
	start_pair();
	post_receive(&server, 1);
	for (int i = 0; i < 5; i++)
		perform(IBV_WR_SEND, 1, NULL);
	await_count(traffic.dropped, 4);
	expect_message(1);
}

START_TEST(a_short_receive_fails_the_receiver_alone)
{
	start_pair();
	post_receive(&server, 1);
	perform(IBV_WR_SEND, 2, NULL);
	expect_completion(&server, IBV_WC_LOC_LEN_ERR);
	await_id_count(0);
	perform(IBV_WR_SEND, LARGE, NULL);
	ck_assert_int_eq(state_of(&client), IBV_QPS_RTS);
}

START_TEST(work_for_a_peer_that_is_not_there_completes)
{
	start_pair();
	ibv_destroy_qp(server.qp);
	listen_to_explanations();
	for (int i = 0; i < 2; i++)
		perform(IBV_WR_SEND, LARGE, NULL);
	await_explanation("wrong_qp_number");
	await_count(traffic.dropped, 2);
	client.mr->lkey++;
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&client, IBV_WC_LOC_PROT_ERR);
}

/* The reset comes under a stream of large messages, so it is likely to cut one. */
START_TEST(it_goes_on_after_its_connection_is_lost)
{
	start_pair();

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	ck_assert_int_eq(iwcm_add_fault(channel, &(struct iwcm_fault){ .kind = IWCM_FAULT_RESET,
	                                                               .after_ms = 20,
	                                                               .remaining = 1 }),
	                 0);
	iwcm_close(channel);
	fill(client.memory, 1);
	while (daemon_stats().by_hand[IWCM_OUTCOME_ESTABLISHED] < 4)
		perform(IBV_WR_RDMA_WRITE, LARGE, server.mr);
	post_receive(&server, LARGE);
	perform(IBV_WR_SEND, LARGE, NULL);
	expect_message(LARGE);
}

START_TEST(a_window_works_over_it)
{
	start_pair();

	struct ibv_mr *const region =
		ibv_reg_mr(server.qp->pd, server.memory, LARGE, ALL_ACCESS | IBV_ACCESS_MW_BIND);
	struct ibv_mw *const window = ibv_alloc_mw(server.qp->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
		                    .bind_info = { region, (uintptr_t)server.memory, LARGE,
		                                   IBV_ACCESS_REMOTE_WRITE } };
	ck_assert_int_eq(ibv_bind_mw(server.qp, window, &bind), 0);
	expect_completion(&server, IBV_WC_SUCCESS);
	fill(client.memory, 1);
	post_receive(&server, 0);
	perform(IBV_WR_RDMA_WRITE_WITH_IMM, LARGE,
	        &(struct ibv_mr){ .addr = server.memory, .rkey = window->rkey });
	expect_message(LARGE);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, it_sends_and_writes_but_does_not_read, false, true + 1);
	add_table_test(tests, a_message_that_cannot_be_placed_is_dropped_whole, losses);
	tcase_add_test(tests, a_receiver_that_keeps_up_loses_nothing_of_a_burst);
	tcase_add_test(tests, one_that_has_stopped_reading_loses_the_rest);
	tcase_add_test(tests, a_short_receive_fails_the_receiver_alone);
	tcase_add_test(tests, work_for_a_peer_that_is_not_there_completes);
	tcase_add_test(tests, it_goes_on_after_its_connection_is_lost);
	tcase_add_test(tests, a_window_works_over_it);
}
