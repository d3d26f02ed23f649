/* SPDX-License-Identifier: BSD-2-Clause */
/* QPs that are connected with ibv_modify_qp() alone, and complete as on InfiniBand. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/device.h"

enum {
	SHORT_TIMEOUT = 1,
	NOBODY = 65534,
};

START_TEST(a_write_has_landed_when_it_completes)
{
	connect_pair_by_hand(DEFAULTS);
	for (unsigned int round = 0; round < 3; round++) {
		fill(client.memory, round);
		post_send(&client, IBV_WR_RDMA_WRITE, LEN, server.mr);
		expect_completion(&client, IBV_WC_SUCCESS);
		ck_assert_uint_eq(server.memory[LEN - 1], client.memory[LEN - 1]);
		ck_assert(memcmp(server.memory, client.memory, LEN) == 0);
	}
}

enum mishap {
	BAD_KEY,
	NO_RIGHT_ON_THE_QP,
	RECEIVE_TOO_SHORT,
	RECEIVE_WITH_BAD_KEY,
	NO_RECEIVE,
	PEER_IN_ERROR,
	PEER_RESET,
	PEER_DESTROYED,
};

static const struct {
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
} mishaps[] = {
	[BAD_KEY] = { IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR },
	[NO_RIGHT_ON_THE_QP] = { IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR },
	[RECEIVE_TOO_SHORT] = { IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR },
	[RECEIVE_WITH_BAD_KEY] = { IBV_WR_SEND, IBV_WC_REM_OP_ERR },
	[NO_RECEIVE] = { IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR },
	[PEER_IN_ERROR] = { IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR },
	[PEER_RESET] = { IBV_WR_RDMA_READ, IBV_WC_RETRY_EXC_ERR },
	[PEER_DESTROYED] = { IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR },
};

static void arrange(enum mishap mishap)
{
	if (mishap == BAD_KEY)
		server.mr->rkey++;
	if (mishap == NO_RIGHT_ON_THE_QP)
		ibv_modify_qp(server.qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_ACCESS_FLAGS);
	if (mishap == RECEIVE_WITH_BAD_KEY)
		server.mr->lkey++;
	if (mishap == RECEIVE_TOO_SHORT || mishap == RECEIVE_WITH_BAD_KEY)
		post_receive(&server, mishap == RECEIVE_TOO_SHORT ? 1 : 2);
	if (mishap == PEER_IN_ERROR || mishap == PEER_RESET)
		change_state(&server, mishap == PEER_RESET ? IBV_QPS_RESET : IBV_QPS_ERR);
	if (mishap == PEER_DESTROYED)
		ibv_destroy_qp(server.qp);
}

START_TEST(the_initiator_learns_what_went_wrong)
{
	connect_pair_by_hand(ARGS("data.receive_wait=20ms"));
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	arrange(_i);
	post_send(&client, mishaps[_i].opcode, 2, server.mr);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, server.mr);
	expect_completion(&client, mishaps[_i].status);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	ck_assert_int_eq(state_of(&client), IBV_QPS_ERR);
}

START_TEST(a_peer_that_goes_flushes_nothing_by_itself)
{
	connect_pair_by_hand(DEFAULTS);
	post_receive(&client, 1);
	post_receive(&client, 1);
	post_send(&server, IBV_WR_SEND, 1, NULL);
	expect_completion(&server, IBV_WC_SUCCESS);
	ibv_destroy_qp(server.qp);
	await_id_count(0);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(state_of(&client), IBV_QPS_RTS);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
}

/* Forks a peer, as this user or another. In both processes it is aimed at the other on return. */
static pid_t fork_peer(uid_t uid, uint8_t timeout)
{
	int ends[2];
	uint32_t peer_qp_num;

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	const pid_t child = check_fork();
	const struct end *const end = child ? &client : &server;
	if (child == 0 && setuid(uid) != 0)
		_exit(1);
	equip_by_hand(child ? &client : &server, open_domain(), NULL);
	ck_assert_int_eq(write(ends[!child], &end->qp->qp_num, 4), 4);
	ck_assert_int_eq(read(ends[!child], &peer_qp_num, 4), 4);
	ck_assert_uint_ne(peer_qp_num, end->qp->qp_num);
	aim(end, peer_qp_num, timeout);
	return child;
}

START_TEST(a_peer_may_exit_on_the_last_message)
{
	struct ibv_wc wc;

	daemon_start(DEFAULTS);
	for (int round = 0; round < 60; round++) {
		const pid_t child = fork_peer(getuid(), 0);

		if (child == 0) {
			post_receive(&server, 1);
			while (ibv_poll_cq(server.cq, 1, &wc) == 0)
				continue;
			_exit(0);
		}
		post_send(&client, IBV_WR_SEND, 1, NULL);
		expect_completion(&client, IBV_WC_SUCCESS);
		waitpid(child, NULL, 0);
		ibv_dereg_mr(client.mr);
		free(client.memory);
	}
}

