/* SPDX-License-Identifier: BSD-2-Clause */
/* UD QPs and address handles. */
#include <errno.h>
#include <netinet/ip.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/introduction.h"
#include "device/numbers.h"

enum {
	MTU = 4096,
	IPV4_AT = 20,
};

static struct ibv_ah *handle;

static void start_pair(const char *const settings[])
{
	daemon_start(settings);
	make_ready_pair(IBV_QPT_UD);
	handle = handle_for(&client, card_of(&server));
}

static void send_to(const struct end *to, uint32_t qkey, uint32_t len)
{
	post_datagram(&client, handle, to->qp->qp_num, qkey, len);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static struct ibv_wc pass(uint32_t len)
{
	post_receive(&server, GRH + len);
	send_to(&server, QKEY, len);

	const struct ibv_wc wc = expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert_uint_eq(wc.byte_len, GRH + len);
	return wc;
}

static void check_ipv4_header(const uint8_t *grh, const union ibv_gid *gid)
{
	struct iphdr header;
	uint32_t sum = 0;

	assert_bytes(grh, IPV4_AT, "Z*20");
	memcpy(&header, grh + IPV4_AT, sizeof(header));
	ck_assert(header.version == 4 && header.ihl == 5 && header.protocol == IPPROTO_UDP);
	ck_assert(header.ttl == 9 && header.tos == 32);
	ck_assert_mem_eq(&header.saddr, gid->raw + 12, 4);
	ck_assert_mem_eq(&header.daddr, gid->raw + 12, 4);
	for (size_t i = IPV4_AT; i < GRH; i += 2)
		sum += (uint32_t)grh[i] << 8 | grh[i + 1];
	ck_assert_uint_eq(sum % UINT16_MAX, 0);
}

START_TEST(a_datagram_comes_behind_a_grh_that_leads_back)
{
	if (_i)
		present_as_roce();
	start_pair(DEFAULTS);
	fill(client.memory, 1);

	struct ibv_wc wc = pass(MTU);
	const union ibv_gid gid = card_of(&client).gid;
	ck_assert(wc.wc_flags == IBV_WC_GRH && wc.opcode == IBV_WC_RECV);
	ck_assert(wc.src_qp == client.qp->qp_num && wc.qp_num == server.qp->qp_num);
	ck_assert(memcmp(server.memory + GRH, client.memory, MTU) == 0);
	if (IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&gid)) {
		ck_assert_uint_eq(wc.sl, 2);
		check_ipv4_header(server.memory, &gid);
	}

	struct ibv_ah *const back =
		ibv_create_ah_from_wc(server.qp->pd, &wc, (void *)server.memory, 1);
	post_receive(&client, GRH);
	ck_assert_int_eq(try_post(&server,
	                          (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM,
	                                                .imm_data = htonl(7),
	                                                .wr.ud = { back, wc.src_qp, QKEY } },
	                          0, NULL),
	                 0);
	wc = expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert(wc.wc_flags == (IBV_WC_GRH | IBV_WC_WITH_IMM) && ntohl(wc.imm_data) == 7);
	await_count(datagrams[IWCM_OUTCOME_ESTABLISHED], 2); /* the answer needed no second one */
}

START_TEST(only_as_iwarp_may_a_handle_lack_a_gid)
{
	if (_i)
		present_as_roce();
	start_pair(DEFAULTS);
	listen_to_explanations();
	handle = ibv_create_ah(client.qp->pd, &(struct ibv_ah_attr){ .port_num = 1 });
	if (_i) {
		ck_assert(!handle && errno == EINVAL);
		await_explanation("as RoCE it needs is_global and a dgid");
	} else {
		pass(1);
	}
}

START_TEST(a_handle_holds_its_domain_and_dials_nobody)
{
	struct ibv_ah_attr attr = { .is_global = true,
		                    .grh.dgid.raw = { 0xff, 0x0e },
		                    .port_num = 1 };

	daemon_start(DEFAULTS);

	struct ibv_pd *const pd = open_domain();
	ck_assert(!ibv_create_ah(pd, &attr) && errno == EOPNOTSUPP);
	attr.grh.dgid.raw[0] = 0xfd;
	handle = ibv_create_ah(pd, &attr);
	ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);
	ck_assert(ibv_destroy_ah(handle) == 0 && ibv_dealloc_pd(pd) == 0);
	ck_assert_uint_eq(daemon_stats().links, 1);
}

enum loss {
	NO_RECEIVE,
	WRONG_QKEY,
	NO_SUCH_QP,
	NO_SUCH_PORT,
	NOT_READY,
	OTHER_TYPE,
	LOSS_COUNT,
};

