/* SPDX-License-Identifier: BSD-2-Clause */
/* Whatever is encoded decodes to the same: start-up frames, FPDUs, and DDP and RDMAP headers. */
#include <iwcm/mpa.h>
#include <string.h>

#include "provider/iwarp/wire.h"
#include "support/dice.h"
#include "support/test.h"

enum {
	ROUNDS = 2000,
	UNWRITTEN = 0xee,
};

/* Rich in the values at which a field or a sum overflows. */
static uint64_t roll_64(void)
{
	const uint64_t high = roll_32();

	if (one_in(4))
		return (one_in(2) ? 0 : UINT64_C(1) << roll(64)) - roll(3);
	return high << 32 | roll_32();
}

static struct mpa_frame random_frame(const uint8_t *data)
{
	struct mpa_frame frame = { .kind = one_in(2) ? MPA_REQUEST : MPA_REPLY,
		                   .private_data = data };

	frame.revision = one_in(4) ? MPA_REVISION_1 : MPA_REVISION_2;
	frame.markers = one_in(2);
	frame.crc = one_in(2);
	frame.rejected = frame.kind == MPA_REPLY && one_in(2);
	frame.enhanced = frame.revision == MPA_REVISION_2 && !one_in(4);
	frame.peer_to_peer = frame.enhanced && one_in(2);
	frame.rtr_set = frame.peer_to_peer ? roll(8) : 0;
	frame.ird = frame.enhanced ? roll_64() & 0x3fff : 0;
	frame.ord = frame.enhanced ? roll_64() & 0x3fff : 0;
	frame.private_data_len = roll_64() % (frame.enhanced ? 509 : 513);
	return frame;
}

START_TEST(a_frame_comes_back)
{
	uint8_t data[MPA_MAX_PRIVATE_DATA];
	uint8_t wire[MPA_MAX_FRAME_LEN] = { 0 };

	roll_bytes(data, sizeof(data));
	for (int round = 0; round < ROUNDS; round++) {
		const struct mpa_frame in = random_frame(data);
		const size_t len = mpa_frame_encode(&in, wire);
		struct mpa_frame out;
		size_t out_len;

		ck_assert(mpa_frame_decode(in.kind, wire, roll(len), &out, &out_len) ==
		                  MPA_INCOMPLETE &&
		          out_len <= len);
		ck_assert(mpa_frame_decode(in.kind, wire, sizeof(wire), &out, &out_len) == MPA_OK &&
		          out_len == len);
		ck_assert(out.kind == in.kind && out.revision == in.revision &&
		          out.markers == in.markers && out.crc == in.crc &&
		          out.rejected == in.rejected && out.enhanced == in.enhanced &&
		          out.peer_to_peer == in.peer_to_peer && out.rtr_set == in.rtr_set &&
		          out.ird == in.ird && out.ord == in.ord);
		ck_assert(out.private_data_len == in.private_data_len &&
		          memcmp(out.private_data, data, in.private_data_len) == 0);
	}
}

static void assert_wrapping_is_the_same(struct mpa_stream stream, const struct iovec pieces[2],
                                        const uint8_t *wire, size_t wire_len)
{
	const size_t len = pieces[0].iov_len + pieces[1].iov_len;
	const uint32_t end = stream.offset + wire_len;
	struct mpa_wrapping wrapping;

	mpa_fpdu_wrap(&stream, pieces, 2, &wrapping);
	ck_assert(2 + len + wrapping.trailer_len == wire_len && stream.offset == end &&
	          memcmp(wrapping.header, wire, 2) == 0 &&
	          memcmp(wrapping.trailer, wire + 2 + len, wrapping.trailer_len) == 0);
}

