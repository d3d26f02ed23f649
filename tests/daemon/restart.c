/* SPDX-License-Identifier: BSD-2-Clause */
/* What libiwcm's users keep when the daemon goes, and what the next one is given. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/packet.h"
#include "support/channels.h"
#include "support/output.h"

static struct iwcm_event active;
static struct iwcm_event passive;

static void begin(void)
{
	const struct iwcm_conn_param calling = { .qp_num = 7, .device = 1, .ird = 2, .ord = 3 };
	const struct iwcm_conn_param answering = { .qp_num = 8, .ird = 3, .ord = 2 };

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	dial(&calling);
	iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, &answering);
	passive = expect(server, IWCM_EVENT_ESTABLISHED);
	active = expect(client, IWCM_EVENT_ESTABLISHED);
}

static void assert_no_event(struct iwcm_channel *channel)
{
	assert_fails(iwcm_get_event(channel, &(struct iwcm_event){ 0 }, 0), EAGAIN);
}

/* Kills the daemon, and lets both channels notice. */
static void lose_daemon(void)
{
	daemon_kill();
	assert_no_event(server);
	assert_no_event(client);
}

static struct iwcm_id_info query(struct iwcm_channel *channel, iwcm_id id)
{
	struct iwcm_id_info info;

	ck_assert_int_eq(iwcm_query_id(channel, id, &info), 0);
	return info;
}

static void assert_same(const struct iwcm_id_info *now, const struct iwcm_id_info *before)
{
	ck_assert_int_eq(now->state, IWCM_STATE_TSA);
	ck_assert(addr_equal(&now->local, &before->local) &&
	          addr_equal(&now->remote, &before->remote));
	ck_assert(now->qp_num == before->qp_num && now->device == before->device);
	ck_assert(now->pid == before->pid && now->role == before->role);
	ck_assert_mem_eq(&now->agreement, &before->agreement, sizeof(now->agreement));
	ck_assert_uint_gt(now->age_ns, before->age_ns);
}

static void assert_partners(void)
{
	query(server, passive.id);

	const struct iwcm_id_info one = query(client, active.id);
	const struct iwcm_id_info other = query(server, passive.id);

	ck_assert(one.partner == other.number && other.partner == one.number);
	assert_same(&one, &active.info);
	assert_same(&other, &passive.info);
}

static void close_in_order(void)
{
	ck_assert_int_eq(iwcm_disconnect(client, active.id), 0);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
	ck_assert_int_eq(iwcm_disconnect(server, passive.id), 0);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
}

/* As an event loop would: by the descriptors alone, until the daemon has this many ids. */
static void serve_until_listed(uint64_t count)
{
	struct pollfd fds[] = { { iwcm_fd(server), POLLIN, 0 }, { iwcm_fd(client), POLLIN, 0 } };
	struct iwcm_channel *const observer = iwcm_open(NULL, 0);
	struct iwcm_stats stats;

	do {
		ck_assert_int_gt(poll(fds, ARRAY_LEN(fds), PATIENCE_MS), 0);
		assert_no_event(server);
		assert_no_event(client);
		ck_assert_int_eq(iwcm_get_stats(observer, &stats), 0);
	} while (stats.ids[IWCM_STATE_TSA] + stats.ids[IWCM_STATE_LISTENING] < count);
	ck_assert_uint_eq(stats.active[IWCM_OUTCOME_ESTABLISHED], 0);
	ck_assert_int_eq(poll(fds, ARRAY_LEN(fds), 0), 0);
	iwcm_close(observer);
}

START_TEST(connections_and_listeners_are_handed_back_within_a_second)
{
	begin();
	for (int round = 0; round < 2; round++) {
		(_i ? daemon_stop : daemon_kill)();
		assert_no_event(server);
		raw_send(active.fd, "01");
		raw_expect(passive.fd, "01");
		daemon_start(DEFAULTS);

		const uint64_t deadline = clock_after_ms(MS_PER_S);
		serve_until_listed(3);
		ck_assert_uint_lt(clock_now_ns(), deadline);
		assert_partners();
	}
	close_in_order();
	connect_pair(&active, &passive); /* with a handle that no old id has */
	assert_quiet(3);
}

START_TEST(a_qp_stays_claimed)
{
	const struct iwcm_conn_param same = { .qp_num = 7, .device = 1 };
	iwcm_id id;

	begin();
	daemon_kill();
	daemon_start(DEFAULTS);
	iwcm_create_id(client, &id, NULL);
	assert_fails(iwcm_connect(client, id, &address.sa, &same), EADDRINUSE);
}

START_TEST(a_socket_is_found_under_another_number)
{
	begin();

	const int moved = fcntl(active.fd, F_DUPFD_CLOEXEC, 0);
	dup2(socket(AF_INET, SOCK_STREAM, 0), active.fd);
	active.fd = moved;
	lose_daemon();
	daemon_start(DEFAULTS);
	assert_partners();
	close_in_order();
}

