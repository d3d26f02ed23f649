/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, completion queues, and their events. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "support/device.h"

static struct end senders[2];
static struct end receivers[2];
static struct ibv_srq *srq;
static struct ibv_mr *shared_memory;

/* The queue is in a domain of its own. Both receivers complete on one CQ. */
static void share_a_queue(void)
{
	static uint8_t memory[LEN];

	daemon_start(DEFAULTS);

	struct ibv_pd *const pd = open_domain();
	srq = ibv_create_srq(ibv_alloc_pd(pd->context),
	                     &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
	ck_assert_ptr_nonnull(srq);
	shared_memory = ibv_reg_mr(srq->pd, memory, LEN, IBV_ACCESS_LOCAL_WRITE);
	for (size_t i = 0; i < 2; i++) {
		receivers[i].cq = receivers[0].cq;
		equip_by_hand(&receivers[i], pd, srq);
		equip_by_hand(&senders[i], open_domain(), NULL);
		aim_at_each_other(&senders[i], &receivers[i]);
	}
}

static int post_shared(uint64_t id)
{
	struct ibv_sge sge = { (uintptr_t)shared_memory->addr, LEN, shared_memory->lkey };
	struct ibv_recv_wr *bad;

	return ibv_post_srq_recv(
		srq, &(struct ibv_recv_wr){ .wr_id = id, .sg_list = &sge, .num_sge = 1 }, &bad);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) == 1;
}

START_TEST(a_shared_queue_serves_in_order_and_tells_of_its_limit_once)
{
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	share_a_queue();
	for (uint64_t id = 0; id < 4; id++)
		ck_assert_int_eq(post_shared(id), 0);
	ck_assert_int_eq(post_shared(4), ENOMEM);
	ck_assert_int_eq(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), 0);
	for (uint64_t id = 0; id < 4; id++) {
		post_send(&senders[id % 2], IBV_WR_SEND, 1, NULL);

		const struct ibv_wc wc = expect_completion(receivers, IBV_WC_SUCCESS);
		ck_assert(wc.wr_id == id && wc.qp_num == receivers[id % 2].qp->qp_num);
		if (id == 1)
			expect_async(srq->context, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
		ck_assert(!is_readable(srq->context->async_fd));
	}
	ck_assert(ibv_query_srq(srq, &attr) == 0 && attr.srq_limit == 0 && attr.max_wr == 4);
}

START_TEST(sends_wait_for_a_shared_queue)
{
	share_a_queue();
	for (int i = 0; i < 6; i++)
		post_send(&senders[i % 2], IBV_WR_SEND, _i ? LEN : 1, NULL);
	for (uint64_t id = 0; id < 6; id++) {
		ck_assert_int_eq(post_shared(id), 0);
		ck_assert_uint_eq(expect_completion(receivers, IBV_WC_SUCCESS).wr_id, id);
	}
}

START_TEST(a_qp_in_error_leaves_the_shared_receives_to_the_others)
{
	struct ibv_recv_wr *bad;

	share_a_queue();
	ck_assert_int_eq(ibv_post_recv(receivers[0].qp, &(struct ibv_recv_wr){ 0 }, &bad), EINVAL);
	post_shared(7);
	change_state(&receivers[0], IBV_QPS_ERR);
	expect_async(srq->context, IBV_EVENT_QP_LAST_WQE_REACHED, receivers[0].qp);
	post_send(&senders[1], IBV_WR_SEND, 1, NULL);
	ck_assert_uint_eq(expect_completion(receivers, IBV_WC_SUCCESS).wr_id, 7);
	for (size_t i = 0; i < 2; i++) {
		ck_assert_int_eq(ibv_destroy_srq(srq), EBUSY);
		ck_assert_int_eq(ibv_destroy_qp(receivers[i].qp), 0);
	}
	ck_assert_int_eq(ibv_destroy_srq(srq), 0);
}

/* Work completes at once on a QP in error, so these need no peer. */
static void complete_some(uint64_t first_id, uint64_t count)
{
	for (uint64_t id = first_id; id < first_id + count; id++)
		try_post(&client, (struct ibv_send_wr){ .wr_id = id }, 0, NULL);
}

static void make_failed_qp(void)
{
	daemon_start(DEFAULTS);
	equip_by_hand(&client, open_domain(), NULL);
	change_state(&client, IBV_QPS_ERR);
}

START_TEST(resizing_keeps_what_is_queued)
{
	struct ibv_wc wc[8];

	make_failed_qp();
	ck_assert_int_eq(ibv_resize_cq(client.cq, 4), 0);
	complete_some(0, 3);
	ck_assert_int_eq(ibv_poll_cq(client.cq, 2, wc), 2);
	complete_some(3, 3);
	ck_assert_int_eq(ibv_resize_cq(client.cq, 3), EINVAL);
	ck_assert(ibv_resize_cq(client.cq, 8) == 0 && client.cq->cqe == 8);
	complete_some(6, 4);
	ck_assert_int_eq(ibv_poll_cq(client.cq, 8, wc), 8);
	for (size_t i = 0; i < 8; i++)
		ck_assert_uint_eq(wc[i].wr_id, i + 2);
}

