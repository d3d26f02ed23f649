/* SPDX-License-Identifier: BSD-2-Clause */
/* The iWARP provider's segments, and what it does with those that a peer should not send. */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "core/pair.h"

static const uint32_t lengths[] = { 0, 1, 110, 111, 114, 115, 1000, 2048 };

START_TEST(each_verb_moves_its_bytes)
{
	const uint32_t len = lengths[_i];

	start(IWARP);
	post_recv(&responder, 0, 2048);
	post(&initiator, IBV_WR_RDMA_WRITE, 2048, len);
	post(&initiator, IBV_WR_SEND, 0, len);
	settle();
	assert_done(&responder, 0, IBV_WC_RECV, IBV_WC_SUCCESS);
	ck_assert_uint_eq(responder.done[0].byte_len, len);
	ck_assert_mem_eq(responder.memory, initiator.memory, len);
	ck_assert_mem_eq(responder.memory + 2048, initiator.memory + 2048, len);
	ck_assert_int_eq(responder.memory[2048 + len], 0);

	memset(initiator.memory, 0, MEMORY_LEN);
	post(&initiator, IBV_WR_RDMA_READ, 0, len);
	settle();
	assert_done(&initiator, 2, IBV_WC_RDMA_READ, IBV_WC_SUCCESS);
	ck_assert_mem_eq(initiator.memory, responder.memory, len);
	ck_assert_int_eq(initiator.memory[len], 0);
}

START_TEST(lists_gather_and_scatter)
{
	struct ibv_sge from[] = { { BASE + 500, 100, KEY_INITIATOR },
		                  { 0, 0, 0 },
		                  { BASE, 200, KEY_INITIATOR } };
	struct ibv_sge to[] = { { BASE + 1000, 150, KEY_ALL }, { BASE, 500, KEY_ALL } };

	start(IWARP);
	qp_post_receive(&responder.qp, &(struct ibv_recv_wr){ .sg_list = to, .num_sge = 2 },
	                &(struct ibv_recv_wr *){ NULL });
	qp_post_all_or_none(
		&initiator.qp,
		&(struct ibv_send_wr){ .opcode = IBV_WR_SEND, .sg_list = from, .num_sge = 3 });
	settle();
	ck_assert_uint_eq(count_done(&initiator), 0); /* it was not signalled */
	ck_assert_mem_eq(responder.memory + 1000, initiator.memory + 500, 100);
	ck_assert_mem_eq(responder.memory + 1100, initiator.memory, 50);
	ck_assert_mem_eq(responder.memory, initiator.memory + 50, 150);
}

#define MARK "6977636d00010000"

static const struct {
	enum iwcm_rtr rtr;
	const char *segment;
} rtrs[] = {
	{ IWCM_RTR_WRITE, "c140 00000001 Z*8" },
	{ IWCM_RTR_READ, "4141 00000000 00000001 00000001 00000000 00000001 Z*12 00000001 " MARK },
	{ IWCM_RTR_SEND, "4143 00000000 00000000 00000001 00000000" },
};

START_TEST(the_rtr_stays_hidden)
{
	start_with_rtr(IWARP, rtrs[_i].rtr);
	post_recv(&responder, 0, 8);
	ck_assert_uint_eq(carry(&initiator, &responder), 1);
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len, rtrs[_i].segment);
	ck_assert(responder.qp.heard_peer);
	post(&initiator, IBV_WR_RDMA_READ, 8, 8);
	post(&initiator, IBV_WR_SEND, 0, 8);
	settle();
	ck_assert(count_done(&initiator) == 2 && count_done(&responder) == 1);
	assert_done(&initiator, 0, IBV_WC_RDMA_READ, IBV_WC_SUCCESS);
	ck_assert_uint_eq(responder.done[0].byte_len, 8);
}

START_TEST(reads_keep_to_the_ord_and_work_completes_in_order)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_READ, 0, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 8, 8);
	post(&initiator, IBV_WR_RDMA_READ, 16, 8);
	post(&initiator, IBV_WR_RDMA_READ, 24, 8);
	ck_assert_uint_eq(carry(&initiator, &responder), 3);
	ck_assert_uint_eq(count_done(&initiator), 0);
	settle();
	ck_assert_uint_eq(count_done(&initiator), 4);
	for (size_t i = 0; i < 4; i++)
		ck_assert(initiator.done[i].wr_id == 8 * i &&
		          initiator.done[i].status == IBV_WC_SUCCESS);
}

