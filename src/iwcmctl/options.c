/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/options.h"

#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <strings.h>

#include "common/util.h"
#include "iwcmctl/fault_words.h"
#include "iwcmctl/parse.h"

enum {
	OFFERED_READS = 16,
	MAX_READS = 128,
	FIRST_LONG_CODE = UCHAR_MAX + 1,
	HELP_COLUMN = 28,
};

void options_init(struct options *options)
{
	*options = (struct options){ .offer = { .ird = OFFERED_READS,
		                                .ord = OFFERED_READS,
		                                .max_ird = MAX_READS,
		                                .rtr_set = IWCM_RTR_ALL } };
}

/* Defines take_NAME(), which sees the options as o and its argument as text. */
#define TAKE(name, ...)                                                                            \
	static void take_##name(struct options *o, const char *text)                               \
	{                                                                                          \
		__VA_ARGS__;                                                                       \
	}

static void set_flag(struct options *options, enum iwcm_conn_flags on, enum iwcm_conn_flags off)
{
	options->offer.flags = (options->offer.flags & ~(uint32_t)off) | on;
}

static uint8_t *private_data_once(struct options *options)
{
	if (options->has_private_data)
		errx(EXIT_USAGE, "give the private data once, as text or as hex");
	options->has_private_data = true;
	options->fault_options |= FAULT_PRIVATE_DATA;
	return options->private_data;
}

static void take_timeout(struct options *options, const char *text)
{
	options->offer.timeout_ms = parse_seconds("--timeout", text);
	if (options->offer.timeout_ms == 0)
		errx(EXIT_USAGE, "--timeout must be more than 0");
}

static void take_setting(struct options *options, const char *text)
{
	if (options->setting_count == ARRAY_LEN(options->settings))
		errx(EXIT_USAGE, "-o can be given at most %d times", MAX_SETTINGS);
	options->settings[options->setting_count++] = text;
	options->is_private = true;
}

static void take_rule(struct options *options, const char *text)
{
	if (options->rule_count == ARRAY_LEN(options->rules))
		errx(EXIT_USAGE, "--fault can be given at most %d times", IWCM_MAX_FAULTS);
	options->rules[options->rule_count++] = text;
	options->is_private = true;
}

static struct iwcm_fault *fault_with(struct options *options, enum fault_option option)
{
	options->fault_options |= option;
	return &options->fault;
}

/* clang-format off */
TAKE(socket, o->socket = text)
TAKE(json, o->json = true)
TAKE(version, puts("iwcmctl " PACKAGE_VERSION); exit(EXIT_OK))
TAKE(verbose, o->verbose = true)
TAKE(as, o->personality = text)
TAKE(private, o->is_private = true)
TAKE(trace, o->trace = text)
TAKE(capture, o->capture = text)
TAKE(check, o->checks = true)
TAKE(suppress, o->checks = true; o->suppressions = text)
TAKE(strict, o->is_strict = true)
TAKE(seed, o->is_strict = true; o->seed = parse_number("--seed", text, 0, INT64_MAX))
TAKE(memlock, o->is_strict = true; o->memlock_kib = strcasecmp(text, "unlimited") == 0
     ? INT64_MAX : parse_number("--memlock, unless it is unlimited,", text, 1, INT64_MAX))
TAKE(closed, o->closed = true)
TAKE(reject, o->reject = true)
TAKE(reset, o->reset = true)
TAKE(probe, o->probe = true)
TAKE(prometheus, o->prometheus = true)
TAKE(text, o->private_data_len = parse_private_text(text, private_data_once(o)))
TAKE(hex, o->private_data_len = parse_private_hex(text, private_data_once(o)))
TAKE(count, o->fault_options |= FAULT_COUNT; o->count = (uint32_t)parse_number("--count", text, 1, INT32_MAX))
TAKE(hold, o->hold_ms = parse_seconds("--hold", text); o->has_hold = true)
TAKE(after, fault_with(o, FAULT_AFTER)->after_ms = parse_seconds("--after", text))
TAKE(for, fault_with(o, FAULT_FOR)->for_ms = parse_seconds("--for", text))
TAKE(status, fault_with(o, FAULT_STATUS)->status = parse_status(text))
TAKE(opcode, fault_with(o, FAULT_OPCODE)->opcode = parse_opcode(text))
TAKE(min_size, fault_with(o, FAULT_MIN_SIZE)->min_size = (uint32_t)parse_number("--min-size", text, 0, UINT32_MAX))
TAKE(placed, fault_with(o, FAULT_PLACED)->placed = parse_placed(text))
TAKE(skip, fault_with(o, FAULT_SKIP)->skip = (uint32_t)parse_number("--skip", text, 0, UINT32_MAX))
TAKE(name, fault_with(o, FAULT_NAME)->call = parse_call(text))
TAKE(error, fault_with(o, FAULT_ERRNO)->error = parse_errno(text))
TAKE(revision, o->offer.revision = (uint8_t)parse_number("--revision", text, 1, 2))
TAKE(crc, set_flag(o, IWCM_CONN_CRC, IWCM_CONN_NO_CRC))
TAKE(no_crc, set_flag(o, IWCM_CONN_NO_CRC, IWCM_CONN_CRC))
TAKE(markers, set_flag(o, IWCM_CONN_MARKERS, IWCM_CONN_NO_MARKERS))
TAKE(no_markers, set_flag(o, IWCM_CONN_NO_MARKERS, IWCM_CONN_MARKERS))
TAKE(rtr, o->offer.rtr_set = parse_rtr_set(text); o->offer.flags |= IWCM_CONN_EXACT_RTR)
TAKE(ird, o->has_depths = true;
     o->offer.max_ird = o->offer.ird = (uint16_t)parse_number("--ird", text, 0, IWCM_MAX_DEPTH))
