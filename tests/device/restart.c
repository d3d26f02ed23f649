/* SPDX-License-Identifier: BSD-2-Clause */
/* Verbs programs across a restart of the daemon. */
#include <poll.h>

#include "common/addr.h"
#include "support/device.h"

static void restart(void)
{
	daemon_kill();
	daemon_start(DEFAULTS);
}

static void read_across(void)
{
	post_send(&client, IBV_WR_RDMA_READ, 4096, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_connection_is_the_next_daemons_to_end)
{
	connect_pair(DEFAULTS);
	restart();
	await_id_count(3);
	read_across();

	const struct iwcm_id_info id = await_state(IWCM_STATE_TSA);
	struct iwcm_channel *const outsider = iwcm_open(NULL, 0);
	ck_assert(id.qp_num == client.qp->qp_num || id.qp_num == server.qp->qp_num);
	ck_assert_int_eq(iwcm_end_id(outsider, id.number, IWCM_CLOSE_RESET), 0);
	iwcm_close(outsider);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
}

START_TEST(a_handshake_fails_once_and_the_listener_goes_on)
{
	start_server(DEFAULTS);
	dial(NULL);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	restart();
	expect(&client, RDMA_CM_EVENT_CONNECT_ERROR);
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), -1);

	struct pollfd failed = { client.events->fd, POLLIN, 0 };
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	read_across();
	ck_assert_int_eq(poll(&failed, 1, 0), 0);
}

START_TEST(an_id_that_is_only_bound_can_listen_afterwards)
{
	daemon_start(DEFAULTS);
	address = loopback(AF_INET);
	server.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(server.events, &listener, NULL, RDMA_PS_TCP), 0);
	ck_assert_int_eq(rdma_bind_addr(listener, &address.sa), 0);
	addr_set_port(&address, ntohs(rdma_get_src_port(listener)));
	restart();
	ck_assert_int_eq(rdma_listen(listener, 1), 0);
	raw_send(raw_connect(&address), REQUEST_KEY "40 01 0000");
	expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST);
}

START_TEST(qps_connected_by_hand_go_on)
{
	connect_pair_by_hand(DEFAULTS);
	read_across();
	daemon_kill();
	read_across();
	daemon_start(DEFAULTS);
	await_id_count(2);
	read_across();

	const struct iwcm_id_info id = await_state(IWCM_STATE_TSA);
	ck_assert(id.partner &&
	          id.qp_num + id.peer_qp_num == client.qp->qp_num + server.qp->qp_num);
}

START_TEST(qps_made_before_meet_afterwards)
{
	daemon_start(DEFAULTS);

	struct ibv_pd *const pd = open_domain();
	equip_by_hand(&client, pd, NULL);
	equip_by_hand(&server, pd, NULL);
	aim(&client, server.qp->qp_num, 0);
	daemon_kill();
	aim(&server, client.qp->qp_num, 0);
	daemon_start(DEFAULTS);
	read_across();
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, a_connection_is_the_next_daemons_to_end);
	tcase_add_test(tests, a_handshake_fails_once_and_the_listener_goes_on);
	tcase_add_test(tests, an_id_that_is_only_bound_can_listen_afterwards);
	tcase_add_test(tests, qps_connected_by_hand_go_on);
	tcase_add_test(tests, qps_made_before_meet_afterwards);
}
