/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Verified transfers, while clients and the daemon are killed at random. Each new daemon gives new
 * connections the other transport. TEST_SOAK_SECONDS says for how long, and TEST_SEED how.
 */
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/workers.h"
#include "support/usage.h"

enum watched {
	THE_SERVER,
	THE_CLIENT,
	THE_DAEMON,
	WATCHED_COUNT,
};

enum {
	SPARED = 0, /* the client that is never killed, and so can show growth */
	SLACK_KIB = 1024,
	CLOSED_IDS_KEPT = 1024,
};

static struct board *board;
static unsigned int seed;
static pid_t server_pid;
static pid_t client_pids[CLIENT_COUNT];
static unsigned int killed_clients;
static unsigned int killed_daemons;

static unsigned int setting(const char *name, unsigned int otherwise)
{
	const char *const text = getenv(name);

	return text ? (unsigned int)strtoul(text, NULL, 10) : otherwise;
}

static pid_t fork_worker(void)
{
	const pid_t pid = fork();

	ck_assert_int_ge(pid, 0);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		mallopt(M_MMAP_THRESHOLD,
		        64 * 1024); /* so that no freed buffer passes for growth */
	}
	return pid;
}

static void start_client(size_t index)
{
	const unsigned int its_seed = (unsigned int)rand_r(&seed);

	client_pids[index] = fork_worker();
	if (client_pids[index] == 0)
		run_client(board, index, its_seed);
}

static void kill_worker(pid_t pid)
{
	int status;

	kill(pid, SIGKILL);
	ck_assert_int_eq(waitpid(pid, &status, 0), pid);
	ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "a worker has failed");
}

static void start_daemon(void)
{
	daemon_start(ARGS(killed_daemons % 2 ? "loopback.data=tcp" : "loopback.data=shm"));
}

static void pause_until(uint64_t deadline, const char *complaint)
{
	if (waitpid(-1, NULL, WNOHANG) != 0)
		ck_abort_msg("a worker or the daemon has failed");
	if (clock_now_ns() >= deadline)
		ck_abort_msg("%s", complaint);
	poll(NULL, 0, 2);
}

static void await_a_round_by_each(void)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	uint64_t before[CLIENT_COUNT];

	for (size_t i = 0; i < CLIENT_COUNT; i++)
		before[i] = board->clients[i].rounds;
	for (size_t i = 0; i < CLIENT_COUNT; i++) {
		while (board->clients[i].rounds == before[i])
			pause_until(deadline, "a client hangs");
	}
}

static void kill_something(bool may_be_the_daemon)
{
	if (may_be_the_daemon && rand_r(&seed) % 3 == 0) {
		daemon_kill();
		killed_daemons++;
		poll(NULL, 0, rand_r(&seed) % 50);
		start_daemon();
	} else {
		const size_t index = SPARED + 1 + (size_t)rand_r(&seed) % (CLIENT_COUNT - 1);

		kill_worker(client_pids[index]);
		killed_clients++;
		start_client(index);
	}
}

static void wreak_havoc(uint64_t ms, bool on_the_daemon_too)
{
	for (const uint64_t end = clock_after_ms(ms); clock_now_ns() < end;) {
		for (int blows = 1 + rand_r(&seed) % 3; blows > 0; blows--) {
			poll(NULL, 0, rand_r(&seed) % 60);
			kill_something(on_the_daemon_too);
		}
		await_a_round_by_each();
	}
}

static const char *const watched_names[WATCHED_COUNT] = { "server", "client", "daemon" };

static struct usage usage_of_watched(enum watched which)
{
	const pid_t pids[WATCHED_COUNT] = { server_pid, client_pids[SPARED], daemon_pid() };

	return usage_of(pids[which]);
}

/* Returns with no connection left anywhere. */
static void rest(void)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	board->resting = true;
	for (size_t i = 0; i < CLIENT_COUNT; i++) {
		while (!board->clients[i].rests)
			pause_until(deadline, "a client hangs");
	}
	await_id_count(1);
	while (board->accepted > 0)
		pause_until(deadline, "the server has not been told of every end");
}

static struct usage measure(enum watched which)
{
	rest();

	const struct usage usage = usage_of_watched(which);
	board->resting = false;
	await_a_round_by_each();
	return usage;
}

/* It may take a moment: the daemon has yet to see the link go on which we counted its ids. */
static void expect_no_growth(enum watched which, struct usage before)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct usage now;

	while ((now = usage_of_watched(which)).descriptors > before.descriptors &&
	       clock_now_ns() < deadline)
		poll(NULL, 0, 2);
	fprintf(stderr, "# %s: from %ld KiB and %ld descriptors to %ld and %ld\n",
	        watched_names[which], before.kib, before.descriptors, now.kib, now.descriptors);
	ck_assert_int_le(now.descriptors, before.descriptors);
	if (memory_is_measurable())
		ck_assert_int_le(now.kib, before.kib + SLACK_KIB);
}

static void start_all(void)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
	             0);
	address = loopback(AF_INET);
	start_daemon();
	server_pid = fork_worker();
	if (server_pid == 0)
		run_server(board);
	while (board->port == 0)
		pause_until(deadline, "the server does not listen");
	for (size_t i = 0; i < CLIENT_COUNT; i++)
		start_client(i);
	await_a_round_by_each();
}

/* The daemon remembers its last closed ids, in pages that count only once they are used. */
static void fill_the_record(void)
{
	const union iwcm_addr nobody = raw_refusing();
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_event event;
	iwcm_id id;

	for (int i = 0; i < CLOSED_IDS_KEPT; i++)
		require(iwcm_create_id(channel, &id, NULL) == 0 &&
		        iwcm_connect(channel, id, &nobody.sa, NULL) == 0 &&
		        iwcm_get_event(channel, &event, PATIENCE_MS) == 0 &&
		        iwcm_destroy_id(channel, id) == 0);
	iwcm_close(channel);
}

static unsigned int soak_seconds(void)
{
	return setting("TEST_SOAK_SECONDS", 2);
}

/* The last daemon lives for a quarter of the time, so that it too has the chance to grow. */
START_TEST(no_wrong_byte_no_hang_and_no_growth)
{
	const uint64_t ms = (uint64_t)soak_seconds() * MS_PER_S;
	struct usage before[WATCHED_COUNT];

	seed = setting("TEST_SEED", 1);
	start_all();
	before[THE_SERVER] = measure(THE_SERVER);
	before[THE_CLIENT] = measure(THE_CLIENT);
	do
		wreak_havoc(ms * 3 / 4, true);
	while (killed_daemons < 2);
	fill_the_record();
	before[THE_DAEMON] = measure(THE_DAEMON);
	wreak_havoc(ms / 4, false);
	rest();
	for (enum watched which = 0; which < WATCHED_COUNT; which++)
		expect_no_growth(which, before[which]);
	fprintf(stderr,
	        "# %" PRIu64 " MiB on %" PRIu64 " connections; killed %u clients, %u daemons\n",
	        board->bytes >> 20, board->connections, killed_clients, killed_daemons);
	for (size_t i = 0; i < CLIENT_COUNT; i++)
		kill_worker(client_pids[i]);
	kill_worker(server_pid);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_set_timeout(tests, soak_seconds() + 120);
	tcase_add_test(tests, no_wrong_byte_no_hang_and_no_growth);
}
