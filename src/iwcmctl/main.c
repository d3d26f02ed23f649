/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl(1): the tables of commands and options. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "iwcmctl/parse.h"

enum option_code {
	OPTION_JSON = UCHAR_MAX + 1,
	OPTION_VERSION,
	OPTION_REJECT,
	OPTION_PRIVATE_DATA,
	OPTION_PRIVATE_HEX,
	OPTION_COUNT,
	OPTION_TIMEOUT,
	OPTION_HOLD,
};

enum operands {
	OPERANDS_NONE,
	OPERANDS_ADDRESS,
	OPERANDS_PROGRAM,
};

/* clang-format off */
#define COMMON_OPTIONS \
	{ "socket", required_argument, NULL, 's' }, \
	{ "json", no_argument, NULL, OPTION_JSON }, \
	{ "version", no_argument, NULL, OPTION_VERSION }, \
	{ "help", no_argument, NULL, 'h' }
#define CONNECTION_OPTIONS \
	COMMON_OPTIONS, \
	{ "private-data", required_argument, NULL, OPTION_PRIVATE_DATA }, \
	{ "private-hex", required_argument, NULL, OPTION_PRIVATE_HEX }, \
	{ "hold", required_argument, NULL, OPTION_HOLD }

static const struct option common_options[] = { COMMON_OPTIONS, { 0 } };
static const struct option listen_options[] = {
	CONNECTION_OPTIONS,
	{ "reject", no_argument, NULL, OPTION_REJECT },
	{ "count", required_argument, NULL, OPTION_COUNT },
	{ 0 },
};
static const struct option connect_options[] = {
	CONNECTION_OPTIONS,
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
	{ 0 },
};

static const struct command {
	const char *name;
	command_fn *run;
	const struct option *options;
	enum operands operands;
	const char *synopsis;
	const char *summary;
	const char *example;
} commands[] = {
	{ "run", command_run, common_options, OPERANDS_PROGRAM,
	  " [--] PROGRAM [ARG]...",
	  "Run a program that sees the RDMA device iwcm0.",
	  "run -- rping -s -C 10 -v" },
	{ "listen", command_listen, listen_options, OPERANDS_ADDRESS,
	  " ADDR:PORT [--reject] [--private-data TEXT | --private-hex HEX]\n"
	  "         [--count N] [--hold SECONDS]",
	  "Accept or reject connections, and print their events.",
	  "listen 127.0.0.1:7471 --reject --private-data busy" },
	{ "connect", command_connect, connect_options, OPERANDS_ADDRESS,
	  " ADDR:PORT [--private-data TEXT | --private-hex HEX]\n"
	  "          [--timeout SECONDS] [--hold SECONDS]",
	  "Make one connection, and print its events.",
	  "connect [::1]:7471 --private-data hello --hold 5" },
	{ "list", command_list, common_options, OPERANDS_NONE,
	  "",
	  "List listeners and connections.",
	  "list --json" },
};
/* clang-format on */

/* Of one command, or of all. */
static _Noreturn void usage(const struct command *only, enum exit_status status)
{
	FILE *const out = status == EXIT_OK ? stdout : stderr;

	fputs("usage: iwcmctl [-s SOCKET] [--json] COMMAND\n\n", out);
	for (const struct command *c = commands; c < commands + ARRAY_LEN(commands); c++) {
		if (!only || only == c)
			fprintf(out, "  %s%s\n      %s\n", c->name, c->synopsis, c->summary);
	}
	if (only)
		fprintf(out, "\nexample: iwcmctl %s\n", only->example);
	else
		fputs("\nexit status: 0 success, 1 failure, 2 usage, 3 rejected,\n"
		      "             4 nobody listening or timed out, 5 no daemon\n",
		      out);
	exit((int)status);
}

static void take_private_data(struct options *options, bool is_hex)
{
	static bool given;

	if (given)
		errx(EXIT_USAGE, "give the private data once, as text or as hex");
	given = true;
	options->private_data_len = is_hex ? parse_private_hex(optarg, options->private_data)
	                                   : parse_private_text(optarg, options->private_data);
}

static void take_option(struct options *options, const struct command *command, int code)
{
	switch (code) {
	case 's':
		options->socket = optarg;
		break;
	case OPTION_JSON:
		options->json = true;
		break;
	case OPTION_REJECT:
		options->reject = true;
		break;
	case OPTION_PRIVATE_DATA:
	case OPTION_PRIVATE_HEX:
		take_private_data(options, code == OPTION_PRIVATE_HEX);
		break;
	case OPTION_COUNT:
		options->count = parse_count("--count", optarg);
		break;
	case OPTION_TIMEOUT:
		options->timeout_ms = parse_seconds("--timeout", optarg);
		if (options->timeout_ms == 0)
			errx(EXIT_USAGE, "--timeout must be more than 0");
		break;
	case OPTION_HOLD:
		options->hold_ms = parse_seconds("--hold", optarg);
		options->has_hold = true;
		break;
	case OPTION_VERSION:
		puts("iwcmctl " PACKAGE_VERSION);
		exit(EXIT_OK);
	default:
		usage(command, code == 'h' ? EXIT_OK : EXIT_USAGE);
	}
}

/* Before the command that is NULL. Returns the operands. */
static char **take_options(struct options *options, const struct command *command, int argc,
                           char **argv)
{
	const bool stop_at_operand = !command || command->operands == OPERANDS_PROGRAM;
	int code;

	argv[0] = "iwcmctl"; /* for getopt's messages */
	optind = 0;
	while ((code = getopt_long(argc, argv, stop_at_operand ? "+s:h" : "s:h",
	                           command ? command->options : common_options, NULL)) != -1)
		take_option(options, command, code);
	return argv + optind;
}

static const struct command *find_command(const char *name)
{
	if (!name || strcmp(name, "help") == 0)
		usage(NULL, name ? EXIT_OK : EXIT_USAGE);
	for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
		if (strcmp(commands[i].name, name) == 0)
			return &commands[i];
	}
	warnx("unknown command \"%s\"", name);
	usage(NULL, EXIT_USAGE);
}

static void check_operands(const struct command *command, char *const *operands)
{
	const size_t wanted = command->operands == OPERANDS_NONE ? 0 : 1;

	if (wanted > 0 && !operands[0])
		warnx("%s needs %s", command->name,
		      command->operands == OPERANDS_PROGRAM ? "a program" : "an address");
	else if (command->operands != OPERANDS_PROGRAM && operands[wanted])
		warnx("unexpected argument \"%s\"", operands[wanted]);
	else
		return;
	usage(command, EXIT_USAGE);
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	char **const rest = take_options(&options, NULL, argc, argv);
	const struct command *const command = find_command(rest[0]);

	options.operands = take_options(&options, command, argc - (int)(rest - argv), rest);
	check_operands(command, options.operands);

	const enum exit_status status = command->run(&options);
	if (fflush(stdout) != 0 || ferror(stdout))
		errx(EXIT_FAILED, "cannot write the output");
	return (int)status;
}
