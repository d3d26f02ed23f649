/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmd.conf: how it may be written, what is said of mistakes, and reloading. */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/channels.h"
#include "support/output.h"

static struct process first;
static struct process second;

static int check_config(struct process *process, const char *text)
{
	write_file("conf", text);
	return process_run(process, ARGS("iwcmd", "--check-config", "-c", rig_path("conf")));
}

static const char *const spellings[] = {
	("\xef\xbb\xbf  [ mpa ]\ncrc=0\nrtr=read,write,\n[timeouts]#\nreply=1s\nreply=7 "
	 "SEC\n[log]\n"),
	"[mpa]\ncrc = no\n\frtr = read, write\n\v[timeouts]\nreply = 7s\n",
	"[mpa]\ncrc = \"no\"\nrtr = \"read\", 'write'\n[timeouts]\nreply = '7 s'\n",
	("\u00a0[mpa]\u00a0\n\u00a0\u00a0crc\u00a0=\u00a0no\u00a0\nrtr = read,\u00a0write\n"
	 "[timeouts]\nreply = 7\u00a0s\n"),
	"[mpa]\ncrc = no\nrtr = \"read, write\"\n[timeouts]\nreply = 7s\nanswer = 1min\n",
	"# old\r[mpa]\rcrc = no\rrtr = read, write\r[timeouts]\rreply = 7s\r",
	"\xef\xbb\xbf[MPA]\r\nCRC=Off\r\nrtr=WRITE,read\r\n[Timeouts]\r\nreply=7000 ms",
	("# mine\n  [mpa] ; wire\n\tcrc = false # why\n\trtr = read write\n\n"
	 "[timeouts]\n reply: 7.0s\n"),
};

START_TEST(a_file_as_people_type_it_reads_the_same)
{
	ck_assert_int_eq(
		check_config(&first,
	                     "[mpa]\ncrc = no\nrtr = read, write\n[timeouts]\nreply = 7s\n"),
		0);
	assert_says(first, "crc = no\n");
	ck_assert_int_eq(check_config(&second, spellings[_i]), 0);
	ck_assert_str_eq(second.line, first.line);
	ck_assert_int_eq(check_config(&second, first.line), 0);
	ck_assert_str_eq(second.line, first.line);
}

START_TEST(an_hour_is_a_unit_and_a_path_keeps_what_is_inside_its_quotes)
{
	ck_assert_int_eq(check_config(&first, "[timeouts]\nreply = 1.5h\n"), 0);
	assert_says(first, "reply = 5400s\n");
	check_config(&first, "[tls]\nports = all\ncertificate = \"/it's\u00a0so\"\u00a0\n"
	                     "key = /none\nauthority = /none\n");
#ifdef HAVE_OPENSSL
	assert_says(first, "tls.certificate: /it's\\xc2\\xa0so: No such file");
#endif
}

START_TEST(the_longest_line_is_read_and_so_is_the_next)
{
	char text[512];

	snprintf(text, sizeof(text), "[mpa]\ncrc =%*s\nmarkers = yes\n", 199 - 5 + _i, "no");
	ck_assert_int_eq(check_config(&first, text) != 0, _i);
	assert_says(first, _i ? "conf:2: the line is too long" : "crc = no\nmarkers = yes\n");
}

static const struct {
	const char *text;
	const char *message;
} bad_files[] = {
	{ "[mpa]\n\ncrd = no\n", "conf:3: unknown key \"crd\" in [mpa], which has: revision crc" },
	{ "crc = no\n", "conf:1: expected one of these sections first: [mpa] [timeouts]" },
	{ "[mpa]\n[mpaa]\n", "conf:2: unknown section [mpaa]; there are: [mpa] [timeouts]" },
	{ "[mpa] crc = no\n", "conf:1: expected [section] on a line of its own" },
	{ "[mpa\n", "conf:1: expected [section] on a line of its own" },
	{ "[timeouts]\nreply = 0x10s\n", "conf:2: timeouts.reply cannot be" },
	{ "[tls]\nports = 9-8\n", "conf:2: tls.ports cannot be \"9-8\"; it takes none, all, or" },
	{ "[tls]\nports = 65536\n", "conf:2: tls.ports cannot be" },
	{ "[tls]\nports =\n", "conf:2: tls.ports cannot be" },
	{ "[tls]\npeers = 10.0.0.1/8\n", "prefixes without host bits" },
	{ "[tls]\npeers = ::/129\n", "conf:2: tls.peers cannot be" },
	{ "[tls]\nusers = no-such-user\n", "conf:2: tls.users cannot be" },
	{ "[tls]\nnames = a.test, address\n", "conf:2: tls.names cannot be" },
	{ "[tls]\nnames = all\n", "conf:2: tls.names cannot be" },
	{ "[tls]\nnames = 10.0.0.1\n", "conf:2: tls.names cannot be" },
	{ "[tls]\nkey = key.pem\n",
	  "conf:2: tls.key cannot be \"key.pem\"; it takes none, or an abs" },
	{ "[tls]\npeers = 10.0.0.0/8\n", "tls.ports is none" },
	{ "[tls]\nports = all\n", "tls.certificate must name a file" },
	{ "[tls]\nports = all\ncertificate = /none\nkey = /none\nauthority = /none\n",
#ifdef HAVE_OPENSSL
	  "tls.certificate: /none: No such file"
#else
	  "built without OpenSSL"
#endif
	},
	{ "[timeouts]\nreply = 10\n", "conf:2: timeouts.reply cannot be \"10\"; it takes a time" },
	{ "[timeouts]\nreply = 0s\n", "conf:2: timeouts.reply cannot be" },
	{ "[timeouts]\nreply = 25h\n", "from 1ms to 24h" },
	{ "[mpa]\ncrc = \"no\n", "conf:2: mpa.crc cannot be" },
	{ "[mpa]\ncrc\n", "conf:2: expected [section] or key = value" },
};

