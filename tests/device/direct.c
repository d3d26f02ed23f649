/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes and Reads that their initiator carries out by itself, and how their target stops that. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/copies.h"
#include "device/freezer.h"
#include "device/pairs.h"
#include "support/output.h"
#include "support/seccomp.h"

enum {
	SIZE = 1 << 20,
	SMALL = 64,
	MARK = 0x5a,
};

static void need_copies(void)
{
	if (!copies_are_possible())
		skip_test("direct access is not possible here");
}

static void begin(enum joining joining, const char *setting)
{
	start_pairs(ARGS(setting));
	join(joining, &client, &(struct plan){ .len = SIZE }, &server,
	     &(struct plan){ .len = SIZE });
}

/* Returns whether it went direct. The pause makes it a lone one. */
static bool access_alone(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
                         const struct ibv_mr *remote)
{
	const unsigned int before = copy_count;

	poll(NULL, 0, 1);
	perform(end, opcode, len, remote);
	return copy_count > before;
}

/* The first asks for the key, and the target has to be asleep. */
static void await_direct(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
                         const struct ibv_mr *remote)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (!access_alone(end, opcode, len, remote))
		require(clock_now_ns() < deadline);
}

static void scribble(uint8_t *memory, size_t len)
{
	static unsigned int seed;

	for (size_t i = 0; i < len; i++)
		memory[i] = (uint8_t)(rand_r(&seed) % UINT8_MAX + 1);
}

START_TEST(each_size_arrives_whole_and_is_counted)
{
	static const uint32_t lens[] = { 1, 7, 16, SMALL, 4097, SIZE };

	need_copies();
	begin(_i, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_READ, 1, server.mr);
	for (const uint32_t *len = lens; len < lens + ARRAY_LEN(lens); len++) {
		scribble(client.memory, *len);
		ck_assert(access_alone(&client, IBV_WR_RDMA_WRITE, *len, server.mr));
		ck_assert_int_eq(memcmp(server.memory, client.memory, SIZE), 0);
		scribble(server.memory, *len);
		ck_assert(access_alone(&client, IBV_WR_RDMA_READ, *len, server.mr));
		ck_assert_int_eq(memcmp(server.memory, client.memory, SIZE), 0);
	}

	const json_t *const qps =
		json_object_get(json_array_get(json_from(CTL("objects", "--json")), 0), "qps");
	for (size_t i = 0; i < 2; i++) {
		ck_assert_int_eq(number_of(json_array_get(qps, i), "bytes_sent") / SIZE, 1);
		ck_assert_int_eq(number_of(json_array_get(qps, i), "bytes_received") / SIZE, 1);
	}
}

