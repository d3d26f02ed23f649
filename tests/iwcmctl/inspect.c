/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands of iwcmctl that look at connections, probe peers, and make things fail. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "support/channels.h"
#include "support/output.h"

static struct process tool;
static struct iwcm_event active;
static struct iwcm_event passive;
static char port[8];

/* The ids are then 1 for the listener, 2 for the active end and 3 for the passive one. */
static void begin(const char *const settings[])
{
	start(settings);
	listen_on(AF_INET, 0);
	snprintf(port, sizeof(port), "%u", addr_port(&address));
	connect_pair(&active, &passive);
}

START_TEST(list_filters)
{
	char pid[16];

	begin(DEFAULTS);
	snprintf(pid, sizeof(pid), "%d", getpid());
	ck_assert_uint_eq(json_array_size(json_from(CTL("list", "--json", "--state", "tsa"))), 2);
	ck_assert_uint_eq(json_array_size(json_from(CTL("list", "--json", "--state",
	                                                "LISTENING,CLOSING", "--port", port))),
	                  1);
	ck_assert_uint_eq(
		json_array_size(json_from(CTL("list", "--json", "--pid", pid, "--port", port))), 3);
	ck_assert_uint_eq(json_array_size(json_from(CTL("list", "--json", "--pid", "2147483647"))),
	                  0);
	ck_assert_uint_eq(json_array_size(json_from(CTL("list", "--json", "--port", "1"))), 0);
	assert_runs(&tool, CTL("list", "--state", "up"), 2, "not a state");
	ck_assert_uint_eq(json_array_size(json_from(CTL("list", "--json", "--state=connected"))),
	                  2);
	assert_runs(&tool, CTL("list", "--state", "established"), 0, "use --state connected");
}

START_TEST(list_finds_more_than_a_page_of_closed_ids)
{
	const size_t count = 70;

	begin(DEFAULTS);
	address = raw_refusing();
	for (size_t i = 0; i < count; i++) {
		dial(NULL);
		expect(client, IWCM_EVENT_REJECTED);
	}
	assert_runs(&tool, CTL("list", "--closed"), 0,
	            ": nobody listens on that port (no_listener");

	struct iwcm_id_info ids[128];
	const ssize_t first = iwcm_list_closed_ids(client, 0, ids, ARRAY_LEN(ids));
	ck_assert(first > 0 && first < (ssize_t)count);
	ck_assert_int_eq(iwcm_list_closed_ids(client, ids[first - 1].number, ids + first, count),
	                 count - first);
	for (size_t i = 0; i < count; i++)
		ck_assert(ids[i].number == 4 + i && ids[i].failed);
}

START_TEST(show_tells_the_story_of_a_closed_id)
{
	begin(DEFAULTS);
	raw_send(active.fd, "010203");
	assert_runs(&tool, CTL("disconnect", "2", "--reset"), 0, port);
	await_id_count(1);

	const json_t *const id = json_from(CTL("show", "2", "--json"));
	const json_t *const transitions = json_object_get(id, "transitions");
	ck_assert_str_eq(text_of(id, "reason"), "aborted");
	ck_assert_int_eq(number_of(id, "partner"), 3);
	ck_assert_str_eq(text_of(id, "interface"), "lo");
	ck_assert_int_eq(number_of(json_object_get(id, "tcp"), "bytes_sent"), 27);
	ck_assert_uint_eq(json_array_size(transitions), 5);
	ck_assert_str_eq(text_of(json_array_get(transitions, 2), "state"), "TSA");
	ck_assert_int_ge(number_of(json_array_get(transitions, 4), "at_us"), 90000);
	assert_runs(&tool, CTL("show", "3"), 0,
	            "at the other end, the connection was reset on request");
	assert_runs(&tool, CTL("show", "4"), 1, "you have no id 4");
	assert_runs(&tool, CTL("disconnect", "2"), 1, "has ended already");
}

START_TEST(disconnect_closes_gracefully)
{
	begin(DEFAULTS);
	assert_runs(&tool, CTL("disconnect", "1"), 1, "--reset");
	assert_runs(&tool, CTL("disconnect", "2"), 0, "FIN_WAIT");
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_OPERATOR, 0);
	raw_expect_fin(passive.fd);
	iwcm_disconnect_ex(client, active.id, IWCM_CLOSE_ANNOUNCED,
	                   &(struct iwcm_cause){ .reason = IWCM_REASON_RESET });
	iwcm_query_id(client, active.id, &active.info);
	ck_assert_int_eq(active.info.cause.reason, IWCM_REASON_OPERATOR);
}

