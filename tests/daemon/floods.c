/* SPDX-License-Identifier: BSD-2-Clause */
/* A user, or a stranger, who gives the daemon more work than it can do at once. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/packet.h"
#include "support/rogue.h"

enum {
	MANY_IDS = 60000,
	MANY_SOCKETS = 8000,
	MANY_LINKS = 500,
	MANY_MONITORS = 8,
	SILENT_PEERS = 5000,
	HALF_OPEN_LIMIT = 1024,
	TRIES = 21,
};

static void begin(const char *const settings[])
{
	need_descriptors(MANY_SOCKETS + 1000);
	start(settings);
	listen_on(AF_INET, 0);
}

/* Bursts. Each lines its work up behind daemon_freeze(), and returns how many ids that will end. */

static uint64_t a_link_with_many_ids_ends(void)
{
	const struct rogue rogue = rogue_link();

	rogue_make_ids(rogue.commands, MANY_IDS);
	daemon_freeze();
	rogue_close(rogue);
	return MANY_IDS;
}

static uint64_t many_links_send_commands(void)
{
	enum {
		EACH = 64
	};
	int links[MANY_LINKS];

	for (size_t i = 0; i < MANY_LINKS; i++) {
		links[i] = rogue_link().commands;
		rogue_make_ids(links[i], EACH);
	}
	daemon_freeze();
	for (size_t i = 0; i < MANY_LINKS; i++) {
		for (uint64_t id = 1; id <= EACH; id++)
			rogue_send(links[i], BARE_COMMAND(DESTROY, 2 * id, NULL));
	}
	return (uint64_t)MANY_LINKS * EACH;
}

static void connect_in_vain(uint32_t timeout_ms)
{
	const struct rogue rogue = rogue_link();
	struct iwcm_abi_connect body = { raw_refusing(), { .timeout_ms = timeout_ms } };
	const struct iwcm_fault silence = { .kind = IWCM_FAULT_SILENCE };

	require(rogue_call(rogue.commands, COMMAND(ADD_FAULT, 0, silence, NULL)) == 0);
	for (uint64_t id = 1; id <= MANY_SOCKETS; id++) {
		const int fd = socket(AF_INET, SOCK_STREAM, 0);

		rogue_send(rogue.commands, COMMAND(CONNECT, 2 * id, body, &fd));
		close(fd);
	}
	require(rogue_call(rogue.commands, BARE_COMMAND(STATS, 0, NULL)) == 0);
}

static uint64_t count_ids(const struct iwcm_stats *stats)
{
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_LEN(stats->ids); i++)
		count += stats->ids[i];
	return count;
}

/* On a slow machine the first may be over before the last has begun, so this counts the rest. */
static uint64_t many_timers_run_out(void)
{
	enum {
		TIMEOUT_MS = 1000
	};
	struct iwcm_stats stats;

	connect_in_vain(TIMEOUT_MS);
	require(iwcm_get_stats(client, &stats) == 0);
	daemon_freeze();
	poll(NULL, 0, TIMEOUT_MS);
	return count_ids(&stats) - 1;
}

static const struct {
	const char *name;
	uint64_t (*line_up)(void);
} bursts[] = {
	{ "a link with many ids ends", a_link_with_many_ids_ends },
	{ "many links send commands", many_links_send_commands },
	{ "many timers run out", many_timers_run_out },
};

/* Opens a link of the test's own user. */
static int plain_link(void)
{
	static const struct iwcm_abi_versions ours = { IWCM_ABI_MAX_VERSION, IWCM_ABI_MAX_VERSION };
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un daemon;

	require(packet_address(&daemon, rig_path("socket")) == 0 &&
	        connect(fd, (struct sockaddr *)&daemon, sizeof(daemon)) == 0);
	require(rogue_call(fd, COMMAND(HELLO, 0, ours, NULL)) == 0);
	return fd;
}

/*
 * Another user's question comes last, and behind more commands than one turn takes. The answer
 * says how much of the burst went ahead of it.
 */
