/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way for a connection to end. Each test runs against a bare TCP peer, then a loopback
 * partner. */
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/channels.h"

/* The initiator. The end under test is the server's. */
struct peer {
	int fd;
	iwcm_id id;
};

static bool is_partner;

static void begin(int run, const char *const settings[], int backlog)
{
	is_partner = run;
	start(settings);
	listen_on(AF_INET, backlog);
}

static struct peer peer_dial(bool with_rtr)
{
	if (is_partner)
		return (struct peer){ -1, dial(&(struct iwcm_conn_param){
						  .rtr_set = with_rtr ? IWCM_RTR_READ : 0 }) };

	const struct peer peer = { raw_connect(&address), 0 };
	raw_send(peer.fd, with_rtr ? REQUEST_KEY "50 02 0004 8000 4001" : OUR_REQUEST);
	return peer;
}

static void peer_expect_reply(struct peer *peer, bool with_rtr)
{
	if (is_partner)
		peer->fd = expect(client, IWCM_EVENT_ESTABLISHED).fd;
	else
		raw_expect(peer->fd, with_rtr ? REPLY_KEY "50 02 0004 8001 4000" : PLAIN_REPLY);
}

static void peer_close(const struct peer *peer)
{
	ck_assert_int_eq(
		is_partner ? iwcm_disconnect(client, peer->id) : shutdown(peer->fd, SHUT_WR), 0);
}

static void peer_reset(const struct peer *peer)
{
	if (is_partner)
		iwcm_disconnect_ex(client, peer->id, IWCM_CLOSE_RESET, NULL);
	else
		raw_reset(peer->fd);
}

/* A partner's last events are checked too, and then that there are no more. */
static void assert_all_over(size_t ids_left)
{
	if (is_partner) {
		expect(client, IWCM_EVENT_DISCONNECTED);
		expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	}
	assert_quiet(ids_left);
}

static iwcm_id next_request(void)
{
	return expect(server, IWCM_EVENT_CONNECT_REQUEST).id;
}

static struct iwcm_event establish(struct peer *peer, uint32_t qp_num)
{
	*peer = peer_dial(false);
	ck_assert_int_eq(
		iwcm_accept(server, next_request(), &(struct iwcm_conn_param){ .qp_num = qp_num }),
		0);
	peer_expect_reply(peer, false);
	return expect(server, IWCM_EVENT_ESTABLISHED);
}

static void assert_history(uint64_t number, const char *expected)
{
	struct iwcm_id_detail detail;
	char path[512] = "";

	ck_assert_int_eq(iwcm_show_id(client, number, &detail), 0);
	for (size_t i = 0; i < detail.history.count; i++)
		snprintf(strchr(path, '\0'), 32, "%s ", iwcm_state_name(detail.history.states[i]));
	ck_assert_msg(strstr(path, expected), "no \"%s\" in: %s", expected, path);
}

START_TEST(a_reject_is_followed_by_a_graceful_close)
{
	begin(_i, DEFAULTS, 0);

	const struct peer peer = peer_dial(false);
	const struct iwcm_event request = expect(server, IWCM_EVENT_CONNECT_REQUEST);
	iwcm_reject(server, request.id, "no", 2);
	if (is_partner) {
		ck_assert_int_eq(expect(client, IWCM_EVENT_REJECTED).private_data_len, 2);
	} else {
		raw_expect(peer.fd, REPLY_KEY "70 02 0006 0000 0000 6e6f");
		raw_expect_fin(peer.fd);
		await_state(IWCM_STATE_FIN_WAIT2);
		close(peer.fd);
	}
	assert_quiet(1);
	assert_history(request.info.number, "MPAREQ_RCVD FIN_WAIT1");
	if (is_partner)
		assert_history(request.info.partner, "MPAREQ_SENT MPAREJ_RCVD CLOSED");
}

START_TEST(a_reject_has_a_deadline_at_either_end)
{
	begin(false, ARGS("timeouts.close=50ms"), 0);
	peer_dial(false);
	iwcm_reject(server, next_request(), NULL, 0);
	raw_send(dial_raw(), REPLY_KEY "70 02 0005 0000 0000 21");
	ck_assert_int_eq(expect(client, IWCM_EVENT_REJECTED).private_data[0], '!');
	assert_quiet(1);
}

