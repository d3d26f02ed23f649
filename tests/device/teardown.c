/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking things away while traffic or an event is in flight. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/device.h"
#include "support/usage.h"

enum {
	MESSAGE_LEN = 256 * 1024,
};

static const char *const transports[] = { "loopback.data=shm", "loopback.data=tcp" };

#define SETTINGS(transport) ARGS(transports[transport], "timeouts.timewait=0")

static void connect_again(void)
{
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

static void dismantle_client(void)
{
	dismantle(&client);
	rdma_destroy_event_channel(client.events);
}

/* The client's thread, which keeps two requests out until they fail. */
static struct {
	pthread_t thread;
	enum ibv_wr_opcode opcode;
	struct ibv_mr remote;
} traffic;

static void *run_traffic(void *unused)
{
	const struct ibv_send_wr wr = { .opcode = traffic.opcode };

	require(try_post(&client, wr, MESSAGE_LEN, &traffic.remote) == 0);
	do {
		require(try_post(&client, wr, MESSAGE_LEN, &traffic.remote) == 0);
	} while (next_completion(&client).status == IBV_WC_SUCCESS);
	next_completion(&client);
	return NULL;
}

static void start_traffic(enum ibv_wr_opcode opcode, const struct ibv_mr *remote)
{
	traffic.opcode = opcode;
	traffic.remote = *remote;
	ck_assert_int_eq(pthread_create(&traffic.thread, NULL, run_traffic, NULL), 0);
}

enum use {
	WRITE_TARGET,
	READ_SOURCE,
	RECEIVE_BUFFER,
	READ_SINK,
	SEND_SOURCE,
	USE_COUNT,
};

static void put_to_use(enum use use, const struct ibv_mr *mr)
{
	struct end user = server;

	user.mr = (struct ibv_mr *)mr;
	user.memory = mr->addr;
	if (use == WRITE_TARGET || use == READ_SOURCE) {
		post_send(&client, use == WRITE_TARGET ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, LEN,
		          mr);
	} else if (use == READ_SINK) {
		post_send(&user, IBV_WR_RDMA_READ, LEN, client.mr);
	} else {
		post_receive(use == RECEIVE_BUFFER ? &user : &client, LEN);
		post_send(use == RECEIVE_BUFFER ? &client : &user, IBV_WR_SEND, LEN, NULL);
	}
}

/* The memory is closed the moment that the call returns, so a late access is a crash. */
START_TEST(nothing_touches_memory_once_it_is_deregistered)
{
	uint8_t *const memory =
		mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned int seed = 1;

	start_server(SETTINGS(_i));
	for (int round = 0; round < 6 * USE_COUNT; round++) {
		connect_again();
		mprotect(memory, LEN, PROT_READ | PROT_WRITE);

		struct ibv_mr *const mr = ibv_reg_mr(server.id->pd, memory, LEN, ALL_ACCESS);
		madvise(memory, LEN, MADV_DONTNEED); /* its faults make each access last longer */
		put_to_use(round % USE_COUNT, mr);
		usleep(rand_r(&seed) % 500);
		ibv_dereg_mr(mr);
		mprotect(memory, LEN, PROT_NONE);
		rdma_disconnect(client.id);
		expect(&client, RDMA_CM_EVENT_DISCONNECTED);
		expect(&server, RDMA_CM_EVENT_DISCONNECTED);
		dismantle(&server);
		dismantle_client();
	}
}

enum blow {
	DESTROY_QP,
	DESTROY_ID,
	RESET_QP,
	FAIL_QP,
	BLOW_COUNT,
};

static void strike(enum blow blow)
{
	if (blow == DESTROY_QP) {
		rdma_destroy_qp(server.id);
		server.qp = NULL;
	} else if (blow == DESTROY_ID) {
		ck_assert_int_eq(rdma_destroy_id(server.id), 0);
		server.id = NULL;
	} else {
		change_state(&server, blow == RESET_QP ? IBV_QPS_RESET : IBV_QPS_ERR);
	}
}

/* The first QP binds a port for its number, and the process keeps that. */
static struct usage usage_at_rest(void)
{
	struct end first = { 0 };

	equip_by_hand(&first, open_domain(), NULL);
	dismantle(&first);
	return usage_of(getpid());
}

static void expect_nothing_left(struct usage before)
{
	await_id_count(1);
	ck_assert_int_eq(usage_of(getpid()).descriptors, before.descriptors);
	ck_assert_int_eq(poll(&(struct pollfd){ server.events->fd, POLLIN, 0 }, 1, 0), 0);
	ck_assert_int_eq(poll(&(struct pollfd){ listener->verbs->async_fd, POLLIN, 0 }, 1, 0), 0);
}

/* The server's CQ is armed, its events go unread, and its own Read is on its way too. */
START_TEST(a_qp_its_cq_and_its_id_can_go_under_traffic)
{
	unsigned int seed = 1;

	start_server(SETTINGS(_i));

	const struct usage before = usage_at_rest();
	for (int round = 0; round < 6 * BLOW_COUNT; round++) {
		connect_again();

		struct end other_half = server;
		other_half.memory += LEN / 2;
		struct ibv_mr source = *client.mr;
		source.addr = client.memory + LEN / 2;
		start_traffic(round / BLOW_COUNT % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		              server.mr);
		ibv_req_notify_cq(server.cq, false);
		post_send(&other_half, IBV_WR_RDMA_READ, MESSAGE_LEN, &source);
		usleep(rand_r(&seed) % 1000);
		strike(round % BLOW_COUNT);
		dismantle(&server);
		pthread_join(traffic.thread, NULL);
		expect(&client, RDMA_CM_EVENT_DISCONNECTED);
		dismantle_client();
	}
	expect_nothing_left(before);
}

/* Whichever end stays must get one outcome, and no event may name an id that has gone. */
static void expect_an_end(const struct end *end)
{
	enum rdma_cm_event_type type = next_event(end).event;

	if (type == RDMA_CM_EVENT_ESTABLISHED)
		expect(end, RDMA_CM_EVENT_DISCONNECTED);
	else
		ck_assert_msg(type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_CONNECT_ERROR,
		              "%s", rdma_event_str(type));
}

START_TEST(and_at_any_moment_of_the_handshake)
{
	unsigned int seed = 1;

	start_server(SETTINGS(_i));

	const struct usage before = usage_at_rest();
	for (int round = 0; round < 40; round++) {
		struct end *const goes = round % 2 ? &client : &server;
		struct end *const stays = round % 2 ? &server : &client;

		dial(NULL);
		server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
		equip(&server);
		ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
		usleep(rand_r(&seed) % 200);
		if (round % 4 < 2) {
			rdma_destroy_id(goes->id);
			goes->id = NULL;
		}
		dismantle(goes);
		expect_an_end(stays);
		dismantle(stays);
		rdma_destroy_event_channel(client.events);
	}
	expect_nothing_left(before);
}

/* Threads that wait on the channels, as most programs have. Each looks at what its event names. */

static void *take_cq_events(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	while (ibv_get_cq_event(channel, &cq, &context) == 0) {
		struct ibv_wc wc;

		ibv_req_notify_cq(cq, false);
		while (ibv_poll_cq(cq, 1, &wc) > 0)
			require(wc.status == IBV_WC_WR_FLUSH_ERR);
		ibv_ack_cq_events(cq, 1);
	}
	return NULL;
}

static void *take_async_events(void *context)
{
	struct ibv_async_event event;

	while (ibv_get_async_event(context, &event) == 0) {
		require(event.element.qp->qp_type == IBV_QPT_RC);
		ibv_ack_async_event(&event);
	}
	return NULL;
}

START_TEST(and_while_other_threads_take_their_events)
{
	pthread_t threads[2];
	unsigned int seed = 1;

	start_server(SETTINGS(_i));

	struct ibv_comp_channel *const channel = ibv_create_comp_channel(listener->verbs);
	pthread_create(&threads[0], NULL, take_cq_events, channel);
	pthread_create(&threads[1], NULL, take_async_events, listener->verbs);
	for (int round = 0; round < 30; round++) {
		dial(NULL);
		server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
		equip_on(&server, channel);
		server.channel = NULL;
		ibv_req_notify_cq(server.cq, false);
		post_receive(&server, 1);
		ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
		expect(&client, RDMA_CM_EVENT_ESTABLISHED);
		post_send(&client, IBV_WR_RDMA_WRITE, 1, &(struct ibv_mr){ 0 });
		usleep(rand_r(&seed) % 200);
		dismantle(&server);
		expect(&client, RDMA_CM_EVENT_DISCONNECTED);
		dismantle_client();
	}
	await_id_count(1);
	ck_assert_int_eq(channel->refcnt, 0);
}

static _Atomic bool has_seen_event;

/* As the newest rping's thread, which a busy machine holds up between its two calls. */
static void *poll_then_fetch(void *unused)
{
	struct rdma_cm_event *event;

	for (int i = 0; i < 2; i++) {
		require(poll(&(struct pollfd){ client.events->fd, POLLIN, 0 }, 1, -1) == 1);
		has_seen_event = i == 1;
		for (const uint64_t end_ns = clock_after_ms(5); clock_now_ns() < end_ns;)
			sched_yield();
		require(rdma_get_cm_event(client.events, &event) == 0);
		rdma_ack_cm_event(event);
	}
	return NULL;
}

START_TEST(an_event_that_a_thread_has_polled_is_not_taken_from_it)
{
	pthread_t thread;

	start_server(SETTINGS(0));
	dial(NULL);
	pthread_create(&thread, NULL, poll_then_fetch, NULL);
	accept_next();
	rdma_disconnect(server.id);
	while (!has_seen_event)
		sched_yield();
	if (_i == 0)
		ck_assert_int_eq(rdma_destroy_id(client.id), 0);
	else
		ck_assert_int_eq(rdma_migrate_id(client.id, server.events), 0);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

static void *count_sleeps_in_destroy(void *sleeps)
{
	struct rusage before;
	struct rusage after;

	getrusage(RUSAGE_THREAD, &before);
	require(rdma_destroy_id(server.id) == 0);
	getrusage(RUSAGE_THREAD, &after);
	*(long *)sleeps = after.ru_nvcsw - before.ru_nvcsw;
	return NULL;
}

/* A server with a thread for each connection. Waiting for the reader would sleep 200 times. */
START_TEST(but_nobody_waits_for_a_reader_that_is_busy_elsewhere)
{
	pthread_t thread;
	long sleeps;

	connect_pair(SETTINGS(0));
	rdma_disconnect(client.id);
	ck_assert_int_eq(poll(&(struct pollfd){ server.events->fd, POLLIN, 0 }, 1, -1), 1);
	pthread_create(&thread, NULL, count_sleeps_in_destroy, &sleeps);
	pthread_join(thread, NULL);
	ck_assert_int_lt(sleeps, 100);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, nothing_touches_memory_once_it_is_deregistered, transports);
	add_table_test(tests, a_qp_its_cq_and_its_id_can_go_under_traffic, transports);
	add_table_test(tests, and_at_any_moment_of_the_handshake, transports);
	add_table_test(tests, and_while_other_threads_take_their_events, transports);
	tcase_add_loop_test(tests, an_event_that_a_thread_has_polled_is_not_taken_from_it, 0, 2);
	tcase_add_test(tests, but_nobody_waits_for_a_reader_that_is_busy_elsewhere);
}
