/* SPDX-License-Identifier: BSD-2-Clause */
/* rdma_disconnect() does not depend on a peer whose process is stopped. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/pairs.h"

enum {
	RECEIVES = 3,
	FIRST_RECEIVE_ID = 100,
};

/* None of this work can finish without the peer. */
static const struct work {
	size_t count;
	enum ibv_wr_opcode opcodes[3];
} works[] = {
	{ 0, { 0 } },
	{ 3, { IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ } },
	{ 3, { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE } },
	{ 3, { IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE } },
};

/* The peer is a child, which exits once it is disconnected. remote gets its region. */
static pid_t connect_to_stopped_peer(struct ibv_mr *remote)
{
	int ends[2];
	int status;

	start_server(ARGS("timeouts.close=10min", "data.receive_wait=1s"));
	ck_assert_int_eq(pipe(ends), 0);

	const pid_t child = check_fork();
	if (child == 0) {
		dial(NULL);
		post_receive(&client, LEN);
		expect(&client, RDMA_CM_EVENT_ESTABLISHED);
		ck_assert_int_eq(write(ends[1], client.mr, sizeof(*remote)), sizeof(*remote));
		raise(SIGSTOP);
		expect(&client, RDMA_CM_EVENT_DISCONNECTED);
		_exit(0);
	}
	accept_next();
	ck_assert_int_eq(ibv_resize_cq(server.cq, 2 * DEPTH), 0);
	ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	ck_assert_int_eq(read(ends[0], remote, sizeof(*remote)), sizeof(*remote));
	return child;
}

static void expect_flushes_in_order(size_t sends)
{
	uint64_t next_send = 0;
	uint64_t next_receive = FIRST_RECEIVE_ID;

	for (size_t i = 0; i < sends + RECEIVES; i++) {
		const uint64_t id = expect_completion(&server, IBV_WC_WR_FLUSH_ERR).wr_id;
		uint64_t *const next = id < FIRST_RECEIVE_ID ? &next_send : &next_receive;

		ck_assert_uint_eq(id, *next);
		(*next)++;
	}
	ck_assert_int_eq(ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 }), 0);
}

START_TEST(a_disconnect_flushes_all_work_in_order)
{
	const struct work *const work = &works[_i / 2];
	const bool polls_first = _i % 2;
	struct ibv_mr remote;
	const pid_t peer = connect_to_stopped_peer(&remote);

	for (uint64_t i = 0; i < RECEIVES; i++)
		ck_assert_int_eq(try_receive(&server, FIRST_RECEIVE_ID + i, 1), 0);
	for (size_t i = 0; i < work->count; i++) {
		const struct ibv_send_wr wr = { .wr_id = i, .opcode = work->opcodes[i] };

		ck_assert_int_eq(try_post(&server, wr, LEN, &remote), 0);
	}
	ck_assert_int_eq(rdma_disconnect(server.id), 0);
	if (polls_first)
		expect_flushes_in_order(work->count);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	if (!polls_first)
		expect_flushes_in_order(work->count);
	ck_assert_int_eq(state_of(&server), IBV_QPS_ERR);
	kill(peer, SIGCONT);
	expect_child_to_succeed(peer);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_disconnect_flushes_all_work_in_order, 0, 2 * ARRAY_LEN(works));
}
