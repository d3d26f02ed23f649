/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory windows, which the server binds and the client uses. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/pairs.h"

enum {
	TYPES = 2,
	SPAN = 1024,
	BINDABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
	REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	ROUNDS = 600, /* so that the tag goes round */
	RACING_ROUNDS = 50000,
};

static struct ibv_mr *region; /* of one page, which gives peers no right by itself */
static uint8_t *page;
static struct ibv_mw *window;

static void make_window(enum ibv_mw_type type)
{
	const size_t len = (size_t)getpagesize();

	page = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	region = ibv_reg_mr(domain, page, len, BINDABLE);
	window = ibv_alloc_mw(domain, type);
	require(region && window && window->type == type && window->pd == domain);
}

/* A loop over JOININGS stays with type 1. */
static void start_case(int i)
{
	start_pairs(DEFAULTS);
	join_plainly(i % JOININGS, &client, &server);
	make_window(i / JOININGS ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1);
	memset(client.memory, 'c', SPAN);
}

static struct ibv_mw_bind_info span_with(unsigned int access)
{
	return (struct ibv_mw_bind_info){ region, (uintptr_t)page, SPAN, access };
}

/* It leaves the new key in the window for either type. */
static void post_bind(const struct end *end, struct ibv_mw_bind_info info)
{
	const uint32_t key = ibv_inc_rkey(window->rkey);
	const struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW,
		                        .bind_mw = { window, key, info } };

	if (window->type == IBV_MW_TYPE_1) {
		require(ibv_bind_mw(end->qp, window, &(struct ibv_mw_bind){ .bind_info = info }) ==
		        0);
		require(window->rkey == key);
	} else {
		require(try_post(end, wr, 0, NULL) == 0);
		window->rkey = key;
	}
}

static void require_done(const struct end *end, enum ibv_wc_opcode opcode)
{
	const struct ibv_wc wc = next_completion(end);

	require(wc.status == IBV_WC_SUCCESS && wc.opcode == opcode);
}

/* Returns what a peer needs in order to use it. */
static struct ibv_mr bind_on(const struct end *end, unsigned int access)
{
	post_bind(end, span_with(access));
	require_done(end, IBV_WC_BIND_MW);
	return (struct ibv_mr){ .addr = access & IBV_ACCESS_ZERO_BASED ? NULL : page,
		                .rkey = window->rkey };
}

static void post_invalidate(const struct end *end, enum ibv_wr_opcode opcode)
{
	const struct ibv_send_wr wr = { .opcode = opcode, .invalidate_rkey = window->rkey };

	require(try_post(end, wr, 0, NULL) == 0);
}

