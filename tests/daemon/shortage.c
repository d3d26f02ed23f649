/* SPDX-License-Identifier: BSD-2-Clause */
/* A daemon that runs out of descriptors or memory, and a kernel without IPv6. */
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/packet.h"
#include "support/output.h"
#include "support/rogue.h"
#include "support/seccomp.h"

enum {
	FEW_DESCRIPTORS = 3000,
};

static struct process iwcmd;
static struct iwcm_event active;
static struct iwcm_event passive;

/* Returns the limit that was in force. */
static rlim_t limit_daemon(int resource, rlim_t to)
{
	struct rlimit limit;

	ck_assert_int_eq(prlimit(daemon_pid(), resource, NULL, &limit), 0);

	const rlim_t before = limit.rlim_cur;
	limit.rlim_cur = to;
	ck_assert_int_eq(prlimit(daemon_pid(), resource, &limit, NULL), 0);
	return before;
}

/* Load can only lower the figure. */
static void assert_daemon_rests(void)
{
	const uint64_t before_ns = processor_ns(daemon_pid());

	poll(NULL, 0, 400);
	ck_assert_uint_le(processor_ns(daemon_pid()) - before_ns, 40 * NS_PER_MS);
}

static void assert_first_pair_lives(void)
{
	ck_assert_int_eq(iwcm_disconnect(client, active.id), 0);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
}

START_TEST(without_descriptors_connects_fail_and_newcomers_wait)
{
	const int newcomer = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un daemon;

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	connect_pair(&active, &passive);

	const rlim_t usual = limit_daemon(RLIMIT_NOFILE, 0);
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_SYSTEM_ERROR, EMFILE);
	raw_send(raw_connect(&address), OUR_REQUEST);
	ck_assert(packet_address(&daemon, rig_path("socket")) == 0 &&
	          connect(newcomer, (struct sockaddr *)&daemon, sizeof(daemon)) == 0);
	assert_daemon_rests();
	assert_first_pair_lives();
	limit_daemon(RLIMIT_NOFILE, usual);
	expect(server, IWCM_EVENT_CONNECT_REQUEST);
	await_id_count(4);
}

static void take_listeners(void)
{
	static const struct iwcm_abi_listen terms;
	const int link = rogue_link().commands;
	union iwcm_addr bound;
	int error = 0;

	for (uint64_t id = 1; !error; id++) {
		const int fd = rogue_socket(&bound);

		error = rogue_call(link, COMMAND(LISTEN, 2 * id, terms, &fd));
		close(fd);
	}
	ck_assert_int_eq(error, -EMFILE);
}

static void take_links(void)
{
	for (int i = 0; i < FEW_DESCRIPTORS; i++)
		rogue_dial();
}

/* They stay within the limit of each listener. */
static void send_silent_peers(void)
{
	enum {
		EACH = 1000
	};
	static const struct iwcm_abi_listen terms;
	const int link = rogue_link().commands;
	union iwcm_addr bound;

	for (uint64_t id = 1; id <= FEW_DESCRIPTORS / EACH + 1; id++) {
		const int fd = rogue_socket(&bound);

		ck_assert_int_eq(rogue_call(link, COMMAND(LISTEN, 2 * id, terms, &fd)), 0);
		for (int i = 0; i < EACH; i++)
			raw_connect(&bound);
	}
	/* Peers are taken in order, so the daemon is through when it has reset this one. */
	const int last = raw_connect(&bound);
	raw_send(last, "Z*20");
	raw_expect_reset(last);
}

static void take_peers(void)
{
	for (int i = 0; i < FEW_DESCRIPTORS * 6 / 10; i++)
		rogue_dial();
	send_silent_peers();
	ck_assert_int_le(descriptors_of(iwcmd.pid),
	                 FEW_DESCRIPTORS - FEW_DESCRIPTORS / 32 + 2); /* with . and .. */
}

/* Two QPs that name each other get a socket pair. Their ids go at once, and their events stay. */
static void leave_hand_offs_unread(int link, uint32_t first, uint32_t count)
{
	const struct iwcm_abi_number lease = { first };

	require(rogue_call(link, COMMAND(LEASE, 0, lease, NULL)) == 0);
	for (uint32_t i = 0; i < count; i++) {
		const struct iwcm_abi_connect_qp body = { first + i % 2, first + 1 - i % 2, 0 };

		require(rogue_call(link, COMMAND(CONNECT_QP, 2 + 2 * (i % 2), body, NULL)) == 0);
		for (uint64_t handle = 2; i % 2 == 1 && handle <= 4; handle += 2)
			rogue_send(link, BARE_COMMAND(DESTROY, handle, NULL));
	}
}

static void take_hand_offs(void)
{
	leave_hand_offs_unread(rogue_link().commands, IWCM_QP_LEASE_LEN, 2 * FEW_DESCRIPTORS);
}

/* It has no capability, since one would lift the kernel's limit on descriptors in flight. */
static void start_with_few_descriptors(void)
{
	need_descriptors(3 * FEW_DESCRIPTORS);
	if (process_run(&iwcmd, ARGS("setpriv", "--bounding-set=-all", "true")) != 0)
		skip_test("dropping capabilities needs root");
	process_start(&iwcmd,
	              ARGS("prlimit", "--nofile=3000", "setpriv", "--bounding-set=-all",
	                   "--inh-caps=-all", "iwcmd", "-c", "/dev/null", "-s", rig_path("socket"),
	                   "-olimits.links=5000", "-otimeouts.request=10min"));
	ck_assert_ptr_nonnull(process_line(&iwcmd));
}

