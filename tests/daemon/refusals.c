/* SPDX-License-Identifier: BSD-2-Clause */
/* Each limit: its refusal has a name, touches no other user, and ends when there is room again. */
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/output.h"
#include "support/rogue.h"

static struct iwcm_event active;
static struct iwcm_event passive;

static void begin(const char *const settings[])
{
	start(settings);
	listen_on(AF_INET, 0);
}

static void assert_refused(const char *const arguments[], const char *reason)
{
	struct process tool;

	ck_assert_int_eq(process_run(&tool, arguments), 1);
	assert_says(tool, reason);
}

static struct iwcm_stats stats_now(void)
{
	struct iwcm_stats stats;

	require(iwcm_get_stats(client, &stats) == 0);
	return stats;
}

#define await(condition)                                                                           \
	for (const uint64_t deadline = clock_after_ms(PATIENCE_MS); !(condition);                  \
	     poll(NULL, 0, 2))                                                                     \
	require(clock_now_ns() < deadline)

START_TEST(links_are_limited)
{
	begin(ARGS("limits.links=2"));
	/* The refusal races the HELLO, either way round. */
	for (int i = 0; i < 200; i++)
		require(!iwcm_open(NULL, 0) && errno == EDQUOT);
	ck_assert_ptr_nonnull(strstr(iwcm_open_error(), "too_many_links"));
	assert_refused(ARGS("iwcmctl", "list"), "limits.links");
	ck_assert_uint_eq(stats_now().reasons[IWCM_REASON_TOO_MANY_LINKS], 201);
	iwcm_close(server);
	await(stats_now().links == 1);
	ck_assert_ptr_nonnull(server = iwcm_open(NULL, 0));
}

START_TEST(ids_are_limited)
{
	begin(ARGS("limits.ids=4", "timeouts.timewait=0"));
	connect_pair(&active, &passive);

	/* There is room for the connect, and none for its other end. */
	dial(NULL);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TOO_MANY_IDS, EDQUOT);
	expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_TOO_MANY_IDS, ECONNRESET);

	const union iwcm_addr first = address;
	listen_on(AF_INET, 0);
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TOO_MANY_IDS, EDQUOT);
	assert_refused(ARGS("iwcmctl", "listen", "127.0.0.1:0"), "too_many_ids");
	assert_refused(ARGS("iwcmctl", "connect", "127.0.0.1:1"), "too_many_ids");
	iwcm_destroy_id(client, active.id);
	iwcm_destroy_id(server, passive.id);
	await_id_count(2);
	address = first;
	connect_pair(&active, &passive);
}

START_TEST(silent_peers_cannot_use_up_a_users_ids)
{
	begin(ARGS("limits.ids=3", "timeouts.request=10min"));

	const int oldest = raw_connect(&address);
	raw_connect(&address);
	raw_send(raw_connect(&address), OUR_REQUEST);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TOO_MANY_HALF_OPEN, EDQUOT);
	expect(server, IWCM_EVENT_CONNECT_REQUEST);
	raw_expect_reset(oldest);
}

START_TEST(nor_keep_it_from_another_listener)
{
	begin(ARGS("limits.ids=3", "timeouts.request=10min"));

	const int peers[] = { raw_connect(&address), raw_connect(&address) };
	await_id_count(3);
	listen_on(AF_INET, 0);
	raw_expect_reset(peers[0]);
	raw_send(raw_connect(&address), OUR_REQUEST);
	raw_expect_reset(peers[1]);
	await_state(IWCM_STATE_MPAREQ_RCVD);
}

START_TEST(a_peer_whose_request_is_there_does_not_give_way)
{
	begin(ARGS("limits.half_open=1"));
	daemon_freeze();
	for (int i = 0; i < 8; i++)
		raw_send(raw_connect(&address), OUR_REQUEST);
	daemon_thaw();
	for (int i = 0; i < 8; i++)
		expect(server, IWCM_EVENT_CONNECT_REQUEST);
}

