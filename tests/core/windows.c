/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory windows, which the responder binds and the initiator uses. */
#include <errno.h>
#include <string.h>

#include "core/pair.h"

enum {
	KEY_BINDABLE = 0x15,
	KEY_BINDABLE_READ_ONLY = 0x16,
	KEY_BINDABLE_FOREIGN = 0x17,
	WINDOW = 0x4200, /* its first key */
	FOREIGN_WINDOW = 0x4300,
	START = 64, /* of what it is usually bound to */
	SPAN = 256,
	WRITABLE = IBV_ACCESS_REMOTE_WRITE,
};

static const struct ibv_mw_bind_info usual = { &(struct ibv_mr){ .lkey = KEY_BINDABLE },
	                                       BASE + START, SPAN, REGION_REMOTE_ACCESS };

static void add_window(enum ibv_mw_type type)
{
	const unsigned int access = IBV_ACCESS_MW_BIND | IBV_ACCESS_LOCAL_WRITE;

	add_region(KEY_BINDABLE, &responder, responder.memory, access);
	add_region(KEY_BINDABLE_READ_ONLY, &responder, responder.memory, IBV_ACCESS_MW_BIND);
	add_region(KEY_BINDABLE_FOREIGN, &initiator, responder.memory, access);
	ck_assert_int_eq(window_add(&regions, WINDOW, &responder, type), 0);
	ck_assert_int_eq(window_add(&regions, FOREIGN_WINDOW, &initiator, type), 0);
}

static void start_with_window(enum dialect dialect, enum ibv_mw_type type)
{
	start(dialect);
	add_window(type);
}

static void post_bind(uint32_t key, struct ibv_mw_bind_info info, unsigned int flags)
{
	const struct ibv_send_wr wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = flags,
		.bind_mw = { &(struct ibv_mw){ .handle = window_retag(key, 0) }, key, info },
	};

	ck_assert_int_eq(post_wr(&responder, wr, 0, 0), 0);
}

static void post_invalidate(struct side *side, enum ibv_wr_opcode opcode, uint32_t key)
{
	const struct ibv_send_wr wr = { .opcode = opcode, .invalidate_rkey = key };

	ck_assert_int_eq(post_wr(side, wr, 0, 0), 0);
}

static void post_through(uint32_t key, enum ibv_wr_opcode opcode, uint32_t at, uint32_t len)
{
	const struct ibv_send_wr wr = { .opcode = opcode, .wr.rdma.rkey = key };

	ck_assert_int_eq(post_wr(&initiator, wr, at, len), 0);
	settle();
}

static enum region_verdict verdict_for(const struct window_user *user, struct ibv_sge range,
                                       unsigned int right)
{
	return window_map(user, &range, right, &(uint8_t *){ NULL });
}

static bool is_open(uint32_t key)
{
	return verdict_for(&responder.qp.windows, (struct ibv_sge){ BASE + START, SPAN, key },
	                   WRITABLE) == REGION_GRANTED;
}

static enum ibv_mw_type type_of(int i)
{
	return i % 2 ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1;
}

START_TEST(a_window_opens_its_part_of_a_region_and_no_more)
{
	start_with_window(_i / 2, type_of(_i));
	post_bind(WINDOW + 1, usual, 0);
	assert_done(&responder, 0, IBV_WC_BIND_MW, IBV_WC_SUCCESS);
	ck_assert(!qp_has_output(&responder.qp));
	post_through(WINDOW + 1, IBV_WR_RDMA_WRITE, START, SPAN);
	ck_assert_mem_eq(responder.memory + START, initiator.memory + START, SPAN);
	responder.memory[START] = 0;
	post_through(WINDOW + 1, IBV_WR_RDMA_READ, START, SPAN);
	ck_assert_uint_eq(initiator.memory[START], 0);
	post_through(WINDOW + 1, IBV_WR_RDMA_WRITE, START + SPAN - 1, 2);
	ck_assert_int_eq(initiator.qp.error, ERROR_TAGGED_BOUNDS);
	ck_assert_uint_eq(responder.memory[START + SPAN], 0);
}

