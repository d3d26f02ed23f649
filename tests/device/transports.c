/* SPDX-License-Identifier: BSD-2-Clause */
/* What carries the data, and who moves it. */
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/device.h"
#include "support/seccomp.h"

enum {
	LATE_MS = 1200, /* longer than a close waits for a peer that gives no sign of life */
};

static struct iwcm_id_detail detail_of(uint64_t number)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_id_detail detail;

	ck_assert_int_eq(iwcm_show_id(channel, number, &detail), 0);
	iwcm_close(channel);
	return detail;
}

START_TEST(loopback_data_goes_round_tcp_unless_told_not_to)
{
	const bool shared = _i;

	connect_pair(ARGS(shared ? "loopback.data=shm" : "loopback.data=tcp"));
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);

	const struct iwcm_id_detail detail = detail_of(await_state(IWCM_STATE_TSA).number);
	ck_assert_int_eq(detail.info.agreement.memory != IWCM_MEMORY_NONE, shared);
	ck_assert_int_eq(detail.tcp.bytes_sent + detail.tcp.bytes_received < LEN / 1000, shared);
}

/* The device listens, and its partner is a bare user of libiwcm. */
static struct iwcm_event dial_with_library(uint32_t flags)
{
	struct iwcm_event event;
	iwcm_id id;

	start_server(ARGS("loopback.data=shm"));

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	iwcm_create_id(channel, &id, NULL);
	iwcm_connect(channel, id, &address.sa, &(struct iwcm_conn_param){ .flags = flags });
	accept_next();
	ck_assert_int_eq(iwcm_get_event(channel, &event, PATIENCE_MS), 0);
	ck_assert_int_eq(event.type, IWCM_EVENT_ESTABLISHED);
	return event;
}

START_TEST(a_partner_that_has_not_asked_for_memory_gets_none)
{
	const struct iwcm_event event = dial_with_library(0);

	ck_assert(event.memory_fd == -1 && event.info.agreement.memory == IWCM_MEMORY_NONE);
}

START_TEST(a_partner_that_wrecks_the_memory_only_ends_its_connection)
{
	const struct iwcm_event event = dial_with_library(IWCM_CONN_NATIVE);
	uint32_t *const memory =
		mmap(NULL, IWCM_SHARED_MEMORY_LEN, PROT_WRITE, MAP_SHARED, event.memory_fd, 0);

	ck_assert_int_eq(ftruncate(event.memory_fd, 0), -1);
	post_receive(&server, 64);
	for (size_t i = 0; i < IWCM_SHARED_MEMORY_LEN / sizeof(*memory); i++)
		memory[i] = _i ? UINT32_MAX : 100;
	raw_send(event.fd, "00");
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	assert_bytes(server.memory, 64, "Z*64");
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
}

static bool has_rings_mapped(void)
{
	FILE *const maps = fopen("/proc/self/maps", "re");
	bool found = false;

	for (char line[512]; fgets(line, sizeof(line), maps);)
		found |= strstr(line, "memfd:iwcm") != NULL;
	fclose(maps);
	return found;
}

START_TEST(a_forked_child_has_no_part_in_the_memory)
{
	connect_pair(ARGS("loopback.data=shm"));
	ck_assert(has_rings_mapped());

	const pid_t child = check_fork();
	if (child == 0) {
		ck_assert(!has_rings_mapped());
		ibv_destroy_qp(client.qp);
		_exit(EXIT_SUCCESS);
	}

	int status;
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_peer_that_dies_in_mid_stream_is_noticed)
{
	start_server(DEFAULTS);

	const pid_t child = check_fork();
	if (child == 0) {
		dial(NULL);
		pause();
	}
	accept_next();
	kill(child, SIGSTOP);
	for (int i = 0; i < 3; i++)
		post_send(&server, IBV_WR_SEND, LEN, NULL);
	kill(child, SIGKILL);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(state_of(&server), IBV_QPS_ERR);
}