START_TEST(a_socket_that_its_owner_has_closed_ends_with_the_daemon)
{
	begin();
	close(active.fd);
	daemon_kill();
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_DAEMON_LOST, ENOTCONN);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_fails(iwcm_get_event(client, &active, -1), ENOTCONN);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
}

START_TEST(a_request_waits_at_the_port_meanwhile)
{
	begin();
	lose_daemon();

	const int peer = raw_connect(&address);
	raw_send(peer, OUR_REQUEST);
	daemon_start(DEFAULTS);
	passive = expect(server, IWCM_EVENT_CONNECT_REQUEST);
	ck_assert(passive.listen_id == listener && passive.context == &address);
	ck_assert_int_eq(iwcm_accept(server, passive.id, NULL), 0);
	raw_expect(peer, PLAIN_REPLY);
}

START_TEST(each_handshake_in_flight_fails_once)
{
	const struct iwcm_conn_param with_rtr = { .rtr_set = IWCM_RTR_READ };

	start(DEFAULTS);
	listen_on(AF_INET, 0);

	const iwcm_id calling = dial(NULL);
	const iwcm_id requested = expect(server, IWCM_EVENT_CONNECT_REQUEST).id;
	raw_send(raw_connect(&address), REQUEST_KEY "50 02 0004 8001 4001");
	iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, &with_rtr);

	const iwcm_id accepting = expect(server, IWCM_EVENT_HANDOFF).id;
	daemon_kill();
	assert_fails(iwcm_accept(server, requested, NULL), ECONNRESET);
	daemon_start(DEFAULTS);
	ck_assert(expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_DAEMON_LOST, ENOTCONN)
	                  .id == calling);
	ck_assert(expect(server, IWCM_EVENT_CONNECT_ERROR).id == requested);
	ck_assert(expect(server, IWCM_EVENT_CONNECT_ERROR).id == accepting);
	connect_pair(&active, &passive);
	assert_quiet(3);
}

START_TEST(a_connection_whose_rtr_has_come_is_established)
{
	const struct iwcm_conn_param with_rtr = { .rtr_set = IWCM_RTR_READ, .ird = 1 };

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	dial(&with_rtr);
	iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, &with_rtr);
	passive = expect(server, IWCM_EVENT_HANDOFF);
	active = expect(client, IWCM_EVENT_ESTABLISHED);
	daemon_kill();
	ck_assert_int_eq(iwcm_notify(server, passive.id, IWCM_NOTIFY_COMM_EST), 0);
	expect(server, IWCM_EVENT_ESTABLISHED);
	daemon_start(DEFAULTS);
	assert_partners();
}

START_TEST(a_hand_off_that_was_not_yet_read_survives)
{
	start(DEFAULTS);
	listen_on(AF_INET, 0);

	const iwcm_id id = dial(NULL);
	iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL);
	passive = expect(server, IWCM_EVENT_ESTABLISHED);
	while (query(client, id).state != IWCM_STATE_TSA)
		continue;
	daemon_kill();
	daemon_start(DEFAULTS);
	ck_assert_int_eq(query(client, id).state, IWCM_STATE_TSA);
	iwcm_set_context(client, id, &active);
	active = expect(client, IWCM_EVENT_ESTABLISHED);
	ck_assert_ptr_eq(active.context, &active);
	raw_send(active.fd, "01");
	raw_expect(passive.fd, "01");
}

START_TEST(connections_close_with_no_daemon_at_all)
{
	iwcm_id id;

	begin();
	lose_daemon();
	iwcm_create_id(client, &id, NULL);
	assert_fails(iwcm_connect(client, id, &address.sa, NULL), ENOTCONN);
	close_in_order();
	raw_expect_fin(active.fd);
	assert_fails(iwcm_get_event(client, &active, -1), ENOTCONN);
	assert_no_event(server);
}

START_TEST(a_reset_and_a_destroy_work_with_no_daemon)
{
	begin();

	const struct iwcm_event first = active;
	connect_pair(&active, &passive);
	lose_daemon();
	iwcm_disconnect_ex(client, first.id, IWCM_CLOSE_RESET, NULL);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_ABORTED, ECONNABORTED);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	iwcm_destroy_id(client, active.id);
	raw_expect_fin(passive.fd);
}

START_TEST(a_close_that_is_half_done_is_finished_by_the_next_daemon)
{
	begin();
	iwcm_disconnect(client, active.id);
	expect(server, IWCM_EVENT_DISCONNECTED);
	lose_daemon();
	daemon_start(DEFAULTS);
	ck_assert_int_eq(query(server, passive.id).state, IWCM_STATE_CLOSE_WAIT);
	ck_assert_int_eq(query(client, active.id).cause.reason, IWCM_REASON_LOCAL_CLOSE);
	iwcm_disconnect(server, passive.id);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_quiet(1);
}

static iwcm_id connect_qp(struct iwcm_channel *channel, uint32_t qp_num, uint32_t peer_qp_num)
{
	iwcm_id id;

	ck_assert(iwcm_create_id(channel, &id, NULL) == 0 &&
	          iwcm_connect_qp(channel, id, qp_num, peer_qp_num, 0) == 0);
	return id;
}