START_TEST(leases_and_monitors_are_limited)
{
	begin(ARGS("limits.leases=1", "limits.monitors=1"));
	ck_assert(iwcm_lease_qp_numbers(server, &(uint32_t){ 0 }) == 0 &&
	          iwcm_monitor(server) == 0);
	assert_fails(iwcm_lease_qp_numbers(client, &(uint32_t){ 0 }), EDQUOT);
	assert_fails(iwcm_monitor(client), EDQUOT);
	assert_refused(ARGS("iwcmctl", "monitor"), "too_many_monitors");
	iwcm_close(server);
	await(stats_now().links == 1);
	ck_assert(iwcm_lease_qp_numbers(client, &(uint32_t){ 0 }) == 0 &&
	          iwcm_monitor(client) == 0);
}

START_TEST(one_users_limits_are_not_anothers)
{
	const struct iwcm_abi_number any = { 0 };

	begin(ARGS("limits.links=3", "limits.ids=3", "limits.leases=1"));

	const int link = rogue_link().commands;
	rogue_link();
	rogue_link();
	rogue_make_ids(link, 10);
	ck_assert_int_eq(rogue_call(link, COMMAND(LEASE, 0, any, NULL)), -EDQUOT);
	ck_assert_uint_eq(stats_now().reasons[IWCM_REASON_TOO_MANY_IDS], 7);
	ck_assert_int_eq(iwcm_lease_qp_numbers(client, &(uint32_t){ 0 }), 0);
	time_a_connection();
}

START_TEST(all_users_together_are_limited_but_an_operator_can_look)
{
	struct iwcm_abi_header refusal;

	begin(ARGS("limits.total_links=3", "limits.total_ids=3"));
	rogue_make_ids(rogue_link().commands, 2);
	await_id_count(3);
	ck_assert_int_eq(recv(rogue_dial(), &refusal, sizeof(refusal), 0), sizeof(refusal));
	ck_assert_int_eq(refusal.status, -EDQUOT);
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TOO_MANY_IDS, EDQUOT);
	assert_refused(ARGS("iwcmctl", "listen", "127.0.0.1:0"), "limits.total_ids");
}

START_TEST(idle_ids_take_no_room_from_connections)
{
	begin(ARGS("limits.ids=3", "limits.idle_ids=3"));
	for (int i = 0; i < 5; i++) {
		const union iwcm_addr any = loopback(AF_INET);
		iwcm_id id;

		require(iwcm_create_id(client, &id, NULL) == 0 &&
		        iwcm_bind(client, id, &any.sa, NULL) == 0);
	}
	connect_pair(&active, &passive);
	await_id_count(3 + 3);
}

/* The client's hand-off stays unread. */
static void connect_unread(void)
{
	const uint64_t before = stats_now().active[IWCM_OUTCOME_ESTABLISHED];

	dial(NULL);
	ck_assert_int_eq(iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL),
	                 0);
	expect(server, IWCM_EVENT_ESTABLISHED);
	await(stats_now().active[IWCM_OUTCOME_ESTABLISHED] > before);
}

START_TEST(unread_descriptors_are_limited)
{
	enum {
		LIMIT = 3
	};

	begin(ARGS("limits.unread=3"));
	for (int i = 0; i < LIMIT; i++)
		connect_unread();

	const int peer = raw_connect(&address);
	raw_send(peer, OUR_REQUEST);
	ck_assert_int_eq(iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL),
	                 0);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TOO_MANY_UNREAD, EDQUOT);
	raw_expect_reset(peer);
	dial(NULL);
	await(stats_now().reasons[IWCM_REASON_TOO_MANY_UNREAD] == 2);
	for (int i = 0; i < LIMIT; i++)
		expect(client, IWCM_EVENT_ESTABLISHED);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TOO_MANY_UNREAD, EDQUOT);
	for (int i = 0; i < 2 * LIMIT; i++)
		connect_pair(&active, &passive);
}

