/* SPDX-License-Identifier: BSD-2-Clause */
/* InfiniBand's rules: ACKs, and going back after an RNR. */
#include "core/pair.h"

#define ACK(count) "24000000" count "000000 Z*4"
#define RNR(count) "28000000" count "000000 Z*4"
#define READY "2c Z*11"
#define RETRY "30 Z*11"

static void add_one(void)
{
	post_wr(&initiator,
	        (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                              .wr.atomic.compare_add = 1 },
	        0, 8);
}

START_TEST(work_waits_for_the_peer_which_names_the_culprit)
{
	start(NATIVE_INFINIBAND);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, 8);
	post(&initiator, IBV_WR_RDMA_READ, 8, 1000);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, 8);
	post_wr(&initiator,
	        (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma.rkey = KEY_READ_ONLY },
	        0, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, 8);
	carry(&initiator, &responder);
	ck_assert_uint_eq(count_done(&initiator), 0);
	settle();
	assert_done(&initiator, 1, IBV_WC_RDMA_READ, IBV_WC_SUCCESS);
	assert_done(&initiator, 2, IBV_WC_RDMA_WRITE, IBV_WC_SUCCESS);
	assert_done(&initiator, 3, IBV_WC_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR);
	assert_done(&initiator, 4, IBV_WC_RDMA_WRITE, IBV_WC_WR_FLUSH_ERR);
	ck_assert(initiator.events == 0 && responder.events == 1U << IBV_EVENT_QP_ACCESS_ERR);
}

static const enum ibv_wr_opcode takers[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };

START_TEST(what_is_behind_an_rnr_waits_and_then_takes_effect_once)
{
	start(NATIVE_INFINIBAND);
	add_one();
	post(&initiator, IBV_WR_RDMA_READ, 3000, 500);
	post(&initiator, takers[_i], 1000, 300);
	add_one();
	post(&initiator, IBV_WR_RDMA_WRITE_WITH_IMM, 2000, 200);
	post(&initiator, IBV_WR_RDMA_READ, 3500, 8);
	settle();
	ck_assert_uint_eq(count_done(&initiator), 2);
	ck_assert(*(uint64_t *)responder.memory == 1 && responder.memory[2000] == 0);
	post_recv(&responder, 1000, 300);
	settle();
	ck_assert_uint_eq(count_done(&initiator), 4);
	post_recv(&responder, 0, 0);
	settle();
	assert_done(&initiator, 5, IBV_WC_RDMA_READ, IBV_WC_SUCCESS);
	assert_done(&responder, 1, IBV_WC_RECV_RDMA_WITH_IMM, IBV_WC_SUCCESS);
	ck_assert(responder.done[0].byte_len == 300 && responder.done[1].byte_len == 200);
	ck_assert_uint_eq(*(uint64_t *)responder.memory, 2);
	ck_assert_mem_eq(responder.memory + 1000, initiator.memory + 1000, 300);
	ck_assert_mem_eq(responder.memory + 2000, initiator.memory + 2000, 200);
	ck_assert_uint_eq(initiator.qp.requester.reads_out, 0);
}

START_TEST(an_rnr_brings_the_peers_timer_and_giving_up_blames_its_send)
{
	start(NATIVE_INFINIBAND);
	modify(&responder, (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS, .min_rnr_timer = 12 });
	post(&initiator, IBV_WR_SEND, 0, 8);
	post(&initiator, IBV_WR_SEND, 0, 8);
	settle();
	ck_assert_uint_eq(initiator.qp.requester.rnr_timer, 12);
	qp_give_up(&initiator.qp, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_done(&initiator, 0, IBV_WC_SEND, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_done(&initiator, 1, IBV_WC_SEND, IBV_WC_WR_FLUSH_ERR);
}

/* Work that has been sent, perhaps a frame that is true, and one that cannot be. */
static const struct {
	enum ibv_wr_opcode opcode;
	const char *lie;
	const char *before;
} lies[] = {
	{ IBV_WR_RDMA_WRITE, .lie = ACK("02") },
	{ IBV_WR_RDMA_WRITE, .lie = "24000000 ffffffff Z*4" },
	{ IBV_WR_RDMA_READ, .lie = ACK("01") },
	{ IBV_WR_RDMA_WRITE, .lie = RNR("00") },
	{ IBV_WR_RDMA_READ, .lie = RNR("00") },
	{ IBV_WR_SEND, .lie = RNR("02") },
	{ IBV_WR_SEND, .lie = READY },
	{ IBV_WR_SEND, .lie = RETRY },
	{ IBV_WR_SEND, RNR("00"), .before = RNR("00") },
	{ IBV_WR_SEND, ACK("01"), .before = RNR("00") },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, ACK("02"), .before = RNR("01") },
};

START_TEST(a_control_frame_that_cannot_be_true_ends_the_connection)
{
	start(NATIVE_INFINIBAND);
	post(&initiator, lies[_i].opcode, 0, 8);
	carry(&initiator, NULL);
	if (lies[_i].before)
		ck_assert_int_eq(inject(&initiator, lies[_i].before), ERROR_NONE);
	ck_assert_int_eq(inject(&initiator, lies[_i].lie), ERROR_INVALID_REQUEST);
	ck_assert_uint_eq(count_done(&initiator), 1);
	ck_assert_int_eq(initiator.done[0].status, IBV_WC_WR_FLUSH_ERR);
}

static const struct {
	uint32_t len;
	enum ibv_wc_status of_receive;
	enum ibv_wc_status of_send;
} bad_receives[] = {
	{ 4, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR },
	{ MEMORY_LEN + 1, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR },
};

START_TEST(a_bad_receive_fails_its_send_too)
{
	start(NATIVE_INFINIBAND);
	post_recv(&responder, 0, bad_receives[_i].len);
	post(&initiator, IBV_WR_SEND, 0, 8);
	settle();
	assert_done(&responder, 0, IBV_WC_RECV, bad_receives[_i].of_receive);
	assert_done(&initiator, 0, IBV_WC_SEND, bad_receives[_i].of_send);
}

START_TEST(a_local_error_waits_for_earlier_work_and_does_not_fail_the_peer)
{
	start(NATIVE_INFINIBAND);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 8, MEMORY_LEN);
	settle();
	assert_done(&initiator, 0, IBV_WC_RDMA_WRITE, IBV_WC_SUCCESS);
	assert_done(&initiator, 1, IBV_WC_RDMA_WRITE, IBV_WC_LOC_PROT_ERR);
	ck_assert_int_eq(responder.qp.state, QP_RTS);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, work_waits_for_the_peer_which_names_the_culprit);
	add_table_test(tests, what_is_behind_an_rnr_waits_and_then_takes_effect_once, takers);
	tcase_add_test(tests, an_rnr_brings_the_peers_timer_and_giving_up_blames_its_send);
	add_table_test(tests, a_control_frame_that_cannot_be_true_ends_the_connection, lies);
	add_table_test(tests, a_bad_receive_fails_its_send_too, bad_receives);
	tcase_add_test(tests, a_local_error_waits_for_earlier_work_and_does_not_fail_the_peer);
}
