/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl, and the options of iwcmd, as a user runs them. */
#include <iwcm/abi.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/packet.h"
#include "support/output.h"

static struct process server;
static struct process client;
static char address[64];

static void start_listener(const char *const arguments[])
{
	process_start(&server, arguments);
	snprintf(address, sizeof(address), "%s",
	         text_of(expect_line(&server, "LISTENING"), "local"));
}

START_TEST(listen_and_connect_report_each_event)
{
	loopback(_i ? AF_INET6 : AF_INET);
	daemon_start(DEFAULTS);
	start_listener(ARGS("iwcmctl", "--json", "listen", _i ? "[::1]:0" : "127.0.0.1:0",
	                    "--count", "1", "--private-hex", "00ff"));
	process_start(&client,
	              ARGS("iwcmctl", "connect", address, "--json", "--private-data", "hi"));
	ck_assert_str_eq(text_of(expect_line(&client, "ESTABLISHED"), "private_data"), "00ff");
	ck_assert_str_eq(text_of(expect_line(&client, "DISCONNECTED"), "reason"), "local_close");
	ck_assert_int_eq(process_finish(&client), 0);
	ck_assert_str_eq(text_of(expect_line(&server, "CONNECT_REQUEST"), "private_data"), "6869");
	ck_assert_str_eq(text_of(expect_line(&server, "ESTABLISHED"), "state"), "TSA");
	expect_line(&server, "DISCONNECTED");
	expect_line(&server, "TIMEWAIT_EXIT");
	ck_assert_int_eq(process_finish(&server), 0);
}

START_TEST(a_reject_is_status_3_and_its_data_stays_text)
{
	daemon_start(DEFAULTS);
	start_listener(ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0", "--count=1", "--reject",
	                    "--private-data", "no\033[2J\n\xff\""));
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "connect", address)), 3);
	assert_says(client, "private data \"no\\x1b[2J\\x0a\\xff\\x22\"\n");
	ck_assert_int_eq(process_finish(&server), 0);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "connect", address)), 4);
	assert_says(client, "no_listener");
}

START_TEST(silence_is_status_4)
{
	union iwcm_addr silent;

	daemon_start(DEFAULTS);
	raw_listen(&silent);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "connect", "--timeout", "0.2",
	                                           addr_format(&silent).text)),
	                 4);
	assert_says(client, "UNREACHABLE");
}

#define TERMINATE_FPDU "00164147 Z*4 00000002 00000001 Z*4 20070000 1bd2babe"

static const struct {
	const char *fpdu;
	void (*then)(int fd);
	const char *message;
} terminations[] = {
	{ TERMINATE_FPDU, NULL, "no matching ready-to-receive type (terminate_received 0x2007)" },
	{ TERMINATE_FPDU, raw_reset, "terminate_received 0x2007" },
	{ "00124143 Z*8 00000001 Z*4 587be8c4", NULL, "no receive posted (terminate_sent 0x1202)" },
};

START_TEST(a_terminate_is_named_at_once)
{
	union iwcm_addr peer;

	daemon_start(ARGS("mpa.revision=1", "timeouts.close=10min", "data.receive_wait=10min"));

	const int listener = raw_listen(&peer);
	process_start(&client,
	              ARGS("iwcmctl", "connect", "--hold", "600", addr_format(&peer).text));

	const int fd = raw_accept(listener);
	raw_expect(fd, REQUEST_KEY "40 01 0000");
	raw_send(fd, REPLY_KEY "40 01 0000");
	raw_send(fd, terminations[_i].fpdu);
	if (terminations[_i].then)
		terminations[_i].then(fd);
	ck_assert_int_eq(process_finish(&client), 1);
	assert_says(client, terminations[_i].message);
}

START_TEST(a_write_rtr_is_nudged_once_before_the_fin)
{
	union iwcm_addr peer;

	daemon_start(ARGS("data.rtr_nudge=10ms", "mpa.rtr=write"));

	const int listener = raw_listen(&peer);
	process_start(&client, ARGS("iwcmctl", "connect", addr_format(&peer).text));

	const int fd = raw_accept(listener);
	raw_expect(fd, REQUEST_KEY "50 02 0004 8010 8010");
	raw_send(fd, REPLY_KEY "50 02 0004 8010 8010");
	for (int i = 0; i < 2; i++)
		raw_expect(fd, "000ec140 00000001 Z*8 ebd34c5f");
	raw_expect_fin(fd);
	close(fd);
	ck_assert_int_eq(process_finish(&client), 0);
}

START_TEST(an_unanswered_read_rtr_is_nudged_before_the_fin)
{
	union iwcm_addr peer;

	daemon_start(ARGS("data.rtr_nudge=10ms"));

	const int listener = raw_listen(&peer);
	process_start(&client, ARGS("iwcmctl", "connect", addr_format(&peer).text));

	const int fd = raw_accept(listener);
	raw_expect(fd, REQUEST_KEY "50 02 0004 8010 4010");
	raw_send(fd, REPLY_KEY "50 02 0004 8010 4010");
	raw_expect(fd, "002e4141 Z*4 00000001 00000001 Z*4 00000001 Z*12 00000001 6977636d00010000 "
	               "2fd34516");
	for (int i = 0; i < 5; i++)
		raw_expect(fd, "000ec140 00000001 Z*8 ebd34c5f");
	raw_expect_fin(fd);
	close(fd);
	ck_assert_int_eq(process_finish(&client), 0);
}

