/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of keys, and how bytes leave and enter a buffer. */
#include <errno.h>
#include <stdalign.h>
#include <string.h>

#include "core/buffers.h"
#include "support/test.h"

enum {
	KEY = 0x1234,
};

static alignas(uint64_t) uint8_t memory[64];
static const struct region_spec spec = { memory, memory, 0, sizeof(memory),
	                                 IBV_ACCESS_REMOTE_READ };
static struct region_table table;

/* What another thread looked up before the change. */
static const struct region *held_region;
static const struct key_slots *held_slots;
static unsigned int waits;

/* The old state must be out of the table, and still whole. free() would write over its start. */
static void quiesce(void)
{
	waits++;
	if (held_region)
		ck_assert(region_find(&table, KEY) != held_region &&
		          held_region->spec.pd == memory);
	if (held_slots)
		ck_assert(table.regions.slots != held_slots &&
		          held_slots->mask == table.regions.slots->mask / 2);
}

static enum region_verdict read_as_peer(uint64_t peer)
{
	return region_map_for_peer(&table, memory, peer, &(struct ibv_sge){ 0, 1, KEY },
	                           IBV_ACCESS_REMOTE_READ, &(uint8_t *){ NULL });
}

START_TEST(keys_survive_growth_which_waits_before_it_frees)
{
	table.quiesce = quiesce;
	for (uint32_t key = 1; key <= 1000; key++) {
		held_slots = table.regions.slots;
		waits = 0;
		ck_assert_int_eq(region_add(&table, key * 0x10001, &spec), 0);
		ck_assert_uint_eq(waits, held_slots && held_slots != table.regions.slots);
	}
	for (uint32_t key = 1; key <= 1000; key++)
		ck_assert(region_find(&table, key * 0x10001) && !region_find(&table, key));
	ck_assert_int_eq(region_add(&table, 1, &spec), EEXIST);
	ck_assert_int_eq(region_add(&table, 0, &spec), EEXIST);
}

START_TEST(so_do_replacing_and_removing)
{
	table.quiesce = quiesce;
	region_add(&table, KEY, &spec);
	held_region = region_find(&table, KEY);
	ck_assert_int_eq(region_replace(&table, KEY, &spec), 0);
	held_region = region_find(&table, KEY);
	region_remove(&table, KEY);
	ck_assert(waits == 2 && table.regions.count == 0 && !region_find(&table, KEY));
}

START_TEST(a_key_is_invalidated_once_and_until_it_is_replaced)
{
	const uint64_t peer = region_new_peer();

	region_add(&table, KEY, &spec);
	ck_assert(!region_invalidate(&table, NULL, peer, KEY));
	ck_assert(region_invalidate(&table, memory, peer, KEY));
	ck_assert(!region_invalidate(&table, memory, peer, KEY));
	ck_assert_int_eq(read_as_peer(peer), REGION_BAD_KEY);
	region_replace(&table, KEY, &spec);
	ck_assert_int_eq(read_as_peer(peer), REGION_GRANTED);
}

START_TEST(bytes_are_placed_exactly_at_every_alignment)
{
	static const uint8_t from[] = "abcdefghijklmnopqrstuvwxyz0123456789";

	for (size_t len = 1; len < sizeof(from); len++) {
		uint8_t expected[sizeof(memory)] = { 0 };

		memset(memory, 0, sizeof(memory));
		memcpy(expected + _i, from, len);
		buffers_place(memory + _i, from, len);
		ck_assert_mem_eq(memory, expected, sizeof(memory));
	}
}

START_TEST(an_aligned_word_is_taken_at_once_and_the_rest_where_it_lies)
{
	struct payload payload;

	for (uint32_t len = 1; len <= 16; len++) {
		const bool is_word = (len == 2 || len == 4 || len == 8) && _i % len == 0;

		memset(memory, 'a', sizeof(memory));
		buffers_offer(&payload, memory + _i, len);
		memset(memory, 'b', sizeof(memory));
		ck_assert(payload.count == 1 && payload.pieces[0].iov_len == len);
		ck_assert_mem_eq(payload.pieces[0].iov_base, is_word ? "aaaaaaaa" : (char *)memory,
		                 len);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, keys_survive_growth_which_waits_before_it_frees);
	tcase_add_test(tests, so_do_replacing_and_removing);
	tcase_add_test(tests, a_key_is_invalidated_once_and_until_it_is_replaced);
	tcase_add_loop_test(tests, bytes_are_placed_exactly_at_every_alignment, 0, 8);
	tcase_add_loop_test(tests, an_aligned_word_is_taken_at_once_and_the_rest_where_it_lies, 0,
	                    8);
}
