/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon under ulimit -f, and where a system call is missing, as in gVisor or an old kernel. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/channels.h"
#include "support/output.h"
#include "support/seccomp.h"

enum {
	OTHER_UID = 65534,
	PAUSE_US = 1000,
};

static const struct iwcm_conn_param with_rings = { .flags = IWCM_CONN_NATIVE };
static struct process iwcmd;
static struct iwcm_event active;
static struct iwcm_event passive;

static void open_channels(void)
{
	server = iwcm_open(NULL, 0);
	client = iwcm_open(NULL, 0);
	ck_assert(server && client);
	listen_on(AF_INET, 0);
}

/* The test has this daemon's log, unlike that of start(). */
static void start_own_daemon(void)
{
	daemon_start_at(&iwcmd, "socket", ARGS("timeouts.timewait=0"));
	open_channels();
}

static void stop_own_daemon(void)
{
	kill(iwcmd.pid, SIGTERM);
	ck_assert_int_eq(process_finish(&iwcmd), 0);
}

static void connect_with_rings(void)
{
	dial(&with_rings);

	const iwcm_id request = expect(server, IWCM_EVENT_CONNECT_REQUEST).id;
	ck_assert_int_eq(iwcm_accept(server, request, &with_rings), 0);
	passive = expect(server, IWCM_EVENT_ESTABLISHED);
	active = expect(client, IWCM_EVENT_ESTABLISHED);
}

static void assert_pair_uses_tcp(void)
{
	ck_assert(active.memory_fd == -1 && active.info.agreement.memory == IWCM_MEMORY_NONE);
	ck_assert(passive.memory_fd == -1 && passive.info.agreement.memory == IWCM_MEMORY_NONE);
	raw_send(active.fd, "1234");
	raw_expect(passive.fd, "1234");
}

START_TEST(under_a_file_size_limit_partners_use_tcp)
{
	const struct rlimit limit = { IWCM_SHARED_MEMORY_LEN / 2, IWCM_SHARED_MEMORY_LEN / 2 };

	start_own_daemon();
	ck_assert_int_eq(prlimit(iwcmd.pid, RLIMIT_FSIZE, &limit, NULL), 0);
	connect_with_rings();
	assert_pair_uses_tcp();
	stop_own_daemon();
	assert_says(iwcmd, "ulimit -f");
}

