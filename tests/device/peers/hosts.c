/* SPDX-License-Identifier: BSD-2-Clause */
/* Two programs on two hosts, or in two containers of one: who reaches whom, and by what. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "device/numbers.h"
#include "device/peers/cable.h"

enum {
	SIZE = 100000,
};

static struct process far_daemon;
static enum ibv_qp_type type = IBV_QPT_RC;
static bool gives_no_gid;
static bool names_a_third_host;

static void start_daemons(const char *const near[], const char *const far[])
{
	cable_lay();
	daemon_start(near);
	if (far)
		daemon_start_at(&far_daemon, "far", far);
}

static void stop_far_daemon(void)
{
	if (!far_daemon.pid)
		return;
	kill(far_daemon.pid, SIGTERM);
	ck_assert_msg(process_finish(&far_daemon) == 0, "%.2000s", far_daemon.line);
}

static struct card get_ready_for_partner(struct end *end)
{
	make_end(end, open_domain(), type, NULL);
	post_receive(end, SIZE);

	struct card peer = swap_cards(card_of(end));
	if (gives_no_gid)
		peer.gid = (union ibv_gid){ 0 };
	peer.gid.raw[15] += names_a_third_host && end == &server;
	get_ready(end, peer);
	meet();
	return peer;
}

static void go_far(void)
{
	enter_host(FAR);
	if (far_daemon.pid)
		setenv("IWCM_SOCKET", rig_path("far"), true);
}

static void send_to(const struct end *end, struct card peer)
{
	if (type == IBV_QPT_UD)
		post_datagram(end, handle_for(end, peer), peer.qp_num, QKEY, 1);
	else
		post_send(end, IBV_WR_SEND, SIZE, NULL);
}

static void echo(void)
{
	const struct card peer = get_ready_for_partner(&server);

	expect_completion(&server, IBV_WC_SUCCESS);
	send_to(&server, peer);
	expect_completion(&server, IBV_WC_SUCCESS);
	meet();
}

static void echo_from_afar(void)
{
	go_far();
	echo();
}

static void wait_afar(void)
{
	go_far();
	get_ready_for_partner(&server);
	meet();
}

/* Returns how the daemon lists the connection. */
static struct iwcm_id_info exchange(struct card *peer)
{
	*peer = get_ready_for_partner(&client);
	fill(client.memory, 1);
	send_to(&client, *peer);
	for (int i = 0; i < 2; i++)
		expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert(type == IBV_QPT_UD || client.memory[SIZE - 1] == (SIZE % 251) + 1);
	return await_state(IWCM_STATE_TSA);
}

static void finish(void)
{
	meet();
	partner_finish();
	stop_far_daemon();
}

static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

START_TEST(a_qp_is_reached_at_its_gid_and_the_port_in_its_number)
{
	struct card peer;

	type = types[_i];
	start_daemons(DEFAULTS, DEFAULTS);
	partner_start(echo_from_afar);

	const union iwcm_addr far = enter_host(FAR);
	const union iwcm_addr near = enter_host(NEAR);
	const struct iwcm_id_info id = exchange(&peer);
	ck_assert(addr_same_host(&id.local, &near) && addr_same_host(&id.remote, &far));
	ck_assert(addr_port(&id.remote) == peer.qp_num >> 8 && id.peer_qp_num == peer.qp_num);
	ck_assert(!id.partner && !id.tls && id.agreement.memory == IWCM_MEMORY_NONE);
	finish();
}

static void expect_refusal(const char *reason)
{
	partner_start(wait_afar);
	enter_host(NEAR);

	const struct card peer = get_ready_for_partner(&client);
	listen_to_explanations();
	post_send(&client, IBV_WR_RDMA_WRITE, 1, &peer.region);
	expect_completion(&client, IBV_WC_RETRY_EXC_ERR);
	await_explanation(reason);
	finish();
}

START_TEST(a_host_that_was_not_named_cannot_join)
{
	names_a_third_host = true;
	start_daemons(DEFAULTS, DEFAULTS);
	expect_refusal("wrong_gid");
}

START_TEST(either_host_can_keep_its_qps_to_itself)
{
	start_daemons(ARGS(_i ? "device.reach=host" : "device.reach=network"),
	              ARGS(_i ? "device.reach=network" : "device.reach=host"));
	expect_refusal("out_of_reach");
}