START_TEST(an_overflow_is_an_event_for_the_queue_and_its_qp)
{
	connect_pair_by_hand(DEFAULTS);
	ibv_resize_cq(client.cq, 4);
	for (int i = 0; i < 5; i++)
		post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	expect_async(client.qp->context, IBV_EVENT_CQ_ERR, client.cq);
	expect_async(client.qp->context, IBV_EVENT_QP_FATAL, client.qp);
}

static void *destroy_cq(void *cq)
{
	ibv_destroy_cq(cq);
	return NULL;
}

START_TEST(an_object_outlasts_the_events_that_were_taken)
{
	struct ibv_async_event event;
	pthread_t thread;

	make_failed_qp();

	struct ibv_context *const context = client.qp->context;
	ck_assert_int_eq(ibv_resize_cq(client.cq, 4), 0);
	complete_some(0, 5);
	if (_i)
		ck_assert_int_eq(ibv_get_async_event(context, &event), 0);
	ibv_destroy_qp(client.qp);
	pthread_create(&thread, NULL, destroy_cq, client.cq);
	if (_i) {
		poll(NULL, 0, 20); /* a chance to go wrong */
		ck_assert_int_eq(pthread_tryjoin_np(thread, NULL), EBUSY);
		ibv_ack_async_event(&event);
	}
	pthread_join(thread, NULL);
	fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
	ck_assert(ibv_get_async_event(context, &event) == -1 && errno == EAGAIN);
}

START_TEST(only_a_solicited_send_wakes_who_asks_for_that)
{
	connect_pair(DEFAULTS);
	ibv_req_notify_cq(server.cq, true);
	for (int solicited = false; solicited <= true; solicited++) {
		post_receive(&server, 1);
		ck_assert(!is_readable(server.channel->fd));
		try_post(&client,
		         (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
		                               .send_flags = solicited ? IBV_SEND_SOLICITED : 0 },
		         1, NULL);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
	ck_assert_int_eq(poll(&(struct pollfd){ server.channel->fd, POLLIN, 0 }, 1, PATIENCE_MS),
	                 1);
}

START_TEST(nobody_sleeps_on_completions_that_a_poll_left_behind)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	make_failed_qp();
	fcntl(client.channel->fd, F_SETFL, O_NONBLOCK);
	ibv_req_notify_cq(client.cq, false);
	complete_some(0, 3);
	for (int i = 0; i < 3; i++) {
		ck_assert_int_eq(ibv_get_cq_event(client.channel, &cq, &context), 0);
		ibv_req_notify_cq(cq, false);
		ck_assert_int_eq(ibv_get_cq_event(client.channel, &cq, &context), -1);
		ck_assert_int_eq(ibv_poll_cq(cq, 1, &wc), 1);
	}
	ck_assert_int_eq(ibv_get_cq_event(client.channel, &cq, &context), -1);
}

static void ignore(int number)
{
}

static void *wait_for_event(void *unused)
{
	struct ibv_cq *cq;
	void *context;

	ck_assert(ibv_get_cq_event(client.channel, &cq, &context) == -1 && errno == EINTR);
	return NULL;
}

START_TEST(a_wait_for_an_event_can_be_cancelled_or_interrupted)
{
	pthread_t thread;
	void *result;

	make_failed_qp();
	pthread_create(&thread, NULL, wait_for_event, NULL);
	pthread_cancel(thread);
	ck_assert(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
	wait_for_event(NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

START_TEST(an_extended_queue_gives_the_same_completions)
{
	daemon_start(DEFAULTS);

	struct ibv_pd *const pd = open_domain();
	struct ibv_cq_ex *const cq = ibv_create_cq_ex(
		pd->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 4, .wc_flags = IBV_WC_STANDARD_FLAGS });
	struct ibv_poll_cq_attr attr = { 0 };

	server.cq = ibv_cq_ex_to_cq(cq);
	equip_by_hand(&server, pd, NULL);
	equip_by_hand(&client, pd, NULL);
	aim_at_each_other(&client, &server);
	ck_assert_int_eq(ibv_start_poll(cq, &attr), ENOENT);
	post_receive(&server, 9);
	try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = 5 }, 3,
	         NULL);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(ibv_start_poll(cq, &attr), 0);
	ck_assert(cq->status == IBV_WC_SUCCESS && ibv_wc_read_opcode(cq) == IBV_WC_RECV);
	ck_assert(ibv_wc_read_byte_len(cq) == 3 && ibv_wc_read_imm_data(cq) == 5);
	ck_assert_uint_eq(ibv_wc_read_qp_num(cq), server.qp->qp_num);
	ck_assert_int_eq(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, a_shared_queue_serves_in_order_and_tells_of_its_limit_once);
	tcase_add_loop_test(tests, sends_wait_for_a_shared_queue, false, true + 1);
	tcase_add_test(tests, a_qp_in_error_leaves_the_shared_receives_to_the_others);
	tcase_add_test(tests, resizing_keeps_what_is_queued);
	tcase_add_test(tests, an_overflow_is_an_event_for_the_queue_and_its_qp);
	tcase_add_loop_test(tests, an_object_outlasts_the_events_that_were_taken, false, true + 1);
	tcase_add_test(tests, only_a_solicited_send_wakes_who_asks_for_that);
	tcase_add_test(tests, nobody_sleeps_on_completions_that_a_poll_left_behind);
	tcase_add_test(tests, a_wait_for_an_event_can_be_cancelled_or_interrupted);
	tcase_add_test(tests, an_extended_queue_gives_the_same_completions);
}
