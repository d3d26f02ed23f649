/* SPDX-License-Identifier: BSD-2-Clause */
/* The faults that act inside the device, added to a program that is running. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "support/device.h"
#include "support/output.h"

#define ADD(...) assert_runs(&tool, CTL("fault", "add", __VA_ARGS__), 0, "; 0 so far")
#define SETTINGS ARGS("timeouts.timewait=10min")

enum {
	SIZE = 100000, /* several packets */
	QUICK_TIMEOUT = 10,
};

enum way {
	AS_IWARP,
	BY_HAND,
	WAY_COUNT,
};

static struct process tool;

static void begin(enum way way)
{
	listen_to_explanations();
	(way == BY_HAND ? connect_pair_by_hand : connect_pair)(SETTINGS);
	fill(client.memory, 1);
}

static void clear(void)
{
	ck_assert_int_eq(process_run(&tool, CTL("fault", "clear")), 0);
}

static void await_error_state(const struct end *end)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (state_of(end) != IBV_QPS_ERR && clock_now_ns() < deadline)
		poll(NULL, 0, 1);
	ck_assert_int_eq(state_of(end), IBV_QPS_ERR);
}

static void assert_placed(const uint8_t *to, const uint8_t *from, size_t len)
{
	ck_assert_mem_eq(to, from, len);
	ck_assert_uint_eq(to[len], 0);
}

static void assert_no_completion(const struct end *end)
{
	ck_assert_int_eq(ibv_poll_cq(end->cq, 1, &(struct ibv_wc){ 0 }), 0);
}

static const struct {
	const char *text;
	size_t len;
} amounts[] = { { "0", 0 }, { "1", 1 }, { "70001", 70001 }, { "all", SIZE } };

START_TEST(a_write_fails_after_so_much_is_placed_and_the_peer_acts_as_if_it_had_refused)
{
	begin(_i % WAY_COUNT);
	ADD("any", "completion", "--status", "rem_access_err", "--placed",
	    amounts[_i / WAY_COUNT].text);
	post_send(&client, IBV_WR_RDMA_WRITE, SIZE, server.mr);
	post_send(&client, IBV_WR_RDMA_WRITE, SIZE + 1, server.mr);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	await_error_state(&server);
	assert_placed(server.memory, client.memory, amounts[_i / WAY_COUNT].len);
	if (_i % WAY_COUNT == BY_HAND)
		expect_async(server.qp->context, IBV_EVENT_QP_ACCESS_ERR, server.qp);
	await_explanation("fails with rem_access_err: a fault was injected");
}

START_TEST(so_does_a_read)
{
	begin(_i % WAY_COUNT);
	ADD("any", "completion", "--status", "IBV_WC_RETRY_EXC_ERR", "--opcode", "read", "--placed",
	    amounts[_i / WAY_COUNT].text);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	post_send(&server, IBV_WR_RDMA_READ, SIZE, client.mr);
	expect_completion(&server, IBV_WC_RETRY_EXC_ERR);
	assert_placed(server.memory, client.memory, amounts[_i / WAY_COUNT].len);
}

START_TEST(and_a_receive_whose_sender_fails_too)
{
	begin(_i % WAY_COUNT);
	ADD("any", "completion", "--status", "loc_len_err", "--opcode", "recv", "--placed",
	    amounts[_i / WAY_COUNT].text);
	post_receive(&server, 2 * SIZE);
	post_send(&client, IBV_WR_SEND, SIZE, NULL);
	expect_completion(&server, IBV_WC_LOC_LEN_ERR);
	assert_placed(server.memory, client.memory, amounts[_i / WAY_COUNT].len);
	if (_i % WAY_COUNT == BY_HAND)
		expect_completion(&client, IBV_WC_REM_INV_REQ_ERR);
	await_error_state(&client);
}

