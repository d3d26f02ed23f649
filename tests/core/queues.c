/* SPDX-License-Identifier: BSD-2-Clause */
/* The slots of work queues against the room in a CQ, arming, and shared receive queues. */
#include <errno.h>

#include "core/pair.h"

enum {
	EXACT = 2 * QUEUE_DEPTH, /* a CQ as large as its queues */
};

static struct cq *const cq = &initiator.cq;
static struct ibv_wc wcs[2 * EXACT];
static struct srq srq;
static unsigned int limits_reached;

static void start_with_cq(uint32_t len)
{
	make_side(&initiator, len, NULL);
	start(NATIVE);
}

/* Completes Writes until the SQ refuses one, and returns how many. */
static int fill(void)
{
	int count = 0;

	for (; initiator.qp.state == QP_RTS && post(&initiator, IBV_WR_RDMA_WRITE, count, 1) == 0;
	     count++)
		settle();
	return count;
}

START_TEST(a_slot_is_held_until_its_poll_unless_the_cq_lends_room)
{
	start_with_cq(EXACT + _i);
	ck_assert_int_eq(fill(), QUEUE_DEPTH + _i);
	ck_assert_int_eq(cq_poll(cq, 1, wcs), 1);
	ck_assert_int_eq(fill(), 1);
	ck_assert_int_eq(cq_poll(cq, ARRAY_LEN(wcs), wcs), QUEUE_DEPTH + _i);
	ck_assert_int_eq(cq->spare, _i);
	ck_assert_int_eq(fill(), QUEUE_DEPTH + _i);
}

START_TEST(completions_outlive_their_qp_and_keep_their_room)
{
	start_with_cq(EXACT + 2);
	fill();
	qp_destroy(&initiator.qp);
	ck_assert_int_eq(cq->spare, cq->capacity - cq_count(cq));
	ck_assert_int_eq(cq_poll(cq, ARRAY_LEN(wcs), wcs), QUEUE_DEPTH + 2);
	ck_assert_int_eq(cq->spare, cq->capacity);
	cq_destroy(cq);
	initiator = (struct side){ 0 };
}

START_TEST(a_purge_takes_out_only_that_queues_completions)
{
	start_with_cq(EXACT + 2);
	post_recv(&initiator, 7, 1);
	fill();
	qp_flush(&initiator.qp);
	cq_purge(cq, &initiator.qp.sq);
	ck_assert_uint_eq(initiator.qp.sq.used, 0);
	ck_assert(cq_poll(cq, ARRAY_LEN(wcs), wcs) == 1 && wcs[0].wr_id == 7);
	post_recv(&initiator, 0, 1);
	qp_reset(&initiator.qp);
	ck_assert(cq_count(cq) == 0 && cq->spare == 2 && initiator.qp.rq.used == 0);
}

START_TEST(a_resize_keeps_the_order_and_changes_what_is_lent)
{
	start_with_cq(EXACT);
	fill();
	cq_poll(cq, 2, wcs);
	ck_assert_int_eq(cq_resize(cq, QUEUE_DEPTH - 3), EINVAL);
	ck_assert_int_eq(cq_resize(cq, EXACT + 3), 0);
	ck_assert_int_eq(fill(), 2 + 3);
	ck_assert_int_eq(cq_poll(cq, ARRAY_LEN(wcs), wcs), QUEUE_DEPTH + 3);
	for (size_t i = 0; i < QUEUE_DEPTH + 3; i++)
		ck_assert_uint_eq(wcs[i].wr_id, (i + 2) % QUEUE_DEPTH);
}

START_TEST(a_cq_that_is_too_small_overflows_and_fails_its_qp)
{
	start_with_cq(2);
	ck_assert_int_eq(fill(), 3);
	ck_assert_uint_eq(initiator.signals[CQ_SIGNAL_OVERFLOW], 1);
	ck_assert_uint_eq(initiator.events, 1U << IBV_EVENT_QP_FATAL);
	ck_assert_int_eq(cq_poll(cq, ARRAY_LEN(wcs), wcs), 2);
	ck_assert_int_eq(cq_poll(cq, 1, wcs), -EOVERFLOW);
}

START_TEST(an_arming_gives_one_event_and_a_solicited_one_waits_for_a_failure)
{
	start_with_cq(EXACT);
	cq_arm(cq, false);
	cq_arm(cq, true); /* does not narrow it */
	fill();
	ck_assert_uint_eq(initiator.signals[CQ_SIGNAL_EVENT], 1);
	cq_poll(cq, ARRAY_LEN(wcs), wcs);
	cq_arm(cq, true);
	fill();
	ck_assert_uint_eq(initiator.signals[CQ_SIGNAL_EVENT], 1);
	post_recv(&initiator, 0, 1);
	qp_flush(&initiator.qp);
	ck_assert_uint_eq(initiator.signals[CQ_SIGNAL_EVENT], 2);
}