START_TEST(monitor_shows_steps_retries_and_migrations)
{
	struct process monitor;

	begin(DEFAULTS);
	process_start(&monitor, CTL("monitor", "--json"));
	expect_line(&monitor, "MONITORING");
	ck_assert_int_eq(iwcm_notify(client, active.id, IWCM_NOTIFY_PATH_MIG), 0);
	ck_assert_int_ge(number_of(expect_line(&monitor, "PATH_MIG"), "path_mtu"), 576);
	address = raw_refusing();
	dial(&(struct iwcm_conn_param){ .flags = IWCM_CONN_RETRY_REFUSED });
	ck_assert_str_eq(text_of(expect_line(&monitor, "STATE"), "state"), "SYN_SENT");
	while (process_line(&monitor) && !strstr(monitor.line, "REJECTED"))
		assert_says(monitor, "\"INITED\"");
	assert_says(monitor, "\"reason\":\"no_listener\"");
	daemon_kill();
	ck_assert_int_eq(process_finish(&monitor), 5);
}

START_TEST(a_monitor_that_falls_behind_is_told)
{
	struct iwcm_event event;
	uint64_t notes = 0;

	begin(DEFAULTS);
	iwcm_monitor(server);
	for (int i = 0; i < 6000; i++)
		iwcm_notify(client, active.id, IWCM_NOTIFY_PATH_MIG);
	while (iwcm_get_event(server, &event, PATIENCE_MS) == 0 &&
	       event.note.kind == IWCM_NOTE_PATH_MIG)
		notes++;
	ck_assert_int_eq(event.note.kind, IWCM_NOTE_MISSED);
	ck_assert_uint_eq(notes + event.note.value, 6000);
}

START_TEST(stats_count_outcomes_and_reasons)
{
	begin(DEFAULTS);
	dial(NULL);
	iwcm_reject(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL, 0);
	expect(client, IWCM_EVENT_REJECTED);
	address = raw_refusing();
	dial(NULL);
	expect(client, IWCM_EVENT_REJECTED);
	await_id_count(3);

	const json_t *const stats = json_from(CTL("stats", "--json"));
	ck_assert_int_eq(number_of(json_object_get(stats, "active"), "established"), 1);
	ck_assert_int_eq(number_of(json_object_get(stats, "active"), "refused"), 1);
	ck_assert_int_eq(number_of(json_object_get(stats, "passive"), "rejected"), 1);
	ck_assert_int_eq(number_of(json_object_get(stats, "reasons"), "rejected"), 2);
	ck_assert_int_eq(number_of(json_object_get(stats, "ids"), "TSA"), 2);
	assert_runs(&tool, CTL("stats"), 0, "no_listener");
	assert_runs(&tool, CTL("stats", "--prometheus"), 0,
	            "iwcm_setup_seconds_bucket{le=\"+Inf\"} 1\n");
	assert_says(tool, "iwcm_connections_total{role=\"active\",outcome=\"rejected\"} 1\n");
}

static const struct {
	const char *const *options;
	const char *request;
} probes[] = {
	{ ARGS("--revision=1", "--no-crc", "--markers"), REQUEST_KEY "80 01 0000" },
	{ ARGS("--rtr=write,send", "--ird=3", "--ord=4"), REQUEST_KEY "50 02 0004 c003 8004" },
	{ ARGS("--rtr=none", "--crc", "--no-markers"), REQUEST_KEY "50 02 0004 0010 0010" },
};

START_TEST(connect_sends_what_it_is_told_to)
{
	const char *const *const options = probes[_i].options;
	char target[32];

	start(DEFAULTS);

	const int raw = raw_listen(&address);
	snprintf(target, sizeof(target), "127.0.0.1:%u", addr_port(&address));
	process_start(&tool, CTL("connect", target, options[0], options[1], options[2]));

	const int fd = raw_accept(raw);
	raw_expect(fd, probes[_i].request);
	raw_send(fd, REPLY_KEY "c0 01 0000");
	close(fd);
	process_finish(&tool);
	assert_says(tool, "MPA revision 1, CRC on, RTR none");
	assert_says(tool, "markers out");
}