START_TEST(another_user_is_served_amid_a_burst)
{
	struct {
		struct iwcm_abi_header header;
		struct iwcm_stats stats;
	} reply;

	begin(DEFAULTS);

	const int link = plain_link();
	const uint64_t doomed = bursts[_i].line_up();
	for (int i = 0; i < 64; i++)
		rogue_send(link, BARE_COMMAND(LIST_FAULTS, 0, NULL));
	ck_assert(rogue_try_send(link, BARE_COMMAND(STATS, 0, NULL), IWCM_ABI_WANT_REPLY));
	daemon_thaw();
	judge_delay(bursts[_i].name, time_a_connection());
	ck_assert_int_eq(recv(link, &reply, sizeof(reply), 0), sizeof(reply));
	if (doomed < MANY_SOCKETS * 3 / 4)
		skip_test("the machine is too slow to line the burst up");
	ck_assert_uint_ge(count_ids(&reply.stats), doomed / 16);
	await_id_count(1);
}

/* Floods. Each runs in a process of its own, and writes a byte when it is under way. */

static void keep_links_full(int started, uint32_t ids, struct rogue_command command)
{
	int links[MANY_LINKS];

	for (size_t i = 0; i < MANY_LINKS; i++)
		links[i] = rogue_link().commands;
	rogue_make_ids(links[0], ids);
	for (;; started = -1) {
		for (size_t i = 0; i < MANY_LINKS; i++) {
			for (int j = 0; j < 8; j++)
				rogue_try_send(links[i], command, 0);
		}
		if (write(started, "", 1) < 0)
			poll(NULL, 0, 1);
	}
}

static void commands_that_walk_all_ids(int started)
{
	static const struct iwcm_abi_number past_the_last = { UINT64_MAX };

	keep_links_full(started, MANY_IDS, COMMAND(DUMP, 0, past_the_last, NULL));
}

static void malformed_commands(int started)
{
	static const char junk[4096];

	keep_links_full(started, 0,
	                (struct rogue_command){ UINT8_MAX, 1, junk, sizeof(junk), NULL });
}

static void links_past_the_limit(int started)
{
	for (int i = 0; i < 2000; i++)
		rogue_dial();
	require(write(started, "", 1) == 1);
	for (;;) {
		const int link = rogue_dial();

		if (link >= 0)
			close(link);
	}
}

static void watched_connects_that_are_never_read(int started)
{
	struct iwcm_abi_connect body = { .remote = raw_refusing() };
	const int link = rogue_link().commands;

	for (int i = 0; i < MANY_MONITORS; i++)
		require(rogue_call(rogue_link().commands, BARE_COMMAND(MONITOR, 0, NULL)) == 0);
	for (uint64_t id = 1;; id++) {
		const int fd = socket(AF_INET, SOCK_STREAM, 0);

		rogue_try_send(link, COMMAND(CONNECT, 2 * id, body, &fd), 0);
		close(fd);
		if (id == 1000)
			require(write(started, "", 1) == 1);
	}
}

static const struct {
	const char *name;
	void (*run)(int started);
} floods[] = {
	{ "commands that walk all ids", commands_that_walk_all_ids },
	{ "malformed commands", malformed_commands },
	{ "links past the limit", links_past_the_limit },
	{ "watched connects that are never read", watched_connects_that_are_never_read },
};

static pid_t start_flood(void (*run)(int started))
{
	int started[2];

	rogue_close(rogue_link()); /* which skips the test if it cannot be done */
	ck_assert_int_eq(pipe(started), 0);

	const pid_t pid = fork();
	if (pid == 0) {
		signal(SIGALRM, SIG_DFL);
		alarm(60);
		run(started[1]);
	}
	close(started[1]);
	ck_assert_int_eq(read(started[0], &(char){ 0 }, 1), 1);
	return pid;
}