START_TEST(a_word_that_the_kernel_would_tear_takes_the_ring)
{
	static const uint32_t lens[] = { 2, 4, SMALL + 4 };

	need_copies();
	begin(BY_HAND, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	for (size_t i = 0; i < ARRAY_LEN(lens); i++)
		ck_assert(!access_alone(&client, IBV_WR_RDMA_WRITE, lens[i], server.mr));
	for (uint32_t len = sizeof(uint16_t); len <= sizeof(uint64_t); len *= 2)
		ck_assert(!access_alone(&client, IBV_WR_RDMA_READ, len, server.mr));
	await_direct(&client, IBV_WR_RDMA_WRITE, sizeof(uint64_t), server.mr);
}

START_TEST(a_word_from_two_pieces_takes_the_ring)
{
	need_copies();
	begin(BY_HAND, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);

	const unsigned int before = copy_count;
	struct ibv_sge half = { (uintptr_t)client.memory, sizeof(uint32_t), client.mr->lkey };
	struct ibv_send_wr wr = { .sg_list = (struct ibv_sge[]){ half, half },
		                  .num_sge = 2,
		                  .opcode = IBV_WR_RDMA_WRITE,
		                  .wr.rdma = { (uintptr_t)server.memory, server.mr->rkey } };
	struct ibv_send_wr *bad;
	poll(NULL, 0, 1);
	ck_assert_int_eq(ibv_post_send(client.qp, &wr, &bad), 0);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_uint_eq(copy_count, before);
}

START_TEST(an_invalidation_is_refused_only_after_anothers_use)
{
	const bool is_used_again = _i;
	struct end newcomer = { 0 };
	struct end its_peer = { 0 };

	need_copies();
	begin(BY_HAND, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	join_plainly(BY_HAND, &newcomer, &its_peer);
	if (is_used_again)
		await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	post_receive(&its_peer, 0);

	const struct ibv_send_wr invalidation = { .opcode = IBV_WR_SEND_WITH_INV,
		                                  .invalidate_rkey = server.mr->rkey };
	ck_assert_int_eq(try_post(&newcomer, invalidation, 0, NULL), 0);
	expect_completion(&newcomer, is_used_again ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
}

START_TEST(a_stream_of_large_requests_stays_direct)
{
	need_copies();
	begin(_i, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SIZE, server.mr);
	scribble(client.memory, SIZE);

	const unsigned int before = copy_count;
	for (int i = 0; i < DEPTH; i++)
		post_send(&client, IBV_WR_RDMA_WRITE, SIZE, server.mr);
	ck_assert_uint_eq(copy_count - before, DEPTH);
	for (int i = 0; i < DEPTH; i++)
		expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(memcmp(server.memory, client.memory, SIZE), 0);
}

/* Posts a word, which takes the ring, and then large Writes over it, each from another place. */
static void post_run_behind_word(uint32_t words_key)
{
	struct ibv_send_wr wrs[DEPTH];
	struct ibv_sge sges[DEPTH];
	struct ibv_send_wr *bad;

	scribble(client.memory, SIZE);
	for (size_t i = 0; i < DEPTH; i++) {
		sges[i] = (struct ibv_sge){ (uintptr_t)client.memory + i,
			                    i == 0 ? sizeof(uint32_t) : SIZE / 2, client.mr->lkey };
		wrs[i] = (struct ibv_send_wr){
			.next = i + 1 < DEPTH ? &wrs[i + 1] : NULL,
			.sg_list = &sges[i],
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = IBV_SEND_SIGNALED,
			.wr.rdma = { (uintptr_t)server.memory,
			             i == 0 ? words_key : server.mr->rkey },
		};
	}
	ck_assert_int_eq(ibv_post_send(client.qp, wrs, &bad), 0);
}

START_TEST(a_long_run_leaves_the_ring_and_keeps_its_order)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	unsigned int copies = 0;

	need_copies();
	begin(_i, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	while (copies == 0) {
		const unsigned int before = copy_count;

		require(clock_now_ns() < deadline);
		post_run_behind_word(server.mr->rkey);
		for (int i = 0; i < DEPTH; i++)
			expect_completion(&client, IBV_WC_SUCCESS);
		copies = copy_count - before;
		pass_message(&client, &server, 0);
		ck_assert_int_eq(memcmp(server.memory, client.memory + DEPTH - 1, SIZE / 2), 0);
	}
}

START_TEST(no_run_lands_behind_a_request_that_is_refused)
{
	need_copies();
	begin(_i, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	memset(server.memory, 0, SIZE);
	ck_assert_int_eq(try_receive(&client, 0, 0), 0);
	post_run_behind_word(~server.mr->rkey);
	for (int i = 0; i <= DEPTH; i++)
		next_completion(&client);
	ck_assert_uint_eq(server.memory[0] | server.memory[SIZE / 2 - 1], 0);
}

START_TEST(a_grant_has_the_regions_bounds_and_rights)
{
	need_copies();
	begin(BY_HAND, "loopback.direct=yes");

	struct ibv_mr *const readable =
		ibv_reg_mr(domain, server.memory, SMALL, IBV_ACCESS_REMOTE_READ);
	await_direct(&client, IBV_WR_RDMA_READ, SMALL, readable);
	server.memory[SMALL] = client.memory[0] = MARK;
	poll(NULL, 0, 1);
	post_send(&client, _i ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, _i ? 1 : SMALL + 1, readable);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	ck_assert_uint_eq(server.memory[0] | client.memory[SMALL], 0);
}

START_TEST(nothing_overtakes_a_send_that_waits)
{
	need_copies();
	start_pairs(ARGS("data.receive_wait=10min"));
	join(_i, &client, &(struct plan){ .rnr_retry = RNR_FOR_EVER }, &server,
	     &(struct plan){ 0 });
	await_direct(&client, IBV_WR_RDMA_WRITE, 1, server.mr);

	const unsigned int before = copy_count;
	post_send(&client, IBV_WR_SEND, 0, NULL);
	client.memory[0] = MARK;
	for (int i = 0; i < DEPTH / 2; i++) {
		poll(NULL, 0, 2);
		post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	}
	ck_assert_uint_eq(copy_count, before);
	ck_assert_uint_eq(server.memory[0], 0);
}

static void deregister(void)
{
	ck_assert_int_eq(ibv_dereg_mr(server.mr), 0);
}

static void take_rights_away(void)
{
	ck_assert_int_eq(ibv_rereg_mr(server.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
	                              IBV_ACCESS_LOCAL_WRITE),
	                 0);
}

static void fail_qp(void)
{
	change_state(&server, IBV_QPS_ERR);
}

static void destroy_qp(void)
{
	ck_assert_int_eq(ibv_destroy_qp(server.qp), 0);
}

static void fail_by_own_work(void)
{
	post_send(&server, IBV_WR_SEND, 2 * LEN, NULL);
	expect_completion(&server, IBV_WC_LOC_PROT_ERR);
}

static void (*const revocations[])(void) = { deregister, take_rights_away, fail_qp, destroy_qp,
	                                     fail_by_own_work };

static void stop_process(const struct iovec *pieces)
{
	before_copy = NULL;
	raise(SIGSTOP);
}

/* Connects a child, which goes on with that function once its Writes to the server go direct. */
static pid_t fork_initiator(void (*go_on)(const struct ibv_mr *remote))
{
	struct ibv_mr remote;
	int ends[2];

	start_server(ARGS("loopback.direct=yes"));
	ck_assert_int_eq(pipe(ends), 0);

	const pid_t child = check_fork();
	if (child == 0) {
		dial(NULL);
		expect(&client, RDMA_CM_EVENT_ESTABLISHED);
		require(read(ends[0], &remote, sizeof(remote)) == sizeof(remote));
		await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, &remote);
		go_on(&remote);
		_exit(0);
	}
	accept_next();
	ck_assert_int_eq(write(ends[1], server.mr, sizeof(*server.mr)), sizeof(*server.mr));
	return child;
}

/* It has checked the key, and is stopped on the brink of the system call. */
static void stop_in_a_write(const struct ibv_mr *remote)
{
	memset(client.memory, MARK, SMALL);
	before_copy = stop_process;
	poll(NULL, 0, 1);
	post_send(&client, IBV_WR_RDMA_WRITE, SMALL, remote);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
}

START_TEST(nothing_lands_after_a_revocation_though_the_initiator_is_stopped_on_the_brink)
{
	int status;

	need_copies();

	const pid_t child = fork_initiator(stop_in_a_write);
	ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	revocations[_i]();
	kill(child, SIGCONT);
	expect_child_to_succeed(child);
	ck_assert_ptr_null(memchr(server.memory, MARK, SMALL));
}

static _Noreturn void keep_writing(const struct ibv_mr *remote)
{
	for (;;) {
		client.memory[0]++;
		perform(&client, IBV_WR_RDMA_WRITE, SIZE, remote);
	}
}

/* It is nearly always in a copy, so it freezes on its way out of one. */
START_TEST(a_frozen_initiator_holds_up_no_deregistration)
{
	need_copies();
	freezer_open();

	const pid_t child = fork_initiator(keep_writing);
	while (*(volatile uint8_t *)server.memory < MARK)
		poll(NULL, 0, 1);

	const bool freezes = freezer_freeze(child);
	if (freezes)
		deregister();
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	freezer_close();
	if (!freezes)
		skip_test("it cannot freeze a process");
}

static int gate[2];
static atomic_bool is_on_the_brink;

static void sleep_at_gate(const struct iovec *pieces)
{
	before_copy = NULL;
	is_on_the_brink = true;
	require(read(gate[0], &(char){ 0 }, 1) == 1);
}

static void *write_once(void *remote)
{
	poll(NULL, 0, 1);
	post_send(&client, IBV_WR_RDMA_WRITE, SMALL, remote);
	return NULL;
}

/* As in a signal handler. ibv_dereg_mr() would wait for an engine of its own process, so not that.
 */
START_TEST(or_asleep_there)
{
	pthread_t thread;

	need_copies();
	begin(BY_HAND, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	ck_assert_int_eq(pipe(gate), 0);
	memset(client.memory, MARK, SMALL);
	before_copy = sleep_at_gate;
	pthread_create(&thread, NULL, write_once, server.mr);
	while (!is_on_the_brink)
		poll(NULL, 0, 1);
	ck_assert_int_eq(ibv_modify_qp(server.qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_ACCESS_FLAGS),
	                 0);
	ck_assert_int_eq(write(gate[1], "", 1), 1);
	pthread_join(thread, NULL);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	ck_assert_ptr_null(memchr(server.memory, MARK, SMALL));
}

START_TEST(nor_after_an_invalidation)
{
	need_copies();
	begin(BY_HAND, "loopback.direct=yes");

	struct ibv_mr *const once = ibv_reg_mr(domain, server.memory, SMALL, ALL_ACCESS);
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, once);
	require(try_receive(&server, 0, 0) == 0);
	require(try_post(&client,
	                 (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV,
	                                       .invalidate_rkey = once->rkey },
	                 0, NULL) == 0);
	expect_completion(&client, IBV_WC_SUCCESS);
	client.memory[0] = MARK;
	write_once(once);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	ck_assert_uint_eq(server.memory[0], 0);
}

static void lose_guard(const struct iovec *pieces)
{
	munmap(pieces[0].iov_base, 1);
}

static void expect_nothing_landed(void)
{
	require(!memchr(server.memory, MARK, SMALL));
	is_on_the_brink = true;
}

/* So it is after an exec, and for another process with the target's pid. */
START_TEST(nor_in_a_process_without_the_guard)
{
	need_copies();
	begin(BY_HAND, "loopback.direct=yes");
	await_direct(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr);
	memset(client.memory, MARK, SMALL);
	before_copy = lose_guard;
	after_copy = expect_nothing_landed;
	ck_assert(!access_alone(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr));
	ck_assert(is_on_the_brink);
}

enum obstacle {
	SETTING,
	TAP,
	NO_WRITEV,
	NO_READV,
	OBSTACLE_COUNT,
};

START_TEST(the_ring_does_it_all_where_direct_access_is_ruled_out)
{
	if (_i == TAP)
		listen_to_explanations();
	if (_i >= NO_WRITEV)
		take_away(_i == NO_WRITEV ? SYS_process_vm_writev : SYS_process_vm_readv, ALWAYS,
		          EPERM);
	begin(BY_HAND, _i == SETTING ? "loopback.direct=no" : "loopback.direct=yes");
	for (int round = 0; round < 20; round++) {
		scribble(client.memory, SMALL);
		ck_assert(!access_alone(&client, IBV_WR_RDMA_WRITE, SMALL, server.mr));
		ck_assert_mem_eq(server.memory, client.memory, SMALL);
	}
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, each_size_arrives_whole_and_is_counted, 0, JOININGS);
	tcase_add_test(tests, a_word_that_the_kernel_would_tear_takes_the_ring);
	tcase_add_loop_test(tests, a_stream_of_large_requests_stays_direct, 0, JOININGS);
	tcase_add_loop_test(tests, a_long_run_leaves_the_ring_and_keeps_its_order, 0, JOININGS);
	tcase_add_loop_test(tests, no_run_lands_behind_a_request_that_is_refused, 0, JOININGS);
	tcase_add_loop_test(tests, a_grant_has_the_regions_bounds_and_rights, 0, 2);
	tcase_add_loop_test(tests, nothing_overtakes_a_send_that_waits, 0, JOININGS);
	add_table_test(
		tests,
		nothing_lands_after_a_revocation_though_the_initiator_is_stopped_on_the_brink,
		revocations);
	tcase_add_loop_test(tests, a_frozen_initiator_holds_up_no_deregistration, 0, 3);
	tcase_add_test(tests, or_asleep_there);
	tcase_add_loop_test(tests, an_invalidation_is_refused_only_after_anothers_use, 0, 2);
	tcase_add_test(tests, a_word_from_two_pieces_takes_the_ring);
	tcase_add_test(tests, nor_after_an_invalidation);
	tcase_add_test(tests, nor_in_a_process_without_the_guard);
	tcase_add_loop_test(tests, the_ring_does_it_all_where_direct_access_is_ruled_out, 0,
	                    OBSTACLE_COUNT);
}
