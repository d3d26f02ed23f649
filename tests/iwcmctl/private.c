/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands for a test script: run --private, env, wait and status. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "support/output.h"

#define SHELL(script) "--", "sh", "-c", script

static struct process tool;

static void set_up(void)
{
	const char *const sanitizer = getenv("TEST_SANITIZER");

	rig_setup();
	if (sanitizer && *sanitizer)
		setenv("LD_PRELOAD", sanitizer, true);
	setenv("DIR", rig_path(""), true);
}

static void await_removal(const char *path)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (access(path, F_OK) == 0 && clock_now_ns() < deadline)
		usleep(1000);
	ck_assert_msg(access(path, F_OK) != 0, "%s is still there", path);
}

/* Reads the line that a script has echoed, and returns it without its newline. */
static char *line_of(struct process *process)
{
	ck_assert_ptr_nonnull(process_line(process));
	process->line[strcspn(process->line, "\n")] = '\0';
	return strdup(process->line);
}

START_TEST(the_summary_groups_failures_and_names_what_was_injected)
{
	assert_runs(&tool,
	            CTL("run", "--fault", "1 reject --count 2 --private-data 'not now'", "--fault",
	                "2 silence",
	                SHELL("for i in 1 2; do iwcmctl connect 127.0.0.1:1; done; exit 7")),
	            7, "private data \"not now\"");
	assert_says(tool, "iwcm: ends of connections: 0 established, 2 failed\n");
	assert_says(tool,
	            "2 x iwcmctl to 127.0.0.1:1: a fault was injected, as if the request was");
	assert_says(tool, "nothing has met fault 2: silence");
}

START_TEST(the_summary_comes_as_json)
{
	const json_t *const summary =
		json_from(CTL("run", "--json", "-o", "timeouts.reply=20ms", "--fault=any silence",
	                      SHELL("iwcmctl connect 127.0.0.1:1 >/dev/null; test $? = 4")));
	const json_t *const failure = json_array_get(json_object_get(summary, "failures"), 0);

	ck_assert_int_eq(number_of(summary, "failed"), 1);
	ck_assert_str_eq(text_of(failure, "reason"), "reply_timeout");
	ck_assert_int_lt(number_of(failure, "age_ms"), 10000); /* the default */
	ck_assert(json_is_true(json_object_get(failure, "injected")));
}

START_TEST(the_daemon_is_the_commands_own_and_leaves_nothing)
{
	daemon_start(DEFAULTS);
	assert_runs(&tool, CTL("fault", "add", "any", "reject"), 0, "fault 1");
	process_start(&tool, CTL("run", "--private", SHELL("iwcmctl status --json")));

	json_t *const status = json_loads(process_line(&tool), 0, NULL);
	ck_assert_int_eq(number_of(status, "faults"), 0);
	ck_assert_int_eq(process_finish(&tool), 0);
	ck_assert_int_eq(kill((pid_t)number_of(status, "pid"), 0), -1);

	char *const directory = strdupa(text_of(status, "socket"));
	*strrchr(directory, '/') = '\0';
	ck_assert_int_eq(access(directory, F_OK), -1);
	json_decref(status);
}

START_TEST(the_daemon_outlasts_a_program_that_goes_into_the_background)
{
	static const char script[] = "setsid sh -c 'until [ -e $DIR/go ]; do sleep 0.01; done; "
				     "iwcmctl connect 127.0.0.1:1' & exit 9";

	process_start(&tool, CTL("run", "--private", SHELL(script)));
	ck_assert(waitid(P_PID, (id_t)tool.pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT) == 0);
	write_file("go", "");
	ck_assert_int_eq(process_finish(&tool), 9);
	assert_says(tool, "has left processes behind");
	assert_says(tool, "1 x iwcmctl to 127.0.0.1:1: nobody listens");
}

static const int fatal_signals[] = { SIGTERM, SIGKILL };