/* As when the acknowledgement is lost. On InfiniBand the peer learns of it only by our silence. */
START_TEST(a_send_can_fail_though_it_has_arrived)
{
	listen_to_explanations();
	daemon_start(SETTINGS);
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	aim(&client, server.qp->qp_num, 0);
	aim(&server, client.qp->qp_num, QUICK_TIMEOUT);
	ADD("any", "completion", "--status", "retry_exc_err", "--placed", "all", "--count", "1");
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
	expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert_int_eq(state_of(&server), IBV_QPS_RTS);
	post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
	expect_completion(&server, IBV_WC_RETRY_EXC_ERR);
	await_explanation("a fault was injected at the peer");
}

START_TEST(an_atomic_takes_effect_or_does_not)
{
	begin(BY_HAND);
	ADD("any", "completion", "--status", "rem_op_err", "--opcode", "atomic", "--placed",
	    _i ? "all" : "0");
	ck_assert_int_eq(try_post(&client,
	                          (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                                                .wr.atomic.compare_add = 1 },
	                          sizeof(uint64_t), server.mr),
	                 0);
	expect_completion(&client, IBV_WC_REM_OP_ERR);
	expect_async(server.qp->context, IBV_EVENT_QP_REQ_ERR, server.qp);
	ck_assert_uint_eq(*(uint64_t *)server.memory, _i);
}

/* The device's report may still be on its way. */
static void await_injected(const char *id)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (!json_is_true(json_object_get(json_from(CTL("show", "--json", id)), "injected")))
		ck_assert_msg(clock_now_ns() < deadline, "id %s is not marked", id);
}