START_TEST(which_still_reach_each_other)
{
	start_daemons(ARGS("device.reach=host"), NULL);
	make_ready_pair(IBV_QPT_RC);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

static void configure_tls(const char *scope)
{
	struct process script;
	const char *const at = strdupa(rig_path("."));
	char text[1024];

#ifndef HAVE_OPENSSL
	skip_test("built without OpenSSL");
#endif
	ck_assert_int_eq(
		process_run(&script, ARGS(TEST_SRCDIR "/tests/support/certificates.sh", at)), 0);
	snprintf(text, sizeof(text),
	         "[tls]\n%s\nauthority = %s/authority.pem\ncertificate = %s/left.pem\n"
	         "key = %s/left.key\nnames = left.cluster.test\n",
	         scope, at, at, at);
	write_file("iwcmd.conf", text);
}

static const struct {
	const char *scope;
	enum ibv_qp_type type;
	bool has_tls;
} policies[] = {
	{ "by_hand = yes", IBV_QPT_RC, true },
	{ "by_hand = yes", IBV_QPT_UD, true },
	{ "ports = all", IBV_QPT_RC, true },
	{ "ports = 1024-65535", IBV_QPT_RC, false },
	{ "by_hand = yes\npeers = 203.0.113.0/24", IBV_QPT_RC, false },
};

START_TEST(tls_covers_them_between_hosts_if_it_is_asked_to)
{
	struct card peer;

	type = policies[_i].type;
	configure_tls(policies[_i].scope);
	start_daemons(DEFAULTS, DEFAULTS);
	partner_start(echo_from_afar);
	enter_host(NEAR);
	ck_assert_int_eq(exchange(&peer).tls, policies[_i].has_tls);
	finish();
}

START_TEST(but_never_on_one_host)
{
	configure_tls("ports = all");
	daemon_start(DEFAULTS);
	make_ready_pair(IBV_QPT_RC);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert(!await_state(IWCM_STATE_TSA).tls);
}

static void restart_and_read(struct card peer)
{
	daemon_kill();
	daemon_start(DEFAULTS);
	await_id_count(far_daemon.pid ? 1 : 2);
	ck_assert_uint_ne(await_state(IWCM_STATE_TSA).peer_qp_num, 0);
	post_send(&client, IBV_WR_RDMA_READ, SIZE, &peer.region);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_connection_between_hosts_outlasts_a_restart)
{
	struct card peer;

	start_daemons(DEFAULTS, DEFAULTS);
	partner_start(echo_from_afar);
	enter_host(NEAR);
	exchange(&peer);
	restart_and_read(peer);
	finish();
}

static const struct {
	enum ibv_qp_type type;
	bool gives_no_gid;
} neighbours[] = { { IBV_QPT_RC, false }, { IBV_QPT_RC, true }, { IBV_QPT_UD, false } };

START_TEST(containers_that_share_a_daemon_need_no_network)
{
	struct card peer;

	type = neighbours[_i].type;
	gives_no_gid = neighbours[_i].gives_no_gid;
	start_daemons(ARGS("device.reach=host"), NULL);
	cable_lose(100);
	partner_start(echo_from_afar);
	enter_host(NEAR);

	const struct iwcm_id_info id = exchange(&peer);
	ck_assert(id.partner && id.role == IWCM_ROLE_BY_HAND);
	ck_assert_int_eq(id.agreement.memory == IWCM_MEMORY_NONE, getenv("TEST_OVER_TCP") != NULL);
	if (type == IBV_QPT_RC)
		restart_and_read(peer);
	finish();
}

START_TEST(nor_even_loopback)
{
	struct card peer;

	start_daemons(DEFAULTS, NULL);
	ck_assert_int_eq(unshare(CLONE_NEWNET), 0);
	partner_start(echo);
	ck_assert(exchange(&peer).partner);
	finish();
}

/* libfabric learns from this that it has to look for the host's real addresses. */
START_TEST(an_id_that_is_bound_to_any_port_of_loopback_has_no_device_yet)
{
	start_daemons(DEFAULTS, NULL);
	address = loopback(AF_INET);
	ck_assert_int_eq(rdma_create_id(rdma_create_event_channel(), &listener, NULL, RDMA_PS_TCP),
	                 0);
	ck_assert(rdma_bind_addr(listener, &address.sa) == 0 && !listener->verbs);
	ck_assert(rdma_listen(listener, 1) == 0 && listener->verbs);
}

static void serve_afar(void)
{
	go_far();
	address = enter_host(FAR);
	listen_at_address();
	swap_cards((struct card){ .qp_num = addr_port(&address) });
	accept_next();
	post_receive(&server, 1);
	post_send(&server, IBV_WR_SEND_WITH_IMM, 1, NULL);
	for (int i = 0; i < 2; i++)
		expect_completion(&server, IBV_WC_SUCCESS);
	meet();
}

enum manner {
	AS_IWARP,
	AS_IWARP_OVER_TLS,
	AS_ROCE,
	MANNER_COUNT,
};

/* iWARP has no Send with immediate data, so each end has to know that the other is ours. */
START_TEST(through_rdma_cm_two_of_our_own_know_each_other)
{
	if (_i == AS_ROCE)
		present_as_roce();
	if (_i == AS_IWARP_OVER_TLS)
		configure_tls("ports = all");
	start_daemons(DEFAULTS, DEFAULTS);
	partner_start(serve_afar);
	address = enter_host(FAR);
	enter_host(NEAR);
	addr_set_port(&address, (uint16_t)swap_cards((struct card){ 0 }).qp_num);
	dial(NULL);
	post_receive(&client, 1);
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	post_send(&client, IBV_WR_SEND_WITH_IMM, 1, NULL);
	for (int i = 0; i < 2; i++)
		expect_completion(&client, IBV_WC_SUCCESS);
	finish();
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, a_qp_is_reached_at_its_gid_and_the_port_in_its_number, types);
	tcase_add_test(tests, a_host_that_was_not_named_cannot_join);
	tcase_add_loop_test(tests, either_host_can_keep_its_qps_to_itself, false, true + 1);
	tcase_add_test(tests, which_still_reach_each_other);
	add_table_test(tests, tls_covers_them_between_hosts_if_it_is_asked_to, policies);
	tcase_add_test(tests, but_never_on_one_host);
	tcase_add_test(tests, a_connection_between_hosts_outlasts_a_restart);
	add_table_test(tests, containers_that_share_a_daemon_need_no_network, neighbours);
	tcase_add_test(tests, nor_even_loopback);
	tcase_add_test(tests, an_id_that_is_bound_to_any_port_of_loopback_has_no_device_yet);
	tcase_add_loop_test(tests, through_rdma_cm_two_of_our_own_know_each_other, 0, MANNER_COUNT);
}
