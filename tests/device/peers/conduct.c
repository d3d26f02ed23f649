/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers whose every segment is good, but who are too slow, too eager, or gone too soon. */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/peer.h"
#include "support/usage.h"

static uint64_t target(void)
{
	return (uintptr_t)server.memory;
}

enum stall {
	STOPS_READING,
	NEVER_ANSWERS,
	NEVER_CLOSES,
	OFFENDS_AND_STOPS_READING,
	STALL_COUNT,
};

START_TEST(a_peer_that_stalls_holds_up_nothing_and_is_cut_off_by_the_close)
{
	const enum stall stall = _i / CARRIER_COUNT;

	start_with_bystander(ARGS(PEER_SETTINGS, "timeouts.close=50ms", "timeouts.timewait=0"));
	peer_connect(_i % CARRIER_COUNT);
	post_receive(&server, 16);
	if (stall == STOPS_READING || stall == OFFENDS_AND_STOPS_READING) {
		for (uint32_t msn = 1; msn <= 8; msn++)
			peer_read(msn, server.mr, LEN);
		peer_receive();
	} else if (stall == NEVER_ANSWERS) {
		post_send(&server, IBV_WR_RDMA_READ, 8, server.mr);
	}
	await_quiet();
	expect_bystander_unharmed();
	ck_assert_int_eq(ibv_dereg_mr(server.mr), 0);
	if (stall == OFFENDS_AND_STOPS_READING)
		peer_say(WRITE "00000000 Z*8 01");
	else
		ck_assert_int_eq(rdma_disconnect(server.id), 0);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	if (stall == NEVER_ANSWERS)
		expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	await_quiet();
	expect_bystander_unharmed();
}

/* Keeps more Reads out than the transport can hold. Returns the Send's length, or 0. */
static size_t read_until_a_send_or_the_close(void (*meanwhile)(void))
{
	enum {
		READ_LEN = 1 << 20,
		OUTSTANDING = 32,
		GIVE_UP_AFTER = 4 * OUTSTANDING,
	};
	uint32_t msn = 1;
	size_t len;

	while (msn <= OUTSTANDING)
		peer_read(msn++, server.mr, READ_LEN);
	peer_receive();
	meanwhile();
	while ((len = peer_receive()) > 0 && peer_got_response()) {
		require(msn < GIVE_UP_AFTER);
		if (peer_got_last())
			peer_read(msn++, server.mr, READ_LEN);
	}
	return len;
}

static void send_a_byte(void)
{
	post_send(&server, IBV_WR_SEND, 1, NULL);
}

static void disconnect(void)
{
	ck_assert_int_eq(rdma_disconnect(server.id), 0);
}

START_TEST(endless_reads_do_not_starve_our_sends)
{
	start_server(ARGS(PEER_SETTINGS));
	peer_connect(_i);
	assert_bytes(peer.received, read_until_a_send_or_the_close(send_a_byte),
	             _i == OVER_TCP ? SEND "00000001 00000000 00" : "0001 Z*10 00");
}

START_TEST(nor_do_they_hold_back_our_close)
{
	start_server(ARGS(PEER_SETTINGS));
	peer_connect(_i);
	ck_assert_uint_eq(read_until_a_send_or_the_close(disconnect), 0);
	shutdown(peer.fd, SHUT_WR);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
}

static void *flood(void *unused)
{
	while (peer_say(WRITE "00000001 Z*8"))
		continue;
	return NULL;
}

START_TEST(a_flood_starves_neither_the_others_nor_the_close)
{
	pthread_t thread;

	start_with_bystander(ARGS(PEER_SETTINGS, "timeouts.close=50ms"));
	peer_connect(_i);
	pthread_create(&thread, NULL, flood, NULL);
	for (int i = 0; i < 20; i++)
		expect_bystander_unharmed();
	change_state(&server, IBV_QPS_ERR);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	pthread_join(thread, NULL);
}

START_TEST(fpdus_may_come_a_byte_at_a_time)
{
	start_server(ARGS(PEER_SETTINGS));
	peer_connect(OVER_TCP);
	post_receive(&server, 16);

	const struct bytes fpdu = hex("0017" SEND "00000001 00000000 68656c6c6f 000000 b990b10c");
	for (size_t i = 0; i < fpdu.len; i++) {
		ck_assert_int_eq(ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 }), 0);
		ck_assert_int_eq(send(peer.fd, fpdu.data + i, 1, 0), 1);
		poll(NULL, 0, 1);
	}
	ck_assert_uint_eq(expect_completion(&server, IBV_WC_SUCCESS).byte_len, 5);
	ck_assert_mem_eq(server.memory, "hello", 5);
}

enum cut {
	IN_A_SEND,
	IN_A_WRITE,
	IN_A_RESPONSE,
	IN_AN_FPDU,
};