START_TEST(a_fence_waits_for_reads)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_READ, 0, 8);
	post_wr(&initiator,
	        (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_FENCE },
	        0, 0);
	ck_assert_uint_eq(carry(&initiator, &responder), 1);
	carry(&responder, &initiator);
	ck_assert_uint_eq(carry(&initiator, &responder), 1);
}

#define SEND "4143 00000000 00000000 00000001 00000000"
#define READ(len, stag, to) "4141 00000000 00000001 00000001 00000000 00000007 Z*8 " len stag to
#define ATOMIC(op, stag, to)                                                                       \
	"414a 00000000 00000001 00000001 00000000 0000000" op " 00000001" stag to
#define PLUS_ONE "0000000000000001 Z*16 ffffffffffffffff"

/* The responder has one receive of 4 bytes posted. */
static const struct {
	const char *segment;
	uint16_t code;
} offences[] = {
	{ "c140 00000099 0000000000001000 ff", 0x1100 },
	{ "c140 00040011 0000000000001000 ff", 0x1100 }, /* a key that shares a good one's slot */
	{ "c140 00000000 0000000000001000 ff", 0x1100 },
	{ "c140 00000012 0000000000001000 ff", 0x1100 },
	{ "c140 00000011 0000000000000fff ffff", 0x1101 },
	{ "c140 00000011 0000000000001fff ffff", 0x1101 },
	{ "c140 00000014 0000000000001000 ff", 0x1102 },
	{ "c140 00000011 ffffffffffffffff ffff", 0x1103 },
	{ "c240 00000011 0000000000001000 ff", 0x1104 },
	{ "c142 00000011 0000000000001000 ff", 0x1100 }, /* a Response that nobody asked for */
	{ "c143 00000011 0000000000001000 ff", 0x0206 },
	{ "c180 00000011 0000000000001000 ff", 0x0205 },
	{ READ("00000001", "00000099", "0000000000001000"), 0x0100 },
	{ READ("00001001", "00000011", "0000000000001000"), 0x0101 },
	{ READ("00000001", "00000013", "0000000000001000"), 0x0102 },
	{ READ("00000001", "00000014", "0000000000001000"), 0x0103 },
	{ READ("ffffffff", "00000011", "ffffffffffffff00"), 0x0104 },
	{ READ("00000001", "00000011", "00000000000010"), 0x0207 },
	{ "4144 00000099 00000000 00000001 00000000", 0x0109 },
	{ "4144 00000014 00000000 00000001 00000000", 0x0109 },
	{ "4148 00000000 00000000 00000001 00000000 Z*4", 0x0207 },
	{ "4148 00000000 00000000 00000001 00000001 Z*8", 0x1204 },
	{ ATOMIC("0", "00000099", "0000000000001000") PLUS_ONE, 0x0100 },
	{ ATOMIC("0", "00000011", "0000000000002000") PLUS_ONE, 0x0101 },
	{ ATOMIC("0", "00000013", "0000000000001000") PLUS_ONE, 0x0102 },
	{ ATOMIC("0", "00000011", "0000000000001004") PLUS_ONE, 0x0207 },
	{ ATOMIC("0", "00000011", "0000000000001000") PLUS_ONE "00", 0x0207 },
	{ ATOMIC("1", "00000011", "0000000000001000") PLUS_ONE, 0x0206 },
	{ "414b 00000000 00000003 00000001 00000000 Z*12", 0x0206 }, /* nobody asked for it */
	{ "414c 00000000 00000000 00000001 00000000", 0x0206 },
	{ "414d 00000000 00000000 00000001 00000000", 0x0206 }, /* ours alone, from a stranger */
	{ "414f 00000000 00000003 00000001 00000000", 0x0206 },
	{ "4143 00000000 00000004 00000001 00000000", 0x1201 },
	{ "4143 00000000 00000003 00000001 00000000", 0x1201 },
	{ "4143 00000000 00000001 00000001 00000000", 0x1201 },
	{ "4143 00000000 00000000 00000002 00000000", 0x1203 },
	{ "4143 00000000 00000000 00000001 00000001 ff", 0x1204 },
	{ SEND "ffffffffff", 0x1205 },
	{ "4043 00000000 00000000 00000001 00000000", 0x1206 },
	{ "4143 00000000 00000000 00000001 000000", 0x2003 },
	{ "", 0x2003 },
};

