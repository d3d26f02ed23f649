/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/fault.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wordexp.h>

#include "iwcmctl/options.h"
#include "iwcmctl/output.h"
#include "iwcmctl/parse.h"

static enum iwcm_fault_kind parse_kind(const char *text)
{
	for (enum iwcm_fault_kind kind = IWCM_FAULT_REJECT; kind <= IWCM_FAULT_RESET; kind++) {
		if (strcasecmp(text, fault_name(kind)) == 0)
			return kind;
	}
	errx(EXIT_USAGE, "a fault is reject, delay, silence or reset, not \"%s\"", text);
}

static struct iwcm_fault parse_fault(const struct options *options, char *const *words)
{
	const char *const port = words[0];

	if (!port || !words[1])
		errx(EXIT_USAGE,
		     "a fault needs a port, or any, and then reject, delay, silence or reset");
	if (words[2])
		errx(EXIT_USAGE, "unexpected argument \"%s\"", words[2]);

	struct iwcm_fault fault = {
		.port = strcasecmp(port, "any") == 0
		                ? 0
		                : (uint16_t)parse_number("the port", port, 1, UINT16_MAX),
		.kind = (uint8_t)parse_kind(words[1]),
		.remaining = options->count,
		.after_ms = options->after_ms,
		.private_data_len = (uint16_t)options->private_data_len,
	};

	if (options->has_after != fault_has_time(&fault))
		errx(EXIT_USAGE, "%s %s --after", fault_name(fault.kind),
		     options->has_after ? "takes no" : "needs");
	if (options->private_data_len > 0 && fault.kind != IWCM_FAULT_REJECT)
		errx(EXIT_USAGE, "only reject takes private data");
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
		fail_call("cannot add the fault");
	}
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

	if (rest[number ? 1 : 0] || options->count || options->has_after ||
	    options->private_data_len)
		errx(EXIT_USAGE, "fault %s takes %s", options->operands[0],
		     clears ? "only a fault's number" : "nothing more");

	struct iwcm_channel *const channel = open_channel(options, true);
	if (clears && iwcm_clear_fault(channel, number) != 0) {
		if (errno == ENOENT)
			errx(EXIT_FAILED, "you have no fault %s", rest[0]);
		fail_call("cannot clear the fault");
	}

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
