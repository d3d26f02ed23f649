/* SPDX-License-Identifier: BSD-2-Clause */
/* rdma_cm as on a RoCE card, and its UDP port space. */
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "common/addr.h"
#include "device/numbers.h"
#include "support/output.h"

static const uint8_t words[UINT8_MAX] = "hello";

#define SAYING(len) (&(struct rdma_conn_param){ .private_data = words, .private_data_len = (len) })

static void start_roce_server(void)
{
	present_as_roce();
	start_server(DEFAULTS);
}

/* The responder is established only once the initiator has taken its event. */
static void connect_as_roce(const char *const settings[])
{
	present_as_roce();
	start_server(settings);
	dial(NULL);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
}

static void expect_data(const struct rdma_cm_event *event, size_t room)
{
	ck_assert_uint_eq(event->param.conn.private_data_len, room);
	ck_assert_mem_eq(event->param.conn.private_data, words, room);
}

static void make_client(enum rdma_port_space space)
{
	client.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, space), 0);
	resolve(client.id);
}

static struct ibv_qp_attr attributes_of(const struct end *end)
{
	struct ibv_qp_attr attr;

	ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 });
	return attr;
}

START_TEST(each_end_learns_what_infiniband_tells)
{
	start_roce_server();
	dial(&(struct rdma_conn_param){ words, 5, .responder_resources = 3, .initiator_depth = 2,
	                                .retry_count = 4, .rnr_retry_count = 5 });
	ck_assert_int_eq(client.id->route.num_paths, 1);

	struct rdma_cm_event event = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST);
	const struct rdma_conn_param *const param = &event.param.conn;
	expect_data(&event, 56);
	ck_assert(param->qp_num == client.qp->qp_num && param->retry_count == 4 &&
	          param->rnr_retry_count == 5);
	ck_assert(param->responder_resources == 2 && param->initiator_depth == 3);
	server.id = event.id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, &(struct rdma_conn_param){ words, 5, 2, 3,
	                                                                   .rnr_retry_count = 6 }),
	                 0);
	event = expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	expect_data(&event, 196);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);

	const struct ibv_qp_attr active = attributes_of(&client);
	const struct ibv_qp_attr passive = attributes_of(&server);
	ck_assert(active.dest_qp_num == server.qp->qp_num &&
	          passive.dest_qp_num == client.qp->qp_num);
	ck_assert(active.retry_cnt == 4 && passive.retry_cnt == 4);
	ck_assert(active.rnr_retry == 6 && passive.rnr_retry == 5);
	ck_assert(active.sq_psn == passive.rq_psn && active.ah_attr.is_global && active.path_mtu);

	const json_t *const ids = json_from(ARGS("iwcmctl", "list", "--json"));
	ck_assert_uint_eq(json_array_size(ids), 3); /* and so no port for a by-hand QP */
	ck_assert_str_eq(text_of(json_array_get(ids, 1), "service"), "roce");
}

START_TEST(work_completes_as_on_infiniband)
{
	connect_as_roce(DEFAULTS);
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND_WITH_IMM, 1, NULL);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(expect_completion(&server, IBV_WC_SUCCESS).wc_flags, IBV_WC_WITH_IMM);
	server.mr->rkey++;
	post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
}

START_TEST(a_disconnect_flushes_only_its_own_end_at_once)
{
	connect_as_roce(ARGS("timeouts.timewait=10min"));
	post_receive(&client, 1);
	post_receive(&server, 1);
	ck_assert_int_eq(rdma_disconnect(client.id), 0);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(state_of(&server), IBV_QPS_RTS);
	ck_assert_int_eq(rdma_disconnect(server.id), 0);
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
}

START_TEST(private_data_has_infiniband_s_limits_and_a_reject_its_status)
{
	start_roce_server();
	make_client(RDMA_PS_TCP);
	equip(&client);
	ck_assert(rdma_connect(client.id, SAYING(57)) && errno == EINVAL);
	ck_assert_int_eq(rdma_connect(client.id, SAYING(56)), 0);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	ck_assert(rdma_accept(server.id, SAYING(197)) && errno == EINVAL);
	ck_assert(rdma_reject(server.id, words, 149) && errno == EINVAL);
	ck_assert_int_eq(rdma_reject(server.id, words, 5), 0);

	const struct rdma_cm_event event = expect(&client, RDMA_CM_EVENT_REJECTED);
	ck_assert_int_eq(event.status, 28);
	expect_data(&event, 148);
}