/* One stream for each of: with and without CRC, with and without markers. Its offset wraps. */
START_TEST(a_stream_of_fpdus_comes_back)
{
	static uint8_t data[MPA_MAX_MULPDU];
	static uint8_t wire[2 * MPA_MAX_MULPDU];
	struct mpa_stream out = { .crc = _i & 1,
		                  .markers = _i & 2,
		                  .offset = UINT32_MAX - 0xfffff };
	struct mpa_stream in = out;
	struct mpa_fpdu fpdu;

	roll_bytes(data, sizeof(data));
	for (int round = 0; round < ROUNDS; round++) {
		const size_t len = one_in(50) ? MPA_MAX_MULPDU - roll(600) : roll(1200);
		const size_t front = roll(len + 1);
		const struct iovec pieces[] = { { data, front }, { data + front, len - front } };
		const size_t wire_len = mpa_fpdu_wire_len(&out, len);

		wire[wire_len] = UNWRITTEN;
		ck_assert(mpa_fpdu_encode(&out, pieces, 2, wire) == wire_len &&
		          wire[wire_len] == UNWRITTEN && wire_len % 4 == 0);
		if (!in.markers)
			assert_wrapping_is_the_same(in, pieces, wire, wire_len);
		ck_assert(mpa_fpdu_decode(&in, wire, roll(wire_len), &fpdu) == MPA_INCOMPLETE);
		ck_assert(mpa_fpdu_decode(&in, wire, wire_len + roll(8), &fpdu) == MPA_OK &&
		          fpdu.wire_len == wire_len && in.offset == out.offset);
		ck_assert(fpdu.ulpdu_len == len && memcmp(fpdu.ulpdu, data, len) == 0);
	}
}

START_TEST(a_ddp_header_comes_back)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct ddp_header in = { .tagged = one_in(2) };
		struct ddp_header out;
		uint8_t wire[DDP_UNTAGGED_LEN];

		in.last = one_in(2);
		in.opcode = roll(RDMAP_OPCODE_COUNT);
		in.stag = roll_64();
		in.queue = in.tagged ? 0 : roll_64();
		in.msn = in.tagged ? 0 : roll_64();
		in.offset = in.tagged ? roll_64() : (uint32_t)roll_64();

		const size_t len = ddp_header_encode(&in, wire);
		ck_assert(len == (in.tagged ? 14 : 18) &&
		          ddp_header_decode(wire, roll(len), &out) == ERROR_FRAMING &&
		          ddp_header_decode(wire, len, &out) == ERROR_NONE);
		ck_assert(out.tagged == in.tagged && out.last == in.last &&
		          out.opcode == in.opcode && out.stag == in.stag && out.queue == in.queue &&
		          out.msn == in.msn && out.offset == in.offset);
	}
}

START_TEST(a_read_request_comes_back)
{
	for (int round = 0; round < ROUNDS; round++) {
		const struct rdmap_read_request in = { roll_64(), roll_64(), roll_64(), roll_64(),
			                               roll_64() };
		const uint32_t msn = roll_64();
		uint8_t wire[RDMAP_READ_SEGMENT_LEN];
		struct ddp_header header;

		rdmap_read_request_encode(&in, msn, wire);
		ck_assert(ddp_header_decode(wire, sizeof(wire), &header) == ERROR_NONE &&
		          header.opcode == RDMAP_READ_REQUEST && header.msn == msn && header.last);

		const struct rdmap_read_request out =
			rdmap_read_request_decode(wire + DDP_UNTAGGED_LEN);
		ck_assert(out.sink_stag == in.sink_stag && out.sink_offset == in.sink_offset &&
		          out.len == in.len && out.source_stag == in.source_stag &&
		          out.source_offset == in.source_offset);
	}
}

START_TEST(an_atomic_and_its_response_come_back)
{
	for (int round = 0; round < ROUNDS; round++) {
		const struct rdmap_atomic_request in = {
			roll(16),  roll_64(), roll_64(), roll_64(),
			roll_64(), roll_64(), roll_64(), roll_64()
		};
		const struct rdmap_atomic_response answer = { roll_64(), roll_64() };
		uint8_t request[RDMAP_ATOMIC_REQUEST_LEN];
		uint8_t response[RDMAP_ATOMIC_RESPONSE_LEN];

		rdmap_atomic_request_encode(&in, request);
		rdmap_atomic_response_encode(&answer, response);

		const struct rdmap_atomic_request out = rdmap_atomic_request_decode(request);
		ck_assert(out.op == in.op && out.id == in.id && out.stag == in.stag &&
		          out.offset == in.offset && out.operand == in.operand &&
		          out.operand_mask == in.operand_mask && out.compare == in.compare &&
		          out.compare_mask == in.compare_mask);
		ck_assert(rdmap_atomic_response_decode(response).id == answer.id &&
		          rdmap_atomic_response_decode(response).original == answer.original);
	}
}

static void seed(void)
{
	dice_seed(1);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, seed, NULL);
	tcase_add_test(tests, a_frame_comes_back);
	tcase_add_loop_test(tests, a_stream_of_fpdus_comes_back, 0, 4);
	tcase_add_test(tests, a_ddp_header_comes_back);
	tcase_add_test(tests, a_read_request_comes_back);
	tcase_add_test(tests, an_atomic_and_its_response_come_back);
}
