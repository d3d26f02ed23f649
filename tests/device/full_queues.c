/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A WQE keeps its slot until its completion is polled, unless the CQ has more entries than all its
 * work queues together. So a program that posts until ENOMEM cannot overflow such a CQ.
 */
#include <errno.h>

#include "common/clock.h"
#include "device/pairs.h"

enum {
	MAX_QUEUES = 2,
	SPARE = 3 * DEPTH,
};

/* A work queue that completes on the CQ under test. Its index is the id of all its requests. */
struct queue {
	int (*post)(const struct queue *queue);
	struct end *end;
	struct end *peer;
	uint64_t id;
	enum ibv_wc_status status;
};

static struct ibv_cq *cq;
static struct queue queues[MAX_QUEUES];
static size_t queue_count;
static struct end ends[MAX_QUEUES];
static struct end peers[MAX_QUEUES];

static int post_opcode(const struct queue *queue, enum ibv_wr_opcode opcode)
{
	const struct ibv_send_wr wr = { .wr_id = queue->id,
		                        .opcode = opcode,
		                        .send_flags = IBV_SEND_SIGNALED };

	return try_post(queue->end, wr, 8, queue->peer->mr);
}

static int post_write(const struct queue *queue)
{
	return post_opcode(queue, IBV_WR_RDMA_WRITE);
}

static int post_read(const struct queue *queue)
{
	return post_opcode(queue, IBV_WR_RDMA_READ);
}

static int build_write(const struct queue *queue)
{
	struct ibv_qp_ex *const qp = ibv_qp_to_qp_ex(queue->end->qp);

	ibv_wr_start(qp);
	qp->wr_id = queue->id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, queue->peer->mr->rkey, (uintptr_t)queue->peer->memory);
	ibv_wr_set_sge(qp, queue->end->mr->lkey, (uintptr_t)queue->end->memory, 8);
	return ibv_wr_complete(qp);
}

/* The peer uses the receive up, unless it is going to be flushed. */
static int post_used_receive(const struct queue *queue)
{
	const int error = try_receive(queue->end, queue->id, 8);

	if (!error && queue->status == IBV_WC_SUCCESS)
		perform(queue->peer, IBV_WR_SEND, 8, NULL);
	return error;
}

/* Lets the request complete without polling it. Returns false if the queue is full. */
static bool complete_one(const struct queue *queue)
{
	take_cq_events(cq->channel);
	require(ibv_req_notify_cq(cq, false) == 0);

	const int error = queue->post(queue);
	require(error == 0 || error == ENOMEM);
	require(error || becomes_readable(cq->channel->fd, PATIENCE_MS));
	return !error;
}

static int fill_queue(const struct queue *queue)
{
	int count = 0;

	while (complete_one(queue))
		ck_assert_msg(++count <= cq->cqe, "a queue takes more than its CQ can hold");
	return count;
}

static const struct queue *poll_one(void)
{
	const struct ibv_wc wc = next_completion(&(struct end){ .cq = cq });

	require(wc.wr_id < queue_count && wc.status == queues[wc.wr_id].status);
	return &queues[wc.wr_id];
}

static void expect_nothing_left(void)
{
	struct ibv_async_event event;

	ck_assert_int_eq(ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 }), 0);
	set_nonblocking(cq->context->async_fd);
	while (ibv_get_async_event(cq->context, &event) == 0) {
		ck_assert_int_ne(event.event_type, IBV_EVENT_CQ_ERR);
		ibv_ack_async_event(&event);
	}
}