START_TEST(a_close_lasts_while_a_slow_reader_makes_headway)
{
	enum {
		MESSAGES = 4
	};

	connect_pair(ARGS("timeouts.close=1500ms", "data.receive_wait=10min"));
	for (int i = 0; i < MESSAGES; i++)
		post_send(&client, IBV_WR_SEND, LEN, NULL);
	rdma_disconnect(client.id);
	for (int i = 0; i < MESSAGES; i++) {
		const uint64_t next_ns = clock_after_ms(500);

		while (clock_now_ns() < next_ns)
			ibv_poll_cq(client.cq, 0, NULL);
		post_receive(&server, LEN);
		ck_assert_uint_eq(expect_completion(&server, IBV_WC_SUCCESS).byte_len, LEN);
	}
}

/* The closer may itself have a Send that waits, and so be reading nothing. */
START_TEST(a_close_outlasts_a_reader_that_is_late_with_its_receive)
{
	connect_pair(ARGS("data.receive_wait=10min"));
	if (_i)
		post_send(&server, IBV_WR_SEND, 1, NULL);
	post_send(&client, IBV_WR_SEND, LEN, NULL);
	rdma_disconnect(client.id);
	poll(NULL, 0, LATE_MS);
	post_receive(&server, LEN);
	expect_completion(&client, IBV_WC_SUCCESS);
}

/* With no daemon to hold the sender's socket, any byte from us would reset the connection. */
START_TEST(sends_that_have_completed_outlast_their_process_and_the_daemon)
{
	enum {
		MESSAGES = 4,
		MESSAGE_LEN = 64 * 1024,
	};
	int status;

	start_server(ARGS("data.receive_wait=10min", "loopback.data=tcp"));

	const pid_t child = check_fork();
	if (child == 0) {
		dial(NULL);
		expect(&client, RDMA_CM_EVENT_ESTABLISHED);
		post_send(&client, IBV_WR_RDMA_READ, 0, client.mr); /* so nothing is left unread */
		expect_completion(&client, IBV_WC_SUCCESS);
		raise(SIGSTOP);
		for (int i = 0; i < MESSAGES; i++) {
			post_send(&client, IBV_WR_SEND, MESSAGE_LEN, NULL);
			expect_completion(&client, IBV_WC_SUCCESS);
		}
		_exit(EXIT_SUCCESS);
	}
	accept_next();
	ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	daemon_kill();
	kill(child, SIGCONT);
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	poll(NULL, 0, LATE_MS);
	for (int i = 0; i < MESSAGES; i++) {
		post_receive(&server, MESSAGE_LEN);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
}

/* Its close would look at the ring on a timer, once its engine has a thread again. */
START_TEST(a_forked_child_can_disconnect_what_it_inherited)
{
	connect_pair(ARGS("loopback.data=shm"));

	const pid_t child = check_fork();
	if (child == 0) {
		struct end fresh = { .cq = client.cq };

		rdma_disconnect(client.id);
		equip_by_hand(&fresh, client.qp->pd, NULL);
		aim(&fresh, fresh.qp->qp_num, 0);
		poll(NULL, 0, LATE_MS);
		_exit(EXIT_SUCCESS);
	}

	int status;
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
}

START_TEST(a_qp_whose_rings_could_not_be_mapped_can_try_again)
{
	daemon_start(ARGS("loopback.data=shm"));
	take_away_if(SYS_mmap, 3, MAP_SHARED, ENOMEM);
	address = loopback(AF_INET);
	listen_at_address();
	client.events = rdma_create_event_channel();
	equip_by_hand(&client, open_domain(), NULL);
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP), 0);
		resolve(client.id);
		ck_assert_int_eq(
			rdma_connect(client.id,
		                     &(struct rdma_conn_param){ .qp_num = client.qp->qp_num }),
			0);
		server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
		equip(&server);
		ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
		expect(&server, RDMA_CM_EVENT_CONNECT_ERROR);
		/* Its own failure races with the reset from the server's. */
		ck_assert_int_lt(next_event(&client).status, 0);
	}
}

/* So that the program's calls, and not the thread, move the data. */
static void poll_hard(void)
{
	for (int round = 0; round < 200; round++) {
		post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
		expect_completion(&client, IBV_WC_SUCCESS);
	}
}