START_TEST(what_a_poll_leaves_in_an_armed_cq_is_worth_one_event)
{
	const bool leaves_some = _i;

	start_with_cq(EXACT);
	fill();
	cq_arm(cq, false);
	ck_assert(!cq_take_event_for_rest(cq));
	cq_poll(cq, QUEUE_DEPTH - leaves_some, wcs);
	ck_assert(cq_take_event_for_rest(cq) == leaves_some);
	ck_assert(cq_is_armed(cq) != leaves_some);
}

static void count_limit(struct srq *reached)
{
	limits_reached++;
}

static void start_with_srq(enum dialect dialect)
{
	ck_assert(srq_init(&srq, &responder, &(struct ibv_srq_attr){ 2, 1, 0 }, count_limit));
	make_side(&responder, QUEUE_DEPTH + 2, &srq);
	start(dialect);
}

START_TEST(an_srq_holds_its_slots_too_and_reaches_its_limit_once)
{
	start_with_srq(NATIVE);
	srq.limit = 2;
	for (uint32_t i = 0; i < 2; i++) {
		post_recv(&responder, i, 1);
		post(&initiator, IBV_WR_SEND, i, 1);
	}
	settle();
	ck_assert_uint_eq(limits_reached, 1);
	ck_assert_int_eq(post_recv(&responder, 0, 1), ENOMEM);
	ck_assert_uint_eq(count_done(&responder), 2);
	ck_assert_int_eq(post_recv(&responder, 0, 1), 0);
}

START_TEST(a_qp_waits_for_a_shared_receive_unless_it_has_failed)
{
	const bool fails = _i;

	start_with_srq(NATIVE_INFINIBAND);
	post(&initiator, IBV_WR_SEND, 0, 1);
	settle();
	ck_assert_ptr_null(srq_serve_waiter(&srq));
	if (fails)
		qp_flush(&responder.qp);
	post_recv(&responder, 0, 1);
	ck_assert_ptr_eq(srq_serve_waiter(&srq), fails ? NULL : &responder.qp.waiter);
	settle();
	ck_assert_uint_eq(count_done(&responder), !fails);
	ck_assert_uint_eq(responder.events, fails ? 1U << IBV_EVENT_QP_LAST_WQE_REACHED : 0);
}

static struct stamp tick(void)
{
	static uint64_t now;

	now++;
	return (struct stamp){ now, ~now };
}

START_TEST(a_stamp_stays_with_its_completion)
{
	static const uint64_t times[] = { 2, 4, 5 };
	struct wq kept = { .pool = &kept, .used = 3 };
	struct wq purged = { .pool = &purged, .used = 2 };
	struct cq stamped;
	struct ibv_wc wc;

	ck_assert(cq_init(&stamped, 4, NULL) && cq_set_clock(&stamped, tick));
	cq_push(&stamped, &purged, false);
	cq_push(&stamped, &kept, false);
	cq_poll(&stamped, 1, &wc);
	cq_push(&stamped, &purged, false);
	cq_push(&stamped, &kept, false);
	cq_push(&stamped, &kept, false);
	cq_purge(&stamped, &purged);
	ck_assert_int_eq(cq_resize(&stamped, 3), 0);
	for (size_t i = 0; i < ARRAY_LEN(times); i++) {
		ck_assert_int_eq(cq_poll(&stamped, 1, &wc), 1);
		ck_assert_uint_eq(stamped.last_stamp.monotonic_ns, times[i]);
		ck_assert_uint_eq(~stamped.last_stamp.wall_ns, times[i]);
	}
	cq_destroy(&stamped);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_stamp_stays_with_its_completion);
	tcase_add_loop_test(tests, a_slot_is_held_until_its_poll_unless_the_cq_lends_room, 0, 4);
	tcase_add_test(tests, completions_outlive_their_qp_and_keep_their_room);
	tcase_add_test(tests, a_purge_takes_out_only_that_queues_completions);
	tcase_add_test(tests, a_resize_keeps_the_order_and_changes_what_is_lent);
	tcase_add_test(tests, a_cq_that_is_too_small_overflows_and_fails_its_qp);
	tcase_add_test(tests, an_arming_gives_one_event_and_a_solicited_one_waits_for_a_failure);
	tcase_add_loop_test(tests, what_a_poll_leaves_in_an_armed_cq_is_worth_one_event, false,
	                    true + 1);
	tcase_add_test(tests, an_srq_holds_its_slots_too_and_reaches_its_limit_once);
	tcase_add_loop_test(tests, a_qp_waits_for_a_shared_receive_unless_it_has_failed, false,
	                    true + 1);
}
