/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon takes two ids for partners only if they are the two ends of one connection. */
#include "support/channels.h"

/* Binds to *source, or to a port of its own if that has none. Later sockets may share the port. */
static int bound_socket(union iwcm_addr *source)
{
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t len = sizeof(source->in);
	int reuse = source->in.sin_port != 0;

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
	ck_assert_int_eq(bind(fd, &source->sa, len), 0);
	ck_assert_int_eq(getsockname(fd, &source->sa, &len), 0);
	reuse = true;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
	return fd;
}

/* Connects, and resets at once. Returns the address that it came from, which stays reserved. */
static union iwcm_addr leave_dead_connection(void)
{
	union iwcm_addr source = loopback(AF_INET);

	bound_socket(&source);

	const int fd = bound_socket(&source);
	ck_assert_int_eq(connect(fd, &address.sa, sizeof(address.in)), 0);
	raw_reset(fd);
	return source;
}

/* Requests beyond the backlog make the daemon leave further peers in the kernel's queue. */
static void fill_backlog(void)
{
	struct iwcm_stats stats;

	dial(NULL);
	dial(NULL);
	do
		ck_assert_int_eq(iwcm_get_stats(client, &stats), 0);
	while (stats.ids[IWCM_STATE_MPAREQ_RCVD] < 2);
}

static struct iwcm_event next_request(void)
{
	struct iwcm_event event;

	do
		ck_assert_int_eq(iwcm_get_event(server, &event, PATIENCE_MS), 0);
	while (event.type != IWCM_EVENT_CONNECT_REQUEST);
	return event;
}

START_TEST(a_dead_connection_from_the_same_port_is_no_partner)
{
	struct iwcm_id_info info;
	iwcm_id id;

	start(ARGS("timeouts.reply=60s"));
	listen_on(AF_INET, 1);
	fill_backlog();

	const union iwcm_addr source = leave_dead_connection();
	ck_assert_int_eq(iwcm_create_id(client, &id, NULL), 0);
	ck_assert_int_eq(iwcm_set_option(client, id, IWCM_OPTION_REUSEADDR, 1), 0);
	ck_assert_int_eq(iwcm_bind(client, id, &source.sa, NULL), 0);
	ck_assert_int_eq(iwcm_connect(client, id, &address.sa, NULL), 0);
	ck_assert_int_eq(iwcm_query_id(client, id, &info), 0);
	for (int i = 0; i < 2; i++)
		iwcm_destroy_id(server, next_request().id);
	ck_assert_uint_eq(next_request().info.partner, info.number);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, a_dead_connection_from_the_same_port_is_no_partner);
}