START_TEST(every_access_is_checked)
{
	const struct window_user *const user = &responder.qp.windows;
	const struct window_user neighbour = { &regions, &responder, 0 };
	const struct window_user stranger = { &regions, &initiator, 0 };
	const struct ibv_sge whole = { 0, SPAN, WINDOW + 1 };
	struct ibv_mw_bind_info info = usual;
	uint8_t *memory = NULL;

	start_with_window(NATIVE, type_of(_i));
	ck_assert(!is_open(WINDOW));
	info.mw_access_flags = WRITABLE | IBV_ACCESS_ZERO_BASED;
	post_bind(WINDOW + 1, info, 0);
	ck_assert_int_eq(window_map(user, &whole, WRITABLE, &memory), REGION_GRANTED);
	ck_assert_ptr_eq(memory, responder.memory + START);
	ck_assert_int_eq(verdict_for(user, whole, IBV_ACCESS_REMOTE_READ), REGION_NO_RIGHT);
	ck_assert_int_eq(verdict_for(user, (struct ibv_sge){ 1, SPAN, WINDOW + 1 }, WRITABLE),
	                 REGION_OUT_OF_BOUNDS);
	ck_assert_int_eq(verdict_for(user, (struct ibv_sge){ 0, 1, WINDOW }, WRITABLE),
	                 REGION_BAD_KEY);
	ck_assert_int_eq(verdict_for(&stranger, whole, WRITABLE), REGION_FOREIGN);
	ck_assert_int_eq(verdict_for(&neighbour, whole, WRITABLE),
	                 type_of(_i) == IBV_MW_TYPE_1 ? REGION_GRANTED : REGION_FOREIGN);
}

START_TEST(its_key_is_no_lkey)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND,
		                  .sg_list = &(struct ibv_sge){ BASE + START, 8, WINDOW + 1 },
		                  .num_sge = 1 };

	start_with_window(NATIVE, IBV_MW_TYPE_1);
	post_bind(WINDOW + 1, usual, 0);
	ck_assert_int_eq(qp_post_all_or_none(&responder.qp, &wr), 0);
	settle();
	assert_done(&responder, 1, IBV_WC_SEND, IBV_WC_LOC_PROT_ERR);
}

START_TEST(no_region_has_a_key_that_a_window_could_have)
{
	start_with_window(NATIVE, IBV_MW_TYPE_1);
	ck_assert_int_eq(region_add(&regions, WINDOW + 0xee, &(struct region_spec){ 0 }), EEXIST);
	add_region(0x77ff, &responder, responder.memory, 0);
	ck_assert_int_eq(window_add(&regions, 0x7701, &responder, IBV_MW_TYPE_1), EEXIST);
	ck_assert_int_eq(window_add(&regions, WINDOW + 1, &responder, IBV_MW_TYPE_1), EEXIST);
}

static const struct bad_bind {
	uint32_t key;
	uint32_t region;
	uint64_t address;
	uint64_t len;
	unsigned int access;
} bad_binds[] = {
	{ WINDOW, KEY_ALL, BASE, SPAN, IBV_ACCESS_REMOTE_READ },
	{ WINDOW, KEY_BINDABLE_READ_ONLY, BASE, SPAN, IBV_ACCESS_REMOTE_WRITE },
	{ WINDOW, KEY_BINDABLE_READ_ONLY, BASE, SPAN, IBV_ACCESS_REMOTE_ATOMIC },
	{ WINDOW, KEY_BINDABLE_FOREIGN, BASE, SPAN, 0 },
	{ WINDOW, KEY_BINDABLE, BASE - 1, SPAN, 0 },
	{ WINDOW, KEY_BINDABLE, BASE + 1, MEMORY_LEN, 0 },
	{ WINDOW, KEY_BINDABLE, BASE, (UINT64_C(1) << 32) + 1, 0 },
	{ WINDOW, KEY_BINDABLE, BASE, UINT64_MAX, 0 },
	{ WINDOW, WINDOW, BASE, SPAN, 0 },
	{ FOREIGN_WINDOW, KEY_BINDABLE, BASE, SPAN, 0 },
	{ 0x9900, KEY_BINDABLE, BASE, SPAN, 0 },
};

