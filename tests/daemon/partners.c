/* SPDX-License-Identifier: BSD-2-Clause */
/* Which ids the daemon takes for loopback partners, and what it gives them. */
#include <unistd.h>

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

static const struct {
	uint32_t flags[2];
	bool shared;
} ring_formats[] = {
	{ { IWCM_CONN_NATIVE, IWCM_CONN_NATIVE }, true },
	{ { IWCM_CONN_SHARED_MEMORY, IWCM_CONN_SHARED_MEMORY }, true },
	{ { IWCM_CONN_NATIVE, IWCM_CONN_SHARED_MEMORY }, false },
	{ { IWCM_CONN_SHARED_MEMORY, IWCM_CONN_NATIVE }, false },
	{ { IWCM_CONN_NATIVE, 0 }, false },
};

static void expect_established(struct iwcm_channel *channel, bool shared)
{
	const struct iwcm_event event = expect(channel, IWCM_EVENT_ESTABLISHED);

	ck_assert_int_eq(event.memory_fd >= 0, shared);
	ck_assert_int_eq(event.info.agreement.memory != IWCM_MEMORY_NONE, shared);
}

START_TEST(partners_share_memory_only_in_one_format)
{
	const struct iwcm_conn_param answer = { .flags = ring_formats[_i].flags[1] };

	start(DEFAULTS);
	listen_on(AF_INET, 1);
	dial(&(struct iwcm_conn_param){ .flags = ring_formats[_i].flags[0] });
	ck_assert_int_eq(iwcm_accept(server, next_request().id, &answer), 0);
	expect_established(server, ring_formats[_i].shared);
	expect_established(client, ring_formats[_i].shared);
}

static uint32_t lease_qp_number(void)
{
	uint32_t first = 0;

	ck_assert_int_eq(iwcm_lease_qp_numbers(client, &first), 0);
	return first;
}

static iwcm_id connect_qp(uint32_t qp_num, uint32_t peer_qp_num, uint32_t flags)
{
	iwcm_id id;

	ck_assert_int_eq(iwcm_create_id(client, &id, NULL), 0);
	ck_assert_int_eq(iwcm_connect_qp(client, id, qp_num, peer_qp_num, flags), 0);
	return id;
}

START_TEST(partners_by_hand_share_memory_only_in_one_format)
{
	start(DEFAULTS);

	const uint32_t qp = lease_qp_number();
	connect_qp(qp, qp + 1, ring_formats[_i].flags[0]);
	connect_qp(qp + 1, qp, ring_formats[_i].flags[1]);
	expect_established(client, ring_formats[_i].shared);
	expect_established(client, ring_formats[_i].shared);
}

START_TEST(a_native_qp_may_name_itself_and_learns_the_settings)
{
	char byte;

	start(ARGS("data.receive_wait=123ms", _i ? "data.crc_copy=yes" : "data.crc_copy=no"));

	const uint32_t qp = lease_qp_number();
	connect_qp(qp, qp, IWCM_CONN_SHARED_MEMORY);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_SYSTEM_ERROR, EINVAL);
	connect_qp(qp, qp, IWCM_CONN_NATIVE);

	const struct iwcm_event event = expect(client, IWCM_EVENT_ESTABLISHED);
	ck_assert_uint_eq(event.info.agreement.receive_wait_ms, 123);
	ck_assert_int_eq(event.info.agreement.crc_copy, _i);
	ck_assert_int_eq(event.memory_fd, -1);
	ck_assert_int_eq(read(event.fd, &byte, 1), 0);
	ck_assert_int_eq(iwcm_destroy_id(client, event.id), 0);
	assert_quiet(0);
}

START_TEST(a_device_can_report_a_peer_of_another_release)
{
	const struct iwcm_cause cause = { .reason = IWCM_REASON_PEER_RELEASE };

	start(DEFAULTS);

	const uint32_t qp = lease_qp_number();
	const iwcm_id id = connect_qp(qp, qp + 1, IWCM_CONN_NATIVE);
	connect_qp(qp + 1, qp, IWCM_CONN_SHARED_MEMORY);
	expect_established(client, false);
	expect_established(client, false);
	ck_assert_int_eq(iwcm_disconnect_ex(client, id, IWCM_CLOSE_GRACEFUL, &cause), 0);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_RELEASE, EPROTONOSUPPORT);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, a_dead_connection_from_the_same_port_is_no_partner);
	add_table_test(tests, partners_share_memory_only_in_one_format, ring_formats);
	add_table_test(tests, partners_by_hand_share_memory_only_in_one_format, ring_formats);
	tcase_add_loop_test(tests, a_native_qp_may_name_itself_and_learns_the_settings, false,
	                    true + 1);
	tcase_add_test(tests, a_device_can_report_a_peer_of_another_release);
}