START_TEST(a_rule_picks_by_port_size_and_count_and_both_ids_say_that_it_was_injected)
{
	char port[sizeof("65535")];

	begin(AS_IWARP);
	ADD("1", "completion", "--status", "general_err");
	snprintf(port, sizeof(port), "%u", addr_port(&address));
	ADD(port, "completion", "--status", "loc_prot_err", "--min-size", "10", "--skip", "2",
	    "--count", "1");
	/* Each end spares its own first two, and the server is the first to come to a third. */
	for (uint32_t len = 8; len < 12; len++) {
		post_send(&client, IBV_WR_RDMA_WRITE, len, server.mr);
		post_send(&server, IBV_WR_RDMA_WRITE, len, client.mr);
		expect_completion(&client, IBV_WC_SUCCESS);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
	post_send(&server, IBV_WR_RDMA_WRITE, 10, client.mr);
	expect_completion(&server, IBV_WC_LOC_PROT_ERR);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	await_injected("2");
	await_injected("3");
	assert_runs(&tool, CTL("show", "3"), 0, "a fault was injected");
	ck_assert_uint_eq(json_array_size(json_from(CTL("fault", "list", "--json"))), 1);
}

START_TEST(slow_requests_are_each_late_and_stay_in_order)
{
	const uint64_t delay_ns = 100 * NS_PER_MS;

	begin(_i);
	ADD("any", "slow", "--after", "100ms");
	for (uint32_t len = 1; len <= 3; len++)
		post_receive(&server, 3);

	const uint64_t start_ns = clock_now_ns();
	for (uint32_t len = 1; len <= 3; len++)
		post_send(&client, IBV_WR_SEND, len, NULL);
	for (uint32_t len = 1; len <= 3; len++) {
		ck_assert_uint_eq(expect_completion(&server, IBV_WC_SUCCESS).byte_len, len);
		ck_assert_uint_ge(clock_now_ns() - start_ns, delay_ns);
	}
	await_explanation("a fault is injected: Send of 1 bytes leaves 100 ms late");
}

START_TEST(a_stall_holds_data_until_it_is_cleared)
{
	begin(_i);
	post_receive(&server, 1);
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&server, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_SUCCESS);
	ADD("any", "stall", "--after", "0");
	post_send(&client, IBV_WR_SEND, 1, NULL);
	await_explanation("is injected: its data stops");
	assert_runs(&tool, CTL("objects"), 0, "waits for the end of an injected fault");
	assert_no_completion(&server);
	clear();
	expect_completion(&server, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_stalled_server_takes_nothing_from_a_stranger)
{
	listen_to_explanations();

	const int fd = connect_raw(SETTINGS);
	post_receive(&server, 1);
	raw_send(fd, "000e c140 Z*12 a30572ab"); /* an empty Write, since the first frame passes */
	ADD("any", "stall", "--after", "0");
	raw_send(fd, "0012 4143 Z*8 00000001 Z*4 587be8c4");
	await_explanation("is injected: its data stops");
	assert_no_completion(&server);
	clear();
	expect_completion(&server, IBV_WC_SUCCESS);
}

static enum ibv_event_type next_port_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	ck_assert_int_eq(poll(&(struct pollfd){ context->async_fd, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	ck_assert_int_eq(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	return event.event_type;
}

static enum ibv_port_state port_state(struct ibv_context *context)
{
	struct ibv_port_attr attr;

	ck_assert_int_eq(ibv_query_port(context, 1, &attr), 0);
	return attr.state;
}

START_TEST(data_and_connects_wait_for_a_port_that_is_down)
{
	struct rdma_cm_id *id;

	begin(AS_IWARP);
	ADD("any", "port-down", "--after", "0");
	ck_assert_int_eq(next_port_event(client.qp->context), IBV_EVENT_PORT_ERR);
	ck_assert_int_eq(port_state(client.qp->context), IBV_PORT_DOWN);
	ck_assert_int_eq(rdma_create_id(client.events, &id, NULL, RDMA_PS_TCP), 0);
	resolve(id);
	ck_assert(rdma_connect(id, &(struct rdma_conn_param){ 0 }) == -1 && errno == ENETDOWN);
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	assert_no_completion(&client);
	clear();
	ck_assert_int_eq(next_port_event(client.qp->context), IBV_EVENT_PORT_ACTIVE);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(or_run_out_of_retries)
{
	listen_to_explanations();
	daemon_start(SETTINGS);
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	aim(&client, server.qp->qp_num, QUICK_TIMEOUT);
	aim(&server, client.qp->qp_num, 0);
	ADD("any", "port-down", "--after", "0");
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
	await_explanation("retry_exc_err: an injected fault has kept the port down");
}

START_TEST(the_port_goes_and_comes_back_for_a_program_with_no_qp)
{
	daemon_start(SETTINGS);
	ADD("any", "port-down", "--after", "10ms", "--for", "10ms");

	struct ibv_context *const context = open_domain()->context;
	ck_assert_int_eq(next_port_event(context), IBV_EVENT_PORT_ERR);
	ck_assert_int_eq(next_port_event(context), IBV_EVENT_PORT_ACTIVE);
	ck_assert_int_eq(port_state(context), IBV_PORT_ACTIVE);
}

START_TEST(a_new_daemons_rule_is_not_taken_for_the_old_one_of_its_number)
{
	begin(AS_IWARP);
	ADD("any", "call", "--name", "ibv_alloc_pd", "--errno", "EFAULT");
	daemon_kill();
	daemon_start(SETTINGS);
	await_id_count(3);
	ADD("any", "call", "--name", "ibv_alloc_pd", "--errno", "EPERM");
	ck_assert(!ibv_alloc_pd(client.qp->context) && errno == EPERM);
}

START_TEST(a_forked_child_meets_a_rule_only_until_it_is_cleared)
{
	int status;

	begin(AS_IWARP);
	ADD("any", "call", "--name", "ibv_alloc_pd");

	const pid_t child = fork();
	if (child == 0) {
		const bool has_failed = !ibv_alloc_pd(client.qp->context);

		raise(SIGSTOP);
		_exit(has_failed && ibv_alloc_pd(client.qp->context) ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	waitpid(child, NULL, WUNTRACED);
	clear();
	kill(child, SIGCONT);
	waitpid(child, &status, 0);
	ck_assert_int_eq(status, 0);
}

START_TEST(a_call_fails_as_often_as_it_is_told_to)
{
	static char memory[1];

	listen_to_explanations();
	daemon_start(SETTINGS);
	ADD("any", "call", "--name", "ibv_reg_mr", "--errno", "EFAULT", "--skip", "1", "--count",
	    "2");

	struct ibv_pd *const pd = open_domain();
	for (int i = 0; i < 5; i++) {
		const bool has_failed = !ibv_reg_mr(pd, memory, sizeof(memory), 0);

		ck_assert(has_failed ? errno == EFAULT && (i == 1 || i == 2) : i != 1 && i != 2);
	}
	await_explanation("ibv_reg_mr: fault 1 is injected (EFAULT)");
}

/* Each returns the errno of one call. */
#define OF_POINTER(call) ((call) ? 0 : errno)
#define OF_RDMA(call) ((call) == 0 ? 0 : errno)

static int make_call(const char *name)
{
	struct ibv_context *const context = client.qp->context;
	struct ibv_pd *const pd = client.qp->pd;
	struct ibv_srq_init_attr srq_attr = { .attr.max_wr = 1 };
	struct ibv_recv_wr *bad_receive;
	struct rdma_cm_id *id;

	require(rdma_create_id(client.events, &id, NULL, RDMA_PS_TCP) == 0);
#define CALL(function, result)                                                                     \
	if (strcmp(name, #function) == 0)                                                          \
	return result
	CALL(ibv_open_device, OF_POINTER(ibv_open_device(context->device)));
	CALL(ibv_query_device, ibv_query_device(context, &(struct ibv_device_attr){ 0 }));
	CALL(ibv_query_port, ibv_query_port(context, 1, &(struct ibv_port_attr){ 0 }));
	CALL(ibv_alloc_pd, OF_POINTER(ibv_alloc_pd(context)));
	CALL(ibv_reg_mr, OF_POINTER(ibv_reg_mr(pd, client.memory, 1, 0)));
	CALL(ibv_dereg_mr, ibv_dereg_mr(client.mr));
	CALL(ibv_alloc_mw, OF_POINTER(ibv_alloc_mw(pd, IBV_MW_TYPE_1)));
	CALL(ibv_create_comp_channel, OF_POINTER(ibv_create_comp_channel(context)));
	CALL(ibv_create_cq, OF_POINTER(ibv_create_cq(context, 1, NULL, NULL, 0)));
	CALL(ibv_destroy_cq, ibv_destroy_cq(client.cq));
	CALL(ibv_create_srq, OF_POINTER(ibv_create_srq(pd, &srq_attr)));
	CALL(ibv_create_ah, OF_POINTER(ibv_create_ah(pd, &(struct ibv_ah_attr){ 0 })));
	CALL(ibv_create_qp, OF_POINTER(ibv_create_qp(pd, &(struct ibv_qp_init_attr){ 0 })));
	CALL(ibv_modify_qp, ibv_modify_qp(client.qp, &(struct ibv_qp_attr){ 0 }, 0));
	CALL(ibv_destroy_qp, ibv_destroy_qp(client.qp));
	CALL(ibv_post_send, try_post(&client, (struct ibv_send_wr){ 0 }, 1, server.mr));
	CALL(ibv_post_recv, ibv_post_recv(client.qp, &(struct ibv_recv_wr){ 0 }, &bad_receive));
	CALL(ibv_post_srq_recv, ibv_post_srq_recv(ibv_create_srq(pd, &srq_attr),
	                                          &(struct ibv_recv_wr){ 0 }, &bad_receive));
	CALL(ibv_poll_cq, -ibv_poll_cq(client.cq, 1, &(struct ibv_wc){ 0 }));
	CALL(ibv_req_notify_cq, ibv_req_notify_cq(client.cq, false));
	CALL(rdma_bind_addr, OF_RDMA(rdma_bind_addr(id, &address.sa)));
	CALL(rdma_resolve_addr, OF_RDMA(rdma_resolve_addr(id, NULL, &address.sa, 1)));
	CALL(rdma_listen, OF_RDMA(rdma_listen(id, 1)));
	resolve(id);
	CALL(rdma_resolve_route, OF_RDMA(rdma_resolve_route(client.id, 1)));
	CALL(rdma_connect, OF_RDMA(rdma_connect(id, &(struct rdma_conn_param){ 0 })));
	CALL(rdma_accept, OF_RDMA(rdma_accept(id, &(struct rdma_conn_param){ 0 })));
	ck_abort_msg("%s is not tried", name);
}

START_TEST(every_call_that_iwcmctl_offers_can_fail)
{
	static struct process offer;
	char *rest;

	connect_pair(SETTINGS);
	assert_runs(&offer, CTL("fault", "add", "any", "call", "--name", "read"), 2,
	            "one of: ibv_");
	for (char *name = strtok_r(strrchr(offer.line, ':') + 1, " \n", &rest); name;
	     name = strtok_r(NULL, " \n", &rest)) {
		if (strcmp(name, "rdma_resolve_route") == 0)
			ADD("any", "call", "--name", name, "--errno", "EDOM", "--count", "1",
			    "--skip", "1");
		else
			ADD("any", "call", "--name", name, "--errno", "EDOM", "--count", "1");
		ck_assert_msg(make_call(name) == EDOM, "%s has not failed", name);
	}
}

static const struct {
	const char *rule;
	const char *complaint;
} bad_rules[] = {
	{ "any completion", "completion needs --status" },
	{ "any completion --status success", "it is one of: loc_len_err" },
	{ "any completion --status rem_op_err --opcode recv", "a receive cannot fail with" },
	{ "any completion --status fatal_err --placed most", "--placed" },
	{ "any slow", "slow needs --after" },
	{ "any stall --after 1 --skip 1", "stall takes no --skip" },
	{ "7174 call --name ibv_reg_mr", "give any in place of a port" },
	{ "any call --name ibv_reg_mr --errno 12", "such as ENOMEM" },
	{ "any port-down --after 1 --for 0", "--for must be more than 0" },
};

START_TEST(a_wrong_rule_is_refused_with_its_cause)
{
	assert_runs(&tool, CTL("run", "--fault", bad_rules[_i].rule, "true"), 2,
	            bad_rules[_i].complaint);
}

void add_tests(TCase *tests)
{
	const int mixes = WAY_COUNT * ARRAY_LEN(amounts);

	use_device(tests);
	tcase_add_loop_test(
		tests, a_write_fails_after_so_much_is_placed_and_the_peer_acts_as_if_it_had_refused,
		0, mixes);
	tcase_add_loop_test(tests, so_does_a_read, 0, mixes);
	tcase_add_loop_test(tests, and_a_receive_whose_sender_fails_too, 0, mixes);
	tcase_add_test(tests, a_send_can_fail_though_it_has_arrived);
	tcase_add_loop_test(tests, an_atomic_takes_effect_or_does_not, 0, 2);
	tcase_add_test(tests,
	               a_rule_picks_by_port_size_and_count_and_both_ids_say_that_it_was_injected);
	tcase_add_loop_test(tests, slow_requests_are_each_late_and_stay_in_order, 0, WAY_COUNT);
	tcase_add_loop_test(tests, a_stall_holds_data_until_it_is_cleared, 0, WAY_COUNT);
	tcase_add_test(tests, a_stalled_server_takes_nothing_from_a_stranger);
	tcase_add_test(tests, data_and_connects_wait_for_a_port_that_is_down);
	tcase_add_test(tests, or_run_out_of_retries);
	tcase_add_test(tests, the_port_goes_and_comes_back_for_a_program_with_no_qp);
	tcase_add_test(tests, a_call_fails_as_often_as_it_is_told_to);
	tcase_add_test(tests, every_call_that_iwcmctl_offers_can_fail);
	add_table_test(tests, a_wrong_rule_is_refused_with_its_cause, bad_rules);
	tcase_add_test(tests, a_new_daemons_rule_is_not_taken_for_the_old_one_of_its_number);
	tcase_add_test(tests, a_forked_child_meets_a_rule_only_until_it_is_cleared);
}
