/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl objects says of programs that hang, and what show and stats count. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/device.h"
#include "support/output.h"

#define SETTINGS ARGS("data.receive_wait=10min")

static struct process tool;

static const json_t *find_qp(const struct end *end)
{
	const json_t *const programs = json_from(CTL("objects", "--json"));
	const json_t *program;
	const json_t *qp;
	size_t i;
	size_t j;

	json_array_foreach(programs, i, program) {
		json_array_foreach(json_object_get(program, "qps"), j, qp) {
			if (number_of(qp, "qp_num") == end->qp->qp_num)
				return qp;
		}
	}
	ck_abort_msg("QP %u is not listed", end->qp->qp_num);
}

static const json_t *await_wait(const struct end *end, const char *wait)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	const json_t *qp;

	do
		qp = find_qp(end);
	while (strcmp(text_of(qp, "waits_for"), wait) != 0 && clock_now_ns() < deadline);
	ck_assert_str_eq(text_of(qp, "waits_for"), wait);
	return qp;
}

START_TEST(each_end_of_a_waiting_send_says_its_part)
{
	(_i ? connect_pair_by_hand : connect_pair)(SETTINGS);
	await_wait(&server, "nothing");
	post_send(&client, IBV_WR_SEND, LEN, NULL);
	await_wait(&server, "our_receive");
	await_wait(&client, _i ? "peers_receive" : "peer_to_read");
	post_receive(&server, LEN);
	post_receive(&server, LEN);
	await_wait(&server, "message");
	await_wait(&client, "nothing");
	change_state(&server, IBV_QPS_ERR);
	await_wait(&server, "reset");
	await_wait(&client, _i ? "peer_gone" : "reset");
}

START_TEST(a_qp_waits_to_be_connected_and_then_for_its_peer)
{
	daemon_start(SETTINGS);
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	await_wait(&client, "connect");
	aim(&client, server.qp->qp_num, 0);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	await_wait(&client, "dialling");
}

START_TEST(it_shows_the_last_requests_and_what_nobody_has_polled)
{
	char text[128];

	connect_pair_by_hand(SETTINGS);
	for (uint64_t wr_id = 1; wr_id <= 5; wr_id++)
		ck_assert_int_eq(
			try_post(&client, (struct ibv_send_wr){ .wr_id = wr_id }, 10, server.mr),
			0);
	post_send(&client, IBV_WR_RDMA_READ, 7, &(struct ibv_mr){ 0 });

	const json_t *const send = json_object_get(await_wait(&client, "reset"), "send");
	ck_assert_int_eq(number_of(send, "succeeded"), 5);
	ck_assert_int_eq(number_of(send, "failed"), 1);
	ck_assert_str_eq(text_of(json_array_get(json_object_get(send, "requests"), 0), "wr_id"),
	                 "0x3");
	assert_runs(&tool, CTL("objects"), 0,
	            "success        wr_id 5, Write of 10 bytes\n      rem_access_err wr_id 0, Read "
	            "of 7 bytes");
	snprintf(text, sizeof(text), "CQ %p: 6 of 64 wait to be polled, 0 polled; not armed",
	         client.cq);
	assert_says(tool, text);
	snprintf(text, sizeof(text),
	         "region of %d bytes at %p, key 0x%x, local_write, remote_write", LEN,
	         server.memory, server.mr->lkey);
	assert_says(tool, text);
}

START_TEST(a_stopped_program_is_named_and_answers_again_later)
{
	struct process rping;
	char pid[sizeof("4294967295")];

	daemon_start(SETTINGS);
	process_start(&rping, ARGS("rping", "-s", "-a", "127.0.0.1", "-p", "0"));
	await_state(IWCM_STATE_LISTENING);
	snprintf(pid, sizeof(pid), "%d", rping.pid);
	kill(rping.pid, SIGSTOP);
	ck_assert_int_eq(waitpid(rping.pid, NULL, WUNTRACED), rping.pid);
	assert_runs(&tool, CTL("objects", "--pid", pid), 0, "is stopped");
	kill(rping.pid, SIGCONT);
	ck_assert(json_is_true(json_object_get(
		json_array_get(json_from(CTL("objects", "--json")), 0), "answered")));
	kill(rping.pid, SIGKILL);
	assert_runs(&tool, CTL("objects", "--pid", "1"), 1, "you have no process 1");
}

START_TEST(show_and_stats_count_bytes_and_requests_of_live_and_closed_ids)
{
	connect_pair(ARGS("timeouts.timewait=0"));
	post_receive(&server, 1000);
	post_receive(&server, 1000);
	post_send(&client, IBV_WR_SEND, 1000, NULL);
	post_send(&client, IBV_WR_RDMA_READ, 500, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_SUCCESS);
	if (_i == 1) {
		ck_assert_int_eq(rdma_destroy_id(client.id), 0);
		client.id = NULL;
		expect(&server, RDMA_CM_EVENT_DISCONNECTED);
		dismantle(&server);
		await_id_count(1);
		dismantle(&client);
	}
	await_count(traffic.requests, 2);
	await_count(traffic.receives, 1);

	const json_t *const traffic =
		json_object_get(json_from(CTL("show", "--json", "2")), "traffic");
	ck_assert_int_eq(number_of(traffic, "requests"), 2);
	ck_assert_int_eq(number_of(traffic, "bytes_sent") / 500, 2);
	ck_assert_int_eq(number_of(traffic, "bytes_received") / 500, 1);
	assert_runs(&tool, CTL("show", "3"), 0, "0 requests and 1 receives have succeeded");
	assert_runs(&tool, CTL("stats", "--prometheus"), 0, "iwcm_requests_total 2\n");
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, each_end_of_a_waiting_send_says_its_part, 0, 2);
	tcase_add_test(tests, a_qp_waits_to_be_connected_and_then_for_its_peer);
	tcase_add_test(tests, it_shows_the_last_requests_and_what_nobody_has_polled);
	tcase_add_test(tests, a_stopped_program_is_named_and_answers_again_later);
	tcase_add_loop_test(tests, show_and_stats_count_bytes_and_requests_of_live_and_closed_ids,
	                    0, 2);
}