START_TEST(a_bad_bind_fails_after_the_work_before_it)
{
	const struct bad_bind *const bad = &bad_binds[_i / 2];

	start_with_window(NATIVE_INFINIBAND, type_of(_i));
	post(&responder, IBV_WR_RDMA_WRITE, 0, 0);
	post_bind(bad->key,
	          (struct ibv_mw_bind_info){ &(struct ibv_mr){ .lkey = bad->region }, bad->address,
	                                     bad->len, bad->access },
	          0);
	post_bind(WINDOW + 1, usual, 0);
	settle();
	assert_done(&responder, 0, IBV_WC_RDMA_WRITE, IBV_WC_SUCCESS);
	assert_done(&responder, 1, IBV_WC_BIND_MW, IBV_WC_MW_BIND_ERR);
	assert_done(&responder, 2, IBV_WC_BIND_MW, IBV_WC_WR_FLUSH_ERR);
	ck_assert_int_eq(region_remove(&regions, KEY_BINDABLE), 0);
}

START_TEST(type_1_is_bound_anew_and_unbound_by_no_length)
{
	start_with_window(NATIVE, IBV_MW_TYPE_1);
	post_bind(WINDOW + 1, usual, 0);
	post_bind(WINDOW + 2, usual, 0);
	ck_assert(!is_open(WINDOW + 1) && is_open(WINDOW + 2));
	ck_assert_int_eq(region_remove(&regions, KEY_BINDABLE), EBUSY);
	ck_assert_int_eq(region_replace(&regions, KEY_BINDABLE, &(struct region_spec){ 0 }), EBUSY);
	post_bind(WINDOW + 3, (struct ibv_mw_bind_info){ 0 }, 0);
	assert_done(&responder, 2, IBV_WC_BIND_MW, IBV_WC_SUCCESS);
	ck_assert(!is_open(WINDOW + 2) && !is_open(WINDOW + 3));
	ck_assert_int_eq(region_remove(&regions, KEY_BINDABLE), 0);
}

START_TEST(type_2_needs_to_be_unbound_and_a_length)
{
	start_with_window(NATIVE, IBV_MW_TYPE_2);
	if (_i)
		post_bind(WINDOW + 1, usual, 0);
	post_bind(WINDOW + 2, (struct ibv_mw_bind_info){ usual.mr, BASE, _i ? SPAN : 0, 0 }, 0);
	assert_done(&responder, (size_t)_i, IBV_WC_BIND_MW, IBV_WC_MW_BIND_ERR);
	ck_assert_int_eq(is_open(WINDOW + 1), _i);
}

START_TEST(only_its_qp_invalidates_and_only_by_the_present_key)
{
	struct window_user *const user = &responder.qp.windows;
	struct window_user neighbour = { &regions, &responder, 0 };
	const bool may = type_of(_i) == IBV_MW_TYPE_2;

	start_with_window(NATIVE, type_of(_i));
	post_bind(WINDOW + 1, usual, 0);
	ck_assert(!window_invalidate(&neighbour, WINDOW + 1));
	ck_assert(!window_invalidate_for_peer(&neighbour, WINDOW + 1));
	ck_assert(!window_invalidate(user, WINDOW) && !window_invalidate_for_peer(user, WINDOW));
	ck_assert(!window_invalidate(user, FOREIGN_WINDOW) && !window_invalidate(user, KEY_ALL));
	post_invalidate(&responder, IBV_WR_LOCAL_INV, WINDOW + 1);
	assert_done(&responder, 1, IBV_WC_LOCAL_INV, may ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR);
	ck_assert(is_open(WINDOW + 1) != may && window_invalidate(user, WINDOW + 1) == may);
}

START_TEST(a_send_invalidates_type_2_alone)
{
	start_with_window(_i / 2, type_of(_i));
	post_bind(WINDOW + 1, usual, 0);
	post_recv(&responder, 0, 0);
	post_invalidate(&initiator, IBV_WR_SEND_WITH_INV, WINDOW + 1);
	settle();
	if (type_of(_i) == IBV_MW_TYPE_1) {
		ck_assert(is_open(WINDOW + 1) && initiator.qp.error == ERROR_CANNOT_INVALIDATE);
		return;
	}
	assert_done(&responder, 1, IBV_WC_RECV, IBV_WC_SUCCESS);
	ck_assert_uint_eq(responder.done[1].wc_flags, IBV_WC_WITH_INV);
	ck_assert_uint_eq(responder.done[1].invalidated_rkey, WINDOW + 1);
	post_through(WINDOW + 1, IBV_WR_RDMA_READ, START, 8);
	assert_done(&initiator, 1, IBV_WC_RDMA_READ, IBV_WC_REM_ACCESS_ERR);
}

