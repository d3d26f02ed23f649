/* SPDX-License-Identifier: BSD-2-Clause */
/* The port mapper, both ways, against what a real iwpmd sent. Each test has its own network. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "support/channels.h"
#include "support/iwpmd.h"
#include "support/network.h"
#include "support/output.h"

enum {
	MAPPER_PORT = 3935,
	AT_REAL_PORT = 2,
	AT_DIALLER_PORT = 6,
	AT_HANDLE = 8,
	HANDLE_LEN = 8,
};

static const struct family {
	const char *one;
	const char *two;
	uint16_t named_port;
	uint16_t mapped_port;
	const char *request; /* iwpmd's, and what it took for an answer */
	const char *took_accept;
	const char *took_request; /* ours, and so on */
	const char *accept;
	const char *took_ack;
} families[] = {
	{ "198.51.100.1", "198.51.100.2", 7471, 53507, IWPMD_REQUEST, IWPMD_TOOK_ACCEPT,
	  IWPMD_TOOK_REQUEST, IWPMD_ACCEPT, IWPMD_TOOK_ACK },
	{ "fd00::1", "fd00::2", 7481, 59199, IWPMD_V6_REQUEST, IWPMD_V6_TOOK_ACCEPT,
	  IWPMD_V6_TOOK_REQUEST, IWPMD_V6_ACCEPT, IWPMD_V6_TOOK_ACK },
};

static const struct family *family = families;
static union iwcm_addr sender;
static struct bytes received;

static void begin(const char *const settings[])
{
	network_new();
	network_configure(family == families ? "for i in 1 2 3; do add 198.51.100.$i lo; done"
	                                     : "for i in 1 2 3; do add fd00::$i lo; done");
	start(settings);
}

static int bound_socket(int type, const char *host, uint16_t port)
{
	const union iwcm_addr at = address_of(host, port);
	const int fd = socket(at.sa.sa_family, type | SOCK_CLOEXEC, 0);

	if (bind(fd, &at.sa, addr_len(&at)) == 0 && (type == SOCK_DGRAM || listen(fd, 8) == 0))
		return fd;
	close(fd);
	return -1;
}

static bool has_input(int fd, int ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ms) == 1;
}

static void receive(int fd)
{
	socklen_t len = sizeof(sender);

	ck_assert(has_input(fd, PATIENCE_MS));
	received.len = recvfrom(fd, received.data, sizeof(received.data), 0, &sender.sa, &len);
}

static void send_to(int fd, const union iwcm_addr *to, struct bytes bytes)
{
	require(sendto(fd, bytes.data, bytes.len, 0, &to->sa, addr_len(to)) == (ssize_t)bytes.len);
}

/* Answering */

static iwcm_id listen_at(const char *host, uint16_t port)
{
	const union iwcm_addr at = address_of(host, port);
	iwcm_id id;

	require(iwcm_create_id(server, &id, NULL) == 0 && iwcm_bind(server, id, &at.sa, NULL) == 0);
	require(iwcm_listen(server, id, 0) == 0);
	return id;
}

static enum iwcm_portmap portmap_of(iwcm_id id)
{
	struct iwcm_id_info info;

	return iwcm_query_id(server, id, &info) == 0 ? info.portmap : IWCM_PORTMAP_NONE;
}

static void await_portmap(iwcm_id id, enum iwcm_portmap wanted)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct iwcm_event event;

	/* Reading events is what links to the next daemon. */
	while (portmap_of(id) != wanted) {
		require(clock_now_ns() < deadline);
		iwcm_get_event(server, &event, 10);
	}
}

static bool port_is_free(void)
{
	const int fd = bound_socket(SOCK_DGRAM, "0.0.0.0", MAPPER_PORT);

	return fd >= 0 && close(fd) == 0;
}

static void expect_answer(void)
{
	const union iwcm_addr mapper = address_of(family->one, MAPPER_PORT);
	const int fd = bound_socket(SOCK_DGRAM, family->two, 0);

	send_to(fd, &mapper, hex(family->request));
	receive(fd);
	assert_bytes(received.data, received.len, family->took_accept);
	ck_assert(addr_equal(&sender, &mapper));
}