static const struct {
	enum cut cut;
	enum carrier carrier;
} cuts[] = {
	{ IN_A_SEND, OVER_TCP },     { IN_A_SEND, OVER_MEMORY },     { IN_A_WRITE, OVER_TCP },
	{ IN_A_WRITE, OVER_MEMORY }, { IN_A_RESPONSE, OVER_MEMORY }, { IN_A_RESPONSE, OVER_TCP },
	{ IN_AN_FPDU, OVER_TCP },
};

START_TEST(a_close_in_mid_message_completes_nothing)
{
	const enum cut cut = cuts[_i].cut;

	start_server(ARGS(PEER_SETTINGS, "timeouts.timewait=10min"));
	peer_connect(cuts[_i].carrier);
	post_receive(&server, 16);
	post_send(&server, IBV_WR_RDMA_READ, 8, server.mr);
	peer_receive();
	if (cut == IN_A_SEND)
		peer_say(SEND_PART "00000001 00000000 01");
	else if (cut == IN_A_WRITE)
		peer_say(WRITE_PART "%08x %016" PRIx64 "01", server.mr->rkey, target());
	else if (cut == IN_A_RESPONSE)
		peer_say(RESPONSE_PART "00000001 Z*8 01");
	else
		raw_send(peer.fd, "ffff" SEND "00000001 00000000 01");
	shutdown(peer.fd, SHUT_WR);
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	await_reason(&server, IWCM_REASON_TRUNCATED);
}

/*
 * The races home in on the time-out: the next try is later after a win and sooner after a loss.
 * Either outcome is right, but both ends must see the same one.
 */
#define RACE_TIME "5ms"

static void race(bool (*is_in_time)(useconds_t delay))
{
	useconds_t delay = 5000;

	for (int round = 0, wins = 0; round < 30 || wins == 0 || wins == round; round++) {
		const bool won = is_in_time(delay);

		wins += won;
		delay = won ? delay + 200 : delay - MIN(delay, 200);
	}
	expect_bystander_unharmed();
}

static void start_for_race(const char *setting)
{
	char text[256];

	start_with_bystander(ARGS("timeouts.timewait=0"));
	snprintf(text, sizeof(text), "%s = " RACE_TIME "\n", setting);
	write_file("iwcmd.conf", text);
	daemon_reload("reloaded");
}

static bool has_more_events(const struct end *end)
{
	return poll(&(struct pollfd){ end->events->fd, POLLIN, 0 }, 1, 0) == 1;
}

