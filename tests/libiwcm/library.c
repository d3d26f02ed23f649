/* SPDX-License-Identifier: BSD-2-Clause */
/* libiwcm and a real daemon, against loopback partners and against bare TCP peers. */
#include <errno.h>
#include <iwcm/inspect.h>
#include <netinet/ip.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "support/channels.h"

static const sa_family_t families[] = { AF_INET, AF_INET6 };

START_TEST(a_connection_goes_through_its_whole_life)
{
	start(DEFAULTS);
	listen_on(families[_i], 0);

	const iwcm_id id = dial(&(struct iwcm_conn_param){ "ping", 4, .ird = 3, .ord = 5 });
	const struct iwcm_event request = expect(server, IWCM_EVENT_CONNECT_REQUEST);
	assert_bytes(request.private_data, request.private_data_len, "70696e67");
	ck_assert(request.listen_id == listener && request.context == &address);
	ck_assert(request.peer_ird == 3 && request.peer_ord == 5);
	iwcm_accept(server, request.id, &(struct iwcm_conn_param){ "pong", 4, .ird = 4, .ord = 9 });

	const struct iwcm_event passive = expect(server, IWCM_EVENT_ESTABLISHED);
	const struct iwcm_event active = expect(client, IWCM_EVENT_ESTABLISHED);
	assert_bytes(active.private_data, active.private_data_len, "706f6e67");
	ck_assert(active.info.agreement.ird == 3 && active.info.agreement.ord == 4);
	ck_assert(active.info.partner == passive.info.number &&
	          passive.info.partner == active.info.number);
	ck_assert(addr_equal(&active.info.local, &passive.info.remote));
	ck_assert_int_eq(active.info.pid, getpid());

	raw_send(active.fd, "0102");
	iwcm_disconnect(client, id);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
	raw_expect(passive.fd, "0102");
	await_state(IWCM_STATE_CLOSE_WAIT);
	await_state(IWCM_STATE_FIN_WAIT2);
	iwcm_disconnect(server, passive.id);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_quiet(1);
}

static const struct {
	const char *setting;
	size_t len;
	size_t limit;
} rejects[] = {
	{ "mpa.revision=2", 0, 508 },
	{ "mpa.revision=2", 508, 508 },
	{ "mpa.revision=1", 512, 512 },
};

START_TEST(a_reject_carries_its_private_data)
{
	uint8_t data[IWCM_MAX_PRIVATE_DATA + 1];

	memset(data, 0xa5, sizeof(data));
	start(ARGS(rejects[_i].setting));
	listen_on(AF_INET, 0);
	dial(&(struct iwcm_conn_param){ .private_data = data,
	                                .private_data_len = rejects[_i].len });

	const struct iwcm_event request = expect(server, IWCM_EVENT_CONNECT_REQUEST);
	ck_assert_uint_eq(request.private_data_len, rejects[_i].len);
	assert_fails(iwcm_reject(server, request.id, data, rejects[_i].limit + 1), EMSGSIZE);
	ck_assert_int_eq(iwcm_reject(server, request.id, data, rejects[_i].len), 0);

	const struct iwcm_event event =
		expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_REJECTED, ECONNREFUSED);
	ck_assert_uint_eq(event.private_data_len, rejects[_i].len);
	ck_assert_mem_eq(event.private_data, data, rejects[_i].len);
	assert_quiet(1);
}

START_TEST(too_much_private_data_is_never_cut)
{
	static const uint8_t data[509];

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	dial(&(struct iwcm_conn_param){ .private_data = data, .private_data_len = sizeof(data) });
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_PRIVATE_DATA_TOO_LONG, EMSGSIZE);
	assert_quiet(1);
}

START_TEST(nobody_listens)
{
	start(DEFAULTS);
	address = raw_refusing();
	dial(&(struct iwcm_conn_param){ .flags = _i ? IWCM_CONN_RETRY_REFUSED : 0 });
	expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_NO_LISTENER, ECONNREFUSED);
	assert_quiet(0);
}

