/* SPDX-License-Identifier: BSD-2-Clause */
/* Start-up frames and their negotiation. */
#include <iwcm/mpa.h>
#include <string.h>

#include "support/test.h"

enum {
	ALL_RTR = MPA_RTR_SEND | MPA_RTR_WRITE | MPA_RTR_READ,
};

static struct mpa_frame decode(enum mpa_frame_kind kind, const char *after_key)
{
	static struct bytes bytes;
	const struct bytes rest = hex(after_key);
	struct mpa_frame frame;
	size_t len;

	bytes = hex(kind == MPA_REQUEST ? REQUEST_KEY : REPLY_KEY);
	memcpy(bytes.data + bytes.len, rest.data, rest.len);
	bytes.len += rest.len;
	ck_assert_int_eq(mpa_frame_decode(kind, bytes.data, bytes.len, &frame, &len), MPA_OK);
	ck_assert_uint_eq(len, bytes.len);
	return frame;
}

static void assert_encodes(const struct mpa_frame *frame, const char *after_key)
{
	uint8_t out[MPA_MAX_FRAME_LEN];
	const size_t len = mpa_frame_encode(frame, out);

	assert_bytes(out, 16, frame->kind == MPA_REQUEST ? REQUEST_KEY : REPLY_KEY);
	assert_bytes(out + 16, len - 16, after_key);
}

START_TEST(a_reject_has_every_field)
{
	const struct mpa_frame frame = decode(MPA_REPLY, "70 02 0006 8010 4011 6e6f");

	ck_assert(frame.crc && frame.rejected && frame.enhanced && frame.peer_to_peer);
	ck_assert(!frame.markers);
	ck_assert_int_eq(frame.rtr_set, MPA_RTR_READ);
	ck_assert_int_eq(frame.ird, 16);
	ck_assert_int_eq(frame.ord, 17);
	assert_bytes(frame.private_data, frame.private_data_len, "6e6f");
	assert_encodes(&frame, "70 02 0006 8010 4011 6e6f");
}

START_TEST(reserved_bits_are_ignored)
{
	const struct mpa_frame old = decode(MPA_REQUEST, "3f 01 0002 ffff");
	assert_encodes(&old, "00 01 0002 ffff");

	const struct mpa_frame plain = decode(MPA_REQUEST, "10 02 0004 4001 c002");
	assert_encodes(&plain, "10 02 0004 0001 0002");
}

START_TEST(every_length_survives_a_split_at_every_byte)
{
	const bool enhanced = _i;
	uint8_t data[MPA_MAX_PRIVATE_DATA + 1];
	uint8_t wire[MPA_MAX_FRAME_LEN];
	struct mpa_frame frame = { .revision = MPA_REVISION_2,
		                   .enhanced = enhanced,
		                   .private_data = data };
	struct mpa_frame decoded;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)(i * 7);
	for (; frame.private_data_len <= (enhanced ? 508 : 512); frame.private_data_len++) {
		const size_t len = mpa_frame_encode(&frame, wire);
		size_t needed;

		for (size_t part = 0; part < len; part++) {
			if (mpa_frame_decode(MPA_REQUEST, wire, part, &decoded, &needed) !=
			            MPA_INCOMPLETE ||
			    needed <= part || needed > len)
				ck_abort_msg("%zu of %zu bytes", part, len);
		}
		ck_assert_int_eq(mpa_frame_decode(MPA_REQUEST, wire, len, &decoded, &needed),
		                 MPA_OK);
		ck_assert_uint_eq(decoded.private_data_len, frame.private_data_len);
		ck_assert_mem_eq(decoded.private_data, data, frame.private_data_len);
	}
	ck_assert_uint_eq(mpa_frame_encode(&frame, wire), 0);
}

static const struct {
	const char *bytes;
	enum mpa_status status;
} bad_requests[] = {
	{ "47", MPA_BAD_KEY },
	{ REPLY_KEY, MPA_BAD_KEY },
	{ REQUEST_KEY "40 00 0000", MPA_BAD_REVISION },
	{ REQUEST_KEY "40 03 0000", MPA_BAD_REVISION },
	{ REQUEST_KEY "40 01 0201", MPA_BAD_LENGTH },
	{ REQUEST_KEY "50 02 0003", MPA_BAD_LENGTH },
};

START_TEST(a_bad_frame_fails_without_waiting_for_more)
{
	const struct bytes bytes = hex(bad_requests[_i].bytes);
	struct mpa_frame frame;
	size_t len;

	ck_assert_int_eq(mpa_frame_decode(MPA_REQUEST, bytes.data, bytes.len, &frame, &len),
	                 bad_requests[_i].status);
}

START_TEST(a_request_follows_the_offer)
{
	struct mpa_offer offer = { .revision = MPA_REVISION_2,
		                   .crc = true,
		                   .rtr_set = MPA_RTR_READ };
	struct mpa_frame request = mpa_make_request(&offer);

	assert_encodes(&request, "50 02 0004 8000 4001"); /* the RTR has a slot of its own */
	offer.revision = MPA_REVISION_1;
	offer.markers = true;
	request = mpa_make_request(&offer);
	assert_encodes(&request, "c0 01 0000");
}