START_TEST(an_offence_gets_its_terminate_and_touches_nothing)
{
	static const uint8_t zeros[sizeof(responder.guarded)];

	start(IWARP);
	post_recv(&responder, 0, 4);
	inject(&responder, offences[_i].segment);
	inject(&responder, "c140 00000011 0000000000001000 ff");
	ck_assert_uint_eq(carry(&responder, &initiator), 1);
	ck_assert_int_eq(initiator.qp.ending, ENDING_GOT_TERMINATE);
	ck_assert_int_eq(initiator.qp.error, offences[_i].code);
	ck_assert_mem_eq(responder.guarded, zeros, sizeof(zeros));
	assert_done(&responder, 0, IBV_WC_RECV,
	            offences[_i].code == ERROR_TOO_LONG ? IBV_WC_LOC_LEN_ERR : IBV_WC_WR_FLUSH_ERR);
	ck_assert_uint_eq(carry(&initiator, NULL), 0);
}

START_TEST(a_send_without_a_receive_waits_or_terminates)
{
	start(IWARP);

	const struct bytes send = hex(SEND "68656c6c6f");
	ck_assert_int_eq(give_frame(&responder, &send), ERROR_NO_RECEIVE);
	ck_assert_int_eq(give_frame(&responder, &send), ERROR_NO_RECEIVE);
	qp_terminate(&responder.qp, ERROR_NO_RECEIVE);
	responder.provider.ops->quote(&responder.provider, ERROR_NO_RECEIVE, send.data, send.len);
	carry(&responder, NULL);
	assert_bytes(responder.last_sent.data, responder.last_sent.len,
	             "4147 00000000 00000002 00000001 00000000 1202c000 0017" SEND);
}

START_TEST(too_many_reads_end_the_stream)
{
	struct bytes read = hex(READ("00000001", "00000011", "0000000000001000"));

	start(IWARP);
	for (; read.data[13] <= 4; read.data[13]++)
		give_frame(&responder, &read);
	ck_assert_int_eq(responder.qp.error, ERROR_INVALID_REQUEST);
}

static const char *const bad_responses[] = {
	"c142 00000002 Z*8 ffffffff",
	"c142 00000001 0000000000000001 ffffff",
	"c142 00000001 Z*8 ffffffffff",
	"c142 00000001 Z*8 ffffff",
};

START_TEST(a_response_must_match_its_request)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_READ, 0, 4);
	carry(&initiator, NULL);
	inject(&initiator, bad_responses[_i]);
	assert_done(&initiator, 0, IBV_WC_RDMA_READ, IBV_WC_BAD_RESP_ERR);
	assert_bytes(initiator.memory, 5, "0102030405");
}

START_TEST(a_source_deregistered_under_a_read_is_not_sent)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_READ, 0, 1000);
	carry(&initiator, &responder);
	region_remove(&regions, KEY_ALL);
	ck_assert_uint_eq(carry(&responder, &initiator), 1);
	assert_done(&initiator, 0, IBV_WC_RDMA_READ, IBV_WC_REM_ACCESS_ERR);
}

START_TEST(a_bad_local_buffer_fails_its_own_work_only)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 8, MEMORY_LEN);
	post(&initiator, IBV_WR_RDMA_WRITE, 16, 8);
	settle();
	post(&initiator, IBV_WR_SEND, 0, 8);
	assert_done(&initiator, 0, IBV_WC_RDMA_WRITE, IBV_WC_SUCCESS);
	assert_done(&initiator, 1, IBV_WC_RDMA_WRITE, IBV_WC_LOC_PROT_ERR);
	assert_done(&initiator, 2, IBV_WC_RDMA_WRITE, IBV_WC_WR_FLUSH_ERR);
	assert_done(&initiator, 3, IBV_WC_SEND, IBV_WC_WR_FLUSH_ERR);
	assert_bytes(responder.memory, 24, "0102030405060708 Z*16");
}