START_TEST(a_peer_cannot_invalidate_a_region_under_a_window)
{
	const uint32_t key = KEY_BINDABLE_FOREIGN + 1;

	start_with_window(NATIVE, IBV_MW_TYPE_1);
	add_region(key, &responder, responder.memory, IBV_ACCESS_MW_BIND | IBV_ACCESS_REMOTE_READ);

	const struct ibv_mw_bind_info info = { &(struct ibv_mr){ .lkey = key }, BASE, SPAN, 0 };
	post_bind(WINDOW + 1, info, 0);
	ck_assert(!region_invalidate(&regions, &responder, region_new_peer(), key));
	post_bind(WINDOW + 2, usual, 0);
	ck_assert(region_invalidate(&regions, &responder, region_new_peer(), key));
	post_bind(WINDOW + 3, info, 0);
	assert_done(&responder, 2, IBV_WC_BIND_MW, IBV_WC_MW_BIND_ERR);
}

START_TEST(they_take_effect_and_complete_in_order)
{
	static const enum ibv_wc_opcode order[] = { IBV_WC_RDMA_READ, IBV_WC_BIND_MW,
		                                    IBV_WC_RDMA_WRITE, IBV_WC_LOCAL_INV,
		                                    IBV_WC_BIND_MW };

	start_with_window(_i, IBV_MW_TYPE_2);
	post(&responder, IBV_WR_RDMA_READ, 0, 0);
	post_bind(WINDOW + 1, usual, 0);
	post(&responder, IBV_WR_RDMA_WRITE, 0, 0);
	post_invalidate(&responder, IBV_WR_LOCAL_INV, WINDOW + 1);
	post_bind(WINDOW + 2, usual, IBV_SEND_FENCE);
	ck_assert(take_frame(&responder, &responder.last_sent) && !is_open(WINDOW + 1));
	give_frame(&initiator, &responder.last_sent);
	ck_assert(take_frame(&responder, &responder.last_sent) && is_open(WINDOW + 1));
	give_frame(&initiator, &responder.last_sent);
	ck_assert_uint_eq(carry(&responder, &initiator), 0);
	ck_assert(!is_open(WINDOW + 1) && !is_open(WINDOW + 2) && count_done(&responder) == 0);
	settle();
	ck_assert(is_open(WINDOW + 2));
	for (size_t i = 0; i < ARRAY_LEN(order); i++)
		assert_done(&responder, i, order[i], IBV_WC_SUCCESS);
}

START_TEST(an_rnr_repeats_none_of_them)
{
	start_with_window(NATIVE_INFINIBAND, IBV_MW_TYPE_2);
	post(&responder, IBV_WR_SEND, 0, 0);
	post_bind(WINDOW + 1, usual, 0);
	post(&responder, IBV_WR_SEND, 0, 0);
	post_invalidate(&responder, IBV_WR_LOCAL_INV, WINDOW + 1);
	post_bind(WINDOW + 2, usual, 0);
	for (size_t done = 0; done <= 2; done += 2) {
		settle();
		ck_assert_uint_eq(count_done(&responder), done);
		post_recv(&initiator, 0, 0);
	}
	settle();
	assert_done(&responder, 4, IBV_WC_BIND_MW, IBV_WC_SUCCESS);
	ck_assert(is_open(WINDOW + 2));
}

/* The RNR comes before the Read's response, so the bind is still in the queue. */
START_TEST(an_rnr_is_not_taken_for_one_about_a_bind)
{
	start_with_window(NATIVE_INFINIBAND, IBV_MW_TYPE_2);
	post(&responder, IBV_WR_RDMA_READ, 0, 0);
	post_bind(WINDOW + 1, usual, 0);
	post(&responder, IBV_WR_SEND, 0, 0);
	settle();
	post_recv(&initiator, 0, 0);
	settle();
	assert_done(&responder, 2, IBV_WC_SEND, IBV_WC_SUCCESS);
}

START_TEST(a_bind_that_waits_outlives_its_window_or_region)
{
	start_with_window(NATIVE, IBV_MW_TYPE_1);
	post(&responder, IBV_WR_RDMA_WRITE, 0, 0);
	post_bind(WINDOW + 1, usual, 0);
	if (_i)
		window_remove(&regions, WINDOW);
	else
		ck_assert_int_eq(region_remove(&regions, KEY_BINDABLE), 0);
	settle();
	assert_done(&responder, 1, IBV_WC_BIND_MW, IBV_WC_MW_BIND_ERR);
}

