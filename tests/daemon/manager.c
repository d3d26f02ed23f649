/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmd under a service manager: activation, notification, the watchdog and the journal. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/packet.h"
#include "support/channels.h"
#include "support/output.h"

static struct process service;
static struct process other;
static int notifications;

static void need_libsystemd(void)
{
#ifndef HAVE_SYSTEMD
	skip_test("built without libsystemd");
#endif
}

static void be_the_manager(void)
{
	const struct timeval patience = { .tv_sec = PATIENCE_MS / MS_PER_S };
	struct sockaddr_un where;

	need_libsystemd();
	packet_address(&where, rig_path("notify"));
	notifications = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	setsockopt(notifications, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	ck_assert_int_eq(bind(notifications, (struct sockaddr *)&where, sizeof(where)), 0);
	setenv("NOTIFY_SOCKET", where.sun_path, true);
}

static const char *next_notification(void)
{
	static char text[512];
	const ssize_t len = recv(notifications, text, sizeof(text) - 1, 0);

	ck_assert_int_gt(len, 0);
	text[len] = '\0';
	return text;
}

/* Runs the command as soon as a client comes. kind is an option of systemd-socket-activate. */
static void activate(const char *kind, const char *command)
{
	char script[512];

	need_libsystemd();
	if (process_run(&other, ARGS("sh", "-c", "command -v systemd-socket-activate")) != 0)
		skip_test("no systemd-socket-activate");
	snprintf(script, sizeof(script), "exec systemd-socket-activate %s -l $IWCM_SOCKET %s", kind,
	         command);
	process_start(&service, ARGS("sh", "-c", script));
	ck_assert_ptr_nonnull(process_line(&service));
	assert_says(service, "Listening on");
}

static void stop_service(void)
{
	kill(service.pid, SIGTERM);
	ck_assert_msg(process_finish(&service) == 0, "%.2000s", service.line);
}

static void connect_through_service(void)
{
	struct iwcm_event active;
	struct iwcm_event passive;

	server = iwcm_open(NULL, 0);
	client = iwcm_open(NULL, 0);
	ck_assert_msg(server && client, "%s", iwcm_open_error());
	listen_on(AF_INET, 0);
	connect_pair(&active, &passive);
	raw_send(active.fd, "cafe");
	raw_expect(passive.fd, "cafe");
}

START_TEST(an_activated_socket_is_served_and_left_in_place)
{
	activate("--seqpacket", "iwcmd -c /dev/null");
	connect_through_service();
	ck_assert_int_eq(process_run(&other, ARGS("iwcmd", "-s", rig_path("socket"))), 1);
	assert_says(other, "another iwcmd");
	stop_service();
	ck_assert_int_eq(access(rig_path("socket"), F_OK), 0);
	ck_assert_int_ne(access(rig_path("socket.lock"), F_OK), 0);
}

START_TEST(it_needs_no_capability_no_network_and_nothing_to_write_to)
{
	if (process_run(&other, ARGS("unshare", "-nm", "mount", "-o", "remount,bind,ro", "/")) != 0)
		skip_test("cannot make namespaces");
	activate("--seqpacket",
	         "unshare -nm sh -c 'mount -o remount,bind,ro / && exec setpriv --no-new-privs "
	         "--securebits +noroot --bounding-set -all --inh-caps -all iwcmd -c /dev/null'");
	connect_through_service();
	stop_service();
}

START_TEST(an_activated_daemon_on_demand_stays_in_the_foreground_until_idle)
{
	activate("--seqpacket", "iwcmd -c /dev/null --on-demand -o timeouts.idle=300ms");
	client = iwcm_open(NULL, 0);
	ck_assert_ptr_nonnull(client);
	iwcm_close(client);
	ck_assert_int_eq(process_finish(&service), 0);
	assert_says(service, "listening at");
	ck_assert_int_eq(access(rig_path("socket"), F_OK), 0);
}

START_TEST(a_socket_of_the_wrong_kind_is_named)
{
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un where;

	activate("", "iwcmd -c /dev/null");
	packet_address(&where, rig_path("socket"));
	ck_assert_int_eq(connect(fd, (struct sockaddr *)&where, sizeof(where)), 0);
	ck_assert_int_eq(process_finish(&service), 1);
	assert_says(service, "ListenSequentialPacket");
}

START_TEST(the_manager_hears_of_start_reload_and_stop)
{
	static const char reloading[] = "RELOADING=1\nMONOTONIC_USEC=";

	be_the_manager();
	daemon_start(DEFAULTS);
	ck_assert_str_eq(next_notification(), "READY=1\nSTATUS=");

	const uint64_t before_us = clock_now_ns() / NS_PER_US;
	kill(daemon_pid(), SIGHUP);

	const char *const text = next_notification();
	ck_assert_mem_eq(text, reloading, strlen(reloading));

	const uint64_t stated_us = strtoull(text + strlen(reloading), NULL, 10);
	ck_assert(before_us <= stated_us && stated_us <= clock_now_ns() / NS_PER_US);
	ck_assert_str_eq(next_notification(), "READY=1\nSTATUS=");
	daemon_stop();
	ck_assert_str_eq(next_notification(), "STOPPING=1");
}

START_TEST(the_watchdog_is_fed)
{
	be_the_manager();
	setenv("WATCHDOG_USEC", "40000", true);
	daemon_start(DEFAULTS);
	next_notification();
	for (int i = 0; i < 3; i++)
		ck_assert_str_eq(next_notification(), "WATCHDOG=1");
	close(notifications);
}

START_TEST(lines_carry_a_priority_only_for_the_journal)
{
	static const char script[] = "export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2); "
				     "exec iwcmd -c /dev/null -s $IWCM_SOCKET";

	process_start(&service, ARGS("sh", "-c", script));
	ck_assert_mem_eq(process_line(&service), "<6>version", strlen("<6>version"));
	ck_assert_int_eq(process_run(&other, ARGS("sh", "-c", script)), 1);
	ck_assert_mem_eq(other.line, "<3>cannot listen", strlen("<3>cannot listen"));
	setenv("JOURNAL_STREAM", "1:1", true);
	ck_assert_int_eq(process_run(&other, ARGS("iwcmd", "-s", rig_path("socket"))), 1);
	ck_assert_mem_eq(other.line, "iwcmd: cannot listen", strlen("iwcmd: cannot listen"));
	stop_service();
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, an_activated_socket_is_served_and_left_in_place);
	tcase_add_test(tests, it_needs_no_capability_no_network_and_nothing_to_write_to);
	tcase_add_test(tests, an_activated_daemon_on_demand_stays_in_the_foreground_until_idle);
	tcase_add_test(tests, a_socket_of_the_wrong_kind_is_named);
	tcase_add_test(tests, the_manager_hears_of_start_reload_and_stop);
	tcase_add_test(tests, the_watchdog_is_fed);
	tcase_add_test(tests, lines_carry_a_priority_only_for_the_journal);
}
