/* SPDX-License-Identifier: BSD-2-Clause */
/* The TLS relay, through libiwcm. tls_stock.sh has it with programs that we did not write. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "support/channels.h"
#include "support/output.h"

static char certificates[] = "/tmp/iwcm-certificates-XXXXXX";
static struct process program;
static struct process far_daemon;
static struct iwcm_event active;
static struct iwcm_event passive;

static void make_certificates(void)
{
	ck_assert_ptr_nonnull(mkdtemp(certificates));
#ifdef HAVE_OPENSSL
	ck_assert_msg(process_run(&program, ARGS(TEST_SRCDIR "/tests/support/certificates.sh",
	                                         certificates)) == 0,
	              "%.2000s", program.line);
#endif
}

static void remove_certificates(void)
{
	process_run(&program, ARGS("rm", "-rf", certificates));
}

static void stop_far_daemon(void)
{
	if (!far_daemon.pid)
		return;
	kill(far_daemon.pid, SIGTERM);
	ck_assert_msg(process_finish(&far_daemon) == 0, "%.2000s", far_daemon.line);
}

static void configure(const char *name, const char *more)
{
	char text[1024];

#ifndef HAVE_OPENSSL
	skip_test("built without OpenSSL");
#endif
	snprintf(text, sizeof(text),
	         "[tls]\nports = all\nauthority = %s/authority.pem\ncertificate = %s/%s.pem\n"
	         "key = %s/%s.key\n%s\n",
	         certificates, certificates, name, certificates, name, more);
	write_file("iwcmd.conf", text);
}

static void start_one_host(const char *name, const char *more)
{
	configure(name, more);
	start(DEFAULTS);
	listen_on(AF_INET, 0);
}

/* Moves the client to a daemon of its own. */
static void start_far_daemon(const char *const settings[])
{
	daemon_start_at(&far_daemon, "far", settings);
	iwcm_close(client);
	client = iwcm_open(rig_path("far"), 0);
	ck_assert_ptr_nonnull(client);
}

static struct iwcm_tls_info tls_of(struct iwcm_channel *channel, const struct iwcm_event *event)
{
	struct iwcm_id_detail detail;

	ck_assert_int_eq(iwcm_show_id(channel, event->info.number, &detail), 0);
	return detail.tls;
}

START_TEST(each_end_knows_the_other_and_a_half_close_passes)
{
	configure("left", "");
	start(DEFAULTS);
	listen_on(_i ? AF_INET6 : AF_INET, 0);
	configure("right", "names = LEFT.cluster.test");
	start_far_daemon(DEFAULTS);
	connect_pair(&active, &passive);
	ck_assert(active.info.tls && passive.info.tls);
	ck_assert_str_eq(tls_of(client, &active).subject, "CN=left");
	ck_assert_str_eq(tls_of(server, &passive).subject, "CN=right");
	ck_assert_str_eq(tls_of(server, &passive).names, "right.cluster.test, 127.0.0.1, ::1");

	raw_send(active.fd, "0102");
	iwcm_disconnect(client, active.id);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
	raw_expect(passive.fd, "0102");
	raw_expect_fin(passive.fd);
	raw_send(passive.fd, "03");
	raw_expect(active.fd, "03");
	iwcm_disconnect(server, passive.id);
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_LOCAL_CLOSE, 0);
	raw_expect_fin(active.fd);
	expect(client, IWCM_EVENT_TIMEWAIT_EXIT);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	assert_quiet(1);
}

START_TEST(a_reject_brings_its_data)
{
	start_one_host("left", "");
	dial(NULL);
	iwcm_reject(server, expect(server, IWCM_EVENT_CONNECT_REQUEST).id, "\x0a", 1);
	active = expect_end(client, IWCM_EVENT_REJECTED, IWCM_REASON_REJECTED, ECONNREFUSED);
	assert_bytes(active.private_data, active.private_data_len, "0a");
	assert_quiet(1);
}

START_TEST(a_reset_is_no_orderly_end)
{
	start_one_host("left", "");
	start_far_daemon(DEFAULTS);
	connect_pair(&active, &passive);
	iwcm_disconnect_ex(client, active.id, IWCM_CLOSE_RESET, NULL);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	raw_expect_reset(passive.fd);
	raw_expect_reset(active.fd);
}

