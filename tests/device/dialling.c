/* SPDX-License-Identifier: BSD-2-Clause */
/* How RC QPs find each other by their numbers, and what the daemon then knows of them. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/introduction.h"
#include "device/numbers.h"
#include "support/output.h"

static void make_ends(const char *const settings[])
{
	daemon_start(settings);

	struct ibv_pd *const pd = open_domain();
	make_end(&client, pd, IBV_QPT_RC, NULL);
	make_end(&server, pd, IBV_QPT_RC, NULL);
}

static void start_pair(void)
{
	daemon_start(DEFAULTS);
	make_ready_pair(IBV_QPT_RC);
}

static void write_across(const struct end *from, const struct end *to, enum ibv_wc_status status)
{
	post_send(from, IBV_WR_RDMA_WRITE, 1, to->mr);
	expect_completion(from, status);
}

static void add_fault(struct iwcm_fault fault)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);

	fault.port = (uint16_t)(server.qp->qp_num >> QP_INDEX_BITS);
	ck_assert_int_eq(iwcm_add_fault(channel, &fault), 0);
	iwcm_close(channel);
}

START_TEST(a_connection_is_made_on_first_need_and_is_listed)
{
	if (_i)
		present_as_roce();
	start_pair();
	ck_assert_uint_eq(json_array_size(json_from(ARGS("iwcmctl", "list", "--json"))), 1);
	write_across(&client, &server, IBV_WC_SUCCESS);
	write_across(&server, &client, IBV_WC_SUCCESS);

	const json_t *const ids = json_from(ARGS("iwcmctl", "list", "--json"));
	ck_assert_uint_eq(json_array_size(ids), 3);
	ck_assert_str_eq(text_of(json_array_get(ids, 0), "service"), "qp_port");
	for (size_t i = 1; i < 3; i++) {
		const json_t *const id = json_array_get(ids, i);

		ck_assert_str_eq(text_of(id, "role"), "by_hand");
		ck_assert_str_eq(text_of(id, "state"), "TSA");
		ck_assert_str_eq(text_of(id, "transport"), getenv("TEST_OVER_TCP") ? "tcp" : "shm");
		ck_assert_int_eq(number_of(id, "qp_num"), (i == 1 ? &client : &server)->qp->qp_num);
		ck_assert_int_eq(number_of(id, "peer_qp_num"),
		                 (i == 1 ? &server : &client)->qp->qp_num);
	}
	await_count(by_hand[IWCM_OUTCOME_ESTABLISHED], 2);
	ck_assert_uint_eq(daemon_stats().active[IWCM_OUTCOME_ESTABLISHED], 0);
}

START_TEST(its_bytes_are_counted_while_it_lasts)
{
	start_pair();
	post_send(&client, IBV_WR_RDMA_WRITE, LEN, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);

	struct iwcm_traffic traffic;
	while (traffic = daemon_stats().traffic,
	       traffic.bytes_received < LEN || traffic.bytes_received != traffic.bytes_sent)
		poll(NULL, 0, 10);
	ck_assert_uint_lt(traffic.bytes_sent, LEN + LEN / 100);
}

START_TEST(an_operator_can_end_it)
{
	struct process ctl;

	start_pair();
	post_receive(&client, 1);
	write_across(&client, &server, IBV_WC_SUCCESS);
	ck_assert_int_eq(process_run(&ctl, _i ? ARGS("iwcmctl", "disconnect", "--reset", "2")
	                                      : ARGS("iwcmctl", "disconnect", "2")),
	                 0);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	write_across(&server, &client, IBV_WC_RETRY_EXC_ERR);
	await_id_count(0);
	ck_assert_int_eq(process_run(&ctl, ARGS("iwcmctl", "show", "2")), 0);
	assert_says(ctl, _i ? "aborted" : "operator");
}

/* Who is told something wrong, and what. The client sends first. */
static const struct {
	bool misleads_client;
	enum iwcm_reason reason;
} mistakes[] = {
	{ true, IWCM_REASON_WRONG_GID },       { false, IWCM_REASON_WRONG_GID },
	{ true, IWCM_REASON_WRONG_QP_NUMBER }, { false, IWCM_REASON_WRONG_QP_NUMBER },
	{ false, IWCM_REASON_WRONG_PSN },
};