static void assert_newcomer_is_served(void)
{
	server = iwcm_open(NULL, 0);
	ck_assert_msg(server, "%s", iwcm_open_error());
	listen_on(AF_INET, 0);
	time_a_connection();
}

static void stop_with_few_descriptors(void)
{
	kill(iwcmd.pid, SIGTERM);
	ck_assert_msg(process_finish(&iwcmd) == 0, "%.2000s", iwcmd.line);
}

static void (*const takers[])(void) = { take_listeners, take_links, take_peers, take_hand_offs };

START_TEST(one_user_cannot_take_the_last_descriptors)
{
	start_with_few_descriptors();
	takers[_i]();
	assert_newcomer_is_served();
	ck_assert_int_ge(descriptors_of(iwcmd.pid), FEW_DESCRIPTORS * 9 / 10);
	stop_with_few_descriptors();
}

/* Each holds too little to be kept from the reserve. */
START_TEST(nor_can_many_take_those_of_the_operators)
{
	struct iwcm_channel *others[FEW_DESCRIPTORS / 32];

	start_with_few_descriptors();
	take_listeners();
	for (size_t i = 0; i < ARRAY_LEN(others); i++) {
		require(seteuid(60000 + i) == 0);
		others[i] = iwcm_open(NULL, 0);
		require(seteuid(0) == 0);
	}
	assert_newcomer_is_served();
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		iwcm_close(others[i]);
	stop_with_few_descriptors();
}

START_TEST(strangers_cannot_lock_a_user_out)
{
	start_with_few_descriptors();
	send_silent_peers();
	rogue_link();
	stop_with_few_descriptors();
}

START_TEST(one_user_cannot_have_all_descriptors_in_flight)
{
	enum {
		EACH = 40,
		LINKS = 2 * FEW_DESCRIPTORS / EACH
	};
	int links[LINKS];

	start_with_few_descriptors();
	for (uint32_t i = 0; i < LINKS; i++)
		links[i] = rogue_link().commands;
	for (uint32_t i = 0; i < LINKS; i++)
		leave_hand_offs_unread(links[i], (i + 1) * IWCM_QP_LEASE_LEN, EACH);
	assert_newcomer_is_served();
	stop_with_few_descriptors();
}

/* Connects to a peer that never answers, until one fails. */
static struct iwcm_event fill_memory(void)
{
	struct iwcm_fault silence = { .kind = IWCM_FAULT_SILENCE };
	struct iwcm_event event;

	ck_assert_int_eq(iwcm_add_fault(client, &silence), 0);
	limit_daemon(RLIMIT_DATA, 1);
	for (int i = 0; iwcm_get_event(client, &event, 0) != 0; i++) {
		require(i < 900);
		dial_quietly();
		require(iwcm_list_ids(client, UINT64_MAX, &event.info, 1) == 0);
	}
	return event;
}

START_TEST(without_memory_single_connections_fail)
{
	if (!memory_is_measurable())
		skip_test("the sanitizer ends a process that runs out of memory");
	start(ARGS("timeouts.reply=10min"));
	listen_on(AF_INET, 0);
	connect_pair(&active, &passive);

	const struct iwcm_event failure = fill_memory();
	ck_assert_int_eq(failure.type, IWCM_EVENT_CONNECT_ERROR);
	ck_assert_int_eq(failure.status, -ENOMEM);
	raw_expect_fin(raw_connect(&address));
	assert_daemon_rests();
	assert_first_pair_lives();
	limit_daemon(RLIMIT_DATA, RLIM_INFINITY);
	ck_assert_int_eq(iwcm_clear_fault(client, 0), 0);
	connect_pair(&active, &passive);
}

/* For this process and all that it starts. */
static void take_ipv6_away(void)
{
	take_away_if(SYS_socket, 0, AF_INET6, EAFNOSUPPORT);
	assert_fails(socket(AF_INET6, SOCK_STREAM, 0), EAFNOSUPPORT);
}

/* A sanitizer's runtime has to be preloaded first. */
#define RUN(program)                                                                               \
	ARGS("sh", "-c",                                                                           \
	     "LD_PRELOAD=$TEST_SANITIZER ASAN_OPTIONS=detect_leaks=0 exec iwcmctl run -- $0",      \
	     program)

START_TEST(a_kernel_without_ipv6_serves_ipv4)
{
	struct process stock;
	struct process tool;
	char command[64];

	take_ipv6_away();
	daemon_start(DEFAULTS);
	ck_assert_msg(process_run(&tool, ARGS("iwcmctl", "selftest")) == 0, "%.2000s", tool.line);
	ck_assert_int_eq(process_run(&tool, ARGS("iwcmctl", "listen", "[::1]:0")), 1);
	assert_says(tool, "Address family not supported");
	process_start(&stock, RUN("rping -s -p 0 -C 1"));
	snprintf(command, sizeof(command), "rping -c -a 127.0.0.1 -C 1 -p %d",
	         ntohs(await_state(IWCM_STATE_LISTENING).local.in.sin_port));
	ck_assert_msg(process_run(&tool, RUN(command)) == 0, "%.2000s", tool.line);
	ck_assert_msg(process_finish(&stock) == 0, "%.2000s", stock.line);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, without_descriptors_connects_fail_and_newcomers_wait);
	add_table_test(tests, one_user_cannot_take_the_last_descriptors, takers);
	tcase_add_test(tests, nor_can_many_take_those_of_the_operators);
	tcase_add_test(tests, strangers_cannot_lock_a_user_out);
	tcase_add_test(tests, one_user_cannot_have_all_descriptors_in_flight);
	tcase_add_test(tests, without_memory_single_connections_fail);
	tcase_add_test(tests, a_kernel_without_ipv6_serves_ipv4);
}