START_TEST(iwpmd_is_answered_from_the_address_that_it_asked)
{
	struct process monitor;

	family = &families[_i];
	begin(DEFAULTS);
	listen_at(family->one, _i ? 7483 : 7473);
	process_start(&monitor, ARGS("iwcmctl", "monitor"));
	process_line(&monitor);
	expect_answer();
	process_line(&monitor);
	assert_says(monitor, "answered the port mapper request of");
	assert_says(monitor, family->two);
	kill(monitor.pid, SIGTERM);
	process_finish(&monitor);
}

START_TEST(nothing_but_a_request_is_answered)
{
	static const char *const others[] = {
		IWPMD_ACK,          IWPMD_ACCEPT, IWPMD_REJECT,      "04", "", "4400 Z*6 ff Z*55",
		"0500 Z*6 ff Z*55", "0400 Z*62",  "0400 Z*6 ff Z*56"
	};
	const union iwcm_addr mapper = address_of(family->one, MAPPER_PORT);

	begin(DEFAULTS);
	listen_at("0.0.0.0", 0);

	const int fd = bound_socket(SOCK_DGRAM, family->two, 0);
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		send_to(fd, &mapper, hex(others[i]));
	expect_answer();
	ck_assert(!has_input(fd, 0));
}

START_TEST(answers_are_limited_to_5000_a_second)
{
	const union iwcm_addr mapper = address_of(family->one, MAPPER_PORT);
	const struct bytes request = hex(IWPMD_REQUEST);

	begin(DEFAULTS);
	listen_at("0.0.0.0", 0);

	const int fd = bound_socket(SOCK_DGRAM, family->two, 0);
	const uint64_t start_ns = clock_now_ns();
	for (int i = 0; i < 2001; i++) {
		send_to(fd, &mapper, request);
		require(has_input(fd, PATIENCE_MS) && recv(fd, received.data, 1, 0) == 1);
	}
	ck_assert_uint_ge(clock_now_ns() - start_ns, 400 * NS_PER_MS);
}

START_TEST(the_port_is_held_only_for_listeners_that_others_can_reach)
{
	begin(DEFAULTS);
	ck_assert_int_eq(portmap_of(listen_at("127.0.0.1", 0)), IWCM_PORTMAP_NONE);
	ck_assert(port_is_free());

	const iwcm_id ids[] = { listen_at("0.0.0.0", 0), listen_at(family->one, 0) };
	iwcm_destroy_id(server, ids[0]);
	ck_assert_int_eq(portmap_of(ids[1]), IWCM_PORTMAP_ANSWERING);
	expect_answer();
	iwcm_destroy_id(server, ids[1]);
	await_id_count(1);
	ck_assert(port_is_free());
}

START_TEST(a_port_that_is_taken_is_left_until_it_is_free)
{
	begin(DEFAULTS);

	const int other = bound_socket(SOCK_DGRAM, "0.0.0.0", MAPPER_PORT);
	const iwcm_id id = listen_at("0.0.0.0", 0);
	ck_assert_int_eq(portmap_of(id), IWCM_PORTMAP_LEFT_TO_OTHERS);
	close(other);
	await_portmap(id, IWCM_PORTMAP_ANSWERING);
	expect_answer();
}

START_TEST(the_next_daemon_answers_too_until_it_is_told_not_to)
{
	begin(DEFAULTS);

	const iwcm_id id = listen_at("0.0.0.0", 0);
	daemon_kill();
	daemon_start(DEFAULTS);
	await_portmap(id, IWCM_PORTMAP_ANSWERING);
	expect_answer();
	write_file("iwcmd.conf", "[portmap]\nenable = no\n");
	daemon_reload("reloaded");
	listen_at("0.0.0.0", 0);
	ck_assert(port_is_free());
}

/* Asking */

static void dial_two(void)
{
	const union iwcm_addr from = address_of(family->one, 0);
	iwcm_id id;

	address = address_of(family->two, family->named_port);
	require(iwcm_create_id(client, &id, NULL) == 0);
	require(iwcm_set_option(client, id, IWCM_OPTION_LATE_PORT, true) == 0);
	require(iwcm_bind(client, id, &from.sa, NULL) == 0);
	require(iwcm_connect(client, id, &address.sa, NULL) == 0);
}