static const struct layout {
	int (*sends)(const struct queue *queue); /* NULL if they complete elsewhere */
	enum {
		ELSEWHERE,
		OWN_QUEUE,
		SHARED_QUEUE
	} receives;
	size_t qps;
	enum ibv_wc_status status;
} layouts[] = {
	{ post_write, ELSEWHERE, 1, IBV_WC_SUCCESS },
	{ post_read, ELSEWHERE, 1, IBV_WC_SUCCESS },
	{ build_write, ELSEWHERE, 1, IBV_WC_SUCCESS },
	{ post_write, ELSEWHERE, 2, IBV_WC_SUCCESS },
	{ NULL, OWN_QUEUE, 1, IBV_WC_SUCCESS },
	{ NULL, SHARED_QUEUE, 1, IBV_WC_SUCCESS },
	{ NULL, SHARED_QUEUE, 2, IBV_WC_SUCCESS }, /* an SRQ each */
	{ post_write, OWN_QUEUE, 1, IBV_WC_SUCCESS },
	{ post_write, SHARED_QUEUE, 1, IBV_WC_SUCCESS },
	{ post_write, OWN_QUEUE, 1, IBV_WC_WR_FLUSH_ERR },
	{ build_write, ELSEWHERE, 1, IBV_WC_WR_FLUSH_ERR },
};

static void add_queue(int (*post)(const struct queue *), size_t qp, enum ibv_wc_status status)
{
	queues[queue_count] = (struct queue){ post, &ends[qp], &peers[qp], queue_count, status };
	queue_count++;
}

static void lay_out(const struct layout *layout, enum joining joining, int spare)
{
	const int per_qp = (layout->sends != NULL) + (layout->receives != ELSEWHERE);

	start_pairs(DEFAULTS);
	cq = make_cq((int)layout->qps * per_qp * DEPTH + spare);
	for (size_t i = 0; i < layout->qps; i++) {
		const struct plan plan = {
			.cq = layout->sends ? cq : NULL,
			.receive_cq = layout->receives != ELSEWHERE ? cq : make_cq(DEPTH),
			.srq = layout->receives == SHARED_QUEUE ? make_srq() : NULL,
		};

		join(joining, &ends[i], &plan, &peers[i], &(struct plan){ 0 });
		if (layout->status != IBV_WC_SUCCESS)
			change_state(&ends[i], IBV_QPS_ERR);
		if (layout->sends)
			add_queue(layout->sends, i, layout->status);
		if (layout->receives != ELSEWHERE)
			add_queue(post_used_receive, i, layout->status);
	}
}

START_TEST(polling_one_completion_frees_one_slot)
{
	lay_out(&layouts[_i / JOININGS], _i % JOININGS, 0);
	for (size_t i = 0; i < queue_count; i++)
		ck_assert_int_eq(fill_queue(&queues[i]), DEPTH);
	for (int round = 0; round < 2 * cq->cqe; round++) {
		const struct queue *const freed = poll_one();

		for (size_t i = 0; i < queue_count; i++)
			ck_assert_int_eq(fill_queue(&queues[i]), &queues[i] == freed);
	}
	for (int i = 0; i < cq->cqe; i++)
		poll_one();
	expect_nothing_left();
}

/* The first queue may take what is spare, but not what the second needs for its own depth. */
START_TEST(spare_entries_take_posts_beyond_the_depth)
{
	lay_out(&layouts[_i / JOININGS], _i % JOININGS, SPARE);
	for (int round = 0; round < 2; round++) {
		int total = 0;

		for (size_t i = 0; i < queue_count; i++) {
			const int count = fill_queue(&queues[i]);

			ck_assert_int_ge(count, i == 0 ? DEPTH + 1 : DEPTH);
			total += count;
		}
		ck_assert_int_le(total, cq->cqe);
		while (total-- > 0)
			poll_one();
		expect_nothing_left();
	}
}

static void join_on_a_tight_cq(enum joining joining)
{
	start_pairs(ARGS("data.receive_wait=10min"));
	cq = make_cq(DEPTH);
	join(joining, ends,
	     &(struct plan){ .cq = cq, .receive_cq = make_cq(DEPTH), .signals_selectively = true },
	     peers, &(struct plan){ 0 });
	add_queue(post_write, 0, IBV_WC_SUCCESS);
}

START_TEST(unsignalled_requests_that_have_finished_hold_no_slot)
{
	const struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };

	join_on_a_tight_cq(_i);

	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	for (int posted = 0; posted < 10 * DEPTH;) {
		const int error = try_post(ends, wr, 8, peers->mr);

		require(error == 0 || (error == ENOMEM && clock_now_ns() < deadline));
		require(ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 }) == 0);
		posted += !error;
	}
	expect_nothing_left();
}