START_TEST(partners_over_tls_have_nothing_but_the_relay)
{
	const struct iwcm_conn_param param = { .flags = IWCM_CONN_EXTENSIONS };

	start_one_host("left", "");
	dial(&param);
	passive = expect(server, IWCM_EVENT_CONNECT_REQUEST);
	ck_assert(passive.info.partner && !passive.info.agreement.peer_extensions);
	iwcm_accept(server, passive.id, &param);
	active = expect(client, IWCM_EVENT_ESTABLISHED);
	ck_assert(!active.info.agreement.peer_extensions);
	ck_assert_int_eq(socket_option(active.fd, SO_DOMAIN), AF_UNIX);
}

static const struct {
	const char *certificate;
	const char *judge_has;
	enum iwcm_reason judged;
	int error;
	enum iwcm_reason told;
} refusals[] = {
	{ "stranger", "", IWCM_REASON_TLS_WRONG_AUTHORITY, EKEYREJECTED,
	  IWCM_REASON_TLS_WRONG_AUTHORITY },
	{ "expired", "", IWCM_REASON_TLS_EXPIRED, EKEYEXPIRED, IWCM_REASON_TLS_EXPIRED },
	{ "elsewhere", "", IWCM_REASON_TLS_WRONG_NAME, EKEYREJECTED,
	  IWCM_REASON_TLS_BAD_CERTIFICATE },
	{ "named", "names = named.test", IWCM_REASON_TLS_WRONG_NAME, EKEYREJECTED,
	  IWCM_REASON_TLS_BAD_CERTIFICATE },
	{ "elsewhere", "names = .cluster.test", IWCM_REASON_TLS_WRONG_NAME, EKEYREJECTED,
	  IWCM_REASON_TLS_BAD_CERTIFICATE },
};

static void expect_refusal(struct iwcm_channel *judge, struct iwcm_channel *judged, int row)
{
	dial(NULL);

	const struct iwcm_event verdict = expect_end(judge, IWCM_EVENT_CONNECT_ERROR,
	                                             refusals[row].judged, refusals[row].error);
	const struct iwcm_event news = expect_end(judged, IWCM_EVENT_CONNECT_ERROR,
	                                          refusals[row].told, refusals[row].error);
	ck_assert(!verdict.info.cause.from_partner && news.info.cause.from_partner);
	ck_assert_ptr_nonnull(strstr(tls_of(judge, &verdict).subject, refusals[row].certificate));
	assert_quiet(1);
}

START_TEST(an_initiator_is_refused_with_the_reason)
{
	start_one_host("left", refusals[_i].judge_has);
	configure(refusals[_i].certificate, "");
	start_far_daemon(ARGS("mpa.fallback=yes"));
	expect_refusal(server, client, _i);
}

START_TEST(a_responder_is_refused_with_the_reason)
{
	start_one_host(refusals[_i].certificate, "");
	configure("left", refusals[_i].judge_has);
	start_far_daemon(DEFAULTS);
	expect_refusal(client, server, _i);
}

static void start_with_list(const char *list, const char *peer)
{
	char more[256];

	snprintf(more, sizeof(more), "crl = %s/%s", certificates, list);
	start_one_host("left", more);
	configure(peer, "");
	start_far_daemon(DEFAULTS);
}

START_TEST(a_revoked_certificate_is_refused)
{
	start_with_list("authority.crl", "revoked");
	dial(NULL);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_REVOKED, EKEYREVOKED);
	ck_assert(expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_REVOKED, EKEYREVOKED)
	                  .info.cause.from_partner);
}

START_TEST(another_of_that_authority_is_not)
{
	start_with_list("authority.crl", "right");
	connect_pair(&active, &passive);
}

START_TEST(but_one_whose_authority_has_no_current_list_is)
{
	start_with_list(_i ? "stale.crl" : "rival.crl", "right");
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_FAILED, EPROTO);
	passive =
		expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_BAD_CRL, EKEYREJECTED);
	ck_assert_ptr_nonnull(strstr(tls_of(server, &passive).error, "CRL"));
}

START_TEST(an_expired_list_is_pointed_out)
{
	char more[256];

	snprintf(more, sizeof(more), "crl = %s/stale.crl", certificates);
	configure("left", more);
	process_run(&program, ARGS("iwcmd", "--check-config", "-c", rig_path("iwcmd.conf")));
	assert_says(program, "stale.crl has a list that has expired");
}

START_TEST(a_file_without_a_list_is_an_error)
{
	char more[256];

	snprintf(more, sizeof(more), "crl = %s/authority.pem", certificates);
	configure("left", more);
	ck_assert_int_ne(process_run(&program,
	                             ARGS("iwcmd", "--check-config", "-c", rig_path("iwcmd.conf"))),
	                 0);
	assert_says(program, "authority.pem: expected revocation lists, in PEM");
}