START_TEST(selftest_passes_and_can_fail)
{
	start(DEFAULTS);
	assert_runs(&tool, CTL("selftest"), 0, " 0 failed");
	assert_says(tool, "passed  IPv4, revision 1: reject with the most bytes\n");
	assert_says(tool, "passed  no id is left\n");
	assert_runs(&tool, CTL("fault", "add", "any", "reject", "--count", "1"), 0, "fault 1");
	assert_runs(&tool, CTL("selftest"), 1, "failed  IPv4, revision 1: accept");
	assert_says(tool, " 1 failed");
}

START_TEST(a_fault_rejects_the_next_connects_to_its_port)
{
	begin(DEFAULTS);
	assert_runs(&tool, CTL("fault", "add", "1", "silence"), 0, "every connect to port 1");
	assert_runs(&tool, CTL("fault", "add", port, "reject", "--count=2", "--private-data=\033x"),
	            0, "\"\\x1bx\"");
	dial(&(struct iwcm_conn_param){ .private_data = tool.line, .private_data_len = 512 });
	expect(client, IWCM_EVENT_CONNECT_ERROR); /* which does not use the fault up */
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(
			number_of(json_array_get(json_from(CTL("fault", "list", "--json")), 1),
		                  "hits"),
			i);
		dial(NULL);

		const struct iwcm_event event =
			expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_REJECTED, ECONNREFUSED);
		assert_bytes(event.private_data, event.private_data_len, "1b78");
		ck_assert_int_eq(event.info.fault, IWCM_FAULT_REJECT);
	}
	connect_pair(&active, &passive);
	assert_runs(&tool, CTL("fault", "clear", "2"), 1, "you have no fault 2");
	ck_assert_uint_eq(json_array_size(json_from(CTL("fault", "clear", "--json"))), 0);
}

START_TEST(a_fault_delays_silences_or_resets)
{
	begin(DEFAULTS);
	assert_runs(&tool, CTL("fault", "add", port, "delay"), 2, "needs --after");
	assert_runs(&tool, CTL("fault", "add", port, "delay", "--after=0.2", "--count=1"), 0,
	            "0.2 s");
	assert_runs(&tool, CTL("fault", "add", port, "silence", "--count=1"), 0, "silence");
	assert_runs(&tool, CTL("fault", "add", port, "reset", "--after=0.05"), 0, "reset");
	connect_pair(&active, &passive);
	ck_assert_uint_ge(active.info.age_ns, 190 * NS_PER_MS);
	dial(&(struct iwcm_conn_param){ .timeout_ms = 50 });
	expect_end(client, IWCM_EVENT_UNREACHABLE, IWCM_REASON_REPLY_TIMEOUT, ETIMEDOUT);
	connect_pair(&active, &passive);
	active = expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	passive = expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	ck_assert_uint_eq(active.info.cause.terminate, IWCM_CAUSE_INJECTED);
	ck_assert_uint_eq(passive.info.cause.terminate, IWCM_CAUSE_INJECTED);
}

START_TEST(only_an_established_connection_uses_a_reset_up)
{
	begin(DEFAULTS);
	assert_runs(&tool, CTL("fault", "add", "any", "reset", "--after=1ms", "--count=1"), 0,
	            "0.001 s");

	const union iwcm_addr listening = address;
	address = raw_refusing();
	dial(NULL);
	active = expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_NO_LISTENER, ECONNREFUSED);
	ck_assert_uint_eq(active.info.cause.terminate, 0);

	/* This one is under way, and would be reset too if the next had not used the rule up. */
	const int slow = raw_listen(&address);
	dial(NULL);

	const int peer = raw_accept(slow);
	address = listening;
	connect_pair(&active, &passive);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	ck_assert_uint_eq(json_array_size(json_from(CTL("fault", "list", "--json"))), 0);
	raw_send(peer, REPLY_KEY "50 02 0004 0000 0000");
	do
		ck_assert_int_eq(iwcm_get_event(client, &active, PATIENCE_MS), 0);
	while (active.type == IWCM_EVENT_TIMEWAIT_EXIT);
	ck_assert_int_eq(active.type, IWCM_EVENT_ESTABLISHED);
	ck_assert_int_eq(active.info.fault, IWCM_FAULT_NONE);
}

