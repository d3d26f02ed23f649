/* SPDX-License-Identifier: BSD-2-Clause */
/* Many connections, one after another and at once. */
#include <dirent.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/channels.h"

enum {
	IN_FLIGHT = 50,
	ROUNDS = 100000,
	WARM_UP_ROUNDS = 5000,
	PAIRS = 8000,
};

/* Check records every assertion that passes, which is too slow here. */
#define require(condition)                                                                         \
	do {                                                                                       \
		if (!(condition))                                                                  \
			ck_abort_msg("%s", #condition);                                            \
	} while (0)

static struct iwcm_event next(struct iwcm_channel *channel, enum iwcm_event_type type)
{
	struct iwcm_event event;

	require(iwcm_get_event(channel, &event, PATIENCE_MS) == 0 && event.type == type);
	if (event.fd >= 0)
		close(event.fd);
	return event;
}

static void dial_quietly(void)
{
	iwcm_id id;

	require(iwcm_create_id(client, &id, NULL) == 0 &&
	        iwcm_connect(client, id, &address.sa, NULL) == 0);
}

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

static int descriptors_of(pid_t pid)
{
	char path[64];
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);

	DIR *const directory = opendir(path);
	ck_assert_ptr_nonnull(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static long resident_kib(pid_t pid)
{
	char text[128];
	char *rest;

	snprintf(text, sizeof(text), "/proc/%d/statm", pid);

	FILE *const file = fopen(text, "re");
	ck_assert(file && fgets(text, sizeof(text), file));
	fclose(file);
	strtol(text, &rest, 10);
	return strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE) / 1024;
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
	struct rlimit limit;
	uint64_t expected = 2; /* after the listener */

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < 2 * PAIRS + 1000)
		skip_test("the daemon cannot have enough descriptors");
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

void add_tests(TCase *tests)
{
	tcase_set_timeout(tests, 300);
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, rejects_leave_nothing_behind);
	tcase_add_test(tests, a_long_listing_is_exact_while_connections_come_and_go);
}