START_TEST(a_listener_goes_with_children_in_every_state)
{
	struct peer established;
	struct peer pending[3];
	iwcm_id announced[2];

	begin(_i, DEFAULTS, 2);

	const struct iwcm_event survivor = establish(&established, 0);
	struct peer accepting = peer_dial(true);
	iwcm_accept(server, next_request(), &(struct iwcm_conn_param){ .rtr_set = IWCM_RTR_READ });
	peer_expect_reply(&accepting, true);

	const iwcm_id unready = expect(server, IWCM_EVENT_HANDOFF).id;
	const int silent = raw_connect(&address);
	await_state(IWCM_STATE_ESTABLISHED);
	for (size_t i = 0; i < ARRAY_LEN(pending); i++) {
		pending[i] = peer_dial(false);
		if (i < ARRAY_LEN(announced))
			announced[i] = next_request();
	}
	await_id_count(is_partner ? 12 : 7);
	iwcm_destroy_id(server, listener);

	raw_expect_reset(silent);
	for (size_t i = 0; i < ARRAY_LEN(pending); i++) {
		if (is_partner)
			expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_LISTENER_DESTROYED,
			           ECONNRESET);
		else
			raw_expect_reset(pending[i].fd);
	}
	await_state(IWCM_STATE_LISTENER_DESTROYED);
	iwcm_reject(server, announced[0], NULL, 0);
	iwcm_accept(server, announced[1], NULL);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_LISTENER_DESTROYED, ECONNABORTED);
	iwcm_notify(server, unready, IWCM_NOTIFY_COMM_EST);
	expect(server, IWCM_EVENT_ESTABLISHED);
	raw_send(established.fd, "01");
	raw_expect(survivor.fd, "01");
	assert_quiet(is_partner ? 4 : 2);
}

START_TEST(requests_wait_past_the_backlog_and_a_destroyed_one_is_rejected)
{
	struct peer peers[8];

	begin(_i, DEFAULTS, 1);
	for (size_t i = 0; i < ARRAY_LEN(peers); i++)
		peers[i] = peer_dial(false);
	for (size_t i = 0; i < ARRAY_LEN(peers); i++)
		iwcm_destroy_id(server, next_request());
	for (size_t i = 0; i < ARRAY_LEN(peers); i++) {
		if (is_partner)
			expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_REJECTED, ECONNREFUSED);
		else
			raw_expect(peers[i].fd, REPLY_KEY "70 02 0004 0000 0000");
	}
}

START_TEST(we_close_first)
{
	struct peer peer;

	begin(_i, DEFAULTS, 0);

	const struct iwcm_event ours = establish(&peer, 0);
	iwcm_disconnect(server, ours.id);
	raw_expect_fin(peer.fd);
	await_state(IWCM_STATE_FIN_WAIT2);
	peer_close(&peer);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_all_over(1);
	assert_history(ours.info.number, "TSA FIN_WAIT1 FIN_WAIT2 TIME_WAIT CLOSED");
}

START_TEST(the_peer_closes_first)
{
	struct peer peer;

	begin(_i, DEFAULTS, 0);

	const struct iwcm_event ours = establish(&peer, 0);
	peer_close(&peer);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
	iwcm_disconnect(server, ours.id);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_all_over(1);
	assert_history(ours.info.number, "TSA CLOSE_WAIT LAST_ACK TIME_WAIT CLOSED");
}

/* Our FIN waits behind data that the peer has not read, so the two really cross. */
START_TEST(both_close_at_once)
{
	static uint8_t chunk[1 << 20];
	struct peer peer;
	ssize_t len;

	begin(_i, DEFAULTS, 0);

	const struct iwcm_event ours = establish(&peer, 0);
	while (send(ours.fd, chunk, sizeof(chunk), MSG_DONTWAIT) > 0)
		continue;
	iwcm_disconnect(server, ours.id);
	await_state(IWCM_STATE_FIN_WAIT1);
	peer_close(&peer);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	while ((len = recv(peer.fd, chunk, sizeof(chunk), 0)) > 0 || (len < 0 && errno == EAGAIN))
		continue;
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_all_over(1);
	assert_history(ours.info.number, "TSA FIN_WAIT1 CLOSING TIME_WAIT CLOSED");
}