/* A flush gives even an unsignalled request a completion. */
START_TEST(unsignalled_requests_that_wait_have_room_to_be_flushed)
{
	const struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	join_on_a_tight_cq(BY_HAND);
	for (int i = 0; i < DEPTH / 2; i++)
		ck_assert(complete_one(queues));
	for (int i = 0; i < DEPTH / 2; i++)
		ck_assert_int_eq(try_post(ends, wr, 8, NULL), 0);
	ck_assert_int_eq(try_post(ends, wr, 8, NULL), ENOMEM);
	change_state(ends, IBV_QPS_ERR);
	for (int i = 0; i < DEPTH; i++)
		expect_completion(ends, i < DEPTH / 2 ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
	expect_nothing_left();
}

START_TEST(a_list_is_posted_up_to_the_first_request_with_no_slot)
{
	struct ibv_send_wr list[DEPTH] = { 0 };
	struct ibv_send_wr *bad = NULL;

	join_on_a_tight_cq(_i);
	for (int i = 0; i < DEPTH; i++) {
		list[i].next = i + 1 < DEPTH ? &list[i + 1] : NULL;
		list[i].send_flags = IBV_SEND_SIGNALED;
	}
	ck_assert(complete_one(queues) && complete_one(queues));
	ck_assert_int_eq(ibv_post_send(ends->qp, list, &bad), ENOMEM);
	ck_assert_ptr_eq(bad, &list[DEPTH - 2]);
	for (int i = 0; i < DEPTH; i++)
		poll_one();
	expect_nothing_left();
}

START_TEST(a_reset_frees_the_slots_of_the_completions_that_it_removes)
{
	join_on_a_tight_cq(BY_HAND);
	ck_assert_int_eq(fill_queue(queues), DEPTH);
	change_state(ends, IBV_QPS_RESET);
	change_state(peers, IBV_QPS_RESET);
	aim_at_each_other(ends, peers);
	ck_assert_int_eq(fill_queue(queues), DEPTH);
}

START_TEST(a_destroyed_qp_gives_its_slots_back_to_the_shared_queue)
{
	struct ibv_wc wc[DEPTH];

	start_pairs(DEFAULTS);
	cq = make_cq(DEPTH);

	const struct plan plan = { .receive_cq = cq, .srq = make_srq() };
	for (size_t i = 0; i < MAX_QUEUES; i++) {
		join(_i, &ends[i], &plan, &peers[i], &(struct plan){ 0 });
		add_queue(post_used_receive, i, IBV_WC_SUCCESS);
	}
	ck_assert_int_eq(fill_queue(&queues[0]), DEPTH);
	ck_assert_int_eq(fill_queue(&queues[1]), 0);
	ck_assert_int_eq(ibv_destroy_qp(ends[0].qp), 0);
	ck_assert_int_ge(ibv_poll_cq(cq, DEPTH, wc), 0);
	ck_assert_int_eq(fill_queue(&queues[1]), DEPTH);
}

void add_tests(TCase *tests)
{
	const int cases = JOININGS * ARRAY_LEN(layouts);

	use_device(tests);
	tcase_add_loop_test(tests, polling_one_completion_frees_one_slot, 0, cases);
	tcase_add_loop_test(tests, spare_entries_take_posts_beyond_the_depth, 0, cases);
	tcase_add_loop_test(tests, unsignalled_requests_that_have_finished_hold_no_slot, 0,
	                    JOININGS);
	tcase_add_test(tests, unsignalled_requests_that_wait_have_room_to_be_flushed);
	tcase_add_loop_test(tests, a_list_is_posted_up_to_the_first_request_with_no_slot, 0,
	                    JOININGS);
	tcase_add_test(tests, a_reset_frees_the_slots_of_the_completions_that_it_removes);
	tcase_add_loop_test(tests, a_destroyed_qp_gives_its_slots_back_to_the_shared_queue, 0,
	                    JOININGS);
}