static struct card spoil(struct card card, enum iwcm_reason how)
{
	const struct in6_addr other_loopback = { .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 2 } };

	if (how == IWCM_REASON_WRONG_GID)
		memcpy(&card.gid, &other_loopback, sizeof(card.gid));
	card.qp_num ^= how == IWCM_REASON_WRONG_QP_NUMBER ? 0x80 : 0;
	card.psn ^= how == IWCM_REASON_WRONG_PSN;
	return card;
}

START_TEST(a_wrong_gid_number_or_psn_is_named)
{
	const enum iwcm_reason reason = mistakes[_i].reason;
	const bool misleads_client = mistakes[_i].misleads_client;
	struct process ctl;

	make_ends(DEFAULTS);
	get_ready(&client, spoil(card_of(&server), misleads_client ? reason : IWCM_REASON_NONE));
	get_ready(&server, spoil(card_of(&client), misleads_client ? IWCM_REASON_NONE : reason));
	listen_to_explanations();
	write_across(&client, &server, IBV_WC_RETRY_EXC_ERR);
	await_explanation("connected by hand to QP");
	await_explanation(iwcm_reason_name(reason));
	await_count(reasons[reason], 2);
	ck_assert_int_eq(process_run(&ctl, ARGS("iwcmctl", "show", "2")), 0);
	assert_says(ctl, iwcm_reason_name(reason));
	ck_assert_int_eq(state_of(&server), IBV_QPS_RTS);
}

/* The server is in RTS before the connection is made, or only after. */
START_TEST(a_wrong_psn_fails_only_its_own_direction)
{
	make_ends(DEFAULTS);
	get_ready(&client, spoil(card_of(&server), IWCM_REASON_WRONG_PSN));
	(_i ? get_ready : get_ready_to_receive)(&server, card_of(&client));
	write_across(&client, &server, IBV_WC_SUCCESS);
	if (!_i)
		get_ready_to_send(&server);
	listen_to_explanations();
	server.memory[0] = 1;
	write_across(&server, &client, IBV_WC_RETRY_EXC_ERR);
	await_explanation("wrong_psn");
	ck_assert_uint_eq(client.memory[0], 0);
}

START_TEST(a_port_where_nobody_listens_is_explained)
{
	const union iwcm_addr nobody = raw_refusing();

	make_ends(ARGS("timeouts.reply=1ms"));
	get_ready(&client,
	          (struct card){ .qp_num = (uint32_t)addr_port(&nobody) << QP_INDEX_BITS });
	listen_to_explanations();
	write_across(&client, &server, IBV_WC_RETRY_EXC_ERR);
	await_explanation("the QP number or the GID is wrong");
}

START_TEST(a_peer_that_never_gets_ready_is_missed)
{
	make_ends(DEFAULTS);
	get_ready(&client, card_of(&server));
	if (_i)
		change_state(&server, IBV_QPS_ERR);
	listen_to_explanations();
	write_across(&client, &server, IBV_WC_RETRY_EXC_ERR);
	await_explanation("no_peer_qp");
}

START_TEST(a_request_waits_for_rtr_which_is_enough)
{
	make_ends(DEFAULTS);
	get_ready(&client, card_of(&server));
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	await_state(IWCM_STATE_MPAREQ_RCVD);
	get_ready_to_receive(&server, card_of(&client));
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&server, IBV_WC_SUCCESS);
	expect_async(server.qp->context, IBV_EVENT_COMM_EST, server.qp);
}