TAKE(ord, o->has_depths = true;
     o->offer.ord = (uint16_t)parse_number("--ord", text, 0, IWCM_MAX_DEPTH))
TAKE(state, o->states |= parse_states(text))
TAKE(pid, o->pid = (uint32_t)parse_number("--pid", text, 1, INT32_MAX))
TAKE(port, o->port = (uint16_t)parse_number("--port", text, 1, UINT16_MAX))

#define BOTH_ENDS (OPTIONS_LISTEN | OPTIONS_CONNECT)

static const struct known_option {
	char letter;
	const char *name;
	const char *argument;
	unsigned int groups;
	void (*take)(struct options *options, const char *text); /* NULL for --help */
	const char *help;
} known[] = {
	{ 's', "socket", "PATH", OPTIONS_COMMON, take_socket, "use the daemon at PATH" },
	{ 0, "json", NULL, OPTIONS_COMMON, take_json, "print JSON" },
	{ 0, "version", NULL, OPTIONS_COMMON, take_version, "print the version" },
	{ 'h', "help", NULL, OPTIONS_COMMON, NULL, "describe iwcmctl, or a command" },
	{ 'v', "verbose", NULL, OPTIONS_RUN, take_verbose, "say why its connections, calls and requests fail" },
	{ 0, "as", "iwarp|roce", OPTIONS_RUN, take_as, "the kind of card it sees; iwarp by default" },
	{ 0, "trace", "FILE", OPTIONS_RUN, take_trace, "write every request and completion to FILE" },
	{ 0, "capture", "FILE", OPTIONS_RUN, take_capture, "write its traffic to FILE, for Wireshark" },
	{ 0, "check", NULL, OPTIONS_RUN, take_check, "find mistakes that would fail on another device" },
	{ 0, "suppress", "FILE", OPTIONS_RUN, take_suppress, "but not those in FILE; implies --check" },
	{ 0, "strict", NULL, OPTIONS_RUN, take_strict, "act as the least forgiving card would" },
	{ 0, "seed", "N", OPTIONS_RUN, take_seed, "choose its delays; implies --strict" },
	{ 0, "memlock", "KIB|unlimited", OPTIONS_RUN, take_memlock, "in place of ulimit -l; implies --strict" },
	{ 0, "private", NULL, OPTIONS_RUN, take_private, "give it a daemon of its own, and sum up what failed" },
	{ 'o', "option", "S.KEY=VALUE", OPTIONS_RUN, take_setting, "a setting for that daemon; implies --private" },
	{ 0, "fault", "'RULE'", OPTIONS_RUN, take_rule, "as for fault add; implies --private" },
	{ 0, "reject", NULL, OPTIONS_LISTEN, take_reject, "reject each request" },
	{ 0, "count", "N", OPTIONS_LISTEN, take_count, "stop after N connections" },
	{ 0, "count", "N", OPTIONS_FAULT, take_count, "only so many times" },
	{ 0, "private-data", "TEXT", BOTH_ENDS | OPTIONS_FAULT, take_text, "private data, as text" },
	{ 0, "private-hex", "HEX", BOTH_ENDS | OPTIONS_FAULT, take_hex, "private data, in hex" },
	{ 0, "hold", "SECONDS", BOTH_ENDS, take_hold, "close a connection after this long" },
	{ 0, "probe", NULL, OPTIONS_CONNECT, take_probe, "find what the peer speaks, in 7 connections" },
	{ 0, "timeout", "SECONDS", OPTIONS_CONNECT | OPTIONS_WAIT, take_timeout, "give up after this long" },
	{ 0, "revision", "1|2", OPTIONS_CONNECT, take_revision, "the MPA revision" },
	{ 0, "crc", NULL, BOTH_ENDS, take_crc, "ask for CRC" },
	{ 0, "no-crc", NULL, BOTH_ENDS, take_no_crc, "do not" },
	{ 0, "markers", NULL, BOTH_ENDS, take_markers, "ask for markers" },
	{ 0, "no-markers", NULL, BOTH_ENDS, take_no_markers, "do not" },
	{ 0, "rtr", "TYPE,...", BOTH_ENDS, take_rtr, "none, or any of read, write and send" },
	{ 0, "ird", "N", BOTH_ENDS, take_ird, "the most Reads that the peer may have outstanding" },
	{ 0, "ord", "N", BOTH_ENDS, take_ord, "the Reads that we want to have outstanding" },
	{ 0, "state", "STATE,...", OPTIONS_LIST, take_state, "only ids in these states, such as connected" },
	{ 0, "closed", NULL, OPTIONS_LIST, take_closed, "those that have closed recently, and why" },
	{ 0, "pid", "PID", OPTIONS_LIST | OPTIONS_OBJECTS, take_pid, "only this process's" },
	{ 0, "port", "PORT", OPTIONS_LIST, take_port, "only those with this port at either end" },
	{ 0, "port", "PORT", OPTIONS_WAIT, take_port, "the port to wait for" },
	{ 0, "prometheus", NULL, OPTIONS_STATS, take_prometheus, "in Prometheus's text format" },
	{ 0, "reset", NULL, OPTIONS_DISCONNECT, take_reset, "reset, and do not close gracefully" },
	{ 0, "after", "SECONDS", OPTIONS_FAULT, take_after, "the time for delay, reset, slow, stall and port-down" },
	{ 0, "for", "SECONDS", OPTIONS_FAULT, take_for, "how long the port stays down" },
	{ 0, "status", "NAME", OPTIONS_FAULT, take_status, "of the completion, such as rem_access_err" },
	{ 0, "opcode", "NAME", OPTIONS_FAULT, take_opcode, "only send, write, read, atomic or recv" },
	{ 0, "min-size", "BYTES", OPTIONS_FAULT, take_min_size, "only requests that are this long" },
	{ 0, "placed", "BYTES|all", OPTIONS_FAULT, take_placed, "so much takes effect before it fails" },
	{ 0, "skip", "N", OPTIONS_FAULT, take_skip, "spare the first N of each QP, or calls of each process" },
	{ 0, "name", "FUNCTION", OPTIONS_FAULT, take_name, "the call that fails, such as ibv_reg_mr" },
	{ 0, "errno", "NAME", OPTIONS_FAULT, take_error, "its error; ENOMEM by default" },
};
/* clang-format on */