enum farewell {
	FAREWELL_KILLED,
	FAREWELL_STOPS,
	FAREWELL_SLEEPS,
	FAREWELL_DESTROYS,
	FAREWELLS,
};

enum {
	ANSWERS = 500, /* enough for its polls to take over, and for its ACKs to wait for answers */
};

static void spin_for_receive(const struct end *end)
{
	struct ibv_wc wc;

	do {
		while (ibv_poll_cq(end->cq, 1, &wc) == 0)
			continue;
		require(wc.status == IBV_WC_SUCCESS);
	} while (wc.opcode != IBV_WC_RECV);
}

static _Noreturn void answer_all_but_the_last(enum farewell farewell)
{
	post_receive(&server, 1);
	for (int i = 0; i < ANSWERS; i++) {
		spin_for_receive(&server);
		post_receive(&server, 1);
		post_send(&server, IBV_WR_SEND, 1, NULL);
	}
	spin_for_receive(&server);
	if (farewell == FAREWELL_KILLED || farewell == FAREWELL_STOPS)
		raise(farewell == FAREWELL_KILLED ? SIGKILL : SIGSTOP);
	if (farewell == FAREWELL_DESTROYS)
		ibv_destroy_qp(server.qp);
	for (;;)
		pause();
}

START_TEST(a_message_is_acknowledged_though_the_usual_answer_never_comes)
{
	daemon_start(ARGS("data.receive_wait=10min"));

	const pid_t child = fork_peer(getuid(), 0);
	if (child == 0)
		answer_all_but_the_last(_i);
	for (int i = 0; i < ANSWERS; i++) {
		post_receive(&client, 1);
		post_send(&client, IBV_WR_SEND, 1, NULL);
		spin_for_receive(&client);
	}
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&client, IBV_WC_SUCCESS);
	kill(child, SIGKILL);
}

START_TEST(a_send_that_a_killed_peer_never_took_has_failed)
{
	daemon_start(ARGS("data.receive_wait=10min"));

	const pid_t child = fork_peer(getuid(), 0);
	if (child == 0)
		pause();
	post_send(&client, IBV_WR_RDMA_WRITE, 0, client.mr);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&client, IBV_WC_SUCCESS);
	kill(child, SIGKILL);
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
}

START_TEST(another_user_s_qp_is_no_peer)
{
	if (geteuid() != 0)
		skip_test("a second user needs root");
	daemon_start(DEFAULTS);
	chmod(rig_path("."), S_IRWXU | S_IXGRP | S_IXOTH);

	const pid_t child = fork_peer(NOBODY, SHORT_TIMEOUT);
	if (child == 0)
		pause();
	listen_to_explanations();
	post_send(&client, IBV_WR_RDMA_WRITE, 0, client.mr);
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
	await_explanation("other_user");
	kill(child, SIGKILL);
}

START_TEST(a_waiting_send_does_not_hold_up_our_own_work)
{
	connect_pair_by_hand(ARGS("data.receive_wait=10min"));
	post_send(&server, IBV_WR_SEND, _i ? LEN : 1, NULL);
	post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	ck_assert_int_eq(expect_completion(&client, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	ck_assert_int_eq(expect_completion(&client, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
	ck_assert_int_eq(expect_completion(&server, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	post_receive(&client, LEN);
	ck_assert_int_eq(expect_completion(&server, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	ck_assert_int_eq(expect_completion(&server, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
}

START_TEST(a_qp_can_be_its_own_peer)
{
	daemon_start(DEFAULTS);
	equip_by_hand(&client, open_domain(), NULL);
	aim(&client, client.qp->qp_num, 0);
	fill(client.memory, 1);

	struct ibv_mr upper = *client.mr;
	upper.addr = client.memory + LEN / 2;
	post_send(&client, IBV_WR_RDMA_READ, LEN / 2, &upper);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert(memcmp(client.memory, upper.addr, LEN / 2) == 0);
}

START_TEST(a_reset_clears_a_qp_for_a_new_start)
{
	connect_pair_by_hand(DEFAULTS);
	post_receive(&server, 1);
	change_state(&server, IBV_QPS_ERR);
	for (int i = 0; i < 2; i++)
		change_state(i ? &client : &server, IBV_QPS_RESET);
	ck_assert_int_eq(ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 }), 0);
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ 0 }, 0, NULL), EINVAL);
	aim_at_each_other(&client, &server);
	post_send(&server, IBV_WR_RDMA_READ, 1, client.mr);
	expect_completion(&server, IBV_WC_SUCCESS);
}

START_TEST(a_send_queue_drains_and_goes_on)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = true };

	connect_pair_by_hand(DEFAULTS);
	post_send(&client, IBV_WR_RDMA_WRITE, LEN, server.mr);
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY),
	                 0);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_async(client.qp->context, IBV_EVENT_SQ_DRAINED, client.qp);
	ck_assert_int_eq(ibv_poll_cq(client.cq, 2, (struct ibv_wc[2]){ 0 }), 1);
	change_state(&client, IBV_QPS_RTS);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static int go_to(enum ibv_qp_state state, int mask)
{
	return ibv_modify_qp(client.qp,
	                     &(struct ibv_qp_attr){ .qp_state = state, .dest_qp_num = 1 }, mask);
}

START_TEST(what_infiniband_refuses_is_refused)
{
	daemon_start(DEFAULTS);
	equip_by_hand(&client, open_domain(), NULL);
	change_state(&client, IBV_QPS_RTS); /* as librdmacm may, but nothing has claimed it */
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ 0 }, 0, NULL), EINVAL);
	change_state(&client, IBV_QPS_RESET);
	ck_assert_int_eq(go_to(IBV_QPS_RTS, TO_RTS), EINVAL);
	ck_assert_int_eq(go_to(IBV_QPS_RTR, TO_RTR), EINVAL);
	change_state(&client, IBV_QPS_INIT);
	ck_assert_int_eq(go_to(IBV_QPS_RTR, TO_RTR & ~IBV_QP_RQ_PSN), EINVAL);
	ck_assert_int_eq(go_to(IBV_QPS_RTR, TO_RTR), 0);
	ck_assert_int_eq(go_to(IBV_QPS_RTS, TO_RTS & ~IBV_QP_SQ_PSN), EINVAL);
	ck_assert_int_eq(go_to(IBV_QPS_RTS, TO_RTS), 0);
	ck_assert_int_eq(go_to(IBV_QPS_INIT, IBV_QP_STATE), EINVAL);
}