static struct iwcm_event accept_with_rtr(int *fd)
{
	listen_on(AF_INET, 0);
	*fd = raw_connect(&address);
	raw_send(*fd, REQUEST_KEY "10 02 0004 8001 c001");
	iwcm_accept(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id,
	            &(struct iwcm_conn_param){ .rtr_set = IWCM_RTR_WRITE });
	raw_expect(*fd, REPLY_KEY "50 02 0004 8000 8000");
	return expect(server, IWCM_EVENT_HANDOFF);
}

START_TEST(with_an_rtr_established_waits_for_notify)
{
	int fd;

	start(DEFAULTS);

	const struct iwcm_event handoff = accept_with_rtr(&fd);
	raw_send(fd, "0a0b");
	close(fd); /* a FIN behind the RTR must not overtake it */
	raw_expect(handoff.fd, "0a0b");
	raw_expect_fin(handoff.fd);
	if (_i)
		shutdown(handoff.fd, SHUT_WR); /* nor must our own answer to it */
	await_state(IWCM_STATE_ACCEPTING);
	ck_assert_int_eq(iwcm_notify(server, handoff.id, IWCM_NOTIFY_COMM_EST), 0);
	assert_fails(iwcm_notify(server, handoff.id, IWCM_NOTIFY_COMM_EST), EISCONN);
	ck_assert_int_eq(expect(server, IWCM_EVENT_ESTABLISHED).fd, -1);
	expect(server, IWCM_EVENT_DISCONNECTED);
}

/* Other traffic wakes the daemon between the ticks of a coarse clock. */
START_TEST(a_time_out_never_comes_early)
{
	static const uint32_t timeout_ms = 20;
	struct iwcm_event event;
	struct iwcm_stats stats;

	start(DEFAULTS);
	raw_listen(&address);
	for (int round = 0; round < 20; round++) {
		const uint64_t due_ns = clock_after_ms(timeout_ms);

		dial(&(struct iwcm_conn_param){ .timeout_ms = timeout_ms });
		while (iwcm_get_event(client, &event, 1) != 0)
			ck_assert_int_eq(iwcm_get_stats(server, &stats), 0);
		ck_assert_uint_ge(clock_now_ns(), due_ns);
		ck_assert_int_eq(event.status, -ETIMEDOUT);
	}
}

START_TEST(an_rtr_that_never_comes_times_out)
{
	int fd;

	start(ARGS("timeouts.request=1s"));
	accept_with_rtr(&fd);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_RTR_TIMEOUT, ETIMEDOUT);
	raw_expect_reset(fd);
}

static const struct {
	const char *bytes;
	bool then_close;
	enum iwcm_reason reason;
	int error;
} bad_initiators[] = {
	{ "474554202f", false, IWCM_REASON_BAD_KEY, EPROTO },
	{ REQUEST_KEY "40 07 0000", false, IWCM_REASON_BAD_REVISION, EPROTO },
	{ REQUEST_KEY "40 01 ffff", false, IWCM_REASON_BAD_LENGTH, EPROTO },
	{ REQUEST_KEY "40 01 0000 00", false, IWCM_REASON_EARLY_DATA, EPROTO },
	{ REQUEST_KEY "40 01 0002 00", true, IWCM_REASON_TRUNCATED, EPROTO },
	{ "", true, IWCM_REASON_PEER_CLOSED, ECONNRESET },
	{ "", false, IWCM_REASON_REQUEST_TIMEOUT, ETIMEDOUT },
	{ REQUEST_KEY, false, IWCM_REASON_REQUEST_TIMEOUT, ETIMEDOUT },
};

START_TEST(a_bad_initiator_ends_only_its_own_connection)
{
	struct iwcm_event active;
	struct iwcm_event passive;

	start(ARGS("timeouts.request=1s"));
	listen_on(AF_INET, 0);

	const int fd = raw_connect(&address);
	raw_send(fd, bad_initiators[_i].bytes);
	if (bad_initiators[_i].then_close)
		shutdown(fd, SHUT_WR);

	const struct iwcm_event event =
		expect_end(server, IWCM_EVENT_CONNECT_ERROR, bad_initiators[_i].reason,
	                   bad_initiators[_i].error);
	ck_assert(event.id == 0 && event.listen_id == listener);
	raw_expect_reset(fd);
	assert_quiet(1);
	connect_pair(&active, &passive);
}