static int code_of(const struct known_option *option)
{
	return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - known);
}

static const struct known_option *find(int code)
{
	for (size_t i = 0; i < ARRAY_LEN(known); i++) {
		if (code_of(&known[i]) == code)
			return &known[i];
	}
	return NULL;
}

enum option_result options_take(struct options *options, enum option_group group,
                                bool stop_at_operand, char **argv)
{
	const char *const letters = group == OPTIONS_RUN ? "+s:hvo:" : "+s:h";
	struct option long_options[ARRAY_LEN(known) + 1] = { 0 };
	size_t count = 0;
	int argc = 0;
	int code;

	for (const struct known_option *k = known; k < known + ARRAY_LEN(known); k++) {
		if (k->groups & (group | OPTIONS_COMMON))
			long_options[count++] =
				(struct option){ k->name,
				                 k->argument ? required_argument : no_argument,
				                 NULL, code_of(k) };
	}
	while (argv[argc])
		argc++;
	argv[0] = "iwcmctl"; /* for getopt's messages */
	optind = 0;
	while ((code = getopt_long(argc, argv, letters + !stop_at_operand, long_options, NULL)) !=
	       -1) {
		const struct known_option *const option = find(code);

		if (!option || !option->take)
			return option ? OPTIONS_WANT_HELP : OPTIONS_WRONG;
		option->take(options, optarg);
	}
	options->operands = argv + optind;
	return OPTIONS_TAKEN;
}

void options_describe(enum option_group group, FILE *out)
{
	for (const struct known_option *k = known; k < known + ARRAY_LEN(known); k++) {
		if (!(k->groups & group))
			continue;

		int width = k->letter ? fprintf(out, "  -%c, ", k->letter) : fprintf(out, "  ");
		width += fprintf(out, "--%s %s", k->name, k->argument ? k->argument : "");
		fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", k->help);
	}
}
