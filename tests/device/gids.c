/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of a host's addresses are GIDs, and in what order. Each host is a new network namespace. */
#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/addr.h"
#include "support/device.h"
#include "support/network.h"

enum {
	MAX_GIDS = 256,
};

/* It has the interfaces a and b. */
static void enter_host(const char *commands)
{
	network_new();
	network_configure(
		"ip link add name b type veth peer name a; for i in a b; do ip link set dev "
		"$i up; done");
	network_configure(commands);
}

/* Each as "ADDRESS%INTERFACE ". */
static const char *gids_of(struct ibv_context *context)
{
	static char list[MAX_GIDS * (INET6_ADDRSTRLEN + IF_NAMESIZE)];
	struct ibv_gid_entry entries[MAX_GIDS];
	const ssize_t count = ibv_query_gid_table(context, entries, MAX_GIDS, 0);
	char *end = list;

	ck_assert_int_gt(count, 0);
	for (int i = 0; i < count; i++) {
		char text[INET6_ADDRSTRLEN];
		char interface[IF_NAMESIZE] = "";
		union ibv_gid gid;

		ck_assert_int_eq(entries[i].gid_index, i);
		ck_assert_int_eq(ibv_query_gid(context, 1, i, &gid), 0);
		ck_assert_mem_eq(&gid, &entries[i].gid, sizeof(gid));
		if_indextoname(entries[i].ndev_ifindex, interface);
		end += sprintf(end, "%s%%%s ", inet_ntop(AF_INET6, &gid, text, sizeof(text)),
		               interface);
	}
	return list;
}

static const char *open_and_list(void)
{
	return gids_of(open_domain()->context);
}

static const struct {
	const char *commands;
	const char *gids;
} hosts[] = {
	{ "true", "::ffff:127.0.0.1%lo " },
	{ "ip link set lo down", "::ffff:127.0.0.1%lo " },
	{ "add 127.1.0.1 lo; add fe80::1 a", "::ffff:127.0.0.1%lo " },
	{ "add 10.0.0.1 lo", "::ffff:10.0.0.1%lo " },
	{ "add fd00::1 a; add 10.0.0.1 b", "::ffff:10.0.0.1%b fd00::1%a " },
	{ "add 10.0.0.1 a; add 10.0.1.1 b; ip link set dev a down", "::ffff:10.0.1.1%b " },
	{ "ip address add 10.0.0.1 peer 10.0.0.2 dev a", "::ffff:10.0.0.1%a " },
	{ "add 10.0.0.1 a; add 10.0.1.1 b; ip route add default via 10.0.0.9",
	  "::ffff:10.0.0.1%a ::ffff:10.0.1.1%b " },
	{ "add 10.0.0.1 a; add 10.0.1.1 b; ip route add default via 10.0.1.9",
	  "::ffff:10.0.1.1%b ::ffff:10.0.0.1%a " },
	{ "add 10.0.0.1 a; add 10.0.0.2 a; ip route add default via 10.0.0.9 src 10.0.0.2",
	  "::ffff:10.0.0.2%a ::ffff:10.0.0.1%a " },
	{ "add 10.0.0.1 a; add fd00::1 b; ip route add default via fd00::9",
	  "fd00::1%b ::ffff:10.0.0.1%a " },
	/* With no carrier, the check for a duplicate never ends. */
	{ "ip link set dev b down; ip address add fd00::1/64 dev a", "::ffff:127.0.0.1%lo " },
};

START_TEST(each_usable_address_is_a_gid)
{
	enter_host(hosts[_i].commands);
	ck_assert_str_eq(open_and_list(), hosts[_i].gids);
}

START_TEST(an_index_keeps_its_gid_when_addresses_come_and_go)
{
	enter_host("true");
	ck_assert_str_eq(open_and_list(), "::ffff:127.0.0.1%lo ");
	network_configure("add 10.0.0.1 a");
	ck_assert_str_eq(open_and_list(), "::ffff:127.0.0.1%lo ::ffff:10.0.0.1%a ");
	network_configure(
		"ip address flush dev a; add 10.0.1.1 b; ip route add default via 10.0.1.9");
	ck_assert_str_eq(open_and_list(),
	                 "::ffff:127.0.0.1%lo ::ffff:10.0.0.1%a ::ffff:10.0.1.1%b ");
}

START_TEST(a_lone_loopback_gives_way_in_another_namespace)
{
	if (socket_netns(socket(AF_UNIX, SOCK_STREAM, 0)) == 0)
		skip_test("this kernel does not name network namespaces");
	enter_host("true");
	ck_assert_str_eq(open_and_list(), "::ffff:127.0.0.1%lo ");
	enter_host("add 10.0.0.1 lo");
	ck_assert_str_eq(open_and_list(), "::ffff:10.0.0.1%lo ");
	enter_host("add 10.0.1.1 lo");
	ck_assert_str_eq(open_and_list(), "::ffff:10.0.0.1%lo ::ffff:10.0.1.1%lo ");
}