/* Under iWARP's rules a Write has completed by the time that it is refused. */
static void expect_write_to_be_refused(const struct end *from, const struct end *to,
                                       const struct ibv_mr *target)
{
	page[0] = 0;
	post_send(from, IBV_WR_RDMA_WRITE, SPAN, target);
	expect_completion(from, from->id ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	expect_async(domain->context, IBV_EVENT_QP_ACCESS_ERR, to->qp);
	ck_assert_uint_eq(page[0], 0);
}

START_TEST(a_peer_writes_reads_and_adds_through_a_window)
{
	start_case(_i % (JOININGS * TYPES));

	const struct ibv_mr target =
		bind_on(&server, REMOTE | (_i < JOININGS * TYPES ? 0 : IBV_ACCESS_ZERO_BASED));
	perform(&client, IBV_WR_RDMA_WRITE, SPAN, &target);
	require(try_post(&client,
	                 (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                                       .wr.atomic.compare_add = 1 },
	                 sizeof(uint64_t), &target) == 0);
	require_done(&client, IBV_WC_FETCH_ADD);
	ck_assert_uint_eq(*(uint64_t *)page, *(uint64_t *)client.memory + 1);
	perform(&client, IBV_WR_RDMA_READ, SPAN, &target);
	ck_assert(page[SPAN - 1] == 'c' && memcmp(page, client.memory, SPAN) == 0);
	post_send(&client, IBV_WR_RDMA_READ, SPAN + 1, &target);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
}

START_TEST(a_window_that_is_taken_away_lets_nothing_in)
{
	start_case(_i);

	const struct ibv_mr target = bind_on(&server, REMOTE);
	ck_assert_int_eq(ibv_dereg_mr(region), EBUSY);
	ck_assert_int_eq(ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
	                 IBV_REREG_MR_ERR_INPUT);
	ck_assert_int_eq(errno, EBUSY);
	perform(&client, IBV_WR_RDMA_READ, 1, &target);
	if (window->type == IBV_MW_TYPE_1)
		post_bind(&server, (struct ibv_mw_bind_info){ 0 });
	else
		post_invalidate(&server, IBV_WR_LOCAL_INV);
	expect_completion(&server, IBV_WC_SUCCESS);
	client.memory[0] = 'c';
	expect_write_to_be_refused(&client, &server, &target);
	ck_assert_int_eq(ibv_dereg_mr(region), 0);
}

START_TEST(nor_does_one_that_is_deallocated)
{
	start_case(_i);

	const struct ibv_mr target = bind_on(&server, REMOTE);
	ck_assert_int_eq(ibv_dealloc_mw(window), 0);
	expect_write_to_be_refused(&client, &server, &target);
	ck_assert_int_eq(ibv_dereg_mr(region), 0);
}

/* As a storage protocol does it. The Send behind the bind may find no receive at first. */
START_TEST(a_key_is_lent_for_each_request_and_comes_back_with_the_answer)
{
	start_pairs(DEFAULTS);
	join(_i, &client, &(struct plan){ .rnr_retry = RNR_FOR_EVER }, &server,
	     &(struct plan){ .rnr_retry = RNR_FOR_EVER });
	make_window(IBV_MW_TYPE_2);
	for (unsigned int round = 1; round <= ROUNDS; round++) {
		require(try_receive(&server, 0, 0) == 0);
		post_bind(&server, span_with(IBV_ACCESS_REMOTE_WRITE));
		require(try_post(&server, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 0, NULL) ==
		        0);
		require(try_receive(&client, 0, 0) == 0);
		require_done(&client, IBV_WC_RECV);
		require_done(&server, IBV_WC_BIND_MW);
		require_done(&server, IBV_WC_SEND);
		client.memory[0] = (uint8_t)round;
		perform(&client, IBV_WR_RDMA_WRITE, 1,
		        &(struct ibv_mr){ .addr = page, .rkey = window->rkey });
		post_invalidate(&client, IBV_WR_SEND_WITH_INV);
		require_done(&client, IBV_WC_SEND);

		const struct ibv_wc wc = next_completion(&server);
		require(wc.status == IBV_WC_SUCCESS && wc.wc_flags == IBV_WC_WITH_INV);
		require(wc.invalidated_rkey == window->rkey && page[0] == (uint8_t)round);
	}
	ck_assert_int_eq(ibv_dereg_mr(region), 0);
}

START_TEST(type_1_serves_the_domain_and_type_2_its_qp)
{
	struct end other = { 0 };

	start_case(_i);
	join_to_itself(&other, &(struct plan){ 0 });

	const struct ibv_mr target = bind_on(&other, REMOTE);
	post_send(&client, IBV_WR_RDMA_READ, 1, &target);
	expect_completion(&client,
	                  window->type == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(ibv_destroy_qp(other.qp), 0);
	ck_assert_int_eq(ibv_dereg_mr(region), window->type == IBV_MW_TYPE_1 ? EBUSY : 0);
}

START_TEST(a_bad_bind_fails_the_qp)
{
	start_case(_i);
	post_bind(&server,
	          (struct ibv_mw_bind_info){ server.mr, (uintptr_t)server.memory, SPAN, REMOTE });
	expect_completion(&server, IBV_WC_MW_BIND_ERR);
	ck_assert_int_eq(state_of(&server), IBV_QPS_ERR);
	if (client.id)
		expect(&client, RDMA_CM_EVENT_DISCONNECTED);
}

START_TEST(a_bind_needs_no_peer_and_raises_its_event)
{
	start_pairs(DEFAULTS);
	make_qp(&client, &(struct plan){ 0 });
	make_qp(&server, &(struct plan){ 0 });
	make_window(IBV_MW_TYPE_2);
	aim(&server, client.qp->qp_num, 0);
	ibv_req_notify_cq(server.cq, false);
	post_bind(&server, span_with(REMOTE));
	ck_assert(becomes_readable(server.channel->fd, PATIENCE_MS));
	require_done(&server, IBV_WC_BIND_MW);
	if (_i) {
		post_bind(&server, span_with(REMOTE));
		expect_completion(&server, IBV_WC_MW_BIND_ERR);
	}
	aim(&client, server.qp->qp_num, 1);
	post_send(&client, IBV_WR_RDMA_READ, 1,
	          &(struct ibv_mr){ .addr = page, .rkey = window->rkey });
	expect_completion(&client, _i ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

START_TEST(built_work_binds_and_invalidates_all_together_or_not_at_all)
{
	start_case(JOININGS + _i);

	struct ibv_qp_ex *const qp = ibv_qp_to_qp_ex(server.qp);
	const struct ibv_mw_bind_info info = span_with(REMOTE);
	const uint32_t first = ibv_inc_rkey(window->rkey);
	const uint32_t second = ibv_inc_rkey(first);
	ibv_wr_start(qp);
	ibv_wr_bind_mw(qp, window, first, &info);
	ibv_wr_atomic_write(qp, client.mr->rkey, 1, page);
	ck_assert_int_eq(ibv_wr_complete(qp), EINVAL);
	ibv_wr_start(qp);
	ibv_wr_bind_mw(qp, window, first, &info);
	ibv_wr_rdma_write(qp, client.mr->rkey, (uintptr_t)client.memory);
	ibv_wr_local_inv(qp, first);
	ibv_wr_bind_mw(qp, window, second, &info);
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
	require_done(&server, IBV_WC_BIND_MW);
	require_done(&server, IBV_WC_RDMA_WRITE);
	require_done(&server, IBV_WC_LOCAL_INV);
	require_done(&server, IBV_WC_BIND_MW);
	perform(&client, IBV_WR_RDMA_READ, 1, &(struct ibv_mr){ .addr = page, .rkey = second });
}

START_TEST(a_window_has_one_of_two_types_and_keeps_its_domain)
{
	struct ibv_pd *const pd = open_domain();

	ck_assert(!ibv_alloc_mw(pd, IBV_MW_TYPE_2 + 1) && errno == EINVAL);
	window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);
	ck_assert_int_eq(ibv_dealloc_mw(window), 0);
	ck_assert_int_eq(ibv_dealloc_pd(pd), 0);
}

/* A Write that is caught in a page fault, after its key has been checked. */

static atomic_bool is_caught;
static atomic_bool may_land;
static _Atomic pid_t withdrawer;
static atomic_bool is_withdrawn;

static void hold_up(int number)
{
	is_caught = true;
	while (!may_land)
		poll(NULL, 0, 1);
	mprotect(page, SPAN, PROT_READ | PROT_WRITE);
}

/* It takes the completion of a rebind if it has an end, and else deallocates. */
static void *withdraw(void *end)
{
	withdrawer = gettid();
	if (end)
		require_done(end, IBV_WC_BIND_MW);
	else
		require(ibv_dealloc_mw(window) == 0);
	is_withdrawn = true;
	return NULL;
}

static bool sleeps(pid_t thread)
{
	char text[BUFSIZ] = "";

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);

	const int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;

	const bool has_read = read(fd, text, sizeof(text) - 1) > 0;
	close(fd);
	return has_read && strstr(text, ") S ");
}

START_TEST(a_write_that_another_thread_has_begun_lands_before_the_window_is_gone)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	const bool rebinds = _i / JOININGS;
	struct end other = { 0 };
	pthread_t thread;

	start_case(_i % JOININGS);
	join_to_itself(&other, &(struct plan){ 0 });

	const struct ibv_mr target = bind_on(&other, REMOTE);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = hold_up }, NULL);
	require(mprotect(page, SPAN, PROT_NONE) == 0);
	ibv_req_notify_cq(server.cq, false); /* we are going to sleep */
	post_send(&client, IBV_WR_RDMA_WRITE, SPAN, &target);
	for (; !is_caught; poll(NULL, 0, 1))
		require(clock_now_ns() < deadline);
	if (rebinds)
		post_bind(&other, span_with(0));
	require(pthread_create(&thread, NULL, withdraw, rebinds ? &other : NULL) == 0);
	for (; !is_withdrawn && !sleeps(withdrawer); poll(NULL, 0, 1))
		require(clock_now_ns() < deadline);
	ck_assert(!is_withdrawn);
	may_land = true;
	pthread_join(thread, NULL);
	ck_assert_mem_eq(page, client.memory, SPAN);
}