START_TEST(a_bad_local_buffer_waits_for_the_read_before_it)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_READ, 0, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 16, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 8, MEMORY_LEN);
	settle();
	assert_done(&initiator, 0, IBV_WC_RDMA_READ, IBV_WC_SUCCESS);
	assert_done(&initiator, 1, IBV_WC_RDMA_WRITE, IBV_WC_SUCCESS);
	assert_done(&initiator, 2, IBV_WC_RDMA_WRITE, IBV_WC_LOC_PROT_ERR);
}

START_TEST(a_full_queue_refuses_work)
{
	start(IWARP);
	for (int i = 0; i < 8; i++)
		ck_assert_int_eq(post(&initiator, IBV_WR_RDMA_WRITE, 0, 1), 0);
	ck_assert_int_eq(post(&initiator, IBV_WR_RDMA_WRITE, 0, 1), ENOMEM);
}

START_TEST(atomics_look_as_rfc_7306_says)
{
	start(IWARP);
	*(uint64_t *)responder.memory = 0x1122334455667788;
	post_wr(&initiator,
	        (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                              .wr.atomic.compare_add = 1 },
	        0, 8);
	carry(&initiator, &responder);
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len,
	             ATOMIC("0", "00000011", "0000000000001000") PLUS_ONE);
	carry(&responder, &initiator);
	assert_bytes(responder.last_sent.data, responder.last_sent.len,
	             "414b 00000000 00000003 00000001 00000000 00000001 1122334455667788");
	assert_done(&initiator, 0, IBV_WC_FETCH_ADD, IBV_WC_SUCCESS);
	ck_assert_uint_eq(*(uint64_t *)initiator.memory, 0x1122334455667788);
	ck_assert_uint_eq(*(uint64_t *)responder.memory, 0x1122334455667789);
}

/* Each works on 0x00000001ffffffff. */
static const struct {
	const char *segment;
	uint64_t result;
} masked[] = {
#define ON_BASE(op) ATOMIC(op, "00000011", "0000000000001000")
	{ ON_BASE("0") PLUS_ONE, 0x0000000200000000 },
	{ ON_BASE("0") "0000000100000001 0000000080000000 Z*16", 0x0000000200000000 },
	{ ON_BASE("0") "0000000000000001 0000000080000000 Z*16", 0x0000000100000000 },
	{ ON_BASE("2") "Z*8 ffffffffffffffff 00000001ffffffff ffffffffffffffff", 0 },
	{ ON_BASE("2") "Z*8 ffffffffffffffff 00000000ffffffff ffffffffffffffff",
	  0x00000001ffffffff },
	{ ON_BASE("2") "Z*8 000000000000ff00 00000000ffffffff 00000000ffffffff",
	  0x00000001ffff00ff },
};

START_TEST(atomics_obey_their_masks)
{
	start(IWARP);
	*(uint64_t *)responder.memory = 0x00000001ffffffff;
	inject(&responder, masked[_i].segment);
	ck_assert_uint_eq(*(uint64_t *)responder.memory, masked[_i].result);
}

START_TEST(immediate_data_follows_its_write)
{
	start(IWARP);
	post_recv(&responder, 2048, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 3000, 5);
	cq_arm(&responder.cq, true);
	post_wr(&initiator,
	        (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
	                              .imm_data = htonl(0xa1b2c3d4),
	                              .send_flags = IBV_SEND_SOLICITED },
	        0, lengths[_i]);
	settle();
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len,
	             "4149 00000000 00000000 00000001 00000000 a1b2c3d4 a1b2c3d4");
	assert_done(&responder, 0, IBV_WC_RECV_RDMA_WITH_IMM, IBV_WC_SUCCESS);
	ck_assert_uint_eq(ntohl(responder.done[0].imm_data), 0xa1b2c3d4);
	ck_assert_uint_eq(responder.signals[CQ_SIGNAL_EVENT], 1);
	ck_assert_uint_eq(responder.done[0].byte_len, lengths[_i]);
	ck_assert_mem_eq(responder.memory, initiator.memory, lengths[_i]);
	assert_bytes(responder.memory + 2048, 8, "Z*8");
}

