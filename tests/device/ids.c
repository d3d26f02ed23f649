/* SPDX-License-Identifier: BSD-2-Clause */
/* rdma_cm ids before they connect, and with a QP of their own. This program must not import
 * rdma_establish(). */
#include <dlfcn.h>
#include <errno.h>

#include "common/addr.h"
#include "support/device.h"
#include "support/output.h"

START_TEST(an_initiator_with_its_own_qp_gets_established)
{
	int (*const establish)(struct rdma_cm_id *) = dlsym(RTLD_DEFAULT, "rdma_establish");

	start_server(DEFAULTS);
	client.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP), 0);
	resolve(client.id);
	equip_by_hand(&client, ibv_alloc_pd(client.id->verbs), NULL);
	ck_assert_int_eq(
		rdma_connect(client.id, &(struct rdma_conn_param){ .qp_num = client.qp->qp_num }),
		0);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	if (_i)
		ck_assert_int_eq(establish(client.id), 0);
	ck_assert_int_eq(state_of(&client), IBV_QPS_RTS);
	ck_assert_uint_ne(rdma_get_src_port(client.id), 0);
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL);
	expect_completion(&server, IBV_WC_SUCCESS);
}

START_TEST(a_port_that_tcp_has_is_explained)
{
	struct rdma_cm_id *id;

	daemon_start(DEFAULTS);
	raw_listen(&address);
	listen_to_explanations();
	ck_assert_int_eq(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), 0);
	require(rdma_bind_addr(id, &address.sa) == -1 && errno == EADDRINUSE);
	await_explanation("TCP and rdma_cm cannot both listen");
}

START_TEST(so_is_one_that_tcp_comes_too_late_for)
{
	start_server(DEFAULTS);
	listen_to_explanations();
	require(bind(socket(AF_INET, SOCK_STREAM, 0), &address.sa, addr_len(&address)) == -1 &&
	        errno == EADDRINUSE);
	await_explanation("TCP and rdma_cm cannot both listen");
}

START_TEST(ids_are_listed_from_their_bind_or_resolve_on)
{
	struct process tool;

	daemon_start(DEFAULTS);
	address = loopback(AF_INET);
	server.events = client.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(server.events, &listener, NULL, RDMA_PS_TCP), 0);
	ck_assert_int_eq(rdma_bind_addr(listener, &address.sa), 0);
	addr_set_port(&address, ntohs(rdma_get_src_port(listener)));
	ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP), 0);
	resolve(client.id);
	await_id_count(2);

	const json_t *const ids = json_from(ARGS("iwcmctl", "list", "--json", "--state", "inited"));
	ck_assert_str_eq(text_of(json_array_get(ids, 0), "local"), addr_format(&address).text);
	ck_assert_str_eq(text_of(json_array_get(ids, 0), "role"), "idle");
	ck_assert_str_eq(text_of(json_array_get(ids, 1), "remote"), addr_format(&address).text);
	ck_assert_int_eq(process_run(&tool, ARGS("iwcmctl", "disconnect", "--reset", "2")), 1);
	assert_says(tool, "neither listens nor connects yet");

	daemon_kill();
	daemon_start(DEFAULTS);
	await_id_count(2);
	ck_assert_int_eq(rdma_listen(listener, 1), 0);
	ck_assert_uint_eq(await_state(IWCM_STATE_LISTENING).number, 1);
	daemon_kill();
	daemon_start(DEFAULTS);
	await_id_count(2);
	ck_assert_int_eq(rdma_destroy_id(client.id), 0);
	await_id_count(1);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, an_initiator_with_its_own_qp_gets_established, false, true + 1);
	tcase_add_test(tests, a_port_that_tcp_has_is_explained);
	tcase_add_test(tests, so_is_one_that_tcp_comes_too_late_for);
	tcase_add_test(tests, ids_are_listed_from_their_bind_or_resolve_on);
}