static const struct {
	const char *bytes;
	bool then_close;
	enum iwcm_event_type type;
	enum iwcm_reason reason;
	int error;
} bad_responders[] = {
	{ REQUEST_KEY, false, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_BAD_KEY, EPROTO },
	{ REPLY_KEY "40 00 0000", false, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_BAD_REVISION,
	  EPROTO },
	{ REPLY_KEY "50 02 0001", false, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_BAD_LENGTH, EPROTO },
	{ REPLY_KEY, true, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TRUNCATED, EPROTO },
	{ "", true, IWCM_EVENT_REJECTED, IWCM_REASON_PEER_CLOSED, ECONNRESET },
	{ NULL, false, IWCM_EVENT_REJECTED, IWCM_REASON_RESET, ECONNRESET },
	{ "", false, IWCM_EVENT_UNREACHABLE, IWCM_REASON_REPLY_TIMEOUT, ETIMEDOUT },
};

START_TEST(a_bad_responder_gives_one_event)
{
	start(ARGS("timeouts.reply=1s"));

	const int fd = dial_raw();
	if (bad_responders[_i].bytes)
		raw_send(fd, bad_responders[_i].bytes);
	else
		raw_reset(fd);
	if (bad_responders[_i].then_close)
		shutdown(fd, SHUT_WR);
	expect_end(client, bad_responders[_i].type, bad_responders[_i].reason,
	           bad_responders[_i].error);
	assert_quiet(0);
}

START_TEST(an_unusable_reply_gets_a_terminate)
{
	start(DEFAULTS);

	const int fd = dial_raw();
	raw_send(fd, REPLY_KEY "50 02 0004 c000 0000");
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_NO_MATCHING_RTR, EPROTO);
	raw_expect(fd, "00164147 00000000 00000002 00000001 00000000 20070000 1bd2babe");
	raw_expect_fin(fd);
	close(fd);
	assert_quiet(0);
}

START_TEST(bytes_behind_the_reply_stay_in_the_socket)
{
	start(DEFAULTS);

	const int fd = dial_raw();
	raw_send(fd, "4d5041");
	await_state(IWCM_STATE_MPAREQ_SENT);
	raw_send(fd, "20494420526570204672616d65 50 02 0005 0000 0000 77 aabb");

	const struct iwcm_event event = expect(client, IWCM_EVENT_ESTABLISHED);
	assert_bytes(event.private_data, event.private_data_len, "77");
	ck_assert_uint_eq(event.info.partner, 0);
	raw_expect(event.fd, "aabb");
}

START_TEST(fallback_tries_revision_1_once)
{
	start(ARGS("mpa.fallback=yes"));

	const int raw = raw_listen(&address);
	dial(NULL);

	int fd = raw_accept(raw);
	raw_expect(fd, OUR_REQUEST);
	raw_reset(fd);
	fd = raw_accept(raw);
	raw_expect(fd, REQUEST_KEY "40 01 0000");
	raw_reset(fd);
	expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_RESET, ECONNRESET);
}

START_TEST(a_reset_is_told_from_a_close)
{
	start(DEFAULTS);

	const int fd = dial_raw();
	raw_send(fd, PLAIN_REPLY);

	const struct iwcm_event event = expect(client, IWCM_EVENT_ESTABLISHED);
	raw_reset(fd);
	raw_expect_reset(event.fd); /* which takes the error before the daemon can see it */
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
}

START_TEST(a_peer_that_never_closes_is_reset)
{
	start(ARGS("timeouts.close=50ms"));
	raw_send(dial_raw(), PLAIN_REPLY);
	iwcm_disconnect(client, expect(client, IWCM_EVENT_ESTABLISHED).id);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_CLOSE_TIMEOUT, ETIMEDOUT);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_quiet(0);
}

/* The reader's pace is the point here: all of it takes longer than the time-out, but no pause does.
 */
