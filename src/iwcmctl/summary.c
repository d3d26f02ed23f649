/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmctl/summary.h"

#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/clock.h"
#include "iwcmctl/output.h"

enum {
	HANG_UP_PATIENCE_MS = 2000,
};

/* The daemon learns only from the end of a link why that one's ids end. */
static struct iwcm_stats await_last_link(struct iwcm_channel *channel)
{
	const uint64_t give_up_ns = clock_after_ms(HANG_UP_PATIENCE_MS);
	struct iwcm_stats stats = { 0 };

	while (iwcm_get_stats(channel, &stats) == 0 && stats.links > 1 &&
	       clock_now_ns() < give_up_ns)
		poll(NULL, 0, 1);
	return stats;
}

static bool are_alike(const struct iwcm_id_info *one, const struct iwcm_id_info *other)
{
	return one->role == other->role &&
	       strncmp(one->comm, other->comm, sizeof(one->comm)) == 0 &&
	       memcmp(&one->cause, &other->cause, sizeof(one->cause)) == 0 &&
	       addr_equal(listeners_address(one), listeners_address(other));
}

static void add_failure(struct summary *summary, const struct iwcm_id_info *id)
{
	struct failure_group *group = summary->groups;

	while (group < summary->groups + summary->group_count && !are_alike(&group->first, id))
		group++;
	if (group == summary->groups + summary->group_count)
		summary->groups[summary->group_count++].first = *id;
	group->count++;
	summary->failed++;
}

static bool is_among(uint64_t number, const struct iwcm_id_info *ids, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (ids[i].number == number)
			return true;
	}
	return false;
}

/* The live ones come first, so that one which closes meanwhile is seen twice rather than never. */
static void find_failures(struct iwcm_channel *channel, struct summary *summary)
{
	size_t live_count;
	size_t closed_count;
	struct iwcm_id_info *const live = fetch_ids(channel, &(struct options){ 0 }, &live_count);
	struct iwcm_id_info *const closed =
		fetch_ids(channel, &(struct options){ .closed = true }, &closed_count);

	summary->is_complete = closed_count < IWCM_CLOSED_IDS_KEPT;
	summary->groups = calloc(live_count + closed_count + 1, sizeof(*summary->groups));
	if (!summary->groups)
		err(EXIT_FAILED, NULL);
	for (size_t i = 0; i < closed_count; i++) {
		if (closed[i].failed)
			add_failure(summary, &closed[i]);
	}
	for (size_t i = 0; i < live_count; i++) {
		if (live[i].failed && !is_among(live[i].number, closed, closed_count))
			add_failure(summary, &live[i]);
	}
	free(live);
	free(closed);
}

static void find_unmet_faults(struct iwcm_channel *channel, struct summary *summary)
{
	const ssize_t count = iwcm_list_faults(channel, summary->unmet);

	for (ssize_t i = 0; i < count; i++) {
		if (summary->unmet[i].hits == 0)
			summary->unmet[summary->unmet_count++] = summary->unmet[i];
	}
}

void summary_print(const struct options *options)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);

	if (!channel) {
		warnx("there is no summary: %s", iwcm_open_error());
		return;
	}

	const struct iwcm_stats stats = await_last_link(channel);
	struct summary summary = { .established = stats.active[IWCM_OUTCOME_ESTABLISHED] +
		                                  stats.passive[IWCM_OUTCOME_ESTABLISHED] +
		                                  stats.by_hand[IWCM_OUTCOME_ESTABLISHED] +
		                                  stats.datagrams[IWCM_OUTCOME_ESTABLISHED] };
	find_failures(channel, &summary);
	find_unmet_faults(channel, &summary);
	output_for(options)->summary(&summary);
	free(summary.groups);
	iwcm_close(channel);
}