START_TEST(type_2_alone_goes_with_its_qp)
{
	start_with_window(NATIVE, type_of(_i));
	post_bind(WINDOW + 1, usual, 0);
	qp_destroy(&responder.qp);
	ck_assert_int_eq(region_remove(&regions, KEY_BINDABLE),
	                 type_of(_i) == IBV_MW_TYPE_1 ? EBUSY : 0);
}

static unsigned int waits;

static void count_wait(void)
{
	ck_assert(!is_open(WINDOW + 1));
	waits++;
}

START_TEST(other_threads_are_waited_out_by_the_poller_and_the_remover)
{
	start_with_window(NATIVE, type_of(_i));
	regions.quiesce = count_wait;
	post_bind(WINDOW + 1, usual, 0);
	if (type_of(_i) == IBV_MW_TYPE_2)
		post_invalidate(&responder, IBV_WR_LOCAL_INV, WINDOW + 1);
	post_bind(WINDOW + 2, usual, 0);
	ck_assert_uint_eq(waits, 0);
	cq_quiesce_if_required(&responder.cq, count_wait);
	cq_quiesce_if_required(&responder.cq, count_wait);
	ck_assert_uint_eq(waits, type_of(_i) == IBV_MW_TYPE_1);
	waits = 0;
	window_remove(&regions, WINDOW);
	ck_assert(waits == 1 && !is_open(WINDOW + 2));
	ck_assert_int_eq(region_remove(&regions, KEY_BINDABLE), 0);
}

static void make_unreliable(struct side *side)
{
	make_side(side, 2 * QUEUE_DEPTH, NULL);
	side->qp.config.service = SERVICE_UC;
}

START_TEST(a_uc_qp_drops_what_comes_for_a_dead_window)
{
	make_unreliable(&initiator);
	make_unreliable(&responder);
	start_with_window(NATIVE_INFINIBAND, IBV_MW_TYPE_2);
	post(&responder, IBV_WR_RDMA_WRITE, 0, 0);
	post_bind(WINDOW + 1, usual, 0);
	settle();
	post_recv(&responder, 0, 0);
	post_through(WINDOW + 1, IBV_WR_RDMA_WRITE, START, 1);
	post_invalidate(&initiator, IBV_WR_SEND_WITH_INV, WINDOW + 1);
	post_through(WINDOW + 1, IBV_WR_RDMA_WRITE, START + 1, 1);
	assert_done(&responder, 1, IBV_WC_BIND_MW, IBV_WC_SUCCESS);
	ck_assert(responder.memory[START] != 0 && responder.memory[START + 1] == 0);
	ck_assert(responder.qp.state == QP_RTS && responder.qp.responder.dropped == 1);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_window_opens_its_part_of_a_region_and_no_more, 0,
	                    2 * DIALECTS);
	tcase_add_loop_test(tests, every_access_is_checked, 0, 2);
	tcase_add_test(tests, its_key_is_no_lkey);
	tcase_add_test(tests, no_region_has_a_key_that_a_window_could_have);
	tcase_add_loop_test(tests, a_bad_bind_fails_after_the_work_before_it, 0,
	                    2 * ARRAY_LEN(bad_binds));
	tcase_add_test(tests, type_1_is_bound_anew_and_unbound_by_no_length);
	tcase_add_loop_test(tests, type_2_needs_to_be_unbound_and_a_length, 0, 2);
	tcase_add_loop_test(tests, only_its_qp_invalidates_and_only_by_the_present_key, 0, 2);
	tcase_add_loop_test(tests, a_send_invalidates_type_2_alone, 0, 2 * DIALECTS);
	tcase_add_test(tests, a_peer_cannot_invalidate_a_region_under_a_window);
	tcase_add_loop_test(tests, they_take_effect_and_complete_in_order, 0, DIALECTS);
	tcase_add_test(tests, an_rnr_repeats_none_of_them);
	tcase_add_test(tests, an_rnr_is_not_taken_for_one_about_a_bind);
	tcase_add_loop_test(tests, a_bind_that_waits_outlives_its_window_or_region, 0, 2);
	tcase_add_loop_test(tests, type_2_alone_goes_with_its_qp, 0, 2);
	tcase_add_loop_test(tests, other_threads_are_waited_out_by_the_poller_and_the_remover, 0,
	                    2);
	tcase_add_test(tests, a_uc_qp_drops_what_comes_for_a_dead_window);
}