START_TEST(leases_and_qps_connected_by_hand_are_kept)
{
	uint32_t ours = 0;
	uint32_t theirs = 0;

	start(DEFAULTS);
	ck_assert(iwcm_lease_qp_numbers(client, &ours) == 0 &&
	          iwcm_lease_qp_numbers(server, &theirs) == 0);
	connect_qp(client, ours, theirs);
	connect_qp(server, theirs, ours);
	active = expect(client, IWCM_EVENT_ESTABLISHED);
	passive = expect(server, IWCM_EVENT_ESTABLISHED);
	connect_qp(client, ours + 1, theirs + 1);
	lose_daemon();
	connect_qp(server, theirs + 1, ours + 1);
	daemon_start(DEFAULTS);
	assert_partners();
	assert_fails(iwcm_lease_qp_numbers(server, &ours), EADDRINUSE);
	raw_send(expect(client, IWCM_EVENT_ESTABLISHED).fd, "01");
	raw_expect(expect(server, IWCM_EVENT_ESTABLISHED).fd, "01");
	daemon_kill();
	iwcm_disconnect(client, active.id);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
}

/* Listens in the daemon's place, as this user, and returns the first link that comes. */
static int take_the_socket_over(uid_t uid)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un where;
	int link;

	packet_address(&where, rig_path("socket"));
	unlink(where.sun_path);
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&where, sizeof(where)), 0);

	const uid_t before = geteuid();
	if (seteuid(uid) != 0)
		skip_test("cannot be another user");
	ck_assert(listen(fd, 1) == 0 && seteuid(before) == 0);
	while ((link = accept4(fd, NULL, NULL, SOCK_CLOEXEC)) < 0)
		assert_fails(iwcm_get_event(server, &passive, 10), EAGAIN);
	return link;
}

START_TEST(a_daemon_that_is_slow_to_start_holds_nobody_up)
{
	begin();
	lose_daemon();

	const uint64_t deadline = clock_after_ms(2 * MS_PER_S);
	ck_assert_int_gt(recv(take_the_socket_over(geteuid()), &(char){ 0 }, 1, 0), 0);
	iwcm_disconnect(client, active.id);
	expect(server, IWCM_EVENT_DISCONNECTED);
	ck_assert_uint_lt(clock_now_ns(), deadline);
}

START_TEST(another_user_in_the_daemons_place_is_told_nothing)
{
	begin();
	lose_daemon();
	ck_assert_int_eq(recv(take_the_socket_over(geteuid() + 1), &(char){ 0 }, 1, 0), 0);
}

START_TEST(iwcmctl_listen_and_connect_go_on)
{
	static struct process listening;
	static struct process connecting;

	daemon_start(DEFAULTS);
	process_start(&listening, ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0", "--count=1"));

	const char *const where = strdupa(text_of(expect_line(&listening, "LISTENING"), "local"));
	daemon_kill();
	daemon_start(DEFAULTS);
	process_start(&connecting, ARGS("iwcmctl", "--json", "connect", where, "--hold=60"));
	expect_line(&connecting, "ESTABLISHED");
	expect_line(&listening, "CONNECT_REQUEST");
	expect_line(&listening, "ESTABLISHED");
	daemon_stop();
	daemon_start(DEFAULTS);
	await_id_count(2);
	client = iwcm_open(NULL, 0);
	iwcm_end_id(client, await_state(IWCM_STATE_TSA).number, IWCM_CLOSE_GRACEFUL);
	ck_assert_int_eq(process_finish(&connecting), 0);
	ck_assert_int_eq(process_finish(&listening), 0);
	assert_says(listening, "TIMEWAIT_EXIT");
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_loop_test(tests, connections_and_listeners_are_handed_back_within_a_second, false,
	                    true + 1);
	tcase_add_test(tests, a_qp_stays_claimed);
	tcase_add_test(tests, a_socket_is_found_under_another_number);
	tcase_add_test(tests, a_socket_that_its_owner_has_closed_ends_with_the_daemon);
	tcase_add_test(tests, a_request_waits_at_the_port_meanwhile);
	tcase_add_test(tests, each_handshake_in_flight_fails_once);
	tcase_add_test(tests, a_connection_whose_rtr_has_come_is_established);
	tcase_add_test(tests, a_hand_off_that_was_not_yet_read_survives);
	tcase_add_test(tests, connections_close_with_no_daemon_at_all);
	tcase_add_test(tests, a_reset_and_a_destroy_work_with_no_daemon);
	tcase_add_test(tests, a_close_that_is_half_done_is_finished_by_the_next_daemon);
	tcase_add_test(tests, leases_and_qps_connected_by_hand_are_kept);
	tcase_add_test(tests, a_daemon_that_is_slow_to_start_holds_nobody_up);
	tcase_add_test(tests, another_user_in_the_daemons_place_is_told_nothing);
	tcase_add_test(tests, iwcmctl_listen_and_connect_go_on);
}
