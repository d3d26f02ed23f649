/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl connect --probe, against responders of known habits. */
#include <unistd.h>

#include "common/addr.h"
#include "support/output.h"

static struct process tool;
static union iwcm_addr address;

/* A letter for each key: y, n, or ? for null. */
static void assert_findings(const json_t *probe, const char *expected)
{
	static const char *const keys[] = { "revision_2",  "rtr_read",      "rtr_write",
		                            "rtr_send",    "rtr_none",      "revision_1",
		                            "without_crc", "sends_markers", "wants_markers",
		                            "mapped" };
	char found[ARRAY_LEN(keys) + 1] = "";

	for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
		const json_t *const value = json_object_get(probe, keys[i]);

		ck_assert_ptr_nonnull(value);
		found[i] = "?ny"[json_is_null(value) ? 0 : 1 + json_is_true(value)];
	}
	ck_assert_str_eq(found, expected);
}

static const struct {
	const char *options[4];
	const char *findings;
	const char *rtr;
} listeners[] = {
	{ { "--no-crc", "--ird=3", "--ord=2" }, "yyyyyyyynn", "read" },
	{ { "--rtr=write", "--markers", "--ird=3", "--ord=2" }, "ynynyynyyn", "write" },
};

START_TEST(it_finds_what_a_listener_takes)
{
	const char *const *const options = listeners[_i].options;
	struct process server;

	daemon_start(DEFAULTS);
	process_start(&server, ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0", "--count=7",
	                            options[0], options[1], options[2], options[3]));

	const char *const at = strdupa(text_of(expect_line(&server, "LISTENING"), "local"));
	const json_t *const probe = json_from(ARGS("iwcmctl", "connect", "--probe", "--json", at));
	assert_findings(probe, listeners[_i].findings);
	ck_assert(number_of(probe, "peer_ird") == 3 && number_of(probe, "peer_ord") == 2);
	ck_assert_str_eq(text_of(json_object_get(probe, "settings"), "rtr"), listeners[_i].rtr);
	ck_assert_int_eq(process_finish(&server), 0);
	/* Linux's siw panics if a connection ends before its RTR. */
	ck_assert_ptr_null(strstr(server.line, "CONNECT_ERROR"));
}

/* It hangs up on revision 2, and rejects markers. */
static void play_old_card(int listener, int connections)
{
	enum {
		AT_FLAGS = 16,
		AT_REVISION = 17,
		MARKERS = 0x80,
	};

	for (int i = 0; i < connections; i++) {
		const int fd = raw_accept(listener);
		uint8_t request[24];

		require(recv(fd, request, sizeof(request), 0) > AT_REVISION);
		if (request[AT_REVISION] == 1)
			raw_send(fd, request[AT_FLAGS] & MARKERS ? REPLY_KEY "60 01 0000"
			                                         : REPLY_KEY "40 01 0000");
		if (request[AT_REVISION] == 1 && !(request[AT_FLAGS] & MARKERS))
			raw_expect_fin(fd);
		close(fd);
	}
}

START_TEST(its_settings_can_be_used_as_they_are_printed)
{
	daemon_start(DEFAULTS);

	const int listener = raw_listen(&address);
	process_start(&tool, ARGS("iwcmctl", "connect", "--probe", addr_format(&address).text));
	play_old_card(listener, 7);
	ck_assert_int_eq(process_finish(&tool), 0);
	assert_says(tool, "MPA revision 2     no\n");
	assert_says(tool, "MPA revision 1     yes\n");
	assert_says(tool, "without CRC        no\n");
	assert_says(tool, "sends markers      no: the request was rejected");
	write_file("iwcmd.conf", strstr(tool.line, "[mpa]"));
	daemon_reload("reloaded");
	process_start(&tool, ARGS("iwcmctl", "connect", addr_format(&address).text));
	play_old_card(listener, 1);
	ck_assert_int_eq(process_finish(&tool), 0);
}

START_TEST(what_it_could_not_try_is_unknown)
{
	struct process server;

	daemon_start(DEFAULTS);
	process_start(&server, ARGS("iwcmctl", "--json", "listen", "127.0.0.1:0", "--count=1",
	                            _i ? "--reject" : "--crc"));

	const char *const at = strdupa(text_of(expect_line(&server, "LISTENING"), "local"));
	ck_assert_int_eq(process_run(&tool, ARGS("iwcmctl", "connect", "--probe", at)), _i ? 3 : 0);
	assert_says(tool, _i ? "Read RTR           unknown: " : "Read RTR           yes");
	assert_says(tool, "Write RTR          unknown");
	assert_says(tool, "sends markers      unknown");
	ck_assert_int_eq(process_finish(&server), 0);
}

START_TEST(nobody_is_dialled_once)
{
	daemon_start(DEFAULTS);
	address = raw_refusing();
	ck_assert_int_eq(process_run(&tool, ARGS("iwcmctl", "connect", "--probe",
	                                         addr_format(&address).text)),
	                 4);
	assert_says(tool, "no_listener");
	ck_assert_int_eq(
		number_of(json_object_get(json_from(ARGS("iwcmctl", "stats", "--json")), "active"),
	                  "refused"),
		1);
	ck_assert_int_eq(process_run(&tool, ARGS("iwcmctl", "connect", "--probe", "--no-crc",
	                                         "127.0.0.1:1")),
	                 2);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	add_table_test(tests, it_finds_what_a_listener_takes, listeners);
	tcase_add_test(tests, its_settings_can_be_used_as_they_are_printed);
	tcase_add_loop_test(tests, what_it_could_not_try_is_unknown, false, true + 1);
	tcase_add_test(tests, nobody_is_dialled_once);
}