START_TEST(what_cannot_be_delivered_is_dropped_and_counted)
{
	const union iwcm_addr nobody = raw_refusing();
	struct end other = { 0 };

	listen_to_explanations();
	start_pair(DEFAULTS);
	make_end(&other, client.qp->pd, _i == OTHER_TYPE ? IBV_QPT_RC : IBV_QPT_UD, NULL);

	const uint32_t numbers[LOSS_COUNT] = {
		[NO_RECEIVE] = server.qp->qp_num,        [WRONG_QKEY] = server.qp->qp_num,
		[NO_SUCH_QP] = server.qp->qp_num ^ 0x80, [NO_SUCH_PORT] = addr_port(&nobody) << 8,
		[NOT_READY] = other.qp->qp_num,          [OTHER_TYPE] = other.qp->qp_num,
	};
	if (_i != NO_RECEIVE)
		post_receive(&server, GRH + 2);
	post_datagram(&client, handle, numbers[_i], QKEY + (_i == WRONG_QKEY), 1);
	expect_completion(&client, IBV_WC_SUCCESS);
	await_count(traffic.dropped, 1);
	if (_i == NO_RECEIVE || _i == WRONG_QKEY)
		await_explanation(_i == WRONG_QKEY ? "is dropped: it has Q_Key 0x"
		                                   : "finds no receive");
	pass(2);
}

START_TEST(a_qkey_with_its_top_bit_set_stands_for_the_qp_s_own)
{
	start_pair(DEFAULTS);
	post_receive(&server, GRH);
	send_to(&server, 0x80000000, 0);
	expect_completion(&server, IBV_WC_SUCCESS);
}

START_TEST(a_datagram_or_a_receive_of_the_wrong_size_fails)
{
	start_pair(DEFAULTS);
	post_receive(&server, GRH + 1);
	send_to(&server, QKEY, 2);
	expect_completion(&server, IBV_WC_LOC_LEN_ERR);
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 0, NULL),
	                 EINVAL);
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE }, 0,
	                          server.mr),
	                 EINVAL);
	post_datagram(&client, handle, server.qp->qp_num, QKEY, MTU + 1);
	expect_completion(&client, IBV_WC_LOC_LEN_ERR);
	ck_assert(state_of(&client) == IBV_QPS_ERR && state_of(&server) == IBV_QPS_ERR);
}

START_TEST(a_send_completes_when_it_is_queued)
{
	struct ibv_wc wcs[7];

	start_pair(DEFAULTS);
	kill(daemon_pid(), SIGSTOP);
	for (int i = 0; i < 6; i++) {
		post_receive(&server, GRH + 6);
		post_datagram(&client, handle, server.qp->qp_num, QKEY, i);
	}
	ck_assert_int_eq(ibv_poll_cq(client.cq, 7, wcs), 6);
	kill(daemon_pid(), SIGCONT);
	for (int i = 0; i < 6; i++)
		ck_assert_uint_eq(expect_completion(&server, IBV_WC_SUCCESS).byte_len, GRH + i);
}

START_TEST(a_qp_in_rtr_raises_an_event_while_nobody_polls)
{
	start_pair(DEFAULTS);
	change_state(&server, IBV_QPS_RESET);
	initialise(&server);
	get_ready_to_receive(&server, card_of(&client));
	post_receive(&server, GRH);
	ibv_req_notify_cq(server.cq, false);
	send_to(&server, QKEY, 0);
	ck_assert_int_eq(poll(&(struct pollfd){ server.channel->fd, POLLIN, 0 }, 1, PATIENCE_MS),
	                 1);
}

START_TEST(a_qp_can_send_to_itself)
{
	start_pair(DEFAULTS);
	post_receive(&client, GRH + 1);
	send_to(&client, QKEY, 1);
	ck_assert_uint_eq(expect_completion(&client, IBV_WC_SUCCESS).src_qp, client.qp->qp_num);
}

static void post_for(const struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, GRH + MTU, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	require((end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad)
	                      : ibv_post_recv(end->qp, &wr, &bad)) == 0);
}

