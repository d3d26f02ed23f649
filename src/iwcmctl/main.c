/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl(1): the table of commands. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "iwcmctl/options.h"

#define ANY_NUMBER SIZE_MAX

/* clang-format off */
static const struct command {
	const char *name;
	command_fn *run;
	enum option_group group; /* or 0 */
	const char *needs;       /* its first operand, or NULL */
	size_t max_operands;
	const char *synopsis;
	const char *summary;
	const char *example;
} commands[] = {
	{ "run", command_run, OPTIONS_RUN, "a program", ANY_NUMBER, "[--] PROGRAM [ARG]...",
	  "Run a program that sees the RDMA device iwcm0.", "run -v -- rping -s -C 10" },
	{ "env", command_env, OPTIONS_RUN, NULL, 0, "",
	  "Print what makes a shell's programs see the device.", "env -v >iwcm.env && . ./iwcm.env" },
	{ "wait", command_wait, OPTIONS_WAIT, NULL, 0, "--port PORT",
	  "Wait until something listens on a port.", "wait --port 7174 --timeout 5" },
	{ "status", command_status, 0, NULL, 0, "",
	  "Say which daemon is in use, and what it holds.", "status" },
	{ "listen", command_listen, OPTIONS_LISTEN, "an address", 1, "ADDR:PORT",
	  "Accept or reject connections, and print their events.",
	  "listen 127.0.0.1:7471 --reject --private-data busy" },
	{ "connect", command_connect, OPTIONS_CONNECT, "an address", 1, "ADDR:PORT",
	  "Make one connection, and say what was agreed or why it failed.",
	  "connect [::1]:7471 --rtr write --no-crc --private-data hello" },
	{ "list", command_list, OPTIONS_LIST, NULL, 0, "",
	  "List listeners and connections.", "list --state connected --port 7471" },
	{ "show", command_show, 0, "an id", 1, "ID",
	  "Show all about one id, live or recently closed.", "show 12" },
	{ "objects", command_objects, OPTIONS_OBJECTS, NULL, 0, "",
	  "Show running programs' QPs, CQs and regions, and what they wait for.", "objects --pid 4711" },
	{ "monitor", command_monitor, 0, NULL, 0, "",
	  "Print every change of state as it happens.", "monitor --json" },
	{ "stats", command_stats, OPTIONS_STATS, NULL, 0, "",
	  "Print counts by outcome and reason, and set-up times.", "stats --prometheus" },
	{ "disconnect", command_disconnect, OPTIONS_DISCONNECT, "an id", 1, "ID",
	  "End a connection from outside its program.", "disconnect 12 --reset" },
	{ "fault", command_fault, OPTIONS_FAULT, "add, list or clear", 3,
	  "add PORT|any KIND | list | clear [NUMBER]\n"
	  "KIND is reject, delay, silence, reset, completion, slow, stall, call or port-down.",
	  "Make your own connects, requests and calls fail on purpose.", "fault add 7174 reset --after 2 --count 1" },
	{ "selftest", command_selftest, 0, NULL, 0, "",
	  "Test the daemon with connections on loopback.", "selftest" },
};
/* clang-format on */

static void describe_all(FILE *out)
{
	fputs("usage: iwcmctl [OPTION]... COMMAND\n\n", out);
	for (const struct command *c = commands; c < commands + ARRAY_LEN(commands); c++)
		fprintf(out, "  %-12s%s\n", c->name, c->summary);
	fputc('\n', out);
	options_describe(OPTIONS_COMMON, out);
	fputs("\nexit status: 0 success, 1 failure, 2 usage, 3 rejected,\n"
	      "             4 nobody listening or timed out, 5 no daemon,\n"
	      "             6 run --check has found a mistake\n",
	      out);
}

/* Prints the help of one command, or with NULL of all. */
static _Noreturn void usage(const struct command *command, enum exit_status status)
{
	FILE *const out = status == EXIT_OK ? stdout : stderr;

	if (command) {
		fprintf(out, "usage: iwcmctl %s [OPTION]... %s\n%s\n\n", command->name,
		        command->synopsis, command->summary);
		options_describe(command->group, out);
		options_describe(OPTIONS_COMMON, out);
		fprintf(out, "\nexample: iwcmctl %s\n", command->example);
	} else {
		describe_all(out);
	}
	exit((int)status);
}

/* command is NULL for the options that come before its name. */
static void take_options(struct options *options, const struct command *command, char **argv)
{
	const enum option_result result =
		options_take(options, command ? command->group : 0,
	                     !command || command->max_operands == ANY_NUMBER, argv);

	if (result != OPTIONS_TAKEN)
		usage(command, result == OPTIONS_WANT_HELP ? EXIT_OK : EXIT_USAGE);
}

static const struct command *find_command(const char *name)
{
	if (!name)
		usage(NULL, EXIT_USAGE);
	for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
		if (strcmp(commands[i].name, name) == 0)
			return &commands[i];
	}
	warnx("unknown command \"%s\"", name);
	usage(NULL, EXIT_USAGE);
}

static void check_operands(const struct command *command, char *const *operands)
{
	size_t count = 0;

	while (operands[count])
		count++;
	if (command->needs && count == 0)
		warnx("%s needs %s", command->name, command->needs);
	else if (count > command->max_operands)
		warnx("unexpected argument \"%s\"", operands[command->max_operands]);
	else
		return;
	usage(command, EXIT_USAGE);
}

int main(int argc, char **argv)
{
	struct options options;

	options_init(&options);
	take_options(&options, NULL, argv);
	if (options.operands[0] && strcmp(options.operands[0], "help") == 0)
		usage(options.operands[1] ? find_command(options.operands[1]) : NULL, EXIT_OK);

	const struct command *const command = find_command(options.operands[0]);
	take_options(&options, command, options.operands);
	check_operands(command, options.operands);

	const enum exit_status status = command->run(&options);
	if (fflush(stdout) != 0 || ferror(stdout))
		errx(EXIT_FAILED, "cannot write the output");
	return (int)status;
}
