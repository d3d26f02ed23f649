/* SPDX-License-Identifier: BSD-2-Clause */
/* The shared-memory ring, with an honest other end and with one that scribbles. */
#include <stdlib.h>
#include <string.h>

#include "datapath/ring.h"
#include "support/test.h"

static struct ring ring;
static struct ring_writer writer = { .ring = &ring };
static struct ring_reader reader = { .ring = &ring };
static uint8_t pattern[RING_MAX_RECORD + UINT8_MAX];

static size_t len_of(unsigned int number)
{
	static const size_t lens[] = { 1, 59, 60, 61, 124, 4000, RING_MAX_RECORD };

	return lens[number % ARRAY_LEN(lens)];
}

static bool write_next(unsigned int number)
{
	const size_t len = len_of(number);
	uint8_t *const bytes = pattern + number % UINT8_MAX;

	if (ring_room(&writer, len + RING_RECORD_OVERHEAD) < len + RING_RECORD_OVERHEAD)
		return false;
	memcpy(ring_begin(&writer, len), bytes, len);
	ring_commit(&writer, len);
	return true;
}

START_TEST(records_arrive_whole_and_in_order_lap_after_lap)
{
	unsigned int written = 0;
	struct iovec record;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i % 251 + 1);
	for (unsigned int read = 0; read < 3000; read++) {
		while ((_i || written == read) && write_next(written))
			written++;
		ck_assert_int_eq(ring_read(&reader, &record), RING_RECORD);
		ck_assert_uint_eq(record.iov_len, len_of(read));
		ck_assert(memcmp(record.iov_base, pattern + read % UINT8_MAX, record.iov_len) == 0);
		ck_assert(ring_is_empty(&reader) == (written == read + 1));
		ring_release(&reader);
	}
	ck_assert_uint_gt(reader.position, 20UL * RING_LEN);
}

START_TEST(a_sleeper_is_woken_once)
{
	unsigned int wakings = 0;
	struct iovec record;

	ck_assert(!ring_writer_may_sleep(&writer, RING_LEN / 2));
	ck_assert(ring_reader_may_sleep(&reader));
	for (unsigned int number = 0; write_next(number); number++)
		wakings += ring_wakes_reader(&writer);
	ck_assert_uint_eq(wakings, 1);
	ck_assert(!ring_reader_may_sleep(&reader));
	ck_assert(ring_writer_may_sleep(&writer, RING_LEN / 2));
	while (ring_read(&reader, &record) == RING_RECORD)
		wakings += ring_release(&reader);
	ck_assert_uint_eq(wakings, 2);
}

START_TEST(no_length_leads_out_of_the_ring)
{
	static const uint32_t lens[] = { 1, RING_MAX_RECORD, RING_MAX_RECORD + 1, UINT32_MAX };
	struct iovec record;

	for (size_t i = 0; i < ARRAY_LEN(lens); i++) {
		for (size_t at = 0; at < sizeof(ring.bytes); at += sizeof(*lens))
			memcpy(ring.bytes + at, &lens[i], sizeof(*lens));
		reader.position = RING_LEN - RING_LINE;

		const enum ring_result result = ring_read(&reader, &record);
		ck_assert_int_eq(result, lens[i] <= RING_MAX_RECORD ? RING_RECORD : RING_CORRUPT);
		ck_assert((uint8_t *)record.iov_base + record.iov_len <=
		          ring.bytes + sizeof(ring.bytes));
	}
}

START_TEST(no_count_gives_more_room_than_there_is)
{
	static const uint64_t counts[] = { 0, 3UL * RING_LEN + 1, UINT64_MAX };

	writer.position = 3UL * RING_LEN;
	for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
		ring.released = counts[i];
		ck_assert_uint_eq(ring_room(&writer, 1), 0);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, records_arrive_whole_and_in_order_lap_after_lap, false,
	                    true + 1);
	tcase_add_test(tests, a_sleeper_is_woken_once);
	tcase_add_test(tests, no_length_leads_out_of_the_ring);
	tcase_add_test(tests, no_count_gives_more_room_than_there_is);
}