START_TEST(our_own_expired_certificate_is_pointed_out)
{
	configure("expired", "");
	process_run(&program, ARGS("iwcmd", "--check-config", "-c", rig_path("iwcmd.conf")));
	assert_says(program, "expired.pem has expired");
}

START_TEST(a_plain_initiator_is_refused)
{
	start_one_host("left", "");
	raw_send(raw_connect(&address), OUR_REQUEST);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_PLAIN_PEER, EPROTO);
	assert_quiet(1);
}

START_TEST(a_plain_initiator_is_told_that_the_port_speaks_tls)
{
	start_one_host("left", "");
	write_file("iwcmd.conf", "");
	start_far_daemon(ARGS("mpa.fallback=yes"));
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_UNEXPECTED, EPROTO);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_PLAIN_PEER, EPROTO);
}

START_TEST(a_certificate_for_servers_only_is_named_at_both_ends)
{
	start_one_host("left", "");
	configure("server_only", "");
	start_far_daemon(DEFAULTS);
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_WRONG_PURPOSE, EKEYREJECTED);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_WRONG_PURPOSE, EKEYREJECTED);
}

START_TEST(a_plain_responder_gets_no_plain_request)
{
	start(DEFAULTS);
	listen_on(AF_INET, 0);
	configure("left", "");
	start_far_daemon(ARGS("mpa.fallback=yes"));
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_PLAIN_PEER, EPROTO);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_UNEXPECTED, EPROTO);
	assert_quiet(1);
}

START_TEST(a_silent_peer_times_out)
{
	start_one_host("left", "[timeouts]\nrequest = 50ms");
	raw_connect(&address);
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_TIMEOUT, ETIMEDOUT);
	raw_listen(&address);
	dial(&(struct iwcm_conn_param){ .timeout_ms = 500 });
	expect_end(client, IWCM_EVENT_UNREACHABLE, IWCM_REASON_TLS_TIMEOUT, ETIMEDOUT);
}

static const struct {
	int port_offset;
	const char *peers;
	bool tls;
} choices[] = {
	{ 0, "all", true },           { 1, "all", false },
	{ 0, "127.0.0.0/9", true },   { 0, "127.128.0.0/9, ::1", false },
	{ 0, "127.0.0.2/31", false }, { 0, "::1\npeers = 127.0.0.1\npeers = 10.0.0.0/8", true },
};

START_TEST(port_and_prefix_decide)
{
	char more[128];

	start_one_host("left", "");
	snprintf(more, sizeof(more), "ports = 1, %d-65535\npeers = %s",
	         addr_port(&address) + choices[_i].port_offset, choices[_i].peers);
	configure("left", more);
	daemon_reload("reloaded");
	connect_pair(&active, &passive);
	ck_assert(active.info.tls == choices[_i].tls && passive.info.tls == choices[_i].tls);
}

START_TEST(lists_have_one_normal_form)
{
	configure("left", "ports = 80,7471-7471 9-10\npeers = FD00:0::/8 10.1.2.3\nnames = A.Test\n"
	                  "users = root\nusers = 7");
	ck_assert_int_eq(
		process_run(&program, ARGS("iwcmd", "--check-config", "-c", rig_path("iwcmd.conf"),
	                                   "-o", "tls.names=b.test")),
		0);
	assert_says(program, "ports = 80\nports = 7471\nports = 9-10\n"
	                     "peers = fd00::/8\npeers = 10.1.2.3/32\n");
	assert_says(program, "names = b.test\nusers = 0\nusers = 7\n");
}

static struct iwcm_channel *open_as(uid_t uid)
{
	if (geteuid() != 0 || chmod(rig_path(""), 0755) != 0 || seteuid(uid) != 0)
		skip_test("cannot be another user");

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	ck_assert(seteuid(0) == 0 && channel);
	return channel;
}

START_TEST(only_the_listed_users_get_the_certificate)
{
	const union iwcm_addr any = loopback(AF_INET);
	iwcm_id id;

	start_one_host("left", "users = 1001");
	iwcm_close(client);
	client = open_as(1001);
	connect_pair(&active, &passive);

	struct iwcm_channel *const listed = client;
	client = open_as(1002);
	dial(NULL);
	expect_end(client, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_NOT_ALLOWED, EACCES);
	ck_assert(iwcm_create_id(client, &id, NULL) == 0 &&
	          iwcm_bind(client, id, &any.sa, NULL) == 0);
	assert_fails(iwcm_listen(client, id, 0), EACCES);
	iwcm_close(listed);
}

