/* SPDX-License-Identifier: BSD-2-Clause */
/* Data moves while the daemon does not answer, and while a new one is slow to start. */
#include <fcntl.h>
#include <iwcm/abi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/pairs.h"

/* Both by polling and, while we sleep, by the device's own thread. */
static void move_data(void)
{
	for (int i = 0; i < 100; i++) {
		pass_message(&client, &server, 8);
		pass_message(&server, &client, 8);
	}
	require(ibv_req_notify_cq(client.cq, false) == 0);
	post_send(&client, IBV_WR_RDMA_READ, 8, server.mr);
	require(becomes_readable(client.channel->fd, PATIENCE_MS));
	take_cq_events(client.channel);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static atomic_int caller_tid;
static atomic_bool call_has_returned;

static void *call_daemon(void *id)
{
	caller_tid = gettid();
	rdma_listen(id, 1);
	call_has_returned = true;
	return NULL;
}

static bool is_asleep(pid_t tid)
{
	char text[256];

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", tid);

	FILE *const file = fopen(text, "re");
	require(file && fgets(text, sizeof(text), file));
	fclose(file);
	return strstr(text, ") S ") != NULL;
}

/* Returns a thread that is waiting for the stopped daemon's reply. */
static pthread_t stop_daemon_under_a_call(void)
{
	union iwcm_addr anywhere = loopback(AF_INET);
	struct rdma_cm_id *id;
	pthread_t caller;

	ck_assert_int_eq(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP), 0);
	ck_assert_int_eq(rdma_bind_addr(id, &anywhere.sa), 0);
	kill(daemon_pid(), SIGSTOP);
	ck_assert_int_eq(waitpid(daemon_pid(), NULL, WUNTRACED), daemon_pid());
	ck_assert_int_eq(pthread_create(&caller, NULL, call_daemon, id), 0);
	while (!caller_tid || !is_asleep(caller_tid))
		poll(NULL, 0, 1);
	return caller;
}

enum ending {
	REMOTE_ERROR, /* which the target finds as it receives */
	LOCAL_ERROR,  /* which the post finds */
	ENDINGS,
};

static void end_connection(const struct end *end, const struct end *peer, enum ending ending)
{
	struct ibv_mr remote = *peer->mr;

	if (ending == REMOTE_ERROR)
		remote.rkey++;
	else
		end->mr->lkey++;
	post_receive(end, 8);
	post_send(end, ending == REMOTE_ERROR ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 8, &remote);
	for (int i = 0; i < 2; i++)
		ck_assert_int_ne(next_completion(end).status, IBV_WC_SUCCESS);
}

START_TEST(nothing_waits_behind_a_call_to_a_stopped_daemon)
{
	static struct end doomed[2];

	start_pairs(DEFAULTS);
	join_plainly(_i % JOININGS, &client, &server);
	join_plainly(_i % JOININGS, &doomed[0], &doomed[1]);
	move_data();

	const pthread_t caller = stop_daemon_under_a_call();
	move_data();
	end_connection(&doomed[0], &doomed[1], _i / JOININGS);
	move_data();
	ck_assert_msg(!call_has_returned, "data moved only when the call had given up");
	kill(daemon_pid(), SIGCONT);
	pthread_join(caller, NULL);
}

/* The daemon that the device would start waits until a FIFO is opened and closed, and fails. */
static void use_own_daemon(struct process *first)
{
	if (access(IWCM_SYSTEM_SOCKET, F_OK) == 0)
		skip_test("this machine has a system daemon");
	write_file("slow-daemon", "#!/bin/sh\nread -r line <\"$XDG_RUNTIME_DIR/fifo\"\n");
	ck_assert_int_eq(chmod(rig_path("slow-daemon"), S_IRWXU), 0);
	ck_assert_int_eq(mkfifo(rig_path("fifo"), S_IRUSR | S_IWUSR), 0);
	ck_assert_int_eq(mkdir(rig_path("iwcm"), S_IRWXU), 0);
	setenv("IWCM_DAEMON", rig_path("slow-daemon"), true);
	unsetenv("IWCM_SOCKET");
	daemon_start_at(first, "iwcm/iwcmd.sock", DEFAULTS);
}

/* A post or a poll that started the daemon would wait for it, which is for ever. */
START_TEST(posting_and_polling_never_start_a_daemon)
{
	struct process first;
	int fifo;

	use_own_daemon(&first);
	open_pairs();
	join_plainly(_i, &client, &server);
	move_data();
	kill(first.pid, SIGKILL);

	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	while ((fifo = open(rig_path("fifo"), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0) {
		require(clock_now_ns() < deadline);
		pass_message(&client, &server, 8);
	}
	move_data();
	close(fifo);
	process_finish(&first);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, nothing_waits_behind_a_call_to_a_stopped_daemon, 0,
	                    JOININGS * ENDINGS);
	tcase_add_loop_test(tests, posting_and_polling_never_start_a_daemon, 0, JOININGS);
}