START_TEST(list_shows_partners_and_owners)
{
	struct process list;

	daemon_start(DEFAULTS);
	start_listener(ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0"));
	process_start(&client, ARGS("iwcmctl", "connect", address, "--hold", "60"));
	expect_line(&server, "CONNECT_REQUEST");
	expect_line(&server, "ESTABLISHED");
	ck_assert_int_eq(process_run(&list, ARGS("iwcmctl", "list", "--json")), 0);

	json_t *const ids = json_loads(list.line, 0, NULL);
	const json_t *const active = json_array_get(ids, 1);
	ck_assert_uint_eq(json_array_size(ids), 3);
	ck_assert_str_eq(text_of(active, "remote"), address);
	ck_assert_str_eq(text_of(active, "comm"), "iwcmctl");
	ck_assert_int_eq(json_integer_value(json_object_get(active, "pid")), client.pid);
	ck_assert(json_equal(json_object_get(active, "partner"),
	                     json_object_get(json_array_get(ids, 2), "id")));
	json_decref(ids);
	kill(server.pid, SIGKILL);
	process_finish(&server);
	ck_assert_int_eq(process_finish(&client), 0);
	assert_says(client, "owner_died");
}

START_TEST(a_process_name_stays_text)
{
	const union iwcm_addr any = loopback(AF_INET);
	iwcm_id id;

	daemon_start(DEFAULTS);
	prctl(PR_SET_NAME, "a\033\n\xff");

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	ck_assert(iwcm_create_id(channel, &id, NULL) == 0 &&
	          iwcm_bind(channel, id, &any.sa, NULL) == 0 && iwcm_listen(channel, id, 0) == 0);
	process_run(&client, ARGS("iwcmctl", "list"));
	assert_says(client, "a\\x1b\\x0a\\xff\n");
	process_run(&client, ARGS("iwcmctl", "list", "--json"));
	assert_says(client, "\"a\\\\x1b\\\\x0a\\\\xff\"");
	iwcm_close(channel);
}

static const struct {
	const char *const *arguments;
	int status;
	const char *message;
} misuses[] = {
	{ ARGS("iwcmctl"), 2, "usage" },
	{ ARGS("iwcmctl", "dance"), 2, "unknown command" },
	{ ARGS("iwcmctl", "list", "all"), 2, "unexpected argument" },
	{ ARGS("iwcmctl", "run"), 2, "needs a program" },
	{ ARGS("iwcmctl", "connect", "::1:7471"), 2, "[::1]:7471" },
	{ ARGS("iwcmctl", "connect", "127.0.0.1:65536"), 2,
	  "the port takes a number from 1 to 65535" },
	{ ARGS("iwcmctl", "connect", "127.0.0.1:1", "--private-hex", "abc"), 2, "pairs of hex" },
	{ ARGS("iwcmctl", "connect", "127.0.0.1:1", "--timeout", "nan"), 2, "takes seconds" },
	{ ARGS("iwcmctl", "connect", "127.0.0.1:1", "--reject"), 2, "--reject" },
	{ ARGS("iwcmctl", "list"), 5, "no daemon answers" },
	{ ARGS("iwcmctl", "run", "true"), 5, "no daemon answers" },
	{ ARGS("iwcmd", "--check-config", "-c", "/dev/zero"), 1, "not ASCII or UTF-8" },
	{ ARGS("iwcmd", "--bogus"), 2, "usage" },
	{ ARGS("iwcmd", "--check-config", "-o", "crc"), 1, "SECTION.KEY=VALUE" },
	{ ARGS("iwcmd", "--check-config", "-c", "/nonexistent"), 1, "/nonexistent: No such file" },
};

START_TEST(a_mistake_is_named)
{
	ck_assert_int_eq(process_run(&client, misuses[_i].arguments), misuses[_i].status);
	assert_says(client, misuses[_i].message);
}

START_TEST(run_passes_the_exit_status_on)
{
	daemon_start(DEFAULTS);
	setenv("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0", true);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "run", "sh", "-c", "exit 42")), 42);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "run", "/nonexistent")), 127);
}

START_TEST(a_second_daemon_refuses_a_live_socket)
{
	daemon_start(DEFAULTS);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmd", "-s", rig_path("socket"))), 1);
	assert_says(client, "another iwcmd");
	await_id_count(0);
}

static void use_own_daemon(void)
{
	if (access(IWCM_SYSTEM_SOCKET, F_OK) == 0)
		skip_test("a system daemon is in the way");
	unsetenv("IWCM_SOCKET");
	mkdir(rig_path("iwcm"), S_IRWXU);
}