static void finish_round(struct end *end, bool established)
{
	raw_reset(peer.fd);
	if (established) {
		expect(end, RDMA_CM_EVENT_DISCONNECTED);
		expect(end, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	}
	await_id_count(3); /* the listener and the bystanders */
	ck_assert(!has_more_events(end));
	dismantle(end);
}

/* It ends in a reset, or in an event for the server. */
static bool request_is_in_time(useconds_t delay)
{
	const struct bytes request = hex(REQUEST_KEY "50 02 0004 8010 4010");
	const int fd = raw_connect(&address);
	struct pollfd either[] = { { server.events->fd, POLLIN, 0 }, { fd, POLLIN, 0 } };

	usleep(delay);
	send(fd, request.data, request.len, MSG_NOSIGNAL);
	ck_assert_int_eq(poll(either, 2, PATIENCE_MS), 1);
	peer = (struct peer){ .fd = fd, .in.crc = true, .out.crc = true };
	if (either[0].revents) {
		server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
		equip(&server);
	} else {
		close(fd);
	}
	return either[0].revents;
}

static bool race_request(useconds_t delay)
{
	const bool in_time = request_is_in_time(delay);

	if (in_time)
		finish_round(&server, false);
	return in_time;
}

START_TEST(a_request_may_race_its_time_out)
{
	start_for_race("[timeouts]\nrequest");
	race(race_request);
}

static bool race_rtr(useconds_t delay)
{
	while (!request_is_in_time(0))
		continue;
	post_receive(&server, 16);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	recv(peer.fd, peer.received, 24, MSG_WAITALL);
	usleep(delay);
	peer_read(1, server.mr, 0);

	const enum rdma_cm_event_type type = next_event(&server).event;
	const bool in_time = type == RDMA_CM_EVENT_ESTABLISHED;
	ck_assert(in_time || type == RDMA_CM_EVENT_CONNECT_ERROR);
	if (in_time) {
		peer_say(SEND "00000001 00000000 01");
		assert_bytes(peer.received, peer_receive(), RESPONSE "00000001 Z*8");
	}
	expect_completion(&server, in_time ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
	finish_round(&server, in_time);
	return in_time;
}

START_TEST(so_may_an_rtr)
{
	start_for_race("[timeouts]\nrequest");
	race(race_rtr);
}

static bool race_reply(useconds_t delay)
{
	const struct bytes reply = hex(REPLY_KEY "40 01 0000");
	const int raw_listener = raw_listen(&address);
	struct pollfd either[] = { { raw_listener, POLLIN, 0 }, { .events = POLLIN } };

	dial(NULL);
	either[1].fd = client.events->fd;
	ck_assert_int_gt(poll(either, 2, PATIENCE_MS), 0);
	peer = (struct peer){ .fd = either[0].revents ? raw_accept(raw_listener) : -1,
		              .out.crc = true };
	close(raw_listener);
	post_receive(&client, 16);
	recv(peer.fd, peer.received, 24, MSG_WAITALL);
	usleep(delay);
	send(peer.fd, reply.data, reply.len, MSG_NOSIGNAL);
	peer_say(SEND "00000001 00000000 01");

	const enum rdma_cm_event_type type = next_event(&client).event;
	const bool in_time = type == RDMA_CM_EVENT_ESTABLISHED;
	ck_assert(in_time || type == RDMA_CM_EVENT_UNREACHABLE);
	if (in_time)
		expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_uint_eq(client.memory[0], in_time);
	finish_round(&client, in_time);
	return in_time;
}

START_TEST(so_may_a_reply)
{
	start_for_race("[timeouts]\nreply");
	race(race_reply);
}

static bool race_receive(useconds_t delay)
{
	peer_connect(OVER_TCP);
	peer_say(SEND "00000001 00000000 01");
	usleep(delay);
	post_receive(&server, 16);

	const bool in_time = next_completion(&server).status == IBV_WC_SUCCESS;
	ck_assert_uint_eq(server.memory[0], in_time);
	if (in_time)
		ck_assert_int_eq(state_of(&server), IBV_QPS_RTS);
	else
		peer_expect_terminate(0x1202);
	finish_round(&server, true);
	return in_time;
}

START_TEST(so_may_the_receive_that_a_send_waits_for)
{
	start_for_race("[data]\nreceive_wait");
	race(race_receive);
}

/* Dials a bare responder, which has agreed to a Read RTR and has been sent that. */
static int dial_stranger(const char *setting)
{
	daemon_start(ARGS(setting));

	const int listening = raw_listen(&address);
	dial(&(struct rdma_conn_param){ .responder_resources = 1, .initiator_depth = 1 });

	const int fd = raw_accept(listening);
	raw_expect(fd, REQUEST_KEY "10 02 0004 8001 4001");
	raw_send(fd, REPLY_KEY "10 02 0004 8001 4001");
	raw_expect(
		fd,
		"002e4141 Z*4 00000001 00000001 Z*4 00000001 Z*12 00000001 6977636d00010000 Z*4");
	return fd;
}

/* Linux 6.12's siw panics on work that follows an RTR which it has overlooked. */
START_TEST(nothing_but_nudges_follows_an_rtr_until_it_is_answered)
{
	write_file("iwcmd.conf", "[mpa]\ncrc = no\n");

	const int fd = dial_stranger("data.rtr_nudge=10min");
	post_send(&client, IBV_WR_SEND, 0, NULL);
	ck_assert_int_eq(
		poll((struct pollfd[]){ { fd, POLLIN, 0 }, { client.events->fd, POLLIN, 0 } }, 2,
	             50),
		0);
	raw_send(fd, "000e" RESPONSE "00000001 Z*8 Z*4");
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	raw_expect(fd, "0012" SEND "00000001 Z*4 Z*4");
	ck_assert_int_eq(
		try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM }, 0, NULL),
		EOPNOTSUPP);
}

START_TEST(or_until_it_is_plain_that_no_answer_will_come)
{
	write_file("iwcmd.conf", "[mpa]\ncrc = no\n");

	const int fd = dial_stranger("data.rtr_nudge=10ms");
	post_send(&client, IBV_WR_SEND, 0, NULL);
	for (int i = 0; i < 5; i++)
		raw_expect(fd, "000e" WRITE "00000001 Z*8 Z*4");
	raw_expect(fd, "0012" SEND "00000001 Z*4 Z*4");
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_peer_that_stalls_holds_up_nothing_and_is_cut_off_by_the_close,
	                    0, STALL_COUNT * CARRIER_COUNT);
	tcase_add_loop_test(tests, endless_reads_do_not_starve_our_sends, 0, CARRIER_COUNT);
	tcase_add_loop_test(tests, nor_do_they_hold_back_our_close, 0, CARRIER_COUNT);
	tcase_add_loop_test(tests, a_flood_starves_neither_the_others_nor_the_close, 0,
	                    CARRIER_COUNT);
	tcase_add_test(tests, fpdus_may_come_a_byte_at_a_time);
	add_table_test(tests, a_close_in_mid_message_completes_nothing, cuts);
	tcase_add_test(tests, a_request_may_race_its_time_out);
	tcase_add_test(tests, so_may_an_rtr);
	tcase_add_test(tests, nothing_but_nudges_follows_an_rtr_until_it_is_answered);
	tcase_add_test(tests, or_until_it_is_plain_that_no_answer_will_come);
	tcase_add_test(tests, so_may_a_reply);
	tcase_add_test(tests, so_may_the_receive_that_a_send_waits_for);
}
