/* SPDX-License-Identifier: BSD-2-Clause */
/* Small faulty programs, one for each mistake that --check finds; and what --strict does. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/mistakes.h"
#include "support/device.h"

#define SETTINGS ARGS("data.receive_wait=10min")

enum {
	SIZE = 1 << 16,
	DEPTH = 8, /* of an end's queues */
};

static void write_and_wait(const struct end *from, const struct ibv_mr *to)
{
	post_send(from, IBV_WR_RDMA_WRITE, 1, to);
	expect_completion(from, IBV_WC_SUCCESS);
}

static void change_a_posted_buffer(void)
{
	connect_pair(SETTINGS);
	post_send(&client, IBV_WR_RDMA_WRITE, SIZE, server.mr);
	client.memory[SIZE - 1]++;
	expect_completion(&client, IBV_WC_SUCCESS);
}

static void *map(void *where)
{
	return mmap(where, SIZE, PROT_READ | PROT_WRITE,
	            MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);
}

static struct end with_own_mapping(struct end end)
{
	end.memory = map(NULL);
	end.mr = ibv_reg_mr(end.qp->pd, end.memory, SIZE, ALL_ACCESS);
	return end;
}

static void send_from_a_stale_registration(void)
{
	connect_pair(SETTINGS);

	const struct end stale = with_own_mapping(client);
	map(stale.memory);
	/* This must not hide the first one's loss. */
	ibv_reg_mr(stale.qp->pd, stale.memory, SIZE, 0);
	write_and_wait(&stale, server.mr);
}

