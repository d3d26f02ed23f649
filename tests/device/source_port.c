/* SPDX-License-Identifier: BSD-2-Clause */
/* The port that a client connects from. */
#include <errno.h>

#include "common/addr.h"
#include "support/device.h"

static void make_client_id(void)
{
	if (!client.events)
		client.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP), 0);
}

static void connect_from(union iwcm_addr *source)
{
	make_client_id();
	ck_assert_msg(
		rdma_resolve_addr(client.id, source ? &source->sa : NULL, &address.sa, 1000) == 0,
		"rdma_resolve_addr: %m");
	expect(&client, RDMA_CM_EVENT_ADDR_RESOLVED);
	ck_assert_int_eq(rdma_resolve_route(client.id, 1000), 0);
	expect(&client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	equip(&client);
	ck_assert_int_eq(rdma_connect(client.id, NULL), 0);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

static const struct {
	sa_family_t family;
	enum {
		NO_SOURCE,
		LOOPBACK,
		WILDCARD
	} source;
} sources[] = {
	{ AF_INET, NO_SOURCE },  { AF_INET, LOOPBACK },  { AF_INET, WILDCARD },
	{ AF_INET6, NO_SOURCE }, { AF_INET6, LOOPBACK }, { AF_INET6, WILDCARD },
};

START_TEST(a_client_knows_the_address_that_its_server_sees)
{
	union iwcm_addr source = { .in6.sin6_family = sources[_i].family };

	daemon_start(DEFAULTS);
	address = loopback(sources[_i].family);
	if (sources[_i].source == LOOPBACK)
		source = address;
	listen_at_address();
	connect_from(sources[_i].source == NO_SOURCE ? NULL : &source);
	ck_assert_uint_ne(rdma_get_src_port(client.id), 0);
	ck_assert(addr_equal((union iwcm_addr *)rdma_get_local_addr(client.id),
	                     (union iwcm_addr *)rdma_get_peer_addr(server.id)));
}

START_TEST(a_client_learns_its_port_from_a_peer_that_is_not_ours)
{
	daemon_start(DEFAULTS);
	address = loopback(AF_INET);

	const int listening = raw_listen(&address);
	dial(NULL);

	const int fd = raw_accept(listening);
	const union iwcm_addr seen = addr_of_peer(fd);
	raw_send(fd, REPLY_KEY "50 02 0004 0001 0001");
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	ck_assert_uint_eq(ntohs(rdma_get_src_port(client.id)), addr_port(&seen));
}

/* The end that closes first leaves a socket in TIME_WAIT. */
static void hang_up(struct end *first, struct end *second)
{
	ck_assert_int_eq(rdma_disconnect(first->id), 0);
	expect(second, RDMA_CM_EVENT_DISCONNECTED);
	rdma_disconnect(second->id);
	expect(first, RDMA_CM_EVENT_DISCONNECTED);
	dismantle(first);
	dismantle(second);
}

/* Lets the kernel choose a port that is free, which the client keeps to from then on. */
static union iwcm_addr fixed_source(void)
{
	union iwcm_addr source = loopback(AF_INET);

	make_client_id();
	ck_assert_int_eq(rdma_bind_addr(client.id, &source.sa), 0);
	addr_set_port(&source, ntohs(rdma_get_src_port(client.id)));
	ck_assert_int_eq(rdma_destroy_id(client.id), 0);
	return source;
}

START_TEST(a_client_with_a_fixed_port_connects_again_at_once)
{
	start_server(DEFAULTS);

	union iwcm_addr source = fixed_source();
	for (int round = 0; round < 20; round++) {
		connect_from(&source);
		ck_assert_uint_eq(ntohs(rdma_get_dst_port(server.id)), addr_port(&source));
		hang_up(round % 4 == 3 ? &server : &client, round % 4 == 3 ? &client : &server);
	}
}

START_TEST(a_port_that_is_connected_cannot_be_bound_again)
{
	start_server(DEFAULTS);

	union iwcm_addr source = fixed_source();
	connect_from(&source);
	make_client_id();
	require(rdma_bind_addr(client.id, &source.sa) == -1);
	ck_assert_int_eq(errno, EADDRINUSE);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, a_client_knows_the_address_that_its_server_sees, sources);
	tcase_add_test(tests, a_client_learns_its_port_from_a_peer_that_is_not_ours);
	tcase_add_test(tests, a_client_with_a_fixed_port_connects_again_at_once);
	tcase_add_test(tests, a_port_that_is_connected_cannot_be_bound_again);
}