START_TEST(a_signal_ends_the_program_and_then_the_daemon)
{
	int status;

	process_start(&tool, CTL("run", "--private", SHELL("echo $IWCM_SOCKET; exec sleep 600")));

	char *const socket = line_of(&tool);
	kill(tool.pid, fatal_signals[_i]);
	ck_assert(waitpid(tool.pid, &status, 0) == tool.pid && WIFSIGNALED(status));
	ck_assert_int_eq(WTERMSIG(status), fatal_signals[_i]);
	ck_assert_ptr_nonnull(process_line(&tool));
	assert_says(tool, "0 established, 0 failed");
	await_removal(socket);
	free(socket);
}

static const struct {
	const char *option;
	int status;
	const char *message;
} mistakes[] = {
	{ "-ompa.crd=no", 5, "unknown key \"crd\"" },
	{ "--fault=any", 2, "a fault needs a port" },
	{ "--fault=any reset", 2, "reset needs --after" },
	{ "--fault=any reject now", 2, "unexpected argument \"now\"" },
	{ "--fault=any reject --private-data 'x", 2, "check its quotes" },
	{ "--fault=any reject --private-data $(id)", 2, "cannot be split" },
	{ "--socket=/none", 2, "take no --socket" },
	{ "--trace=/none/trace", 1, "/none/trace: No such file" },
};

START_TEST(a_mistake_keeps_the_program_from_starting)
{
	assert_runs(&tool, CTL("run", "--private", mistakes[_i].option, SHELL("touch $DIR/ran")),
	            mistakes[_i].status, mistakes[_i].message);
	ck_assert_int_eq(access(rig_path("ran"), F_OK), -1);
}

START_TEST(env_prints_what_a_shell_can_read)
{
	daemon_start(DEFAULTS);
	assert_runs(&tool,
	            ARGS("sh", "-ec",
	                 "cd $DIR; eval \"$(iwcmctl env --as roce --trace \"it's a $ trace\")\"; "
	                 "echo \"$IWCM_AS $IWCM_TRACE $LD_PRELOAD\""),
	            0, "/it's a $ trace ");
	assert_says(tool, "roce /");
	assert_says(tool, "/libiwcm-verbs.so\n");
	assert_runs(&tool, CTL("env", "--private"), 2, "try iwcmctl run --private");
}

START_TEST(wait_returns_once_a_port_listens)
{
	union iwcm_addr address = loopback(_i ? AF_INET6 : AF_INET);
	const int fd = socket(address.sa.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char port[sizeof("65535")];

	ck_assert(bind(fd, &address.sa, addr_len(&address)) == 0 &&
	          getsockname(fd, &address.sa, &(socklen_t){ sizeof(address) }) == 0);
	snprintf(port, sizeof(port), "%u", addr_port(&address));
	assert_runs(&tool, CTL("wait", "--port", port, "--timeout", "30ms"), 4, "after 0.03 s");
	process_start(&tool, CTL("wait", "--port", port, "--timeout", "1h"));
	ck_assert_int_eq(listen(fd, 1), 0);
	ck_assert_int_eq(process_finish(&tool), 0);
}

START_TEST(status_names_the_daemon)
{
	assert_runs(&tool, CTL("status"), 5, "no daemon");
	daemon_start(DEFAULTS);

	const json_t *const status = json_from(CTL("status", "--json"));
	ck_assert_int_eq(number_of(status, "pid"), daemon_pid());
	ck_assert_str_eq(text_of(status, "socket"), getenv("IWCM_SOCKET"));
	ck_assert_str_eq(text_of(status, "settings"), rig_path("iwcmd.conf"));
	assert_runs(&tool, CTL("status"), 0, "listening  0\n");
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, rig_teardown);
	tcase_add_test(tests, the_summary_groups_failures_and_names_what_was_injected);
	tcase_add_test(tests, the_summary_comes_as_json);
	tcase_add_test(tests, the_daemon_is_the_commands_own_and_leaves_nothing);
	tcase_add_test(tests, the_daemon_outlasts_a_program_that_goes_into_the_background);
	add_table_test(tests, a_signal_ends_the_program_and_then_the_daemon, fatal_signals);
	add_table_test(tests, a_mistake_keeps_the_program_from_starting, mistakes);
	tcase_add_test(tests, env_prints_what_a_shell_can_read);
	tcase_add_loop_test(tests, wait_returns_once_a_port_listens, 0, 2);
	tcase_add_test(tests, status_names_the_daemon);
}