/* The server is still connected, or has failed, when the client comes back with another QP. */
START_TEST(so_it_does_for_a_peer_that_has_yet_to_be_reset)
{
	struct end third = { 0 };

	start_pair();
	write_across(&client, &server, IBV_WC_SUCCESS);
	if (_i)
		change_state(&server, IBV_QPS_ERR);
	make_end(&third, client.qp->pd, IBV_QPT_RC, NULL);
	get_ready(&third, card_of(&server));
	post_send(&third, IBV_WR_RDMA_WRITE, 1, server.mr);
	await_state(IWCM_STATE_MPAREQ_RCVD);
	change_state(&server, IBV_QPS_RESET);
	initialise(&server);
	get_ready(&server, card_of(&third));
	expect_completion(&third, IBV_WC_SUCCESS);
}

static void become_ready_when_told(void)
{
	make_end(&server, open_domain(), IBV_QPT_RC, NULL);

	const struct card peer = swap_cards(card_of(&server));
	meet();
	get_ready(&server, peer);
	meet();
}

START_TEST(so_does_a_dial_for_a_port_that_does_not_listen_yet)
{
	daemon_start(DEFAULTS);
	partner_start(become_ready_when_told);
	make_end(&client, open_domain(), IBV_QPT_RC, NULL);

	const struct card peer = swap_cards(card_of(&client));
	get_ready(&client, peer);
	post_send(&client, IBV_WR_RDMA_WRITE, 1, &peer.region);
	await_id_count(1);
	meet();
	expect_completion(&client, IBV_WC_SUCCESS);
	meet();
	partner_finish();
}

/* With the daemon stopped, both Requests are made before either is seen. */
START_TEST(of_two_dials_that_cross_one_is_left)
{
	start_pair();
	for (int round = 0; round < 20; round++) {
		kill(daemon_pid(), round % 2 ? SIGSTOP : 0);
		post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
		post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
		poll(NULL, 0, round % 2);
		kill(daemon_pid(), SIGCONT);
		for (int i = 0; i < 2; i++)
			expect_completion(i ? &client : &server, IBV_WC_SUCCESS);
		for (int i = 0; i < 2; i++) {
			change_state(i ? &client : &server, IBV_QPS_RESET);
			initialise(i ? &client : &server);
		}
		get_ready(&client, card_of(&server));
		get_ready(&server, card_of(&client));
	}
	await_count(by_hand[IWCM_OUTCOME_ESTABLISHED], 40);
	ck_assert_uint_eq(daemon_stats().by_hand[IWCM_OUTCOME_FAILED], 0);
	ck_assert_uint_gt(daemon_stats().reasons[IWCM_REASON_CROSSED], 0);
}

START_TEST(a_dial_meets_faults)
{
	start_pair();
	add_fault((struct iwcm_fault){ .kind = IWCM_FAULT_REJECT });
	write_across(&client, &server, IBV_WC_RETRY_EXC_ERR);
	await_count(by_hand[IWCM_OUTCOME_REJECTED], 1);
}

START_TEST(so_does_a_connection)
{
	start_pair();
	add_fault((struct iwcm_fault){ .kind = IWCM_FAULT_RESET, .after_ms = 50 });
	post_receive(&client, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL); /* which waits for a receive */
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	await_id_count(0);
	ck_assert_uint_gt(daemon_stats().reasons[IWCM_REASON_RESET], 0);
}

