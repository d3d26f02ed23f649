/* SPDX-License-Identifier: BSD-2-Clause */
/* The native provider's frames, and what it does with those that a peer should not send. */
#include "core/pair.h"

#define TARGET "11000000"
#define ADDRESS "0010 Z*6 "

/* Each is posted for the first 8 bytes. */
static const struct {
	struct ibv_send_wr wr;
	const char *request; /* its last frame */
	const char *answer;
} forms[] = {
#define BYTES "0102030405060708"
#define ACK(count) "24000000" count "000000 Z*4"
	{ { .opcode = IBV_WR_SEND }, "0001 Z*10 " BYTES, ACK("01") },
	{ { .opcode = IBV_WR_SEND_WITH_INV,
	    .invalidate_rkey = KEY_READ_ONLY,
	    .send_flags = IBV_SEND_SOLICITED },
	  "000b0000 12000000 Z*4 " BYTES,
	  ACK("01") },
	{ { .opcode = IBV_WR_SEND_WITH_IMM }, "0005 Z*10 " BYTES, ACK("01") },
	{ { .opcode = IBV_WR_RDMA_WRITE }, "04010000" TARGET "Z*4 " ADDRESS BYTES, ACK("01") },
	{ { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM }, "08 Z*11", ACK("02") },
	{ { .opcode = IBV_WR_RDMA_READ },
	  "0c000000" TARGET "08000000" ADDRESS "01 Z*7",
	  "18010000 01000000 Z*12" },
	{ { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr.atomic.compare_add = 5 },
	  "10000000" TARGET "01000000" ADDRESS "05 Z*15",
	  "1c000000 01000000 Z*12" },
	{ { .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .wr.atomic = { .compare_add = 5, .swap = 6 } },
	  "14000000" TARGET "01000000" ADDRESS "06 Z*7 05 Z*7",
	  "1c000000 01000000 Z*12" },
};

START_TEST(frames_look_as_the_header_says)
{
	start(NATIVE_INFINIBAND);
	post_recv(&responder, 0, 8);
	post_wr(&initiator, forms[_i].wr, 0, 8);
	settle();
	assert_bytes(initiator.last_sent.data, initiator.last_sent.len, forms[_i].request);
	assert_bytes(responder.last_sent.data, responder.last_sent.len, forms[_i].answer);
	ck_assert(count_done(&initiator) == 1 && initiator.done[0].status == IBV_WC_SUCCESS);
}

START_TEST(a_frame_shorter_than_its_header_is_refused)
{
	static const size_t lens[NATIVE_HELLO + 1] = { 12, 20, 12, 28, 36, 36, 12,
		                                       20, 12, 12, 12, 12, 12, 12 };
	struct bytes frame = { .data[0] = _i << NATIVE_TYPE_SHIFT };

	start(NATIVE_INFINIBAND);
	for (; frame.len < lens[_i]; frame.len++)
		ck_assert_int_eq(give_frame(&responder, &frame), ERROR_FRAMING);
	ck_assert_int_eq(give_frame(&responder, &frame), ERROR_NONE);
}

static const struct {
	const char *frame;
	enum qp_error error;
} strangers[] = {
	{ "38 Z*40", ERROR_OPCODE },
	{ "fc Z*40", ERROR_OPCODE },
	{ "24 Z*11", ERROR_OPCODE }, /* ACK, RNR, READY and RETRY, under iWARP's rules */
	{ "28 Z*11", ERROR_OPCODE },
	{ "2c Z*11", ERROR_OPCODE },
	{ "30 Z*11", ERROR_OPCODE },
	{ "c140 00000011 0000000000001000 ff", ERROR_VERSION }, /* DDP */
	{ "8140 00000011 0000000000001000 ff", ERROR_VERSION },
	{ "4143 00000000 00000000 00000001 00000000", ERROR_VERSION },
	{ "0143 00000000 00000000 00000001 00000000", ERROR_VERSION },
};

START_TEST(so_is_one_of_another_kind)
{
	start(NATIVE);
	ck_assert_int_eq(inject(&responder, strangers[_i].frame), strangers[_i].error);
	ck_assert(!responder.qp.heard_peer && responder.memory[0] == 0);
	settle();
	ck_assert_int_eq(initiator.qp.error, strangers[_i].error);
}

START_TEST(a_hello_stands_for_the_rtr_and_for_a_nudge)
{
	start_with_rtr(NATIVE, IWCM_RTR_READ);
	for (int i = 0; i < 2; i++) {
		ck_assert_uint_eq(carry(&initiator, &responder), 1);
		assert_bytes(initiator.last_sent.data, initiator.last_sent.len, "34 Z*11");
		ck_assert(responder.qp.heard_peer && carry(&responder, NULL) == 0);
		initiator.provider.nudge_due = true;
	}
}

void add_tests(TCase *tests)
{
	add_table_test(tests, frames_look_as_the_header_says, forms);
	tcase_add_loop_test(tests, a_frame_shorter_than_its_header_is_refused, 0, NATIVE_HELLO + 1);
	add_table_test(tests, so_is_one_of_another_kind, strangers);
	tcase_add_test(tests, a_hello_stands_for_the_rtr_and_for_a_nudge);
}