static void let_the_peer_write_to_a_hole(void)
{
	connect_pair_by_hand(SETTINGS);

	const struct end holed = with_own_mapping(server);
	munmap(holed.memory + SIZE / 2, (size_t)getpagesize());
	post_send(&client, IBV_WR_RDMA_WRITE, SIZE, holed.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static void deregister_before_the_poll(void)
{
	connect_pair(SETTINGS);
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	ibv_dereg_mr(client.mr);
}

static void deregister_under_a_receive(void)
{
	connect_pair(SETTINGS);
	post_receive(&server, 1);
	ibv_dereg_mr(server.mr);
}

static void send_too_early(void)
{
	connect_pair(SETTINGS);
	post_send(&client, IBV_WR_SEND, 1, NULL);
}

static void send_too_early_without_retries(void)
{
	connect_pair_by_hand(SETTINGS);
	post_send(&client, IBV_WR_SEND, 1, NULL);
}

static void fill_the_send_queue_unsignalled(void)
{
	client.signals_selectively = true;
	connect_pair_by_hand(SETTINGS);
	for (int i = 0; i < DEPTH; i++) {
		post_receive(&server, 1);
		post_send(&client, IBV_WR_SEND, 1, NULL);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
}

static void never_signal(void)
{
	fill_the_send_queue_unsignalled();
	while (try_post(&client, (struct ibv_send_wr){ 0 }, 1, server.mr) == ENOMEM)
		continue;
}

static void read_with_no_depth(void)
{
	connect_pair_by_hand(SETTINGS);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
}

static void post_before_connecting(void)
{
	daemon_start(SETTINGS);
	equip_by_hand(&client, open_domain(), NULL);
	try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 1, NULL);
}

static void speak_first_as_responder(void)
{
	connect_pair(SETTINGS);
	write_and_wait(&server, client.mr);
}

static void read_into_local_memory(void)
{
	connect_pair(SETTINGS);
	client.mr = ibv_reg_mr(client.qp->pd, client.memory, SIZE, IBV_ACCESS_LOCAL_WRITE);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static void share_a_small_cq(void)
{
	connect_pair(SETTINGS);
}

static void *destroy_cq(void *cq)
{
	ibv_destroy_cq(cq);
	return NULL;
}

static void forget_to_acknowledge(void)
{
	struct ibv_cq *cq;
	pthread_t thread;

	connect_pair_by_hand(SETTINGS);
	ibv_req_notify_cq(client.cq, false);
	write_and_wait(&client, server.mr);
	ck_assert_int_eq(ibv_get_cq_event(client.channel, &cq, &(void *){ NULL }), 0);
	ibv_destroy_qp(client.qp);
	pthread_create(&thread, NULL, destroy_cq, cq);
	await_explanation("1 events of this CQ");
	ibv_ack_cq_events(cq, 1);
	pthread_join(thread, NULL);
}

static const struct {
	void (*run)(void);
	enum mistake mistake;
	const char *text;
} programs[] = {
	{ change_a_posted_buffer, MISTAKE_CHANGED_BUFFER,
	  "the buffer of this Write of 65536 bytes" },
	{ send_from_a_stale_registration, MISTAKE_UNMAPPED_MEMORY, "Write of 1 bytes" },
	{ let_the_peer_write_to_a_hole, MISTAKE_UNMAPPED_MEMORY, "the peer's Write" },
	{ deregister_before_the_poll, MISTAKE_EARLY_DEREGISTRATION, "while this Write" },
	{ deregister_under_a_receive, MISTAKE_EARLY_DEREGISTRATION, "while this receive" },
	{ send_too_early, MISTAKE_LATE_RECEIVE, "the peer's Send has come before" },
	{ send_too_early_without_retries, MISTAKE_LATE_RECEIVE, "with rnr_retry 0" },
	{ never_signal, MISTAKE_SEND_QUEUE_OVERRUN, "one more than the send queue's 8" },
	{ read_with_no_depth, MISTAKE_ZERO_READ_DEPTH, "max_rd_atomic or initiator_depth is 0" },
	{ post_before_connecting, MISTAKE_EARLY_POST, "posted to the send queue in INIT" },
	{ speak_first_as_responder, MISTAKE_RESPONDER_FIRST, "posts a Write" },
	{ read_into_local_memory, MISTAKE_READ_WITHOUT_REMOTE_WRITE,
	  "lacks IBV_ACCESS_REMOTE_WRITE" },
	{ share_a_small_cq, MISTAKE_SMALL_CQ, "a CQ of 4 entries now serves queues of 16" },
	{ forget_to_acknowledge, MISTAKE_UNACKNOWLEDGED_EVENTS, "destroying it waits" },
};

static void turn_on(const char *variable)
{
	setenv(variable, "1", true);
	listen_to_errors();
}

START_TEST(each_mistake_is_named_with_its_place_and_nothing_else_is)
{
	const enum mistake mistake = programs[_i].mistake;
	char heading[64];

	turn_on("IWCM_CHECK");
	programs[_i].run();
	await_explanation(programs[_i].text);
	snprintf(heading, sizeof(heading),
	         ": %s %s: ", mistake < MISTAKE_FIRST_NOTE ? "error" : "note",
	         mistake_name(mistake));
	ck_assert_int_ge(times_said(heading), 1);
	ck_assert_int_eq(times_said(": error "),
	                 mistake < MISTAKE_FIRST_NOTE ? times_said(heading) : 0);
	ck_assert_int_eq(times_said("unknown place") + times_said("libiwcm-verbs.so") +
	                         times_said("librdmacm"),
	                 0);
}

START_TEST(a_mistake_is_reported_once_for_its_place)
{
	turn_on("IWCM_CHECK");
	change_a_posted_buffer();
	post_send(&client, IBV_WR_RDMA_WRITE, SIZE, server.mr);
	client.memory[0]++;
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(times_said("changed_buffer"), 1);
	ck_assert_int_eq(times_said("check.test+0x"), times_said("called from"));
}

START_TEST(a_suppression_needs_both_its_mistake_and_its_place)
{
	setenv("IWCM_SUPPRESS",
	       _i ? "small_cq **\nchanged_* *check.test*\n"
	          : "changed_buffer *rping*\nsmall_cq **\n",
	       true);
	turn_on("IWCM_CHECK");
	change_a_posted_buffer();
	ck_assert_int_eq(times_said("iwcm: "), !_i);
}

/* An answer shows that a message has arrived, and an inline one is copied at its post. */
START_TEST(buffers_may_be_reused_once_the_program_can_know_that_it_is_safe)
{
	turn_on("IWCM_CHECK");
	connect_pair(SETTINGS);
	post_receive(&server, SIZE);
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ .send_flags = IBV_SEND_INLINE }, 1,
	                          server.mr),
	                 0);
	client.memory[0]++;
	post_send(&client, IBV_WR_SEND, SIZE, NULL);
	expect_completion(&server, IBV_WC_SUCCESS);
	server.memory[0] = UINT8_MAX;
	write_and_wait(&server, client.mr);
	while (__atomic_load_n(client.memory, __ATOMIC_ACQUIRE) != UINT8_MAX)
		sched_yield();
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(ibv_dereg_mr(client.mr), 0);
	ck_assert_int_eq(times_said(": error "), 0);
}