/* Load can stretch any one connection, but not the daemon's processor time in the quickest. */
START_TEST(another_user_connects_amid_a_flood)
{
	uint64_t least_work_ns = UINT64_MAX;
	uint64_t most_work_ns = 0;
	uint64_t longest_ns = 0;

	begin(DEFAULTS);

	const pid_t flood = start_flood(floods[_i].run);
	for (int i = 0; i < TRIES; i++) {
		const uint64_t before_ns = processor_ns(daemon_pid());
		const uint64_t took_ns = time_a_connection();
		const uint64_t work_ns = processor_ns(daemon_pid()) - before_ns;

		longest_ns = MAX(longest_ns, took_ns);
		most_work_ns = MAX(most_work_ns, work_ns);
		least_work_ns = MIN(least_work_ns, work_ns);
	}
	ck_assert_int_eq(waitpid(flood, NULL, WNOHANG), 0);
	kill(flood, SIGKILL);
	waitpid(flood, NULL, 0);
	judge_delay(floods[_i].name, longest_ns);
	report_figure("meanwhile the daemon worked for %ju to %ju us",
	              (uintmax_t)(least_work_ns / NS_PER_US),
	              (uintmax_t)(most_work_ns / NS_PER_US));
	ck_assert_uint_le(least_work_ns, 100 * NS_PER_MS);
}

static bool was_reset(int fd, int patience_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, patience_ms) == 1;
}

START_TEST(silent_peers_give_way_oldest_first)
{
	static int peers[SILENT_PEERS];
	const int dropped = SILENT_PEERS + 1 - HALF_OPEN_LIMIT;
	struct iwcm_stats stats;

	need_descriptors(SILENT_PEERS + 1000);
	start(ARGS("timeouts.request=10min"));
	address = loopback(AF_INET);
	ck_assert(iwcm_create_id(server, &listener, NULL) == 0 &&
	          iwcm_bind(server, listener, &address.sa, &address) == 0 &&
	          iwcm_listen(server, listener, 0) == 0);
	for (size_t i = 0; i < SILENT_PEERS; i++)
		peers[i] = raw_connect(&address);
	ck_assert(was_reset(peers[dropped - 2], PATIENCE_MS)); /* so it has taken them all */
	judge_delay("5000 silent peers", time_a_connection());
	ck_assert_int_eq(iwcm_get_stats(client, &stats), 0);
	ck_assert_uint_eq(stats.reasons[IWCM_REASON_TOO_MANY_HALF_OPEN], dropped);
	ck_assert_uint_eq(stats.ids[IWCM_STATE_ESTABLISHED], HALF_OPEN_LIMIT - 1);
	for (int i = 0; i < SILENT_PEERS; i++)
		require(was_reset(peers[i], i < dropped ? PATIENCE_MS : 0) == (i < dropped));
}

START_TEST(strangers_cannot_fill_the_log)
{
	enum {
		PEERS = 2000,
		LINES_PER_S = 21
	};
	const uint64_t start_ns = clock_now_ns();
	struct process daemon;
	uint64_t lines = 0;

	daemon_start_at(&daemon, "socket", DEFAULTS);
	server = iwcm_open(NULL, 0);
	listen_on(AF_INET, 0);
	for (int i = 0; i < PEERS; i++) {
		raw_reset(raw_connect(&address));
		next(server, IWCM_EVENT_CONNECT_ERROR);
	}
	kill(daemon.pid, SIGTERM);
	while (process_line(&daemon))
		lines++;
	ck_assert_int_eq(process_finish(&daemon), 0);
	ck_assert_uint_ge(lines, LINES_PER_S - 1);
	ck_assert_uint_le(lines, ((clock_now_ns() - start_ns) / NS_PER_S + 2) * LINES_PER_S);
}

void add_tests(TCase *tests)
{
	tcase_set_timeout(tests, 120);
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	add_table_test(tests, another_user_is_served_amid_a_burst, bursts);
	add_table_test(tests, another_user_connects_amid_a_flood, floods);
	tcase_add_test(tests, silent_peers_give_way_oldest_first);
	tcase_add_test(tests, strangers_cannot_fill_the_log);
}