/* It is far more than the path's queue and the carrier hold, and the receiver has few receives. */
START_TEST(a_receiver_that_keeps_up_loses_nothing_of_a_burst)
{
	struct ibv_wc wcs[4];
	struct end receiver = { 0 };

	start_pair(DEFAULTS);

	struct ibv_pd *const pd = client.qp->pd;
	make_end(&receiver, pd, IBV_QPT_UD,
	         _i ? ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 8, 1 } }) : NULL);
	get_ready(&receiver, card_of(&client));
	for (int i = 0; i < 8; i++)
		post_for(&receiver);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		post_datagram(&client, handle, receiver.qp->qp_num, QKEY, MTU - i);
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		require(next_completion(&receiver).byte_len == (uint32_t)(GRH + MTU - i));
		post_for(&receiver);
	}
	for (int done = 0; done < QUEUE_DEPTH;)
		done += ibv_poll_cq(client.cq, ARRAY_LEN(wcs), wcs);
}

START_TEST(one_that_has_stopped_reading_loses_the_rest)
{
	start_pair(DEFAULTS);
	post_receive(&server, GRH);
	for (int i = 0; i < 5; i++)
		send_to(&server, QKEY, 0);
	await_count(traffic.dropped, 4);
	expect_completion(&server, IBV_WC_SUCCESS);
	pass(1);
}

START_TEST(a_datagram_that_has_waited_in_vain_takes_no_later_receive_of_an_srq)
{
	struct end receivers[2] = { 0 };

	start_pair(DEFAULTS);

	struct ibv_pd *const pd = client.qp->pd;
	struct ibv_srq *const srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 8, 1 } });
	for (size_t i = 0; i < ARRAY_LEN(receivers); i++) {
		make_end(&receivers[i], pd, IBV_QPT_UD, srq);
		get_ready(&receivers[i], card_of(&client));
	}
	post_for(&receivers[0]);
	send_to(&receivers[0], QKEY, 1);
	send_to(&receivers[0], QKEY, 1);
	await_count(traffic.dropped, 1);
	post_for(&receivers[1]);
	send_to(&receivers[1], QKEY, 1);
	expect_completion(&receivers[1], IBV_WC_SUCCESS);
}

static void pose_as_a_qp_while_nobody(void)
{
	const struct card claimed = swap_cards((struct card){ 0 });
	const struct card dialled = swap_cards((struct card){ 0 });
	uint8_t data[INTRODUCTION_LEN];
	struct iwcm_event event;
	struct in6_addr gid;
	iwcm_id id;

	require(setuid(NOBODY) == 0);
	memcpy(&gid, dialled.gid.raw, sizeof(gid));
	introduction_encode(&(struct introduction){ .service = IWCM_SERVICE_UD,
	                                            .qp_num = claimed.qp_num,
	                                            .peer_qp_num = dialled.qp_num },
	                    data);

	const union iwcm_addr port = addr_from_v6(&gid, dialled.qp_num >> QP_INDEX_BITS);
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	iwcm_create_id(channel, &id, NULL);
	iwcm_connect(channel, id, &port.sa,
	             &(struct iwcm_conn_param){ .private_data = data,
	                                        .private_data_len = sizeof(data) });
	ck_assert(iwcm_get_event(channel, &event, PATIENCE_MS) == 0 && event.fd >= 0);
	meet();
	meet();
	iwcm_close(channel);
}

START_TEST(another_user_who_claims_a_qp_s_number_gets_none_of_its_datagrams)
{
	if (geteuid() != 0)
		skip_test("a second user needs root");
	daemon_start(DEFAULTS);
	chmod(rig_path("."), S_IRWXU | S_IXGRP | S_IXOTH);
	partner_start(pose_as_a_qp_while_nobody);
	make_ready_pair(IBV_QPT_UD);
	handle = handle_for(&client, card_of(&server));
	swap_cards(card_of(&server));
	swap_cards(card_of(&client));
	meet();
	pass(1);
	meet();
	partner_finish();
}

static void receive_one_and_wait(void)
{
	make_end(&server, open_domain(), IBV_QPT_UD, NULL);
	get_ready(&server, card_of(&server));
	post_receive(&server, GRH + MTU);

	struct card card = card_of(&server);
	card.psn = (uint32_t)getpid();
	swap_cards(card);
	expect_completion(&server, IBV_WC_SUCCESS);
	meet();
	meet();
}

START_TEST(a_stopped_peer_holds_up_others_only_for_a_while)
{
	daemon_start(DEFAULTS);
	partner_start(receive_one_and_wait);
	make_ready_pair(IBV_QPT_UD);

	const struct card stopped = swap_cards(card_of(&client));
	handle = handle_for(&client, stopped);
	post_datagram(&client, handle, stopped.qp_num, QKEY, 0);
	meet();
	kill((pid_t)stopped.psn, SIGSTOP);
	for (int i = 0; i < 2 * LEN / MTU; i++) {
		require(next_completion(&client).status == IBV_WC_SUCCESS);
		post_datagram(&client, handle, stopped.qp_num, QKEY, MTU);
	}
	expect_completion(&client, IBV_WC_SUCCESS);
	pass(1);
	kill((pid_t)stopped.psn, SIGCONT);
	meet();
	partner_finish();
}