START_TEST(an_invalidated_key_opens_nothing)
{
	start(IWARP);
	post_recv(&responder, 0, 8);
	post(&initiator, IBV_WR_RDMA_WRITE, 8, 1);
	post_wr(&initiator,
	        (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = KEY_ALL },
	        0, 0);
	post(&initiator, IBV_WR_RDMA_WRITE, 9, 1);
	settle();
	assert_done(&responder, 0, IBV_WC_RECV, IBV_WC_SUCCESS);
	ck_assert(responder.done[0].wc_flags == IBV_WC_WITH_INV &&
	          responder.done[0].invalidated_rkey == KEY_ALL);
	ck_assert_int_eq(responder.qp.error, ERROR_TAGGED_BAD_KEY);
	assert_bytes(responder.memory + 8, 2, "0900");
}

START_TEST(a_key_that_another_peer_has_used_stays_valid)
{
	const bool meanwhile = _i;
	const struct ibv_sge range = { BASE, 1, KEY_ALL };
	uint8_t *memory;

	start(IWARP);

	const uint64_t other = region_new_peer();
	ck_assert_int_eq(region_map_for_peer(&regions, &responder, other, &range,
	                                     IBV_ACCESS_REMOTE_READ, &memory),
	                 REGION_GRANTED);
	if (!meanwhile)
		responder.qp.responder.peer = region_new_peer();
	post_recv(&responder, 0, 8);
	inject(&responder, "c140 00000011 0000000000001000 ff");
	inject(&responder, "4144 00000011 00000000 00000001 00000000");
	assert_done(&responder, 0, IBV_WC_RECV, meanwhile ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS);
	ck_assert_int_eq(region_map_for_peer(&regions, &responder, other, &range,
	                                     IBV_ACCESS_REMOTE_READ, &memory),
	                 meanwhile ? REGION_GRANTED : REGION_BAD_KEY);
}

START_TEST(a_nudge_is_an_empty_write_between_messages)
{
	start(IWARP);
	post(&initiator, IBV_WR_RDMA_WRITE, 0, FRAME_LEN);
	ck_assert(take_frame(&initiator, &initiator.last_sent));
	initiator.provider.nudge_due = true;
	ck_assert_uint_eq(carry(&initiator, NULL), 2);
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len, "c140 00000001 Z*8");
}

void add_tests(TCase *tests)
{
	add_table_test(tests, each_verb_moves_its_bytes, lengths);
	tcase_add_test(tests, lists_gather_and_scatter);
	add_table_test(tests, the_rtr_stays_hidden, rtrs);
	tcase_add_test(tests, reads_keep_to_the_ord_and_work_completes_in_order);
	tcase_add_test(tests, a_fence_waits_for_reads);
	add_table_test(tests, an_offence_gets_its_terminate_and_touches_nothing, offences);
	tcase_add_test(tests, a_send_without_a_receive_waits_or_terminates);
	tcase_add_test(tests, too_many_reads_end_the_stream);
	add_table_test(tests, a_response_must_match_its_request, bad_responses);
	tcase_add_test(tests, a_source_deregistered_under_a_read_is_not_sent);
	tcase_add_test(tests, a_bad_local_buffer_fails_its_own_work_only);
	tcase_add_test(tests, a_bad_local_buffer_waits_for_the_read_before_it);
	tcase_add_test(tests, a_full_queue_refuses_work);
	tcase_add_test(tests, atomics_look_as_rfc_7306_says);
	add_table_test(tests, atomics_obey_their_masks, masked);
	add_table_test(tests, immediate_data_follows_its_write, lengths);
	tcase_add_test(tests, an_invalidated_key_opens_nothing);
	tcase_add_loop_test(tests, a_key_that_another_peer_has_used_stays_valid, false, true + 1);
	tcase_add_test(tests, a_nudge_is_an_empty_write_between_messages);
}