START_TEST(the_peer_resets)
{
	struct peer peer;

	begin(_i, DEFAULTS, 0);
	establish(&peer, 0);
	peer_reset(&peer);
	expect_end(server, IWCM_EVENT_DISCONNECTED,
	           is_partner ? IWCM_REASON_ABORTED : IWCM_REASON_RESET, ECONNRESET);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_all_over(1);
}

START_TEST(our_owner_dies)
{
	struct peer peer;

	begin(_i, DEFAULTS, 0);
	close(establish(&peer, 0).fd);
	iwcm_close(server);
	server = NULL;
	raw_expect_fin(peer.fd);
	peer_close(&peer);
	assert_all_over(0);
}

/* A partner's own deadline would send its FIN for it, so it announces one, and sends none. */
START_TEST(the_peer_never_sends_its_fin)
{
	struct peer peer;

	begin(_i, ARGS("timeouts.close=200ms"), 0);

	const struct iwcm_event ours = establish(&peer, 0);
	if (is_partner)
		iwcm_disconnect_ex(client, peer.id, IWCM_CLOSE_ANNOUNCED, NULL);
	iwcm_disconnect(server, ours.id);
	ck_assert_int_eq(expect(server, IWCM_EVENT_DISCONNECTED).reason, IWCM_REASON_CLOSE_TIMEOUT);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_all_over(1);
}

START_TEST(timewait_lasts_for_its_hold)
{
	struct iwcm_id_detail detail;
	struct peer peer;

	begin(_i, ARGS("timeouts.timewait=300ms"), 0);

	const uint64_t number = establish(&peer, 0).info.number;
	peer_reset(&peer);
	expect(server, IWCM_EVENT_DISCONNECTED);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_all_over(1);
	iwcm_show_id(server, number, &detail);

	/* From the state before, since the hold starts a moment before TIME_WAIT is written down.
	 */
	const uint64_t *const end = detail.history.at_ns + detail.history.count;
	ck_assert_uint_ge(end[-1] - end[-3], 290 * NS_PER_MS);
}

static int claim(uint32_t device, uint32_t qp_num)
{
	const struct iwcm_conn_param param = { .device = device, .qp_num = qp_num };
	union iwcm_addr silent;
	iwcm_id id;

	raw_listen(&silent);
	iwcm_create_id(server, &id, NULL);

	const int error = iwcm_connect(server, id, &silent.sa, &param) == 0 ? 0 : errno;
	iwcm_destroy_id(server, id);
	return error;
}

START_TEST(a_qp_is_held_through_timewait)
{
	const struct iwcm_conn_param param = { .qp_num = 7 };
	struct peer peer;

	begin(_i, ARGS("timeouts.timewait=10min"), 0);

	const iwcm_id first = establish(&peer, 7).id;
	ck_assert_int_eq(claim(0, 7), EADDRINUSE);
	ck_assert(claim(1, 7) == 0 && claim(0, 8) == 0 && claim(0, 8) == 0);
	peer_reset(&peer);
	expect(server, IWCM_EVENT_DISCONNECTED);
	if (is_partner)
		expect(client, IWCM_EVENT_DISCONNECTED);

	/* A refused accept sends nothing, and leaves the request pending. */
	peer = peer_dial(false);

	const iwcm_id second = next_request();
	assert_fails(iwcm_accept(server, second, &param), EADDRINUSE);
	iwcm_destroy_id(server, first);
	ck_assert_int_eq(iwcm_accept(server, second, &param), 0);
	peer_expect_reply(&peer, false);
}

START_TEST(a_qp_is_free_at_timewait_exit_and_after_a_failure)
{
	struct peer peer;
	iwcm_id id;

	begin(_i, DEFAULTS, 0);
	establish(&peer, 7);
	peer_reset(&peer);
	expect(server, IWCM_EVENT_DISCONNECTED);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	address = raw_refusing();
	for (int i = 0; i < 2; i++) {
		iwcm_create_id(server, &id, NULL);
		ck_assert_int_eq(iwcm_connect(server, id, &address.sa,
		                              &(struct iwcm_conn_param){ .qp_num = 7 }),
		                 0);
		expect_end(server, IWCM_EVENT_REJECTED, IWCM_REASON_NO_LISTENER, ECONNREFUSED);
	}
}