START_TEST(a_slow_reader_gets_all_that_was_sent)
{
	static uint8_t chunk[256 * 1024];
	struct iwcm_event active;
	struct iwcm_event passive;
	size_t sent = 0;
	size_t received = 0;
	ssize_t len;

	start(ARGS("timeouts.close=2s"));
	listen_on(AF_INET, 0);
	connect_pair(&active, &passive);
	while ((len = send(active.fd, chunk, sizeof(chunk), MSG_DONTWAIT)) > 0)
		sent += (size_t)len;
	iwcm_disconnect(client, active.id);
	while ((len = recv(passive.fd, chunk, MIN(sent / 20, sizeof(chunk)), 0)) > 0 ||
	       (len < 0 && errno == EAGAIN)) {
		received += (size_t)MAX(len, 0);
		poll(NULL, 0, 200);
	}
	ck_assert_uint_eq(received, sent);
}

START_TEST(an_owner_that_never_closes_keeps_its_unread_data)
{
	start(ARGS("timeouts.close=50ms"));

	const int fd = dial_raw();
	raw_send(fd, PLAIN_REPLY "aabb");
	shutdown(fd, SHUT_WR);

	const struct iwcm_event event = expect(client, IWCM_EVENT_ESTABLISHED);
	raw_expect_fin(fd);
	await_id_count(0);
	raw_expect(event.fd, "aabb");
}

START_TEST(an_unanswered_request_times_out_at_both_ends)
{
	start(ARGS("timeouts.answer=50ms"));
	listen_on(AF_INET, 0);
	dial(NULL);

	const iwcm_id id = expect(server, IWCM_EVENT_CONNECT_REQUEST).id;
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_ANSWER_TIMEOUT, ETIMEDOUT);
	assert_fails(iwcm_accept(server, id, NULL), ECONNRESET);
	expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_ANSWER_TIMEOUT, ECONNRESET);
}

START_TEST(a_partner_learns_that_the_listener_went)
{
	start(DEFAULTS);
	listen_on(AF_INET, 0);
	dial(NULL);

	const iwcm_id id = expect(server, IWCM_EVENT_CONNECT_REQUEST).id;
	iwcm_destroy_id(server, listener);
	ck_assert(
		expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_LISTENER_DESTROYED, ECONNRESET)
			.info.cause.from_partner);
	iwcm_accept(server, id, NULL);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_LISTENER_DESTROYED, ECONNABORTED);
	assert_quiet(0);
}

START_TEST(requests_past_the_backlog_wait)
{
	start(DEFAULTS);
	listen_on(AF_INET, 1);
	for (int i = 0; i < 100; i++)
		dial(NULL);
	for (int i = 0; i < 100; i++) {
		const iwcm_id id = expect(server, IWCM_EVENT_CONNECT_REQUEST).id;
		struct iwcm_event event;

		assert_fails(iwcm_get_event(server, &event, 0), EAGAIN);
		iwcm_destroy_id(server, id);
		expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_REJECTED, ECONNREFUSED);
	}
	assert_quiet(1);
}

START_TEST(what_a_dead_owner_sent_still_arrives)
{
	struct iwcm_event active;
	struct iwcm_event passive;

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	connect_pair(&active, &passive);
	raw_send(active.fd, "ee"); /* unread, which makes a plain close() reset */
	raw_send(passive.fd, "0102");
	close(passive.fd);
	iwcm_close(server);
	server = NULL;
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_OWNER_DIED, 0);
	raw_expect(active.fd, "0102");
	raw_expect_fin(active.fd);
	iwcm_destroy_id(client, active.id);
	assert_quiet(0);
}

START_TEST(a_listener_for_both_families_gives_its_tos_to_each)
{
	const bool is_v6 = families[_i] == AF_INET6;
	union iwcm_addr any = loopback(AF_INET6);
	struct iwcm_event active;
	struct iwcm_event passive;
	int tos = 0;

	start(DEFAULTS);
	any.in6.sin6_addr = in6addr_any;
	iwcm_create_id(server, &listener, NULL);
	iwcm_set_option(server, listener, IWCM_OPTION_V6ONLY, false);
	iwcm_set_option(server, listener, IWCM_OPTION_TOS, IPTOS_DSCP_AF31);
	ck_assert_int_eq(iwcm_bind(server, listener, &any.sa, &any), 0);
	ck_assert_int_eq(iwcm_listen(server, listener, 0), 0);
	address = loopback(families[_i]);
	addr_set_port(&address, addr_port(&any));
	connect_pair(&active, &passive);
	getsockopt(passive.fd, is_v6 ? IPPROTO_IPV6 : IPPROTO_IP, is_v6 ? IPV6_TCLASS : IP_TOS,
	           &tos, &(socklen_t){ sizeof(tos) });
	ck_assert_int_eq(tos, IPTOS_DSCP_AF31);
}