START_TEST(memory_that_the_program_unlocks_is_not_taken_for_unmapped)
{
	turn_on("IWCM_CHECK");
	connect_pair(SETTINGS);

	const struct end own = with_own_mapping(client);
	ck_assert_int_eq(_i ? munlockall() : munlock(own.memory, SIZE), 0);
	write_and_wait(&own, server.mr);
	ck_assert_int_eq(times_said(": error "), 0);
	map(own.memory);
	write_and_wait(&own, server.mr);
	ck_assert_int_eq(times_said("unmapped_memory"), 1);
}

/* The ends' memory would not pass the usual limit. */
static void be_strict(void)
{
	registered_len = 1;
	turn_on("IWCM_STRICT");
}

START_TEST(strictly_a_slot_is_held_until_a_later_completion_is_polled)
{
	be_strict();
	fill_the_send_queue_unsignalled();
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ 0 }, 1, server.mr), ENOMEM);
	/* The server signals all, and its CQ has room to spare. */
	for (int i = 0; i < DEPTH; i++)
		post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
	for (int i = 0; i < 2 * DEPTH; i++) {
		ck_assert_int_eq(try_post(&server, (struct ibv_send_wr){ 0 }, 1, client.mr),
		                 ENOMEM);
		expect_completion(&server, IBV_WC_SUCCESS);
		post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
	}
}

START_TEST(strictly_no_send_waits_for_its_receive)
{
	be_strict();
	if (_i == 0) {
		send_too_early();
		expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	} else {
		send_too_early_without_retries();
		expect_completion(&client, IBV_WC_RNR_RETRY_EXC_ERR);
	}
}

START_TEST(strictly_the_limit_on_locked_memory_binds)
{
	uint8_t *const memory = map(NULL);

	turn_on("IWCM_STRICT");
	ck_assert_int_eq(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ SIZE, SIZE }), 0);

	struct ibv_pd *const pd = open_domain();
	struct ibv_mr *const all = ibv_reg_mr(pd, memory, SIZE, 0);
	ck_assert(all && !ibv_reg_mr(pd, memory, 1, 0) && errno == ENOMEM);
	ck_assert_int_eq(ibv_dereg_mr(all), 0);
	ck_assert_ptr_nonnull(ibv_reg_mr(pd, memory + 1, SIZE - 1, 0));
}

/* Without --strict the post itself sends the buffer, so the race could never be lost. */
START_TEST(strictly_a_buffer_is_read_after_its_post)
{
	skip_under_tsan("it races on purpose");
	be_strict();
	connect_pair(SETTINGS);
	for (int round = 0; round < 1000 && server.memory[0] == 0; round++) {
		client.memory[0] = 0;
		post_receive(&server, 1);
		post_send(&client, IBV_WR_SEND, 1, NULL);
		client.memory[0] = 1;
		expect_completion(&client, IBV_WC_SUCCESS);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
	ck_assert_uint_eq(server.memory[0], 1);
}

START_TEST(strictly_a_message_can_arrive_before_its_completion_which_a_close_does_not_flush)
{
	struct ibv_wc wc;
	int late = 0;

	be_strict();
	connect_pair(SETTINGS);
	for (int round = 0; round < 1000 && !late; round++) {
		post_receive(&server, 1);
		post_send(&client, IBV_WR_SEND, 1, NULL);
		expect_completion(&server, IBV_WC_SUCCESS);
		late = ibv_poll_cq(client.cq, 1, &wc) == 0;
	}
	ck_assert(late);
	change_state(&client, IBV_QPS_ERR);
	expect_completion(&client, IBV_WC_SUCCESS);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, each_mistake_is_named_with_its_place_and_nothing_else_is, programs);
	tcase_add_test(tests, a_mistake_is_reported_once_for_its_place);
	tcase_add_loop_test(tests, a_suppression_needs_both_its_mistake_and_its_place, 0, 2);
	tcase_add_test(tests, buffers_may_be_reused_once_the_program_can_know_that_it_is_safe);
	tcase_add_test(tests, strictly_a_slot_is_held_until_a_later_completion_is_polled);
	tcase_add_loop_test(tests, strictly_no_send_waits_for_its_receive, 0, 2);
	tcase_add_test(tests, strictly_the_limit_on_locked_memory_binds);
	tcase_add_test(tests, strictly_a_buffer_is_read_after_its_post);
	tcase_add_test(
		tests,
		strictly_a_message_can_arrive_before_its_completion_which_a_close_does_not_flush);
	tcase_add_loop_test(tests, memory_that_the_program_unlocks_is_not_taken_for_unmapped, 0, 2);
}