/* A recording, with the dialler's port and the handle of the datagram that came last. */
static struct bytes adapted(const char *recording)
{
	struct bytes bytes = hex(recording);

	memcpy(bytes.data + AT_DIALLER_PORT, received.data + AT_DIALLER_PORT, 2 + HANDLE_LEN);
	if (bytes.data[AT_REAL_PORT])
		memcpy(bytes.data + AT_REAL_PORT, received.data + AT_DIALLER_PORT, 2);
	return bytes;
}

/* Requests that were sent again meanwhile are passed over. */
static void expect_datagram(int mapper, const char *recording)
{
	do
		receive(mapper);
	while (received.len > hex(recording).len);

	const struct bytes expected = adapted(recording);
	ck_assert_uint_eq(received.len, expected.len);
	ck_assert_mem_eq(received.data, expected.data, expected.len);
}

static void expect_mapped_connection(int card)
{
	const int fd = raw_accept(card);
	const union iwcm_addr source = addr_of_peer(fd);

	ck_assert_uint_eq(addr_port(&source),
	                  received.data[AT_DIALLER_PORT] << 8 | received.data[AT_DIALLER_PORT + 1]);
	raw_expect(fd, OUR_REQUEST);
	raw_send(fd, PLAIN_REPLY);

	const struct iwcm_id_info info = expect(client, IWCM_EVENT_ESTABLISHED).info;
	ck_assert(info.portmap == IWCM_PORTMAP_MAPPED && info.named_port == family->named_port);
	ck_assert_uint_eq(addr_port(&info.remote), family->mapped_port);
}

enum plain_port {
	REFUSES,
	HANGS_UP,
	SPEAKS_HTTP,
	IS_SILENT,
	PLAIN_PORT_COUNT,
};

static void play_plain_port(int plain, enum plain_port how)
{
	const int fd = how == REFUSES ? -1 : raw_accept(plain);

	if (how == SPEAKS_HTTP)
		raw_send(fd, "485454502f312e3120343030204261642052657175657374");
	if (how == HANGS_UP)
		close(fd);
}

START_TEST(a_mapped_listener_is_reached)
{
	const enum plain_port how = _i / 2;

	family = &families[_i % 2];
	begin(DEFAULTS);

	const int mapper = bound_socket(SOCK_DGRAM, family->two, MAPPER_PORT);
	const int card = bound_socket(SOCK_STREAM, family->two, family->mapped_port);
	const int plain =
		how == REFUSES ? -1 : bound_socket(SOCK_STREAM, family->two, family->named_port);
	dial_two();
	play_plain_port(plain, how);
	expect_datagram(mapper, family->took_request);
	send_to(mapper, &sender, adapted(family->accept));
	expect_datagram(mapper, family->took_ack);
	expect_mapped_connection(card);
}

START_TEST(an_answer_counts_by_its_handle_and_gives_only_a_port)
{
	begin(DEFAULTS);

	const int mapper = bound_socket(SOCK_DGRAM, family->two, MAPPER_PORT);
	const int card = bound_socket(SOCK_STREAM, family->two, family->mapped_port);
	dial_two();
	receive(mapper);
	send_to(mapper, &sender, hex(IWPMD_REJECT));
	send_to(bound_socket(SOCK_DGRAM, "198.51.100.3", 0), &sender,
	        adapted("1400 0000 d103 Z*10 c6336401 Z*12 c6336403 Z*12"));
	expect_mapped_connection(card);
}

START_TEST(a_lost_request_is_made_again_with_a_new_handle)
{
	begin(DEFAULTS);

	const int mapper = bound_socket(SOCK_DGRAM, family->two, MAPPER_PORT);
	const int card = bound_socket(SOCK_STREAM, family->two, family->mapped_port);
	dial_two();
	receive(mapper);

	const struct bytes first = received;
	receive(mapper);
	ck_assert_mem_ne(received.data + AT_HANDLE, first.data + AT_HANDLE, HANDLE_LEN);
	send_to(mapper, &sender, adapted(IWPMD_ACCEPT));
	expect_mapped_connection(card);
}