START_TEST(a_dial_that_a_restart_interrupts_is_made_again)
{
	start_pair();
	add_fault((struct iwcm_fault){ .kind = IWCM_FAULT_DELAY, .after_ms = PATIENCE_MS });
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	await_id_count(1);
	daemon_kill();
	daemon_start(DEFAULTS);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(qps_get_ready_and_post_with_no_daemon)
{
	make_ends(DEFAULTS);
	daemon_kill();
	get_ready(&client, card_of(&server));
	get_ready(&server, card_of(&client));
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	daemon_start(DEFAULTS);
	expect_completion(&client, IBV_WC_SUCCESS);
}

/* So it is when the other end's daemon dies between the Reply and the hand-off. */
START_TEST(a_connection_on_which_nothing_was_said_is_made_again)
{
	uint8_t data[INTRODUCTION_LEN];
	union iwcm_addr port = loopback(AF_INET);
	struct iwcm_event event;
	iwcm_id id;

	start_pair();

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	introduction_encode(&(struct introduction){ .service = IWCM_SERVICE_RC,
	                                            .flags = INTRODUCTION_NO_GID,
	                                            .qp_num = client.qp->qp_num,
	                                            .peer_qp_num = server.qp->qp_num,
	                                            .send_psn = card_of(&client).psn,
	                                            .receive_psn = card_of(&server).psn },
	                    data);
	addr_set_port(&port, (uint16_t)(server.qp->qp_num >> QP_INDEX_BITS));
	iwcm_create_id(channel, &id, NULL);
	iwcm_connect(channel, id, &port.sa,
	             &(struct iwcm_conn_param){ .private_data = data,
	                                        .private_data_len = sizeof(data) });
	ck_assert(iwcm_get_event(channel, &event, PATIENCE_MS) == 0 && event.fd >= 0);
	post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
	close(event.fd);
	iwcm_close(channel);
	expect_completion(&server, IBV_WC_SUCCESS);
}

START_TEST(a_request_from_a_stranger_to_qps_is_rejected)
{
	union iwcm_addr port = loopback(AF_INET);
	struct process ctl;

	start_pair();
	addr_set_port(&port, (uint16_t)(server.qp->qp_num >> QP_INDEX_BITS));
	ck_assert_int_ne(process_run(&ctl, ARGS("iwcmctl", "connect", addr_format(&port).text)), 0);
	assert_says(ctl, "wrong_qp_type");
	write_across(&client, &server, IBV_WC_SUCCESS);
}

static uid_t partners_user;

static void be_ready_on_another_daemon(void)
{
	setenv("IWCM_SOCKET", rig_path("other"), true);
	require(setuid(partners_user) == 0);
	make_end(&server, open_domain(), IBV_QPT_RC, NULL);
	get_ready(&server, swap_cards(card_of(&server)));
	meet();
	meet();
}

START_TEST(on_one_host_two_daemons_join_only_one_user_s_qps)
{
	struct process other;

	if (_i && geteuid() != 0)
		skip_test("a second user needs root");
	partners_user = _i ? NOBODY : getuid();
	daemon_start(DEFAULTS);
	daemon_start_at(&other, "other", DEFAULTS);
	chmod(rig_path("."), S_IRWXU | S_IXGRP | S_IXOTH);
	partner_start(be_ready_on_another_daemon);
	make_end(&client, open_domain(), IBV_QPT_RC, NULL);

	const struct card peer = swap_cards(card_of(&client));
	get_ready(&client, peer);
	meet();
	post_send(&client, IBV_WR_RDMA_WRITE, 1, &peer.region);
	expect_completion(&client, _i ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
	await_count(reasons[IWCM_REASON_OTHER_USER], _i);
	meet();
	partner_finish();
	kill(other.pid, SIGTERM);
	process_finish(&other);
}

static void accept_anything_as_nobody(void)
{
	union iwcm_addr port = loopback(AF_INET);
	uint8_t request[IWCM_MAX_PRIVATE_DATA];

	require(setuid(NOBODY) == 0);

	const int listening = raw_listen(&port);
	swap_cards((struct card){ .qp_num = (uint32_t)addr_port(&port) << QP_INDEX_BITS });

	const int fd = raw_accept(listening);
	ck_assert_int_gt(read(fd, request, sizeof(request)), 0);
	raw_send(fd, REPLY_KEY "50 02 0004 0000 0000");
	ck_assert_int_le(read(fd, request, sizeof(request)), 0);
	meet();
}

START_TEST(nothing_is_sent_to_another_user_s_listener)
{
	if (geteuid() != 0)
		skip_test("a second user needs root");
	daemon_start(DEFAULTS);
	partner_start(accept_anything_as_nobody);
	make_end(&client, open_domain(), IBV_QPT_RC, NULL);
	get_ready(&client, swap_cards(card_of(&client)));
	listen_to_explanations();
	write_across(&client, &client, IBV_WC_RETRY_EXC_ERR);
	await_explanation("other_user");
	meet();
	partner_finish();
}

START_TEST(a_qp_that_waits_as_an_earlier_release_does_is_explained)
{
	struct iwcm_event event;
	uint32_t first = 0;
	iwcm_id id;

	make_ends(DEFAULTS);

	struct iwcm_channel *const earlier = iwcm_open(NULL, 0);
	ck_assert_int_eq(iwcm_lease_qp_numbers(earlier, &first), 0);
	if (_i)
		get_ready(&client, (struct card){ .qp_num = first });
	iwcm_create_id(earlier, &id, NULL);
	iwcm_connect_qp(earlier, id, first, client.qp->qp_num, 0);
	if (_i) {
		ck_assert_int_eq(iwcm_get_event(earlier, &event, PATIENCE_MS), 0);
		ck_assert_int_eq(event.reason, IWCM_REASON_PEER_RELEASE);
		return;
	}
	await_id_count(1);
	get_ready(&client, (struct card){ .qp_num = first });
	listen_to_explanations();
	write_across(&client, &server, IBV_WC_RETRY_EXC_ERR);
	await_explanation("peer_release");
}

START_TEST(as_roce_a_qp_takes_no_short_cut)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .dest_qp_num = 300 };

	present_as_roce();
	make_ends(DEFAULTS);
	change_state(&client, IBV_QPS_RESET);
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
	initialise(&client);
	attr.qp_state = IBV_QPS_RTR;
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, IBV_QP_STATE), EINVAL);
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, TO_RTR), EINVAL); /* it has no GID */
	attr.ah_attr = (struct ibv_ah_attr){ .is_global = true,
		                             .grh = { card_of(&server).gid, .sgid_index = 63 } };
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, TO_RTR), EINVAL);
	get_ready_to_receive(&client, card_of(&server));
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ 0 }, 0, NULL), EINVAL);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_connection_is_made_on_first_need_and_is_listed, false,
	                    true + 1);
	tcase_add_test(tests, its_bytes_are_counted_while_it_lasts);
	tcase_add_loop_test(tests, an_operator_can_end_it, false, true + 1);
	add_table_test(tests, a_wrong_gid_number_or_psn_is_named, mistakes);
	tcase_add_loop_test(tests, a_wrong_psn_fails_only_its_own_direction, false, true + 1);
	tcase_add_test(tests, a_port_where_nobody_listens_is_explained);
	tcase_add_loop_test(tests, a_peer_that_never_gets_ready_is_missed, false, true + 1);
	tcase_add_test(tests, a_request_waits_for_rtr_which_is_enough);
	tcase_add_loop_test(tests, so_it_does_for_a_peer_that_has_yet_to_be_reset, false, true + 1);
	tcase_add_test(tests, so_does_a_dial_for_a_port_that_does_not_listen_yet);
	tcase_add_test(tests, of_two_dials_that_cross_one_is_left);
	tcase_add_test(tests, a_dial_meets_faults);
	tcase_add_test(tests, so_does_a_connection);
	tcase_add_test(tests, a_dial_that_a_restart_interrupts_is_made_again);
	tcase_add_test(tests, qps_get_ready_and_post_with_no_daemon);
	tcase_add_test(tests, a_connection_on_which_nothing_was_said_is_made_again);
	tcase_add_test(tests, a_request_from_a_stranger_to_qps_is_rejected);
	tcase_add_loop_test(tests, on_one_host_two_daemons_join_only_one_user_s_qps, false,
	                    true + 1);
	tcase_add_test(tests, nothing_is_sent_to_another_user_s_listener);
	tcase_add_loop_test(tests, a_qp_that_waits_as_an_earlier_release_does_is_explained, false,
	                    true + 1);
	tcase_add_test(tests, as_roce_a_qp_takes_no_short_cut);
}