START_TEST(a_crowded_host_keeps_its_default_source_and_an_empty_slot)
{
	static const char first[] = "::ffff:10.0.0.250%a ::ffff:10.0.0.1%a ";
	struct ibv_gid_entry entries[MAX_GIDS];
	struct ibv_port_attr port;

	enter_host("seq -f 'address add 10.0.0.%g/24 dev a' 250 | ip -batch -;"
	           "ip route add default via 10.0.0.254 src 10.0.0.250");

	struct ibv_context *const context = open_domain()->context;
	ck_assert_mem_eq(gids_of(context), first, strlen(first));
	ck_assert_int_eq(ibv_query_port(context, 1, &port), 0);
	ck_assert_int_eq(ibv_query_gid_table(context, entries, MAX_GIDS, 0), port.gid_tbl_len - 1);
}

START_TEST(the_table_outlasts_a_lack_of_descriptors)
{
	struct rlimit limit;
	union ibv_gid gid;

	enter_host("add 10.0.0.1 a");

	struct ibv_context *const context = open_domain()->context;
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
	ibv_free_device_list(ibv_get_device_list(NULL));

	const int result = ibv_query_gid(context, 1, 0, &gid);
	setrlimit(RLIMIT_NOFILE, &limit);
	ck_assert_int_eq(result, 0);
	assert_bytes(&gid, sizeof(gid), "Z*10 ffff 0a000001");
}

/* It only polls, as a program may that has no QP. */
static void expect_on_port(struct ibv_context *context, enum ibv_event_type type,
                           enum ibv_port_state state)
{
	struct ibv_async_event event;
	struct ibv_port_attr port;

	ck_assert_int_eq(poll(&(struct pollfd){ context->async_fd, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	ck_assert_int_eq(ibv_get_async_event(context, &event), 0);
	ck_assert_str_eq(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	ck_assert_int_eq(event.element.port_num, 1);
	ibv_ack_async_event(&event);
	ck_assert_int_eq(ibv_query_port(context, 1, &port), 0);
	ck_assert_int_eq(port.state, state);
}

#define AWAIT_LINK(name) "until ip link show dev " name " | grep -q 'state UP'; do sleep 0.01; done"

/* Our own end is taken down, or it loses its carrier. */
START_TEST(the_port_follows_its_link)
{
	char state[sizeof("4: ACTIVE\n")];

	enter_host("add 10.0.0.1 a;" AWAIT_LINK("a"));

	struct ibv_context *const context = open_domain()->context;
	struct ibv_context *const second = ibv_open_device(context->device);
	network_configure(_i ? "ip link set dev b down" : "ip link set dev a down");
	expect_on_port(context, IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	expect_on_port(second, IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);

	FILE *const file = fopen("/sys/class/infiniband/iwcm0/ports/1/state", "re");
	ck_assert_str_eq(fgets(state, sizeof(state), file), "1: DOWN\n");
	network_configure("ip link set dev a up; ip link set dev b up");
	expect_on_port(context, IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
	ck_assert_int_eq(ibv_close_device(second), 0);
}

START_TEST(the_port_comes_back_under_another_name)
{
	enter_host("add 10.0.0.1 a;" AWAIT_LINK("a"));
	listen_to_explanations();

	struct ibv_context *const context = open_domain()->context;
	network_configure("ip link set dev a down");
	expect_on_port(context, IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	await_explanation("the port is down");
	network_configure("ip link set dev a name eth7; ip link set dev eth7 up");
	await_explanation("the port is active again");
	ck_assert_ptr_nonnull(strstr(gids_of(context), "::ffff:10.0.0.1%eth7"));
}

/* The new address comes last, so its event shows that nothing was raised before. */
START_TEST(the_port_stays_while_any_link_does_and_tells_of_a_new_gid)
{
	enter_host("ip link add name c type veth peer name d; ip link set dev c up; ip link set "
	           "dev d up;"
	           "add 10.0.0.1 a; add 10.0.1.1 c;" AWAIT_LINK("a") ";" AWAIT_LINK("c"));

	struct ibv_context *const context = open_domain()->context;
	network_configure("ip link set dev a down; add 10.0.2.1 c");
	expect_on_port(context, IBV_EVENT_GID_CHANGE, IBV_PORT_ACTIVE);
	ck_assert_ptr_nonnull(strstr(gids_of(context), "::ffff:10.0.2.1%c"));
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, each_usable_address_is_a_gid, hosts);
	tcase_add_test(tests, the_port_comes_back_under_another_name);
	tcase_add_test(tests, an_index_keeps_its_gid_when_addresses_come_and_go);
	tcase_add_test(tests, a_lone_loopback_gives_way_in_another_namespace);
	tcase_add_test(tests, a_crowded_host_keeps_its_default_source_and_an_empty_slot);
	tcase_add_test(tests, the_table_outlasts_a_lack_of_descriptors);
	tcase_add_loop_test(tests, the_port_follows_its_link, false, true + 1);
	tcase_add_test(tests, the_port_stays_while_any_link_does_and_tells_of_a_new_gid);
}
