/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that another thread writes, reads or registers again while the device is using it. */
#include <string.h>

#include "common/clock.h"
#include "device/pairs.h"
#include "device/repeater.h"

enum {
	RACE_MS = 150, /* a chance to go wrong */
};

static const struct {
	const char *setting;
	enum ibv_wr_opcode opcode;
	uint32_t len;
} transfers[] = {
	{ "mpa.crc=yes", IBV_WR_RDMA_WRITE, 8 },
	{ "mpa.crc=yes", IBV_WR_RDMA_WRITE, 16 << 10 },
	{ "mpa.crc=yes", IBV_WR_SEND, 1000 },
	{ "mpa.crc=yes", IBV_WR_SEND, 16 << 10 },
	{ "mpa.markers=yes", IBV_WR_RDMA_WRITE, 16 << 10 },
	{ "data.crc_copy=yes", IBV_WR_RDMA_WRITE, (16 << 10) + 1 },
	{ "data.crc_copy=yes", IBV_WR_RDMA_WRITE, LEN },
	{ "data.crc_copy=yes", IBV_WR_SEND, 1 << 20 },
};

static uint32_t source_len;

static void change_source(void)
{
	static uint8_t value;

	memset(client.memory, ++value, source_len);
}

START_TEST(a_source_that_changes_in_flight_keeps_its_connection)
{
	struct repeater changer = { .step = change_source };
	const struct plan plan = { .len = transfers[_i].len };

	skip_under_tsan("it races on purpose");
	start_pairs(ARGS("loopback.data=tcp", transfers[_i].setting));
	join(BY_RDMA_CM, &client, &plan, &server, &plan);
	source_len = transfers[_i].len;
	repeater_start(&changer);

	const uint64_t end_ns = clock_after_ms(RACE_MS);
	do {
		if (transfers[_i].opcode == IBV_WR_SEND)
			pass_message(&client, &server, source_len);
		else
			perform(&client, IBV_WR_RDMA_WRITE, source_len, server.mr);
	} while (clock_now_ns() < end_ns);
	repeater_stop(&changer);
	perform(&client, IBV_WR_RDMA_READ, 1, server.mr);
}

/* A word only ever has all its bits set, or none. Anything else is torn. */
static const uint32_t word_lens[] = { 2, 4, 8 };
static uint32_t word_len;
static void *source;
static void *destination;
static atomic_uint changes_seen;

static void store_word(void *word, uint64_t value)
{
	if (word_len == 2)
		*(volatile uint16_t *)word = (uint16_t)value;
	else if (word_len == 4)
		*(volatile uint32_t *)word = (uint32_t)value;
	else
		__atomic_store_n((uint64_t *)word, value, __ATOMIC_RELAXED);
}

static int64_t load_word(const void *word)
{
	if (word_len == 2)
		return *(const volatile int16_t *)word;
	if (word_len == 4)
		return *(const volatile int32_t *)word;
	return __atomic_load_n((const int64_t *)word, __ATOMIC_RELAXED);
}

static void flip_source(void)
{
	store_word(source, ~(uint64_t)load_word(source));
}

static void check_destination(void)
{
	static int64_t last;
	const int64_t value = load_word(destination);

	if (value != 0 && value != -1)
		ck_abort_msg("a word of %u bytes is torn: %jx", word_len, (uintmax_t)value);
	if (value != last)
		changes_seen++;
	last = value;
}

static void keep_flipping(void)
{
	for (int i = 0; i < 1000; i++)
		flip_source();
}

static void keep_checking(void)
{
	for (int i = 0; i < 1000; i++)
		check_destination();
}

static const struct race {
	enum ibv_wr_opcode opcode;
	void (*before_each_request)(void);
	void (*in_another_thread)(void);
} races[] = {
	{ IBV_WR_RDMA_WRITE, flip_source, keep_checking },
	{ IBV_WR_RDMA_READ, flip_source, keep_checking },
	{ IBV_WR_RDMA_READ, check_destination, keep_flipping },
};

START_TEST(an_aligned_word_does_not_tear)
{
	const struct race *const race = &races[_i / JOININGS % ARRAY_LEN(races)];
	const bool writes = race->opcode == IBV_WR_RDMA_WRITE;
	struct repeater rival = { .step = race->in_another_thread };

	skip_under_tsan("it races on purpose");
	start_pairs(DEFAULTS);
	join_plainly(_i % JOININGS, &client, &server);
	word_len = word_lens[_i / JOININGS / ARRAY_LEN(races)];

	/* The words are aligned to their own length, and to no more. */
	struct ibv_mr remote = *server.mr;
	remote.addr = server.memory + word_len;
	client.memory += word_len;
	source = writes ? client.memory : remote.addr;
	destination = writes ? remote.addr : client.memory;
	repeater_start(&rival);

	/* Changes are seen only while both threads run, which takes longer on a busy machine. */
	const uint64_t end_ns = clock_after_ms(2 * RACE_MS);
	do {
		race->before_each_request();
		perform(&client, race->opcode, word_len, &remote);
	} while (changes_seen < 50000 && clock_now_ns() < end_ns);
	repeater_stop(&rival);
}

static struct ibv_mr *changing_region;

/* Nothing that the requests need is ever taken away. */
static void register_again(void)
{
	static unsigned int round;
	struct ibv_mr *const mr = changing_region;
	const int access = round++ % 2 ? ALL_ACCESS : ALL_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC;

	require(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access) == 0);
	require(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, mr->addr,
	                     round % 2 ? 2048 : 4096, 0) == 0);
}

static const struct {
	enum ibv_wr_opcode opcode;
	struct end *owner;
} streams[] = {
	{ IBV_WR_RDMA_WRITE, &server },
	{ IBV_WR_RDMA_WRITE, &client },
	{ IBV_WR_RDMA_READ, &server },
	{ IBV_WR_RDMA_READ, &client },
};

START_TEST(a_key_stays_valid_while_its_region_is_registered_again)
{
	struct end *const owner = streams[_i / JOININGS].owner;
	struct repeater registrar = { .step = register_again };

	start_pairs(DEFAULTS);
	join_plainly(_i % JOININGS, &client, &server);

	/* ibv_rereg_mr() writes to the structure, so the requests take the keys from a copy. */
	struct ibv_mr copy = *owner->mr;
	changing_region = owner->mr;
	owner->mr = &copy;
	repeater_start(&registrar);

	const uint64_t end_ns = clock_after_ms(RACE_MS);
	do
		perform(&client, streams[_i / JOININGS].opcode, 64, server.mr);
	while (clock_now_ns() < end_ns);
	perform(&client, IBV_WR_RDMA_READ, 64, server.mr);
	repeater_stop(&registrar);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, a_source_that_changes_in_flight_keeps_its_connection, transfers);
	tcase_add_loop_test(tests, an_aligned_word_does_not_tear, 0,
	                    JOININGS * ARRAY_LEN(races) * ARRAY_LEN(word_lens));
	tcase_add_loop_test(tests, a_key_stays_valid_while_its_region_is_registered_again, 0,
	                    JOININGS * ARRAY_LEN(streams));
}