/* A program may abort at the sight of it, and no other thread would get to speak. */
START_TEST(a_failure_is_explained_before_its_completion_can_be_polled)
{
	FILE *const said = tmpfile();
	char line[2048] = "";

	setenv("IWCM_VERBOSE", "1", true);
	(_i ? connect_pair_by_hand : connect_pair)(DEFAULTS);
	for (int i = 0; i < 1000; i++) {
		post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
		expect_completion(&client, IBV_WC_SUCCESS);
	}
	dup2(fileno(said), STDERR_FILENO);
	server.mr->rkey++;
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_gt(pread(fileno(said), line, sizeof(line) - 1, 0), 0);
	ck_assert_msg(
		strstr(line,
	               "rem_access_err: the peer says that a Read or atomic named an unknown rkey"),
		"%s", line);
}

START_TEST(a_client_speaks_only_for_the_numbers_that_it_has_leased)
{
	struct iwcm_event event;
	uint32_t first = 0;
	iwcm_id id;

	daemon_start(DEFAULTS);

	struct iwcm_channel *const owner = iwcm_open(NULL, 0);
	struct iwcm_channel *const other = iwcm_open(NULL, 0);
	ck_assert(iwcm_lease_qp_numbers(owner, &first) == 0 && first >= IWCM_QP_LEASE_LEN);
	ck_assert(iwcm_lease_qp_numbers(other, &first) == -1 && errno == EADDRINUSE);
	ck_assert(iwcm_lease_qp_numbers(other, &(uint32_t){ 1 }) == -1 && errno == EINVAL);
	iwcm_create_id(other, &id, NULL);
	ck_assert_int_eq(iwcm_connect_qp(other, id, first, first + 1, 0), 0);
	ck_assert_int_eq(iwcm_get_event(other, &event, PATIENCE_MS), 0);
	ck_assert(event.type == IWCM_EVENT_CONNECT_ERROR && event.status == -EINVAL);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, a_write_has_landed_when_it_completes);
	add_table_test(tests, the_initiator_learns_what_went_wrong, mishaps);
	tcase_add_test(tests, a_peer_that_goes_flushes_nothing_by_itself);
	tcase_add_test(tests, a_peer_may_exit_on_the_last_message);
	tcase_add_loop_test(tests, a_message_is_acknowledged_though_the_usual_answer_never_comes, 0,
	                    FAREWELLS);
	tcase_add_test(tests, a_send_that_a_killed_peer_never_took_has_failed);
	tcase_add_test(tests, another_user_s_qp_is_no_peer);
	tcase_add_loop_test(tests, a_waiting_send_does_not_hold_up_our_own_work, false, true + 1);
	tcase_add_test(tests, a_qp_can_be_its_own_peer);
	tcase_add_test(tests, a_reset_clears_a_qp_for_a_new_start);
	tcase_add_test(tests, a_send_queue_drains_and_goes_on);
	tcase_add_test(tests, what_infiniband_refuses_is_refused);
	tcase_add_loop_test(tests, a_failure_is_explained_before_its_completion_can_be_polled,
	                    false, true + 1);
	tcase_add_test(tests, a_client_speaks_only_for_the_numbers_that_it_has_leased);
}