START_TEST(a_user_sees_and_harms_only_their_own)
{
	struct iwcm_fault fault = { .kind = IWCM_FAULT_REJECT };
	struct iwcm_id_detail detail;

	if (geteuid() != 0)
		skip_test("being another user needs root");
	begin(DEFAULTS);
	ck_assert(chmod(rig_path(""), 0711) == 0 && seteuid(65534) == 0);

	struct iwcm_channel *const other = iwcm_open(NULL, 0);
	ck_assert(seteuid(0) == 0 && other);
	ck_assert_int_eq(iwcm_list_ids(other, 0, &detail.info, 1), 0);
	assert_fails(iwcm_show_id(other, 2, &detail), ENOENT);
	assert_fails(iwcm_end_id(other, 2, IWCM_CLOSE_RESET), ENOENT);
	ck_assert_int_eq(iwcm_monitor(other), 0);
	for (int i = 0; i < IWCM_MAX_FAULTS; i++)
		ck_assert_int_eq(iwcm_add_fault(other, &fault), 0);
	assert_fails(iwcm_add_fault(other, &fault), ENOSPC);
	connect_pair(&active, &passive);
	assert_fails(iwcm_get_event(other, &active, 0), EAGAIN);
	iwcm_close(other);
}

static const char *const commands[] = { "run",     "listen", "connect",    "list",  "show",
	                                "monitor", "stats",  "disconnect", "fault", "selftest",
	                                "env",     "wait",   "status" };

START_TEST(each_command_has_help_and_completion)
{
	char script[PATH_MAX + 256];
	char expected[64];

	snprintf(expected, sizeof(expected), "example: iwcmctl %s", commands[_i]);
	assert_runs(&tool, CTL(commands[_i], "--help"), 0, expected);
	snprintf(script, sizeof(script),
	         ". %s/conf/completion/iwcmctl; COMP_WORDS=(iwcmctl %.3s); COMP_CWORD=1; _iwcmctl "
	         "iwcmctl;"
	         "echo ${COMPREPLY[*]}; COMP_WORDS=(iwcmctl %s --js); COMP_CWORD=2; _iwcmctl "
	         "iwcmctl;"
	         "echo ${COMPREPLY[*]}",
	         TEST_SRCDIR, commands[_i], commands[_i]);
	assert_runs(&tool, ARGS("bash", "-c", script), 0, commands[_i]);
	assert_says(tool, "\n--json\n");
}

START_TEST(completion_takes_a_home_directory)
{
	begin(DEFAULTS);
	setenv("HOME", rig_path(""), true);
	assert_runs(
		&tool,
		ARGS("bash", "-c",
	             ". " TEST_SRCDIR "/conf/completion/iwcmctl; "
	             "ln -s \"$(type -p iwcmctl)\" ~/ctl; ln -s \"$IWCM_SOCKET\" ~/there; "
	             "COMP_WORDS=('~/ctl' -s '~/there' show ''); COMP_CWORD=4; _iwcmctl '~/ctl'; "
	             "echo ${COMPREPLY[*]}"),
		0, "1 2 3\n");
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, list_filters);
	tcase_add_test(tests, show_tells_the_story_of_a_closed_id);
	tcase_add_test(tests, disconnect_closes_gracefully);
	tcase_add_test(tests, monitor_shows_steps_retries_and_migrations);
	tcase_add_test(tests, a_monitor_that_falls_behind_is_told);
	tcase_add_test(tests, stats_count_outcomes_and_reasons);
	add_table_test(tests, connect_sends_what_it_is_told_to, probes);
	tcase_add_test(tests, selftest_passes_and_can_fail);
	tcase_add_test(tests, a_fault_rejects_the_next_connects_to_its_port);
	tcase_add_test(tests, a_fault_delays_silences_or_resets);
	tcase_add_test(tests, only_an_established_connection_uses_a_reset_up);
	tcase_add_test(tests, list_finds_more_than_a_page_of_closed_ids);
	tcase_add_test(tests, completion_takes_a_home_directory);
	tcase_add_test(tests, a_user_sees_and_harms_only_their_own);
	add_table_test(tests, each_command_has_help_and_completion, commands);
}