START_TEST(a_bad_file_is_refused_with_its_line)
{
	ck_assert_int_eq(check_config(&second, bad_files[_i].text), 1);
	assert_says(second, bad_files[_i].message);
}

START_TEST(the_sample_file_holds_the_defaults)
{
	static const char sample[] = TEST_SRCDIR "/conf/iwcmd.conf";

	check_config(&first, "");
	ck_assert_int_eq(process_run(&second, ARGS("iwcmd", "--check-config", "-c", sample)), 0);
	ck_assert_str_eq(second.line, first.line);
}

START_TEST(the_sample_file_has_every_setting)
{
	check_config(&first, "");
	ck_assert_int_eq(process_run(&second, ARGS("cat", TEST_SRCDIR "/conf/iwcmd.conf")), 0);
	for (char *rest = first.line, *line; (line = strsep(&rest, "\n"));)
		assert_says(second, line);
}

static struct iwcm_agreement agreement_now(void)
{
	struct iwcm_event active;
	struct iwcm_event passive;

	connect_pair(&active, &passive);
	return active.info.agreement;
}

START_TEST(a_reload_takes_a_good_file_whole_and_a_bad_one_not_at_all)
{
	write_file("iwcmd.conf", "[mpa]\ncrc = yes\n");
	start(ARGS("mpa.markers = on "));
	listen_on(AF_INET, 0);
	ck_assert(agreement_now().crc);

	write_file("iwcmd.conf", "[mpa]\ncrc = no\nmarkers = no\nrevision = 1\n");
	daemon_reload("reloaded");
	struct iwcm_agreement agreement = agreement_now();
	ck_assert(!agreement.crc && agreement.revision == 1 && agreement.send_markers);

	write_file("iwcmd.conf", "[mpa]\ncrc = yes\nrevision = 3\n");
	daemon_reload("iwcmd.conf:3: mpa.revision cannot be");
	agreement = agreement_now();
	ck_assert(!agreement.crc && agreement.revision == 1 && agreement.send_markers);

	write_file("iwcmd.conf", "");
	daemon_reload("reloaded");
	agreement = agreement_now();
	ck_assert(agreement.crc && agreement.revision == 2 && agreement.send_markers);
	await_id_count(1 + 4 * 2);
}

START_TEST(a_file_that_has_gone_does_not_bring_the_defaults_back)
{
	mkdir(rig_path("iwcm"), S_IRWXU);
	write_file("iwcm/iwcmd.conf", "[mpa]\ncrc = no\n");
	ck_assert_int_eq(process_run(&first, ARGS("iwcmd", "--on-demand", "--check-config")), 0);
	assert_says(first, rig_path("iwcm/iwcmd.conf"));
	process_run(&first, ARGS("iwcmd", "--on-demand", "-s", rig_path("socket")));
	server = iwcm_open(NULL, 0);
	client = iwcm_open(NULL, 0);
	listen_on(AF_INET, 0);

	process_start(&second, ARGS("tail", "-f", rig_path("socket.log")));
	const pid_t pid = (pid_t)strtol(strstr(process_line(&second), "pid ") + 4, NULL, 10);
	unlink(rig_path("iwcm/iwcmd.conf"));
	kill(pid, SIGHUP);
	process_line(&second);
	assert_says(second, "iwcmd.conf: No such file");
	ck_assert(!agreement_now().crc);
	kill(pid, SIGTERM);
	kill(second.pid, SIGTERM);
	process_finish(&second);

	ck_assert_int_eq(symlink("nowhere", rig_path("iwcm/iwcmd.conf")), 0);
	ck_assert_int_eq(process_run(&first, ARGS("iwcmd", "--on-demand", "--check-config")), 1);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	tcase_add_loop_test(tests, the_longest_line_is_read_and_so_is_the_next, 0, 2);
	add_table_test(tests, a_file_as_people_type_it_reads_the_same, spellings);
	tcase_add_test(tests, an_hour_is_a_unit_and_a_path_keeps_what_is_inside_its_quotes);
	add_table_test(tests, a_bad_file_is_refused_with_its_line, bad_files);
	tcase_add_test(tests, the_sample_file_holds_the_defaults);
	tcase_add_test(tests, the_sample_file_has_every_setting);
	tcase_add_test(tests, a_reload_takes_a_good_file_whole_and_a_bad_one_not_at_all);
	tcase_add_test(tests, a_file_that_has_gone_does_not_bring_the_defaults_back);
}