START_TEST(no_listener_is_an_invalid_service)
{
	start_roce_server();
	address = raw_refusing();
	dial(NULL);
	ck_assert_int_eq(expect(&client, RDMA_CM_EVENT_REJECTED).status, 8);
}

static void move_by_id(const struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	ck_assert_int_eq(rdma_init_qp_attr(end->id, &attr, &mask), 0);
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, mask), 0);
}

/* The responder may send at once, which has to wait until the initiator's QP is ready. */
START_TEST(a_program_can_move_its_own_qp)
{
	start_roce_server();
	make_client(RDMA_PS_TCP);
	make_end(&client, ibv_alloc_pd(client.id->verbs), IBV_QPT_RC, NULL);
	ck_assert_int_eq(
		rdma_connect(client.id, &(struct rdma_conn_param){ .qp_num = client.qp->qp_num }),
		0);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	post_send(&server, IBV_WR_RDMA_WRITE, 1, client.mr);
	expect(&client, RDMA_CM_EVENT_CONNECT_RESPONSE);
	ck_assert_int_eq(poll(&(struct pollfd){ server.events->fd, POLLIN, 0 }, 1, 0), 0);
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		move_by_id(&client, state);
	ck_assert_int_eq(rdma_establish(client.id), 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
	expect_completion(&server, IBV_WC_SUCCESS);
}

START_TEST(an_initiator_that_goes_before_that_fails_the_accept)
{
	present_as_roce();
	start_server(ARGS("timeouts.request=10min"));
	make_client(RDMA_PS_TCP);
	make_end(&client, ibv_alloc_pd(client.id->verbs), IBV_QPT_RC, NULL);
	rdma_connect(client.id, &(struct rdma_conn_param){ .qp_num = client.qp->qp_num });
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	rdma_accept(server.id, NULL);
	expect(&client, RDMA_CM_EVENT_CONNECT_RESPONSE);
	rdma_destroy_id(client.id);
	expect(&server, RDMA_CM_EVENT_CONNECT_ERROR);
}

/* As UCX does it: the ids name UD QPs, and RC QPs are connected by hand with what the ids say. */
START_TEST(a_connection_may_carry_nothing)
{
	struct end dummy = { 0 };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	int mask;

	start_roce_server();
	make_client(RDMA_PS_TCP);
	make_end(&dummy, open_domain(), IBV_QPT_UD, NULL);

	struct rdma_conn_param param = { .qp_num = dummy.qp->qp_num };
	ck_assert_int_eq(rdma_connect(client.id, &param), 0);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	ck_assert_int_eq(rdma_init_qp_attr(server.id, &attr, &mask), 0);
	ck_assert_mem_eq(attr.ah_attr.grh.dgid.raw, card_of(&dummy).gid.raw, 16);
	ck_assert_int_eq(rdma_accept(server.id, &param), 0);
	expect(&client, RDMA_CM_EVENT_CONNECT_RESPONSE);
	ck_assert_int_eq(rdma_establish(client.id), 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
	ck_assert_int_eq(rdma_disconnect(client.id), 0);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(rdma_disconnect(server.id), 0);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&client, RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

static bool server_is_roce;

static void serve_in_the_other_personality(void)
{
	if (server_is_roce)
		present_as_roce();
	address = loopback(AF_INET);
	listen_to_explanations();
	listen_at_address();
	swap_cards((struct card){ .qp_num = addr_port(&address) });
	await_explanation("other_personality");
	meet();
	ck_assert_int_eq(poll(&(struct pollfd){ server.events->fd, POLLIN, 0 }, 1, 0), 0);
}

START_TEST(two_ends_that_disagree_are_told_so)
{
	server_is_roce = _i;
	daemon_start(DEFAULTS);
	partner_start(serve_in_the_other_personality);
	if (!server_is_roce)
		present_as_roce();
	address = loopback(AF_INET);
	addr_set_port(&address, (uint16_t)swap_cards((struct card){ 0 }).qp_num);
	listen_to_explanations();
	dial(NULL);

	const struct rdma_cm_event event = expect(&client, RDMA_CM_EVENT_REJECTED);
	ck_assert(!server_is_roce || event.param.conn.private_data_len == 0);
	await_explanation("give both the same --as");
	await_count(reasons[IWCM_REASON_OTHER_PERSONALITY], 2);
	meet();
	partner_finish();
}

START_TEST(so_is_one_that_a_stranger_accepts)
{
	present_as_roce();
	daemon_start(DEFAULTS);

	const int listening = raw_listen(&address);
	listen_to_explanations();
	dial(NULL);
	raw_send(raw_accept(listening), REPLY_KEY "50 02 0004 8000 8000");
	expect(&client, RDMA_CM_EVENT_CONNECT_ERROR);
	await_explanation("other_personality");
}

static void equip_for_datagrams(struct end *end)
{
	static uint8_t memory[GRH + 1];

	end->cq = ibv_create_cq(end->id->verbs, 4, NULL, NULL, 0);
	ck_assert_int_eq(rdma_create_qp(end->id, NULL,
	                                &(struct ibv_qp_init_attr){ .send_cq = end->cq,
	                                                            .recv_cq = end->cq,
	                                                            .cap = { 1, 1, 1, 1 },
	                                                            .qp_type = IBV_QPT_UD,
	                                                            .sq_sig_all = true }),
	                 0);
	end->qp = end->id->qp;
	end->memory = memory;
	end->mr = ibv_reg_mr(end->id->pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
}

static void ask(bool as_roce)
{
	if (as_roce)
		present_as_roce();
	daemon_start(DEFAULTS);
	address = loopback(AF_INET);
	server.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(server.events, &listener, NULL, RDMA_PS_UDP), 0);
	ck_assert(rdma_bind_addr(listener, &address.sa) == 0 && rdma_listen(listener, 1) == 0);
	addr_set_port(&address, ntohs(rdma_get_src_port(listener)));
	make_client(RDMA_PS_UDP);
	equip_for_datagrams(&client);
	ck_assert(rdma_connect(client.id, SAYING(181)) && errno == EINVAL);
	ck_assert_int_eq(rdma_connect(client.id, SAYING(5)), 0);

	const struct rdma_cm_event event = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST);
	expect_data(&event, 180);
	server.id = event.id;
}

START_TEST(a_look_up_gives_all_that_a_datagram_needs)
{
	ask(_i);
	equip_for_datagrams(&server);
	post_receive(&server, GRH + 1);
	ck_assert(rdma_accept(server.id, SAYING(137)) && errno == EINVAL);
	/* librdmacm has now failed that QP, as it does on any card. */
	rdma_destroy_qp(server.id);
	equip_for_datagrams(&server);
	post_receive(&server, GRH + 1);
	ck_assert_int_eq(rdma_accept(server.id, SAYING(5)), 0);

	struct rdma_cm_event event = expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	struct rdma_ud_param *const param = &event.param.ud;
	expect_data(&event, 136);
	ck_assert(param->qp_num == server.qp->qp_num && param->qkey == RDMA_UDP_QKEY);
	await_id_count(1);
	post_datagram(&client, ibv_create_ah(client.id->pd, &param->ah_attr), param->qp_num,
	              param->qkey, 1);
	expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert_int_eq(poll(&(struct pollfd){ server.events->fd, POLLIN, 0 }, 1, 0), 0);
	ck_assert(rdma_join_multicast(client.id, &address.sa, NULL) && errno == EOPNOTSUPP);
}

START_TEST(one_that_is_rejected_or_finds_nobody_is_unreachable)
{
	ask(_i);
	ck_assert_int_eq(rdma_reject(server.id, words, 5), 0);

	const struct rdma_cm_event event = expect(&client, RDMA_CM_EVENT_UNREACHABLE);
	ck_assert_int_eq(event.status, 2);
	expect_data(&event, 136);
	address = raw_refusing();
	make_client(RDMA_PS_UDP);
	ck_assert_int_eq(rdma_connect(client.id, &(struct rdma_conn_param){ 0 }), 0);
	ck_assert_int_eq(expect(&client, RDMA_CM_EVENT_UNREACHABLE).status, 1);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, each_end_learns_what_infiniband_tells);
	tcase_add_test(tests, work_completes_as_on_infiniband);
	tcase_add_test(tests, a_disconnect_flushes_only_its_own_end_at_once);
	tcase_add_test(tests, private_data_has_infiniband_s_limits_and_a_reject_its_status);
	tcase_add_test(tests, no_listener_is_an_invalid_service);
	tcase_add_test(tests, a_program_can_move_its_own_qp);
	tcase_add_test(tests, an_initiator_that_goes_before_that_fails_the_accept);
	tcase_add_test(tests, a_connection_may_carry_nothing);
	tcase_add_loop_test(tests, two_ends_that_disagree_are_told_so, false, true + 1);
	tcase_add_test(tests, so_is_one_that_a_stranger_accepts);
	tcase_add_loop_test(tests, a_look_up_gives_all_that_a_datagram_needs, false, true + 1);
	tcase_add_loop_test(tests, one_that_is_rejected_or_finds_nobody_is_unreachable, false,
	                    true + 1);
}
