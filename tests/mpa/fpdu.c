/* SPDX-License-Identifier: BSD-2-Clause */
/* FPDUs. The first two vectors are figures 5 and 6 of RFC 5044. */
#include <iwcm/mpa.h>
#include <string.h>

#include "support/test.h"

#define SEND_1 "4143 00000000 00000000 00000001 00000000"
#define SEND_2 "4143 00000000 00000000 00000002 00000000"
#define TERMINATE "4147 00000000 00000002 00000001 00000000"
#define READ_RTR "4141 00000000 00000001 00000001 00000000 00000001 Z*8 00000000 00000001 Z*8"
#define QUOTE "1202c000 0017" SEND_1

static const struct {
	bool markers;
	uint32_t offset;
	const char *ulpdu;
	const char *wire;
} vectors[] = {
	{ true, 0, SEND_1 "Z*24", "00000000 002a" SEND_1 "Z*24 52239983" },
	{ true, 492, SEND_2 "Z*24", "002a" SEND_2 "00000014 Z*24 84925898" },
	{ true, 0, SEND_1 "Z*488", "00000000 01fa" SEND_1 "Z*488 000001fc 38cf64e8" },
	{ true, 0, SEND_1 "Z*484", "00000000 01f6" SEND_1 "Z*484 a09bb55b" },
	{ true, 512, SEND_2 "Z*4", "00000000 0016" SEND_2 "Z*4 29027f22" },
	{ false, 0, "c140 00000001 Z*8", "000ec140 00000001 Z*8 ebd34c5f" },
	{ false, 0, READ_RTR, "002e" READ_RTR " 27dbd7e7" },
	{ false, 0, "c142 00000001 Z*8", "000ec142 00000001 Z*8 21a3e83e" },
	{ false, 0, SEND_1, "0012" SEND_1 "587be8c4" },
	{ false, 0, SEND_1 "68656c6c6f", "0017" SEND_1 "68656c6c 6f000000 b990b10c" },
	{ false, 0, TERMINATE "20070000", "0016" TERMINATE "20070000 1bd2babe" },
	{ false, 0, TERMINATE QUOTE, "002a" TERMINATE QUOTE "9b27256c" },
};

static struct mpa_stream stream_of(int vector)
{
	return (struct mpa_stream){ true, vectors[vector].markers, vectors[vector].offset };
}

START_TEST(a_vector_encodes)
{
	struct bytes ulpdu = hex(vectors[_i].ulpdu);
	const struct iovec pieces[] = { { ulpdu.data, 5 }, { ulpdu.data + 5, ulpdu.len - 5 } };
	struct mpa_stream stream = stream_of(_i);
	struct mpa_wrapping wrapping;
	uint8_t out[1024];
	const size_t len = mpa_fpdu_encode(&stream, pieces, 2, out);

	assert_bytes(out, len, vectors[_i].wire);
	ck_assert_uint_eq(stream.offset, vectors[_i].offset + len);
	if (stream.markers)
		return;
	mpa_fpdu_wrap(&stream, pieces, 2, &wrapping);
	ck_assert_uint_eq(2 + ulpdu.len + wrapping.trailer_len, len);
	ck_assert_mem_eq(wrapping.header, out, 2);
	ck_assert_mem_eq(wrapping.trailer, out + 2 + ulpdu.len, wrapping.trailer_len);
}

START_TEST(a_vector_decodes_from_any_split)
{
	struct bytes wire = hex(vectors[_i].wire);
	struct mpa_stream stream = stream_of(_i);
	struct mpa_fpdu fpdu;

	for (size_t part = 0; part < wire.len; part++) {
		ck_assert_int_eq(mpa_fpdu_decode(&stream, wire.data, part, &fpdu), MPA_INCOMPLETE);
		ck_assert(fpdu.wire_len > part && fpdu.wire_len <= wire.len);
	}
	ck_assert_int_eq(mpa_fpdu_decode(&stream, wire.data, wire.len, &fpdu), MPA_OK);
	ck_assert_uint_eq(fpdu.wire_len, wire.len);
	assert_bytes(fpdu.ulpdu, fpdu.ulpdu_len, vectors[_i].ulpdu);
}

START_TEST(no_damaged_byte_gets_through)
{
	const struct bytes good = hex(vectors[_i].wire);
	struct mpa_fpdu fpdu;

	for (size_t at = 0; at < good.len; at++) {
		struct mpa_stream stream = stream_of(_i);
		struct bytes bad = good;

		bad.data[at] ^= 0x10;
		ck_assert_int_ne(mpa_fpdu_decode(&stream, bad.data, bad.len, &fpdu), MPA_OK);
	}
}

START_TEST(without_crc_only_the_markers_are_checked)
{
	struct bytes good = hex("002a" SEND_2 "ffff0017 Z*24 deadbeef");
	struct bytes bad = hex("002a" SEND_2 "00000018 Z*24 00000000");
	struct mpa_stream stream = { .markers = true, .offset = 492 };
	struct mpa_fpdu fpdu;

	ck_assert_int_eq(mpa_fpdu_decode(&stream, good.data, good.len, &fpdu), MPA_OK);
	stream.offset = 492;
	ck_assert_int_eq(mpa_fpdu_decode(&stream, bad.data, bad.len, &fpdu), MPA_BAD_MARKER);
}

/* The offset starts just short of 2^32, so that it wraps on the way. */
START_TEST(markers_come_out_again_at_every_length)
{
	static uint8_t data[MPA_MAX_MULPDU];
	static uint8_t wire[2 * MPA_MAX_MULPDU];
	struct mpa_stream out = { true, true, UINT32_MAX - 4095 };
	struct mpa_stream in = out;
	struct mpa_fpdu fpdu;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)(i % 251);
	for (size_t len = 0; len <= sizeof(data); len += len < 2000 ? 1 : 3923) {
		const size_t expected = mpa_fpdu_wire_len(&out, len);

		ck_assert_uint_eq(mpa_fpdu_encode(&out, &(struct iovec){ data, len }, 1, wire),
		                  expected);
		ck_assert_int_eq(mpa_fpdu_decode(&in, wire, expected, &fpdu), MPA_OK);
		ck_assert(fpdu.ulpdu_len == len && memcmp(fpdu.ulpdu, data, len) == 0);
	}
}

START_TEST(the_mulpdu_follows_the_segment_size)
{
	ck_assert_uint_eq(mpa_mulpdu(1460, false), 1454);
	ck_assert_uint_eq(mpa_mulpdu(1460, true), 1442);
	ck_assert_uint_eq(mpa_mulpdu(0, false), 128);
	ck_assert_uint_eq(mpa_mulpdu(65483, false), 64768);
}

START_TEST(a_refusal_is_a_terminate)
{
	uint8_t out[MPA_MAX_FRAME_LEN];
	const size_t len = mpa_refusal_encode(&(struct mpa_agreement){ .crc = true },
	                                      MPA_NO_MATCHING_RTR, out);

	assert_bytes(out, len, "0016" TERMINATE "20070000 1bd2babe");
}

void add_tests(TCase *tests)
{
	add_table_test(tests, a_vector_encodes, vectors);
	add_table_test(tests, a_vector_decodes_from_any_split, vectors);
	add_table_test(tests, no_damaged_byte_gets_through, vectors);
	tcase_add_test(tests, without_crc_only_the_markers_are_checked);
	tcase_add_test(tests, markers_come_out_again_at_every_length);
	tcase_add_test(tests, the_mulpdu_follows_the_segment_size);
	tcase_add_test(tests, a_refusal_is_a_terminate);
}