static bool destroys_its_qp;

static void send_and_leave(void)
{
	make_end(&client, open_domain(), IBV_QPT_UD, NULL);
	get_ready(&client, card_of(&client));

	const struct card peer = swap_cards(card_of(&client));
	post_datagram(&client, handle_for(&client, peer), peer.qp_num, QKEY, 1);
	expect_completion(&client, IBV_WC_SUCCESS);
	if (destroys_its_qp) {
		ibv_destroy_qp(client.qp);
		_exit(0);
	}
}

START_TEST(a_sender_may_go_as_soon_as_it_has_its_completion)
{
	daemon_start(DEFAULTS);
	destroys_its_qp = _i;
	partner_start(send_and_leave);
	make_ready_pair(IBV_QPT_UD);
	post_receive(&server, GRH + 1);
	swap_cards(card_of(&server));
	partner_finish();
	expect_completion(&server, IBV_WC_SUCCESS);
	await_id_count(0);
}

START_TEST(an_idle_connection_is_closed_and_made_again)
{
	start_pair(ARGS("device.datagram_idle=1s"));
	pass(1);
	await_count(datagrams[IWCM_OUTCOME_ESTABLISHED], 2);
	await_id_count(0);
	pass(2);
	await_count(datagrams[IWCM_OUTCOME_ESTABLISHED], 4);
}

START_TEST(datagrams_outlast_a_restart)
{
	struct end other = { 0 };

	start_pair(DEFAULTS);
	make_end(&other, client.qp->pd, IBV_QPT_UD, NULL);
	get_ready(&other, card_of(&client));
	post_receive(&other, GRH);
	pass(1);
	daemon_kill();
	pass(2);
	send_to(&other, QKEY, 0);
	daemon_start(DEFAULTS);
	expect_completion(&other, IBV_WC_SUCCESS);
	await_id_count(4);
	pass(3);
}

/* A QP that uses both CQs joins their engines, and the paths have to move along. */
START_TEST(paths_follow_their_qp_to_another_engine)
{
	start_pair(DEFAULTS);
	pass(1);
	ck_assert_ptr_nonnull(
		ibv_create_qp(client.qp->pd, &(struct ibv_qp_init_attr){ .send_cq = client.cq,
	                                                                 .recv_cq = server.cq,
	                                                                 .qp_type = IBV_QPT_RC }));
	pass(2);
	ck_assert_int_eq(ibv_destroy_qp(server.qp), 0);
	await_id_count(0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_datagram_comes_behind_a_grh_that_leads_back, false, true + 1);
	tcase_add_loop_test(tests, only_as_iwarp_may_a_handle_lack_a_gid, false, true + 1);
	tcase_add_test(tests, a_handle_holds_its_domain_and_dials_nobody);
	tcase_add_loop_test(tests, what_cannot_be_delivered_is_dropped_and_counted, 0, LOSS_COUNT);
	tcase_add_test(tests, a_qkey_with_its_top_bit_set_stands_for_the_qp_s_own);
	tcase_add_test(tests, a_datagram_or_a_receive_of_the_wrong_size_fails);
	tcase_add_test(tests, a_send_completes_when_it_is_queued);
	tcase_add_test(tests, a_qp_in_rtr_raises_an_event_while_nobody_polls);
	tcase_add_test(tests, a_qp_can_send_to_itself);
	tcase_add_loop_test(tests, a_receiver_that_keeps_up_loses_nothing_of_a_burst, false,
	                    true + 1);
	tcase_add_test(tests, one_that_has_stopped_reading_loses_the_rest);
	tcase_add_test(tests, a_datagram_that_has_waited_in_vain_takes_no_later_receive_of_an_srq);
	tcase_add_test(tests, another_user_who_claims_a_qp_s_number_gets_none_of_its_datagrams);
	tcase_add_test(tests, a_stopped_peer_holds_up_others_only_for_a_while);
	tcase_add_loop_test(tests, a_sender_may_go_as_soon_as_it_has_its_completion, false,
	                    true + 1);
	tcase_add_test(tests, an_idle_connection_is_closed_and_made_again);
	tcase_add_test(tests, datagrams_outlast_a_restart);
	tcase_add_test(tests, paths_follow_their_qp_to_another_engine);
}