START_TEST(each_client_has_its_own_qp_numbers)
{
	struct peer peer;

	begin(_i, DEFAULTS, 0);
	establish(&peer, 7);
	assert_fails(iwcm_notify_qp(client, 0, 7, IWCM_NOTIFY_PATH_MIG), ENOENT);
	dial(&(struct iwcm_conn_param){ .qp_num = 7 });
	iwcm_accept(server, next_request(), NULL);
	expect(client, IWCM_EVENT_ESTABLISHED);
}

START_TEST(notify_works_by_qp_number_with_either_abi)
{
	const bool is_old = _i / 2;
	struct iwcm_id_info info;

	begin(_i % 2, ARGS(is_old ? "socket.abi=1" : "socket.abi=2"), 0);
	peer_dial(true);
	iwcm_accept(server, next_request(),
	            &(struct iwcm_conn_param){ .qp_num = 7, .rtr_set = IWCM_RTR_READ });

	const iwcm_id id = expect(server, IWCM_EVENT_HANDOFF).id;
	assert_fails(iwcm_notify(server, id, IWCM_NOTIFY_PATH_MIG), EINVAL);
	ck_assert_int_eq(iwcm_notify_qp(server, 0, 7, IWCM_NOTIFY_COMM_EST), 0);
	expect(server, IWCM_EVENT_ESTABLISHED);
	assert_fails(iwcm_notify_qp(server, 0, 7, IWCM_NOTIFY_COMM_EST), EISCONN);
	assert_fails(iwcm_notify(server, id, IWCM_NOTIFY_PATH_MIG), is_old ? EINVAL : 0);
	iwcm_query_id(server, id, &info);
	ck_assert_int_eq(info.path_migrations, !is_old);
}

START_TEST(the_record_has_the_owner_at_accept)
{
	struct iwcm_id_detail detail;
	struct peer peer;

	begin(_i, DEFAULTS, 0);
	prctl(PR_SET_NAME, "renamed");
	iwcm_show_id(client, establish(&peer, 7).info.number, &detail);
	ck_assert_str_eq(detail.info.comm, "renamed");
	ck_assert_str_eq(detail.info.interface, "lo");
	ck_assert(detail.info.qp_num == 7 && detail.info.agreement.crc && detail.info.age_ns > 0);
	ck_assert_int_eq(detail.info.partner != 0, is_partner);
	ck_assert_uint_eq(detail.tcp.bytes_sent, 24);
}

START_TEST(a_late_accept_cannot_take_a_qp)
{
	struct peer peer;

	begin(false, DEFAULTS, 0);
	establish(&peer, 7);
	peer_dial(false);

	const iwcm_id late = next_request();
	iwcm_destroy_id(server, listener);
	assert_fails(iwcm_accept(server, late, &(struct iwcm_conn_param){ .qp_num = 7 }),
	             EADDRINUSE);
	ck_assert_int_eq(iwcm_notify_qp(server, 0, 7, IWCM_NOTIFY_PATH_MIG), 0);
	ck_assert_int_eq(claim(0, 7), EADDRINUSE);
}

void add_tests(TCase *tests)
{
	const TTest *const with_both_peers[] = {
		a_reject_is_followed_by_a_graceful_close,
		a_listener_goes_with_children_in_every_state,
		requests_wait_past_the_backlog_and_a_destroyed_one_is_rejected,
		we_close_first,
		the_peer_closes_first,
		both_close_at_once,
		the_peer_resets,
		our_owner_dies,
		the_peer_never_sends_its_fin,
		timewait_lasts_for_its_hold,
		a_qp_is_held_through_timewait,
		a_qp_is_free_at_timewait_exit_and_after_a_failure,
		each_client_has_its_own_qp_numbers,
		the_record_has_the_owner_at_accept,
	};

	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	for (size_t i = 0; i < ARRAY_LEN(with_both_peers); i++)
		tcase_add_loop_test(tests, with_both_peers[i], false, true + 1);
	tcase_add_test(tests, a_reject_has_a_deadline_at_either_end);
	tcase_add_loop_test(tests, notify_works_by_qp_number_with_either_abi, 0, 4);
	tcase_add_test(tests, a_late_accept_cannot_take_a_qp);
}