START_TEST(a_log_at_the_file_size_limit_does_not_end_the_daemon)
{
	const char *const script = "ulimit -f 0; exec iwcmd -v -c /dev/null -s $IWCM_SOCKET 2>$0";
	siginfo_t ended = { 0 };

	process_start(&iwcmd, ARGS("sh", "-c", script, rig_path("log")));
	struct iwcm_channel *probe;
	while (!(probe = iwcm_open(NULL, 0))) {
		require(waitid(P_PID, iwcmd.pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0);
		require(ended.si_pid == 0);
		usleep(PAUSE_US);
	}
	iwcm_close(probe);
	open_channels();
	connect_pair(&active, &passive);
	stop_own_daemon();
}

static const struct {
	int call;
	int second_argument;
	int error;
	const char *logged;
} memory_gaps[] = {
	{ SYS_memfd_create, ALWAYS, ENOSYS, "memfd_create: Function not implemented" },
	{ SYS_fcntl, F_ADD_SEALS, EINVAL, "F_ADD_SEALS: Invalid argument" },
};

START_TEST(without_sealed_memory_partners_use_tcp_and_the_log_says_why_once)
{
	take_away_if(memory_gaps[_i].call, 1, memory_gaps[_i].second_argument,
	             memory_gaps[_i].error);
	start_own_daemon();
	connect_with_rings();
	connect_with_rings();
	assert_pair_uses_tcp();
	stop_own_daemon();
	assert_says(iwcmd, memory_gaps[_i].logged);
	ck_assert_ptr_null(
		strstr(strstr(iwcmd.line, memory_gaps[_i].logged) + 1, memory_gaps[_i].logged));
}

/* The same addresses could be those of another user's connection in another network namespace. */
START_TEST(without_netns_cookies_only_one_user_s_ids_are_partners)
{
	take_away(SYS_getsockopt, SO_NETNS_COOKIE, ENOPROTOOPT);
	if (geteuid() != 0)
		skip_test("a second user needs root");
	start_own_daemon();
	connect_with_rings();
	ck_assert(active.info.partner == passive.info.number && active.memory_fd >= 0);

	struct iwcm_channel *const first_client = client;
	ck_assert_int_eq(chmod(rig_path("."), S_IRWXU | S_IXGRP | S_IXOTH), 0);
	ck_assert_int_eq(seteuid(OTHER_UID), 0);
	client = iwcm_open(NULL, 0);
	ck_assert_int_eq(seteuid(0), 0);
	ck_assert_ptr_nonnull(client);
	connect_with_rings();
	ck_assert_uint_eq(active.info.partner, 0);
	assert_pair_uses_tcp();
	iwcm_close(first_client);
	stop_own_daemon();
}

static void *start_without_timers(void *unused)
{
	take_away(SYS_timer_create, ALWAYS, ENOSYS);
	start_own_daemon();
	return NULL;
}

/* Check picks its clock by that call, and would time the test by two. So another thread loses it.
 */
START_TEST(without_a_signal_timer_the_daemon_warns_and_serves)
{
	pthread_t thread;

	ck_assert_int_eq(pthread_create(&thread, NULL, start_without_timers, NULL), 0);
	pthread_join(thread, NULL);
	connect_pair(&active, &passive);
	stop_own_daemon();
	assert_says(iwcmd, "timer_create: Function not implemented");
}

/* With 0 the call succeeds and fills in nothing, like an emulator that knows few of the fields. */
static const int tcp_info_errors[] = { ENOPROTOOPT, 0 };

START_TEST(without_tcp_info_a_close_is_followed)
{
	take_away(SYS_getsockopt, TCP_INFO, tcp_info_errors[_i]);
	start_own_daemon();
	connect_pair(&active, &passive);
	ck_assert_int_eq(iwcm_disconnect(client, active.id), 0);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
	ck_assert_int_eq(iwcm_disconnect(server, passive.id), 0);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	expect_end(client, IWCM_EVENT_TIMEWAIT_EXIT, IWCM_REASON_LOCAL_CLOSE, 0);
	expect_end(server, IWCM_EVENT_TIMEWAIT_EXIT, IWCM_REASON_PEER_CLOSED, 0);
	stop_own_daemon();
}

START_TEST(without_tcp_info_a_reset_is_seen)
{
	take_away(SYS_getsockopt, TCP_INFO, tcp_info_errors[_i]);
	start_own_daemon();

	const int peer = dial_raw();
	raw_send(peer, PLAIN_REPLY);
	expect(client, IWCM_EVENT_ESTABLISHED);
	raw_reset(peer);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	stop_own_daemon();
}

/* The owner keeps its copy of the socket, so closing the daemon's would tell the peer nothing. */
START_TEST(without_connect_to_af_unspec_an_abort_still_reaches_the_peer)
{
	/* seccomp cannot see the family, but this test connects with another length. */
	take_away(SYS_connect, sizeof(struct sockaddr), EAFNOSUPPORT);
	start_own_daemon();

	const int peer = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	ck_assert_int_eq(connect(peer, &address.sa, sizeof(address)), 0);
	raw_send(peer, OUR_REQUEST);
	ck_assert_int_eq(iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL),
	                 0);
	passive = expect(server, IWCM_EVENT_ESTABLISHED);
	raw_expect(peer, PLAIN_REPLY);
	ck_assert_int_eq(iwcm_disconnect_ex(server, passive.id, IWCM_CLOSE_RESET, NULL), 0);
	raw_expect_fin(peer);
	stop_own_daemon();
}

START_TEST(without_siocoutq_hand_offs_do_not_count_as_unread_for_ever)
{
	take_away_if(SYS_ioctl, 1, SIOCOUTQ, ENOTTY);
	start(ARGS("limits.unread=4"));
	listen_on(AF_INET, 0);
	for (int i = 0; i < 8; i++)
		connect_pair(&active, &passive);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, under_a_file_size_limit_partners_use_tcp);
	tcase_add_test(tests, a_log_at_the_file_size_limit_does_not_end_the_daemon);
	add_table_test(tests, without_sealed_memory_partners_use_tcp_and_the_log_says_why_once,
	               memory_gaps);
	tcase_add_test(tests, without_netns_cookies_only_one_user_s_ids_are_partners);
	tcase_add_test(tests, without_a_signal_timer_the_daemon_warns_and_serves);
	add_table_test(tests, without_tcp_info_a_close_is_followed, tcp_info_errors);
	add_table_test(tests, without_tcp_info_a_reset_is_seen, tcp_info_errors);
	tcase_add_test(tests, without_connect_to_af_unspec_an_abort_still_reaches_the_peer);
	tcase_add_test(tests, without_siocoutq_hand_offs_do_not_count_as_unread_for_ever);
}