START_TEST(own_daemons_started_at_once_are_one_which_exits_when_idle)
{
	struct process listeners[4];

	use_own_daemon();
	write_file("iwcm/iwcmd.conf", "[timeouts]\nidle = 500ms\n");
	for (size_t i = 0; i < ARRAY_LEN(listeners); i++)
		process_start(&listeners[i], ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0"));
	for (size_t i = 0; i < ARRAY_LEN(listeners); i++)
		expect_line(&listeners[i], "LISTENING");
	await_id_count(ARRAY_LEN(listeners));
	for (size_t i = 0; i < ARRAY_LEN(listeners); i++) {
		kill(listeners[i].pid, SIGTERM);
		process_finish(&listeners[i]);
	}
	while (access(rig_path("iwcm/iwcmd.sock"), F_OK) == 0)
		poll(NULL, 0, 10);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "list")), 5);
}

START_TEST(an_own_daemon_keeps_the_old_log_and_leaves_its_starters_manager_alone)
{
	const int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un at;
	char byte;

	use_own_daemon();
	ck_assert(packet_address(&at, rig_path("manager")) == 0 &&
	          bind(manager, (struct sockaddr *)&at, sizeof(at)) == 0);
	setenv("NOTIFY_SOCKET", at.sun_path, true);
	write_file("iwcm/iwcmd.conf", "[timeouts]\nidle = 500ms\n");
	write_file("iwcm/iwcmd.sock.log", "last words\n");
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "selftest")), 0);
	while (access(rig_path("iwcm/iwcmd.sock"), F_OK) == 0)
		poll(NULL, 0, 10);
	ck_assert_int_eq(recv(manager, &byte, 1, 0), -1);
	process_run(&client, ARGS("cat", rig_path("iwcm/iwcmd.sock.log")));
	assert_says(client, "last words\niwcmd: version");
}

START_TEST(an_own_daemon_that_cannot_start_says_why)
{
	use_own_daemon();
	write_file("iwcm/iwcmd.conf", "[mpa]\ncrc = perhaps\n");
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "listen", "127.0.0.1:0")), 5);
	assert_says(client, "iwcmd.conf:2: mpa.crc cannot be \"perhaps\"");
	chmod(rig_path("iwcm"), S_IRWXU | S_IRWXO);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "listen", "127.0.0.1:0")), 5);
	assert_says(client, "not yours alone");
}

START_TEST(a_dead_system_daemon_is_not_replaced_by_an_own_one)
{
	if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
	    mount("none", "/run", "tmpfs", 0, NULL) != 0)
		skip_test("no mount namespace can be made");
	use_own_daemon();
	process_start(&server, ARGS("iwcmd", "-c", "/dev/null"));
	ck_assert_ptr_nonnull(process_line(&server));
	kill(server.pid, SIGKILL);
	process_finish(&server);
	ck_assert_int_eq(process_run(&client, ARGS("iwcmctl", "listen", "127.0.0.1:0")), 5);
	assert_says(client, IWCM_SYSTEM_SOCKET ": start it, or remove that socket");
	ck_assert_int_ne(access(rig_path("iwcm/iwcmd.sock"), F_OK), 0);
}

START_TEST(connect_tries_each_address_of_a_name)
{
	char target[32];

	daemon_start(DEFAULTS);
	start_listener(ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0", "--count", "1"));
	snprintf(target, sizeof(target), "localhost%s", strchr(address, ':'));
	process_start(&client, ARGS("iwcmctl", "--json", "connect", target));
	expect_line(&client, "ESTABLISHED");
	ck_assert(process_finish(&client) == 0 && process_finish(&server) == 0);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_loop_test(tests, listen_and_connect_report_each_event, false, true + 1);
	tcase_add_test(tests, a_reject_is_status_3_and_its_data_stays_text);
	tcase_add_test(tests, silence_is_status_4);
	add_table_test(tests, a_terminate_is_named_at_once, terminations);
	tcase_add_test(tests, a_write_rtr_is_nudged_once_before_the_fin);
	tcase_add_test(tests, an_unanswered_read_rtr_is_nudged_before_the_fin);
	tcase_add_test(tests, list_shows_partners_and_owners);
	tcase_add_test(tests, a_process_name_stays_text);
	add_table_test(tests, a_mistake_is_named, misuses);
	tcase_add_test(tests, run_passes_the_exit_status_on);
	tcase_add_test(tests, a_second_daemon_refuses_a_live_socket);
	tcase_add_test(tests, own_daemons_started_at_once_are_one_which_exits_when_idle);
	tcase_add_test(tests,
	               an_own_daemon_keeps_the_old_log_and_leaves_its_starters_manager_alone);
	tcase_add_test(tests, an_own_daemon_that_cannot_start_says_why);
	tcase_add_test(tests, a_dead_system_daemon_is_not_replaced_by_an_own_one);
	tcase_add_test(tests, connect_tries_each_address_of_a_name);
}