static void await_hang_up(int link)
{
	require(poll(&(struct pollfd){ link, POLLRDHUP, 0 }, 1, PATIENCE_MS) == 1);
}

static int leave_greeting_unread(void)
{
	static const struct iwcm_abi_versions ours = { IWCM_ABI_MAX_VERSION, IWCM_ABI_MAX_VERSION };
	const int link = rogue_dial();

	ck_assert(rogue_try_send(link, COMMAND(HELLO, 0, ours, NULL), IWCM_ABI_WANT_REPLY));
	shutdown(link, SHUT_WR);
	await_hang_up(link);
	return link;
}

static int leave_hand_off_unread(void)
{
	const struct iwcm_abi_connect body = { .remote = address };
	const struct rogue rogue = rogue_link();
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	rogue_send(rogue.commands, COMMAND(CONNECT, 2, body, &fd));
	ck_assert_int_eq(iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, NULL),
	                 0);
	ck_assert_int_eq(poll(&(struct pollfd){ rogue.events, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	close(rogue.commands);
	await_hang_up(rogue.events);
	return rogue.events;
}

static int (*const hoarders[])(void) = { leave_greeting_unread, leave_hand_off_unread };

/* The kernel counts them against the daemon until the client reads or closes its end. */
START_TEST(a_link_counts_while_its_descriptors_are_in_flight)
{
	begin(DEFAULTS);

	const int kept = hoarders[_i]();
	ck_assert_uint_eq(stats_now().links, 3);
	close(kept);
	await(stats_now().links == 2);
}

START_TEST(a_client_that_reads_no_replies_loses_its_link)
{
	begin(DEFAULTS);

	const int link = rogue_link().commands;
	for (int i = 0; i < 10000; i++) {
		if (!rogue_try_send(link, BARE_COMMAND(STATS, 0, NULL), IWCM_ABI_WANT_REPLY) &&
		    poll(&(struct pollfd){ link, POLLRDHUP, 0 }, 1, 1) == 1)
			break;
	}
	await_hang_up(link);
	time_a_connection();
}

START_TEST(a_client_that_reads_no_events_is_refused_and_then_loses_its_link)
{
	const struct iwcm_abi_connect body = { .remote = raw_refusing() };
	struct pollfd room = { .events = POLLOUT | POLLRDHUP };
	uint64_t sent = 0;

	begin(ARGS("limits.unread=1000"));
	room.fd = rogue_link().commands;
	while (poll(&room, 1, PATIENCE_MS) == 1 && room.revents == POLLOUT) {
		const int fd = socket(AF_INET, SOCK_STREAM, 0);

		sent += rogue_try_send(room.fd, COMMAND(CONNECT, 2 * sent + 2, body, &fd), 0);
		close(fd);
		require(sent < 20000);
	}
	ck_assert(room.revents & POLLRDHUP);
	ck_assert_uint_ge(stats_now().reasons[IWCM_REASON_TOO_MANY_UNREAD], 4096);
	time_a_connection();
}

START_TEST(nor_can_it_pile_up_the_ends_of_listeners)
{
	static const struct iwcm_abi_listen terms;
	union iwcm_addr bound;
	int error = 0;

	begin(ARGS("limits.unread=100"));

	const int link = rogue_link().commands;
	for (uint64_t round = 1; !error; round++) {
		const struct iwcm_abi_end end = { .number = round + 1, .mode = IWCM_CLOSE_RESET };
		const int fd = rogue_socket(&bound);

		error = rogue_call(link, COMMAND(LISTEN, 2, terms, &fd));
		close(fd);
		require(round < 2000 &&
		        (error || rogue_call(link, COMMAND(END, 0, end, NULL)) == 0));
		rogue_send(link, BARE_COMMAND(DESTROY, 2, NULL));
	}
	ck_assert_int_eq(error, -EDQUOT);
}

/* Each brings two events, and no id stays. Without a stop there would be no end to them. */
START_TEST(peers_wait_for_a_server_that_reads_no_events)
{
	enum {
		PEERS = 4000
	};
	struct iwcm_event event;

	begin(ARGS(_i ? "limits.unread=100" : "log.level=info"));
	for (int i = 0; i < PEERS; i++) {
		const int peer = raw_connect(&address);

		raw_send(peer, OUR_REQUEST);
		close(peer);
	}
	await(stats_now().passive[IWCM_OUTCOME_FAILED] >= (_i ? 50 : 2048));
	poll(NULL, 0, 300);
	ck_assert_uint_lt(stats_now().passive[IWCM_OUTCOME_FAILED], _i ? 1500 : PEERS);
	for (int i = 0; i < 2 * PEERS; i++)
		require(iwcm_get_event(server, &event, PATIENCE_MS) == 0);
	ck_assert_uint_eq(stats_now().passive[IWCM_OUTCOME_FAILED], PEERS);
}

START_TEST(another_links_handles_mean_nothing)
{
	const struct iwcm_abi_disconnect reset = { .mode = IWCM_CLOSE_RESET };
	uint32_t first = 0;

	begin(DEFAULTS);
	connect_pair(&active, &passive);
	ck_assert_int_eq(iwcm_lease_qp_numbers(client, &first), 0);

	const int link = rogue_link().commands;
	const struct iwcm_abi_connect_qp theirs = { first, first + 1, 0 };
	ck_assert_int_eq(rogue_call(link, BARE_COMMAND(DESTROY, listener, NULL)), -ENOENT);
	ck_assert_int_eq(rogue_call(link, COMMAND(DISCONNECT, passive.id, reset, NULL)), -ENOENT);
	ck_assert_int_eq(rogue_call(link, COMMAND(CONNECT_QP, 2, theirs, NULL)), -EINVAL);
	assert_quiet(3);
}

static const struct iwcm_id_info lies[] = {
	{ .role = IWCM_ROLE_BY_HAND + 1 },
	{ .role = IWCM_ROLE_BY_HAND, .cause.status = INT32_MIN },
	{ .role = IWCM_ROLE_BY_HAND, .cause.status = 1 },
	{ .role = IWCM_ROLE_BY_HAND, .agreement.memory = IWCM_MEMORY_SECOND + 1 },
};

START_TEST(an_impossible_id_is_not_restored)
{
	const struct iwcm_abi_restore body = { .info = lies[_i] };

	begin(DEFAULTS);
	ck_assert_int_eq(rogue_call(rogue_link().commands, COMMAND(RESTORE, 2, body, NULL)),
	                 -EINVAL);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_test(tests, links_are_limited);
	tcase_add_test(tests, ids_are_limited);
	tcase_add_test(tests, silent_peers_cannot_use_up_a_users_ids);
	tcase_add_test(tests, nor_keep_it_from_another_listener);
	tcase_add_test(tests, a_peer_whose_request_is_there_does_not_give_way);
	tcase_add_test(tests, leases_and_monitors_are_limited);
	tcase_add_test(tests, one_users_limits_are_not_anothers);
	tcase_add_test(tests, all_users_together_are_limited_but_an_operator_can_look);
	tcase_add_test(tests, idle_ids_take_no_room_from_connections);
	tcase_add_test(tests, unread_descriptors_are_limited);
	add_table_test(tests, a_link_counts_while_its_descriptors_are_in_flight, hoarders);
	tcase_add_test(tests, a_client_that_reads_no_replies_loses_its_link);
	tcase_add_test(tests, a_client_that_reads_no_events_is_refused_and_then_loses_its_link);
	tcase_add_test(tests, nor_can_it_pile_up_the_ends_of_listeners);
	tcase_add_loop_test(tests, peers_wait_for_a_server_that_reads_no_events, 0, 2);
	tcase_add_test(tests, another_links_handles_mean_nothing);
	add_table_test(tests, an_impossible_id_is_not_restored, lies);
}