START_TEST(a_listener_of_an_unlisted_user_gets_no_tls_peer)
{
	configure("left", "peers = 127.0.0.1");
	start(DEFAULTS);
	iwcm_close(server);
	server = open_as(1002);
	listen_on(AF_INET, 0);
	/* The reset may come so soon that this call reports it. */
	(void)connect(socket(AF_INET, SOCK_STREAM, 0), &address.sa, addr_len(&address));
	expect_end(server, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_TLS_NOT_ALLOWED, EACCES);
}

START_TEST(a_reload_changes_the_certificate_of_new_connections)
{
	start_one_host("left", "");
	connect_pair(&active, &passive);

	const int ends[] = { active.fd, passive.fd };
	configure("right", "");
	daemon_reload("reloaded");
	configure("left", "key = /dev/null");
	daemon_reload("tls.key: /dev/null: expected the certificate's key");
	connect_pair(&active, &passive);
	ck_assert_str_eq(tls_of(client, &active).subject, "CN=right");
	raw_send(ends[0], "01");
	raw_expect(ends[1], "01");
}

START_TEST(a_connection_ends_with_the_daemon)
{
	start_one_host("left", "");
	start_far_daemon(DEFAULTS);
	connect_pair(&active, &passive);
	daemon_stop();
	expect_end(client, IWCM_EVENT_DISCONNECTED, IWCM_REASON_RESET, ECONNRESET);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_DAEMON_LOST, ENOTCONN);
	expect(server, IWCM_EVENT_TIMEWAIT_EXIT);
	raw_expect_reset(passive.fd);
}

START_TEST(a_subject_stays_text)
{
	char number[32];

	start_one_host("odd", "");
	connect_pair(&active, &passive);
	snprintf(number, sizeof(number), "%ju", (uintmax_t)active.info.number);
	process_run(&program, ARGS("iwcmctl", "show", number));
	assert_says(program, "TLS peer   CN=a\\x5c1B[2J\\x5c0A\\x5c\\x22b\n");
	ck_assert_str_eq(text_of(json_from(ARGS("iwcmctl", "show", "--json", number)), "tls_names"),
	                 "127.0.0.1, ::1");
}

enum {
	PATTERN_PERIOD = 251,
	MOST_IN_FLIGHT = 64 << 20, /* above what TCP's buffers hold, at both ends together */
};

/* Writes a pattern for as long as it is taken, and returns its length. */
static size_t fill(int fd)
{
	static uint8_t pattern[256 * PATTERN_PERIOD];
	size_t total = 0;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i % PATTERN_PERIOD;
	while (total < MOST_IN_FLIGHT && poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 300) == 1) {
		const size_t at = total % PATTERN_PERIOD;
		const ssize_t len = write(fd, pattern + at, sizeof(pattern) - at);

		total += MAX(len, 0);
	}
	return total;
}

static size_t drain(int fd)
{
	static uint8_t bytes[65536];
	size_t total = 0;
	ssize_t len;

	fcntl(fd, F_SETFL, 0);
	while ((len = read(fd, bytes, sizeof(bytes))) > 0) {
		for (ssize_t i = 0; i < len; i++) {
			if (bytes[i] != total++ % PATTERN_PERIOD)
				ck_abort_msg("byte %zu is wrong", total - 1);
		}
	}
	ck_assert_int_eq(len, 0);
	return total;
}

START_TEST(a_stalled_reader_stops_the_writer_whose_data_outlives_it)
{
	start_one_host("left", "");
	connect_pair(&active, &passive);

	const int reader = passive.fd;
	const size_t sent = fill(active.fd);
	ck_assert(sent > 0 && sent < MOST_IN_FLIGHT);
	close(active.fd);
	connect_pair(&active, &passive);
	iwcm_close(client);
	ck_assert_uint_eq(drain(reader), sent);
}

static struct pollfd busy[32];
static atomic_bool enough;
static atomic_size_t moved;

static void *keep_busy(void *unused)
{
	static char bytes[65536];

	while (!enough && poll(busy, ARRAY_LEN(busy), 10) >= 0) {
		for (size_t i = 0; i < ARRAY_LEN(busy); i++) {
			const ssize_t len = read(busy[i].fd, bytes, sizeof(bytes));

			moved += MAX(len, 0);
			send(busy[i].fd, bytes, sizeof(bytes), MSG_NOSIGNAL);
		}
	}
	return NULL;
}