/* Each keeps a copy of the window, since a bind writes to that. */
static void *rebind_often(void *end)
{
	struct ibv_mw copy = *window;

	for (unsigned int round = 0; round < RACING_ROUNDS; round++) {
		struct ibv_mw_bind bind = { .bind_info = span_with(REMOTE) };

		require(ibv_bind_mw(((struct end *)end)->qp, &copy, &bind) == 0);
		require_done(end, IBV_WC_BIND_MW);
	}
	return NULL;
}

START_TEST(two_threads_that_bind_one_window_leave_one_hold_on_the_region)
{
	pthread_t thread;

	start_case(BY_HAND);
	require(pthread_create(&thread, NULL, rebind_often, &client) == 0);
	rebind_often(&server);
	pthread_join(thread, NULL);
	ck_assert_int_eq(ibv_dereg_mr(region), EBUSY);
	ck_assert_int_eq(ibv_dealloc_mw(window), 0);
	ck_assert_int_eq(ibv_dereg_mr(region), 0);
}

void add_tests(TCase *tests)
{
	const int cases = JOININGS * TYPES;

	use_device(tests);
	tcase_add_loop_test(tests, a_peer_writes_reads_and_adds_through_a_window, 0, 2 * cases);
	tcase_add_loop_test(tests, a_window_that_is_taken_away_lets_nothing_in, 0, cases);
	tcase_add_loop_test(tests, nor_does_one_that_is_deallocated, 0, cases);
	tcase_add_loop_test(tests, a_key_is_lent_for_each_request_and_comes_back_with_the_answer, 0,
	                    JOININGS);
	tcase_add_loop_test(tests, type_1_serves_the_domain_and_type_2_its_qp, 0, cases);
	tcase_add_loop_test(tests, a_bad_bind_fails_the_qp, 0, cases);
	tcase_add_loop_test(tests, a_bind_needs_no_peer_and_raises_its_event, false, true + 1);
	tcase_add_loop_test(tests, built_work_binds_and_invalidates_all_together_or_not_at_all, 0,
	                    JOININGS);
	tcase_add_test(tests, a_window_has_one_of_two_types_and_keeps_its_domain);
	tcase_add_loop_test(tests,
	                    a_write_that_another_thread_has_begun_lands_before_the_window_is_gone,
	                    0, 2 * JOININGS);
	tcase_add_test(tests, two_threads_that_bind_one_window_leave_one_hold_on_the_region);
}