START_TEST(a_port_is_exclusive_yet_free_again_at_once)
{
	struct iwcm_event active;
	struct iwcm_event passive;
	iwcm_id other;

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	connect_pair(&active, &passive);
	iwcm_create_id(server, &other, NULL);
	assert_fails(iwcm_bind(server, other, &address.sa, NULL), EADDRINUSE);
	iwcm_destroy_id(server, listener);
	assert_fails(iwcm_listen(server, listener, 0), ENOENT);
	ck_assert_int_eq(iwcm_bind(server, other, &address.sa, NULL), 0);
	ck_assert_int_eq(iwcm_listen(server, other, 0), 0);
	connect_pair(&active, &passive);
}

enum {
	THREADS = 4,
	DIALS = 100,
};

static void *dial_and_collect(void *count)
{
	struct iwcm_event event;
	iwcm_id id;

	for (int i = 0; i < DIALS; i++) {
		if (iwcm_create_id(client, &id, NULL) == 0 &&
		    iwcm_connect(client, id, &address.sa, NULL) == 0 &&
		    iwcm_get_event(client, &event, PATIENCE_MS) == 0 &&
		    event.reason == IWCM_REASON_REJECTED && iwcm_destroy_id(client, event.id) == 0)
			++*(int *)count;
	}
	return NULL;
}

START_TEST(threads_share_a_channel)
{
	pthread_t threads[THREADS];
	int counts[THREADS] = { 0 };

	start(DEFAULTS);
	listen_on(AF_INET, 0);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, dial_and_collect, &counts[i]);
	for (int i = 0; i < THREADS * DIALS; i++)
		iwcm_destroy_id(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		ck_assert_int_eq(counts[i], DIALS);
	}
	assert_quiet(1);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	add_table_test(tests, a_connection_goes_through_its_whole_life, families);
	add_table_test(tests, a_reject_carries_its_private_data, rejects);
	tcase_add_test(tests, too_much_private_data_is_never_cut);
	tcase_add_loop_test(tests, nobody_listens, false, true + 1);
	tcase_add_loop_test(tests, with_an_rtr_established_waits_for_notify, false, true + 1);
	tcase_add_test(tests, a_time_out_never_comes_early);
	tcase_add_test(tests, an_rtr_that_never_comes_times_out);
	add_table_test(tests, a_bad_initiator_ends_only_its_own_connection, bad_initiators);
	add_table_test(tests, a_bad_responder_gives_one_event, bad_responders);
	tcase_add_test(tests, an_unusable_reply_gets_a_terminate);
	tcase_add_test(tests, bytes_behind_the_reply_stay_in_the_socket);
	tcase_add_test(tests, fallback_tries_revision_1_once);
	tcase_add_test(tests, a_reset_is_told_from_a_close);
	tcase_add_test(tests, a_peer_that_never_closes_is_reset);
	tcase_add_test(tests, a_slow_reader_gets_all_that_was_sent);
	tcase_add_test(tests, an_owner_that_never_closes_keeps_its_unread_data);
	tcase_add_test(tests, an_unanswered_request_times_out_at_both_ends);
	tcase_add_test(tests, a_partner_learns_that_the_listener_went);
	tcase_add_test(tests, requests_past_the_backlog_wait);
	tcase_add_test(tests, what_a_dead_owner_sent_still_arrives);
	add_table_test(tests, a_listener_for_both_families_gives_its_tos_to_each, families);
	tcase_add_test(tests, a_port_is_exclusive_yet_free_again_at_once);
	tcase_add_test(tests, threads_share_a_channel);
}
