/* SPDX-License-Identifier: BSD-2-Clause */
/* Many connections, one after another and at once. */
#include <stdlib.h>
#include <unistd.h>

#include "support/load.h"

enum {
	IN_FLIGHT = 50,
	ROUNDS = 100000,
	WARM_UP_ROUNDS = 5000,
	PAIRS = 8000,
};

static void reject_rounds(int rounds)
{
	for (int done = 0; done < rounds; done += IN_FLIGHT) {
		for (int i = 0; i < IN_FLIGHT; i++)
			dial_quietly();
		for (int i = 0; i < IN_FLIGHT; i++) {
			const iwcm_id id = next(server, IWCM_EVENT_CONNECT_REQUEST).id;

			require(iwcm_reject(server, id, "no", 2) == 0 &&
			        iwcm_destroy_id(server, id) == 0);
		}
		for (int i = 0; i < IN_FLIGHT; i++) {
			const struct iwcm_event event = next(client, IWCM_EVENT_REJECTED);

			require(event.private_data_len == 2 &&
			        iwcm_destroy_id(client, event.id) == 0);
		}
	}
}

/* On the client's own link, so that the daemon has no other to count. */
static void await_only_the_listener(void)
{
	struct iwcm_id_info ids[2];

	while (iwcm_list_ids(client, 0, ids, 2) != 1)
		continue;
}

START_TEST(rejects_leave_nothing_behind)
{
	setenv("ASAN_OPTIONS", "quarantine_size_mb=0", true);
	start(DEFAULTS);
	listen_on(AF_INET, 0);
	reject_rounds(WARM_UP_ROUNDS);
	await_only_the_listener();

	const int theirs = descriptors_of(daemon_pid());
	const int ours = descriptors_of(getpid());
	const long memory = resident_kib(daemon_pid());
	reject_rounds(ROUNDS);
	await_only_the_listener();
	ck_assert_int_eq(descriptors_of(daemon_pid()), theirs);
	ck_assert_int_eq(descriptors_of(getpid()), ours);
	/* The smallest leak, 32 bytes a round, would be 3 MiB. */
	ck_assert_int_le(resident_kib(daemon_pid()), memory + 1024);
}

static struct iwcm_event add_pair(void)
{
	dial_quietly();
	require(iwcm_accept(server, next(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL) == 0);
	next(server, IWCM_EVENT_ESTABLISHED);
	return next(client, IWCM_EVENT_ESTABLISHED);
}

/* Between any two pages a connection is made, and the id that the listing has come to is ended. */
START_TEST(a_long_listing_is_exact_while_connections_come_and_go)
{
	struct iwcm_id_info page[64];
	uint64_t expected = 2; /* after the listener */

	need_descriptors(2 * PAIRS + 1000);
	start(ARGS("timeouts.timewait=0"));
	listen_on(AF_INET, 0);
	for (int i = 0; i < PAIRS; i++)
		add_pair();

	struct iwcm_channel *const lister = iwcm_open(NULL, 0);
	while (expected < 2 + 2 * PAIRS) {
		ck_assert_int_eq(iwcm_list_ids(lister, expected - 1, page, 64), 64);
		for (size_t i = 0; i < 64; i++)
			require(page[i].number == expected++ && page[i].state == IWCM_STATE_TSA);
		add_pair();
		iwcm_end_id(lister, expected - 1, IWCM_CLOSE_RESET);
		for (size_t i = 0; i < 2; i++) {
			next(i ? client : server, IWCM_EVENT_DISCONNECTED);
			next(i ? client : server, IWCM_EVENT_TIMEWAIT_EXIT);
		}
	}
	iwcm_close(lister);
}

/* Returns the daemon's processor time for each. In batches, or most of that is its waiting. */
static uint64_t add_pairs(int count)
{
	const uint64_t before_ns = processor_ns(daemon_pid());

	for (int done = 0; done < count; done += IN_FLIGHT) {
		for (int i = 0; i < IN_FLIGHT; i++)
			dial_quietly();

		iwcm_id requests[IN_FLIGHT];
		for (int i = 0; i < IN_FLIGHT; i++)
			requests[i] = next(server, IWCM_EVENT_CONNECT_REQUEST).id;
		for (int i = 0; i < IN_FLIGHT; i++)
			require(iwcm_accept(server, requests[i], NULL) == 0);
		for (int i = 0; i < IN_FLIGHT; i++) {
			next(server, IWCM_EVENT_ESTABLISHED);
			next(client, IWCM_EVENT_ESTABLISHED);
		}
	}
	return (processor_ns(daemon_pid()) - before_ns) / count;
}

START_TEST(time_and_memory_grow_in_line_with_the_pairs)
{
	const int tenth = PAIRS / 10;

	need_descriptors(2 * PAIRS + 1000);
	start(DEFAULTS);
	listen_on(AF_INET, 0);
	add_pairs(IN_FLIGHT);

	const long idle_kib = resident_kib(daemon_pid());
	const uint64_t first_ns = add_pairs(tenth);
	const long few = (resident_kib(daemon_pid()) - idle_kib) * 1024 / (2 * tenth);
	const uint64_t rest_ns = add_pairs(PAIRS - tenth);
	const long many = (resident_kib(daemon_pid()) - idle_kib) * 1024 / (2 * PAIRS);

	report_figure("up to %d pairs: %ld bytes a node, %ju ns a pair; up to %d: %ld and %ju",
	              tenth, few, (uintmax_t)first_ns, PAIRS, many, (uintmax_t)rest_ns);
	/* If a pair's cost grew with their number, it would be eleven times as much. */
	ck_assert_uint_le(rest_ns, 4 * first_ns);
	if (!memory_is_measurable())
		skip_test("the sanitizer hides how much memory is used");
	ck_assert_int_le(few, 2048);
	ck_assert_int_le(many, 2048);
}

void add_tests(TCase *tests)
{
	tcase_set_timeout(tests, 300);
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, rejects_leave_nothing_behind);
	tcase_add_test(tests, a_long_listing_is_exact_while_connections_come_and_go);
	tcase_add_test(tests, time_and_memory_grow_in_line_with_the_pairs);
}