static const struct {
	bool has_mapper;
	const char *answer;
	const char *reason;
	const char *portmap;
	const char *text;
} failures[] = {
	{ true, IWPMD_REJECT, "portmap_rejected", "rejected", "knows no such listener" },
	{ true, "1400 0000 1d2f Z*42", "no_listener", "unmapped", "named the same port" },
	{ true, IWPMD_ACCEPT, "no_listener", "mapped", "port 7471 mapped to 53507" },
	{ true, NULL, "no_listener", "silent", "no port mapper answered" },
	{ false, NULL, "no_listener", "absent", "has no port mapper" },
};

START_TEST(a_lookup_that_fails_says_how)
{
	struct process monitor;
	struct process tool;

	begin(DEFAULTS);

	const int mapper =
		failures[_i].has_mapper ? bound_socket(SOCK_DGRAM, family->two, MAPPER_PORT) : -1;
	process_start(&monitor, ARGS("iwcmctl", "monitor", "--json"));
	expect_line(&monitor, "MONITORING");
	process_start(&tool, ARGS("iwcmctl", "connect", "198.51.100.2:7471"));
	if (failures[_i].answer) {
		receive(mapper);
		send_to(mapper, &sender, adapted(failures[_i].answer));
	}
	ck_assert_int_eq(process_finish(&tool), 4);
	assert_says(tool, failures[_i].reason);
	expect_line(&monitor, "STATE");
	ck_assert_str_eq(text_of(expect_line(&monitor, "PORTMAP"), "portmap"), "asked");
	expect_line(&monitor, "STATE");
	ck_assert_str_eq(text_of(expect_line(&monitor, "PORTMAP"), "portmap"),
	                 failures[_i].portmap);
	process_run(&tool, ARGS("iwcmctl", "show", "1"));
	assert_says(tool, failures[_i].text);
	kill(monitor.pid, SIGTERM);
	process_finish(&monitor);
}

static void start_with_tls_on_the_named_port(void)
{
	char text[1024];
	struct process maker;

#ifndef HAVE_OPENSSL
	skip_test("built without OpenSSL");
#endif
	const char *const directory = strdupa(rig_path(""));
	require(process_run(&maker,
	                    ARGS(TEST_SRCDIR "/tests/support/certificates.sh", directory)) == 0);
	snprintf(text, sizeof(text),
	         "[tls]\nports = 7471\nauthority = %sauthority.pem\ncertificate = %sleft.pem\n"
	         "key = %sleft.key\n",
	         directory, directory, directory);
	write_file("iwcmd.conf", text);
	begin(DEFAULTS);
}

enum exemption {
	UNDER_TLS,
	TURNED_OFF,
	ON_LOOPBACK,
	EXEMPTION_COUNT,
};

START_TEST(some_connects_never_ask)
{
	if (_i == UNDER_TLS)
		start_with_tls_on_the_named_port();
	else
		begin(ARGS(_i == TURNED_OFF ? "portmap.enable=no" : "portmap.enable=yes"));

	const int mapper = bound_socket(SOCK_DGRAM, "0.0.0.0", MAPPER_PORT);
	address = address_of(_i == ON_LOOPBACK ? "127.0.0.1" : family->two, 7471);
	dial(NULL);

	const struct iwcm_event event =
		expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_NO_LISTENER, ECONNREFUSED);
	ck_assert(event.info.portmap == IWCM_PORTMAP_NONE && !has_input(mapper, 0));
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	add_table_test(tests, iwpmd_is_answered_from_the_address_that_it_asked, families);
	tcase_add_test(tests, nothing_but_a_request_is_answered);
	tcase_add_test(tests, answers_are_limited_to_5000_a_second);
	tcase_add_test(tests, the_port_is_held_only_for_listeners_that_others_can_reach);
	tcase_add_test(tests, a_port_that_is_taken_is_left_until_it_is_free);
	tcase_add_test(tests, the_next_daemon_answers_too_until_it_is_told_not_to);
	tcase_add_loop_test(tests, a_mapped_listener_is_reached, 0, 2 * PLAIN_PORT_COUNT);
	tcase_add_test(tests, an_answer_counts_by_its_handle_and_gives_only_a_port);
	tcase_add_test(tests, a_lost_request_is_made_again_with_a_new_handle);
	add_table_test(tests, a_lookup_that_fails_says_how, failures);
	tcase_add_loop_test(tests, some_connects_never_ask, 0, EXEMPTION_COUNT);
}
