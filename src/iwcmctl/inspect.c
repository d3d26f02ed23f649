/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmctl list, show, monitor, status, stats and disconnect */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/addr.h"
#include "common/util.h"
#include "iwcmctl/output.h"
#include "iwcmctl/parse.h"

enum {
	PAGE_LEN = 64,
};

static bool matches(const struct options *options, const struct iwcm_id_info *id)
{
	return (!options->states ||
	        (id->state < IWCM_STATE_SLOTS && (options->states >> id->state & 1))) &&
	       (!options->pid || id->pid == options->pid) &&
	       (!options->port || addr_port(&id->local) == options->port ||
	        addr_port(&id->remote) == options->port || id->named_port == options->port);
}

struct iwcm_id_info *fetch_ids(struct iwcm_channel *channel, const struct options *filter,
                               size_t *count)
{
	struct iwcm_id_info *ids = NULL;
	uint64_t last = 0;
	size_t room = 0;
	ssize_t added;

	*count = 0;
	do {
		if (room - *count < PAGE_LEN) {
			room = 2 * room + PAGE_LEN;
			ids = reallocarray(ids, room, sizeof(*ids));
			if (!ids)
				err(EXIT_FAILED, NULL);
		}

		const struct iwcm_id_info *const page = ids + *count;
		added = (filter->closed ? iwcm_list_closed_ids
		                        : iwcm_list_ids)(channel, last, ids + *count, PAGE_LEN);
		if (added < 0)
			fail_new_call("cannot list");
		for (ssize_t i = 0; i < added; i++) {
			last = page[i].number;
			if (matches(filter, &page[i]))
				ids[(*count)++] = page[i];
		}
	} while (added > 0);
	return ids;
}

/* Two states have names that people take to mean something else. */
static void hint_at_states(const struct options *options)
{
	if (options->states == 1U << IWCM_STATE_ESTABLISHED)
		warnx("ESTABLISHED means that TCP is up and MPA is not; for connections that carry "
		      "data, use --state connected");
	else if (options->states == 1U << IWCM_STATE_CLOSED && !options->closed)
		warnx("for ids that have closed, use --closed");
}

enum exit_status command_list(const struct options *options)
{
	struct iwcm_channel *const channel = open_channel(options, false);
	size_t count;
	struct iwcm_id_info *const ids = fetch_ids(channel, options, &count);

	output_for(options)->list(ids, count);
	if (count == 0)
		hint_at_states(options);
	free(ids);
	iwcm_close(channel);
	return EXIT_OK;
}

static uint64_t id_operand(const struct options *options)
{
	return parse_number("the id", options->operands[0], 1, INT64_MAX);
}

static void show(struct iwcm_channel *channel, uint64_t number, struct iwcm_id_detail *detail)
{
	if (iwcm_show_id(channel, number, detail) == 0)
		return;
	if (errno == ENOENT)
		errx(EXIT_FAILED, "you have no id %" PRIu64 ", live or recently closed", number);
	fail_call("cannot show it");
}

enum exit_status command_show(const struct options *options)
{
	const uint64_t number = id_operand(options);
	struct iwcm_channel *const channel = open_channel(options, false);
	struct iwcm_path paths[IWCM_MAX_PATHS];
	struct iwcm_id_detail detail;

	show(channel, number, &detail);

	/* The paths go with the id, which may have closed. */
	const ssize_t count = detail.info.multipath ? iwcm_list_paths(channel, number, paths) : 0;
	output_for(options)->detail(&detail, paths, (size_t)MAX(count, 0));
	iwcm_close(channel);
	return EXIT_OK;
}

enum exit_status command_disconnect(const struct options *options)
{
	const uint64_t number = id_operand(options);
	struct iwcm_channel *const channel = open_channel(options, false);
	const int error = iwcm_end_id(channel, number,
	                              options->reset ? IWCM_CLOSE_RESET : IWCM_CLOSE_GRACEFUL) == 0
	                          ? 0
	                          : errno;
	struct iwcm_id_detail detail;

	show(channel, number, &detail);
	if (error && detail.info.role == IWCM_ROLE_IDLE)
		errx(EXIT_FAILED, "id %" PRIu64 " neither listens nor connects yet", number);
	if (error)
		errx(EXIT_FAILED, "id %" PRIu64 " is in %s, and %s", number,
		     iwcm_state_name(detail.info.state),
		     options->reset || error == ENOENT ? "has ended already"
		                                       : "can only be ended with --reset");
	output_for(options)->list(&detail.info, 1);
	iwcm_close(channel);
	return EXIT_OK;
}

/* This may start the user's own daemon, so that monitoring can begin before the program does. */
enum exit_status command_monitor(const struct options *options)
{
	struct iwcm_channel *const channel = open_channel(options, true);
	struct iwcm_event event;

	if (iwcm_monitor(channel) != 0)
		fail_limited_call("cannot monitor", IWCM_REASON_TOO_MANY_MONITORS);
	output_for(options)->note(NULL);
	for (;;) {
		if (iwcm_get_event(channel, &event, -1) == 0)
			output_for(options)->note(&event);
		else if (errno != EINTR)
			fail_call("cannot monitor");
	}
}

enum exit_status command_status(const struct options *options)
{
	struct iwcm_channel *const channel = open_channel(options, false);
	struct iwcm_fault faults[IWCM_MAX_FAULTS];
	struct iwcm_status status;
	struct iwcm_stats stats;
	ssize_t fault_count = 0;

	if (iwcm_get_status(channel, &status) != 0 || iwcm_get_stats(channel, &stats) != 0 ||
	    (fault_count = iwcm_list_faults(channel, faults)) < 0)
		fail_new_call("cannot get the status");
	output_for(options)->status(&status, &stats, (size_t)fault_count);
	iwcm_close(channel);
	return EXIT_OK;
}

enum exit_status command_stats(const struct options *options)
{
	struct iwcm_stats stats;

	if (options->prometheus && options->json)
		errx(EXIT_USAGE, "choose one of --json and --prometheus");

	struct iwcm_channel *const channel = open_channel(options, false);
	if (iwcm_get_stats(channel, &stats) != 0)
		fail_call("cannot get the statistics");
	if (options->prometheus)
		output_prometheus(&stats);
	else
		output_for(options)->stats(&stats);
	iwcm_close(channel);
	return EXIT_OK;
}