START_TEST(handshakes_and_data_do_not_starve_each_other)
{
	pthread_t thread;

	start_one_host("left", "");
	for (size_t i = 0; i < ARRAY_LEN(busy); i += 2) {
		connect_pair(&active, &passive);
		busy[i] = (struct pollfd){ active.fd, POLLIN | POLLOUT, 0 };
		busy[i + 1] = (struct pollfd){ passive.fd, POLLIN | POLLOUT, 0 };
	}
	pthread_create(&thread, NULL, keep_busy, NULL);
	for (int i = 0; i < 10 || moved < MOST_IN_FLIGHT; i++) {
		ck_assert_int_lt(i, 200);
		connect_pair(&active, &passive);
		poll(NULL, 0, i / 2);
	}
	enough = true;
	pthread_join(thread, NULL);
}

static size_t threads_of_daemon(void)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%d/task", daemon_pid());
	ck_assert_int_eq(stat(path, &status), 0);
	return status.st_nlink - 2;
}

static void *drain_in_thread(void *total)
{
	*(size_t *)total = drain(passive.fd);
	return NULL;
}

START_TEST(a_busy_relay_gets_a_thread_which_ends_with_the_traffic_or_the_connection)
{
	static uint8_t pattern[4096 * PATTERN_PERIOD];
	size_t sent = 0;
	size_t received;
	pthread_t reader;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i % PATTERN_PERIOD;
	start_one_host("left", "");
	connect_pair(&active, &passive);
	fcntl(active.fd, F_SETFL, 0);
	pthread_create(&reader, NULL, drain_in_thread, &received);
	for (; sent < MOST_IN_FLIGHT / 4 || threads_of_daemon() == 1; sent += sizeof(pattern))
		ck_assert_int_eq(write(active.fd, pattern, sizeof(pattern)), sizeof(pattern));
	while (_i && threads_of_daemon() > 1)
		poll(NULL, 0, 1);
	shutdown(active.fd, SHUT_WR);
	pthread_join(reader, NULL);
	ck_assert_uint_eq(received, sent);
	expect_end(server, IWCM_EVENT_DISCONNECTED, IWCM_REASON_PEER_CLOSED, 0);
}

void add_tests(TCase *tests)
{
	tcase_add_unchecked_fixture(tests, make_certificates, remove_certificates);
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_checked_fixture(tests, NULL, stop_far_daemon);
	tcase_add_loop_test(tests, each_end_knows_the_other_and_a_half_close_passes, false,
	                    true + 1);
	tcase_add_test(tests, a_reject_brings_its_data);
	tcase_add_test(tests, a_reset_is_no_orderly_end);
	tcase_add_test(tests, partners_over_tls_have_nothing_but_the_relay);
	add_table_test(tests, an_initiator_is_refused_with_the_reason, refusals);
	add_table_test(tests, a_responder_is_refused_with_the_reason, refusals);
	tcase_add_test(tests, a_revoked_certificate_is_refused);
	tcase_add_test(tests, another_of_that_authority_is_not);
	tcase_add_loop_test(tests, but_one_whose_authority_has_no_current_list_is, 0, 2);
	tcase_add_test(tests, an_expired_list_is_pointed_out);
	tcase_add_test(tests, a_file_without_a_list_is_an_error);
	tcase_add_test(tests, our_own_expired_certificate_is_pointed_out);
	tcase_add_test(tests, a_plain_initiator_is_refused);
	tcase_add_test(tests, a_plain_initiator_is_told_that_the_port_speaks_tls);
	tcase_add_test(tests, a_certificate_for_servers_only_is_named_at_both_ends);
	tcase_add_test(tests, a_plain_responder_gets_no_plain_request);
	tcase_add_test(tests, a_silent_peer_times_out);
	add_table_test(tests, port_and_prefix_decide, choices);
	tcase_add_test(tests, lists_have_one_normal_form);
	tcase_add_test(tests, only_the_listed_users_get_the_certificate);
	tcase_add_test(tests, a_listener_of_an_unlisted_user_gets_no_tls_peer);
	tcase_add_test(tests, a_reload_changes_the_certificate_of_new_connections);
	tcase_add_test(tests, a_connection_ends_with_the_daemon);
	tcase_add_test(tests, a_subject_stays_text);
	tcase_add_test(tests, a_stalled_reader_stops_the_writer_whose_data_outlives_it);
	tcase_add_loop_test(
		tests, a_busy_relay_gets_a_thread_which_ends_with_the_traffic_or_the_connection, 0,
		2);
	tcase_add_test(tests, handshakes_and_data_do_not_starve_each_other);
}