START_TEST(data_moves_on_when_the_program_stops_polling)
{
	connect_pair(DEFAULTS);
	for (uint8_t round = 1; round <= 20; round++) {
		poll_hard();
		*client.memory = round;
		post_send(&client, IBV_WR_RDMA_WRITE, 0, server.mr);
		post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
		while (__atomic_load_n(server.memory, __ATOMIC_ACQUIRE) != round)
			sched_yield();
		expect_completion(&client, IBV_WC_SUCCESS);
		expect_completion(&client, IBV_WC_SUCCESS);
	}
}

enum leaving {
	BY_EXIT,
	BY_DESTROY,
	BY_ERROR,
	WAYS_OF_LEAVING,
};

START_TEST(what_was_posted_just_before_the_end_arrives)
{
	enum {
		MESSAGES = 3
	};

	start_server(DEFAULTS);
	if (check_fork() == 0) {
		dial(NULL);
		expect(&client, RDMA_CM_EVENT_ESTABLISHED);
		for (int round = 0; round < 2000; round++) {
			post_send(&client, IBV_WR_RDMA_READ, 0, client.mr);
			expect_completion(&client, IBV_WC_SUCCESS);
		}
		for (int i = 0; i < MESSAGES; i++)
			post_send(&client, IBV_WR_SEND, 8, NULL);
		if (_i == BY_DESTROY)
			rdma_destroy_qp(client.id);
		if (_i == BY_ERROR)
			change_state(&client, IBV_QPS_ERR);
		exit(EXIT_SUCCESS);
	}
	accept_next();
	for (int i = 0; i < MESSAGES; i++) {
		post_receive(&server, 8);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
}

static void *poll_until_cancelled(void *polls)
{
	/* NOLINTNEXTLINE(cert-pos47-c): programs do this */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	for (;; (*(atomic_int *)polls)++)
		ibv_poll_cq(client.cq, 1, &(struct ibv_wc){ 0 });
	return NULL;
}

START_TEST(a_poller_can_be_cancelled_at_any_moment)
{
	skip_under_tsan("it does not follow an asynchronous cancel");
	connect_pair(DEFAULTS);
	for (int round = 0; round < 100; round++) {
		atomic_int polls = 0;
		pthread_t poller;

		pthread_create(&poller, NULL, poll_until_cancelled, &polls);
		while (polls < 5000)
			poll(NULL, 0, 1);
		pthread_cancel(poller);
		pthread_join(poller, NULL);
		post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
		expect_completion(&client, IBV_WC_SUCCESS);
	}
}

START_TEST(when_nothing_happens_no_processor_time_is_used)
{
	uint64_t used_ns;

	connect_pair(DEFAULTS);
	poll_hard();
	/* It falls asleep in the end, or the test times out. Our own measuring costs a little. */
	do {
		const uint64_t before_ns = processor_ns(0) + processor_ns(daemon_pid());

		poll(NULL, 0, 300);
		used_ns = processor_ns(0) + processor_ns(daemon_pid()) - before_ns;
	} while (used_ns > 500 * NS_PER_US);
	poll_hard();
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, loopback_data_goes_round_tcp_unless_told_not_to, false,
	                    true + 1);
	tcase_add_test(tests, a_partner_that_has_not_asked_for_memory_gets_none);
	tcase_add_loop_test(tests, a_partner_that_wrecks_the_memory_only_ends_its_connection, false,
	                    true + 1);
	tcase_add_test(tests, a_forked_child_has_no_part_in_the_memory);
	tcase_add_test(tests, a_peer_that_dies_in_mid_stream_is_noticed);
	tcase_add_test(tests, a_close_lasts_while_a_slow_reader_makes_headway);
	tcase_add_loop_test(tests, a_close_outlasts_a_reader_that_is_late_with_its_receive, false,
	                    true + 1);
	tcase_add_test(tests, sends_that_have_completed_outlast_their_process_and_the_daemon);
	tcase_add_test(tests, a_forked_child_can_disconnect_what_it_inherited);
	tcase_add_test(tests, a_qp_whose_rings_could_not_be_mapped_can_try_again);
	tcase_add_test(tests, data_moves_on_when_the_program_stops_polling);
	tcase_add_loop_test(tests, what_was_posted_just_before_the_end_arrives, 0, WAYS_OF_LEAVING);
	tcase_add_test(tests, a_poller_can_be_cancelled_at_any_moment);
	tcase_add_test(tests, when_nothing_happens_no_processor_time_is_used);
}