/* The responder wants IRD 2 and ORD 8, can go up to IRD 32, and does not ask for CRC. */
static const struct {
	uint8_t rtr_set;
	const char *request;
	const char *reply;
} replies[] = {
	{ ALL_RTR, "00 01 0000", "00 01 0000" },
	{ ALL_RTR, "c0 02 0000", "40 02 0000" },
	{ ALL_RTR, "10 02 0004 0004 0010", "10 02 0004 0010 0004" },
	{ ALL_RTR, "10 02 0004 0040 0040", "10 02 0004 0020 0008" },
	{ ALL_RTR, "10 02 0004 3fff 0001", "10 02 0004 0002 3fff" },
	{ ALL_RTR, "10 02 0004 0001 3fff", "10 02 0004 3fff 0001" },
	{ ALL_RTR, "50 02 0004 c001 c001", "50 02 0004 8002 4001" },
	{ ALL_RTR, "10 02 0004 c001 8001", "10 02 0004 8002 8001" },
	{ ALL_RTR, "10 02 0004 c001 0001", "10 02 0004 c002 0001" },
	{ MPA_RTR_WRITE, "10 02 0004 8001 4001", "10 02 0004 8002 8001" },
	{ MPA_RTR_NONE, "10 02 0004 8001 c001", "10 02 0004 8002 8001" },
	{ MPA_RTR_NONE, "10 02 0004 8001 4001", "10 02 0004 8002 4001" },
};

START_TEST(the_responder_serves_every_request)
{
	const struct mpa_offer offer = {
		.rtr_set = replies[_i].rtr_set, .ird = 2, .ord = 8, .max_ird = 32
	};
	const struct mpa_frame request = decode(MPA_REQUEST, replies[_i].request);
	struct mpa_agreement agreement;
	const struct mpa_frame reply = mpa_make_reply(&offer, &request, &agreement);

	assert_encodes(&reply, replies[_i].reply);
	ck_assert_int_eq(agreement.send_markers, request.markers);
	ck_assert_int_eq(agreement.rtr, reply.rtr_set);
	ck_assert_int_le(agreement.ird, 32);
}

/* The initiator offered CRC, the Read and Write RTRs, IRD 2 and ORD 8, and can go up to IRD 32. */
static const struct {
	const char *reply;
	enum mpa_status status;
	enum mpa_rtr rtr;
	uint16_t ird;
	uint16_t ord;
} outcomes[] = {
	{ "10 02 0004 8004 4010", MPA_OK, MPA_RTR_READ, 16, 4 },
	{ "10 02 0004 c010 8001", MPA_OK, MPA_RTR_WRITE, 2, 8 },
	{ "10 02 0004 3fff 3fff", MPA_OK, MPA_RTR_NONE, 2, 8 },
	{ "00 01 0000", MPA_OK, MPA_RTR_NONE, 2, 8 },
	{ "10 02 0004 0008 0021", MPA_INSUFFICIENT_IRD, MPA_RTR_NONE, 32, 8 },
	{ "10 02 0004 c008 0001", MPA_NO_MATCHING_RTR, MPA_RTR_NONE, 2, 8 },
};

START_TEST(the_initiator_takes_the_reply)
{
	const struct mpa_offer offer = {
		MPA_REVISION_2, true, false, MPA_RTR_READ | MPA_RTR_WRITE, 2, 8, 32
	};
	const struct mpa_frame reply = decode(MPA_REPLY, outcomes[_i].reply);
	struct mpa_agreement agreement;

	ck_assert_int_eq(mpa_take_reply(&offer, &reply, &agreement), outcomes[_i].status);
	ck_assert(agreement.crc);
	ck_assert_int_eq(agreement.rtr, outcomes[_i].rtr);
	ck_assert_int_eq(agreement.ird, outcomes[_i].ird);
	ck_assert_int_eq(agreement.ord, outcomes[_i].ord);
}

START_TEST(a_reply_may_not_raise_the_revision)
{
	const struct mpa_offer offer = { .revision = MPA_REVISION_1 };
	const struct mpa_frame reply = decode(MPA_REPLY, "10 02 0004 0001 0001");
	struct mpa_agreement agreement;

	ck_assert_int_eq(mpa_take_reply(&offer, &reply, &agreement), MPA_BAD_REVISION);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_reject_has_every_field);
	tcase_add_test(tests, reserved_bits_are_ignored);
	tcase_add_loop_test(tests, every_length_survives_a_split_at_every_byte, false, true + 1);
	add_table_test(tests, a_bad_frame_fails_without_waiting_for_more, bad_requests);
	tcase_add_test(tests, a_request_follows_the_offer);
	add_table_test(tests, the_responder_serves_every_request, replies);
	add_table_test(tests, the_initiator_takes_the_reply, outcomes);
	tcase_add_test(tests, a_reply_may_not_raise_the_revision);
}
