/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/fault.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wordexp.h>

#include "common/cause.h"
#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/devices.h"
#include "iwcmctl/options.h"
#include "iwcmctl/output.h"
#include "iwcmctl/parse.h"

enum {
	PICKS_REQUESTS = FAULT_COUNT | FAULT_OPCODE | FAULT_MIN_SIZE | FAULT_SKIP,
};

/* Each is a set of enum fault_option. */
static const struct {
	unsigned int needs;
	unsigned int takes;
} kinds[] = {
	[IWCM_FAULT_REJECT] = { 0, FAULT_COUNT | FAULT_PRIVATE_DATA },
	[IWCM_FAULT_DELAY] = { FAULT_AFTER, FAULT_COUNT },
	[IWCM_FAULT_SILENCE] = { 0, FAULT_COUNT },
	[IWCM_FAULT_RESET] = { FAULT_AFTER, FAULT_COUNT },
	[IWCM_FAULT_COMPLETION] = { FAULT_STATUS, PICKS_REQUESTS | FAULT_PLACED },
	[IWCM_FAULT_SLOW] = { FAULT_AFTER, PICKS_REQUESTS },
	[IWCM_FAULT_STALL] = { FAULT_AFTER, FAULT_COUNT },
	[IWCM_FAULT_CALL] = { FAULT_NAME, FAULT_COUNT | FAULT_SKIP | FAULT_ERRNO },
	[IWCM_FAULT_PORT_DOWN] = { FAULT_AFTER, FAULT_FOR },
};

static void check_options(enum iwcm_fault_kind kind, unsigned int given)
{
	static const char *const names[] = { "--count",  "private data", "--after",    "--for",
		                             "--status", "--opcode",     "--min-size", "--placed",
		                             "--skip",   "--name",       "--errno" };
	const unsigned int missing = kinds[kind].needs & ~given;
	const unsigned int extra = given & ~(kinds[kind].needs | kinds[kind].takes);

	if (missing)
		errx(EXIT_USAGE, "%s needs %s", fault_name(kind), names[__builtin_ctz(missing)]);
	if (extra)
		errx(EXIT_USAGE, "%s takes no %s", fault_name(kind), names[__builtin_ctz(extra)]);
}

static void check_values(const struct iwcm_fault *fault, unsigned int given)
{
	if (fault->port != 0 &&
	    (fault->kind == IWCM_FAULT_CALL || fault->kind == IWCM_FAULT_PORT_DOWN))
		errx(EXIT_USAGE, "%s is for the whole device, so give any in place of a port",
		     fault_name(fault->kind));
	if ((given & FAULT_FOR) && fault->for_ms == 0)
		errx(EXIT_USAGE, "--for must be more than 0");
	if (fault->opcode == IWCM_OPCODE_RECV && fault->kind == IWCM_FAULT_SLOW)
		errx(EXIT_USAGE, "slow delays what is sent, so it takes no --opcode recv");
	if (fault->opcode == IWCM_OPCODE_RECV && status_is_remote(fault->status))
		errx(EXIT_USAGE, "a receive cannot fail with %s; try loc_len_err or loc_prot_err",
		     status_name(fault->status));
}

static struct iwcm_fault parse_fault(const struct options *options, char *const *words)
{
	struct iwcm_fault fault = options->fault;
	const char *const port = words[0];

	if (!port || !words[1])
		errx(EXIT_USAGE, "a fault needs a port, or any, and then its kind, such as reject "
		                 "or completion");
	if (words[2])
		errx(EXIT_USAGE, "unexpected argument \"%s\"", words[2]);
	if (strcasecmp(port, "any") != 0)
		fault.port = (uint16_t)parse_number("the port", port, 1, UINT16_MAX);
	fault.kind = parse_fault_kind(words[1]);
	check_options(fault.kind, options->fault_options);
	check_values(&fault, options->fault_options);
	if (fault.kind == IWCM_FAULT_CALL && fault.error == 0)
		fault.error = ENOMEM;
	fault.remaining = options->count;
	fault.private_data_len = (uint16_t)options->private_data_len;
	memcpy(fault.private_data, options->private_data, options->private_data_len);
	return fault;
}

struct iwcm_fault fault_from_rule(const char *rule)
{
	wordexp_t words = { .we_offs = 1 };
	struct options options;

	if (wordexp(rule, &words, WRDE_DOOFFS | WRDE_NOCMD) != 0)
		errx(EXIT_USAGE, "--fault: \"%s\" cannot be split into words; check its quotes",
		     rule);
	words.we_wordv[0] = "iwcmctl";
	options_init(&options);
	if (options_take(&options, OPTIONS_FAULT, false, words.we_wordv) != OPTIONS_TAKEN)
		errx(EXIT_USAGE, "--fault takes what follows \"iwcmctl fault add\", not \"%s\"",
		     rule);

	const struct iwcm_fault fault = parse_fault(&options, options.operands);
	wordfree(&words);
	return fault;
}

static void add(const struct options *options)
{
	struct iwcm_fault fault = parse_fault(options, options->operands + 1);
	struct iwcm_channel *const channel = open_channel(options, true);

	if (iwcm_add_fault(channel, &fault) != 0) {
		if (errno == ENOSPC)
			errx(EXIT_FAILED, "you can have at most %d faults; clear some",
			     IWCM_MAX_FAULTS);
		fail_new_call("cannot add the fault");
	}
	if (fault_is_for_devices(&fault))
		devices_catch_up(channel);
	output_for(options)->faults(&fault, 1);
	iwcm_close(channel);
}

/* Both print the faults that are left. */
static void list_or_clear(const struct options *options, bool clears)
{
	char *const *const rest = options->operands + 1;
	const uint64_t number =
		clears && rest[0] ? parse_number("the fault", rest[0], 1, INT64_MAX) : 0;
	struct iwcm_fault faults[IWCM_MAX_FAULTS];

	if (rest[number ? 1 : 0] || options->fault_options)
		errx(EXIT_USAGE, "fault %s takes %s", options->operands[0],
		     clears ? "only a fault's number" : "nothing more");

	struct iwcm_channel *const channel = open_channel(options, true);
	if (clears && iwcm_clear_fault(channel, number) != 0) {
		if (errno == ENOENT)
			errx(EXIT_FAILED, "you have no fault %s", rest[0]);
		fail_call("cannot clear the fault");
	}
	if (clears)
		devices_catch_up(channel);

	const ssize_t count = iwcm_list_faults(channel, faults);
	if (count < 0)
		fail_call("cannot list the faults");
	output_for(options)->faults(faults, (size_t)count);
	iwcm_close(channel);
}

enum exit_status command_fault(const struct options *options)
{
	const char *const action = options->operands[0];

	if (strcmp(action, "add") == 0)
		add(options);
	else if (strcmp(action, "list") == 0 || strcmp(action, "clear") == 0)
		list_or_clear(options, strcmp(action, "clear") == 0);
	else
		errx(EXIT_USAGE, "fault takes add, list or clear, not \"%s\"", action);
	return EXIT_OK;
}
