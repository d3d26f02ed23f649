/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/record.h"

#include <errno.h>
#include <inttypes.h>
#include <iwcm/iwcm.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/clock.h"
#include "common/introduction.h"
#include "common/traffic.h"
#include "iwcmd/connections/describe.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/os/tcp.h"

static const uint32_t setup_limits_us[IWCM_SETUP_BUCKETS - 1] = {
	100,   250,    500,    1000,   2500,    5000,    10000,    25000,
	50000, 100000, 250000, 500000, 1000000, 2500000, 10000000,
};

static void compose_note(const struct id *id, const struct cm_actions *actions,
                         enum iwcm_note_kind kind, struct iwcm_abi_event *event)
{
	id_compose_event(id, actions, event);
	event->note = (struct iwcm_note){ .kind = (uint8_t)kind,
		                          .previous_state = (uint8_t)actions->from,
		                          .raised = (uint8_t)actions->event };
	event->handle = 0;
	event->flags = 0;
	event->type = IWCM_EVENT_MONITOR;
}

static void send_note(const struct id *id, const struct iwcm_abi_event *event)
{
	struct link *monitor;

	LIST_FOREACH(monitor, &id->user->clients->monitors, monitors) {
		if (link_may_see(monitor, id->owner.uid))
			outbox_send_note(monitor, event);
	}
}

static void tell_monitors(const struct id *id, const struct cm_actions *actions,
                          enum iwcm_note_kind kind, uint32_t value)
{
	struct iwcm_abi_event event;

	if (LIST_EMPTY(&id->user->clients->monitors))
		return;
	compose_note(id, actions, kind, &event);
	event.note.value = value;
	send_note(id, &event);
}

void record_lookup_of(const struct id *listener, const union iwcm_addr *asker)
{
	struct iwcm_abi_event event;

	compose_note(listener, &(struct cm_actions){ .from = listener->node.state },
	             IWCM_NOTE_PORTMAP, &event);
	event.info.remote = *asker;
	send_note(listener, &event);
}

static void add_transition(struct iwcm_history *history, enum iwcm_state state, uint64_t at_ns)
{
	if (history->count == IWCM_MAX_TRANSITIONS) {
		history->count--;
		history->dropped++;
		memmove(history->at_ns, history->at_ns + 1,
		        history->count * sizeof(history->at_ns[0]));
		memmove(history->states, history->states + 1, history->count);
	}
	history->at_ns[history->count] = at_ns;
	history->states[history->count++] = (uint8_t)state;
}

static void count_outcome(const struct id *id, enum iwcm_outcome outcome)
{
	struct iwcm_stats *const stats = &id->connections->stats;

	if (id->service == IWCM_SERVICE_UD)
		stats->datagrams[outcome]++;
	else if (service_is_by_hand(id->service) || id->node.role == IWCM_ROLE_BY_HAND)
		stats->by_hand[outcome]++;
	else
		(id->node.role == IWCM_ROLE_ACTIVE ? stats->active : stats->passive)[outcome]++;
}

static void count_setup(struct iwcm_stats *stats, uint64_t ns)
{
	size_t bucket = 0;

	while (bucket < ARRAY_LEN(setup_limits_us) && ns > setup_limits_us[bucket] * NS_PER_US)
		bucket++;
	stats->setup_count[bucket]++;
	stats->setup_sum_ns += ns;
}

/* A connect that fails by itself has not met its reset, which is thus left for the next. */
static void spend_fault(struct id *id)
{
	struct iwcm_fault *const rule =
		id->fault_number != 0 ? fault_by_number(id->connections, id->fault_number) : NULL;

	if (rule)
		fault_spend(id->connections, rule);
	id->fault_number = 0;
}

static void record_transition(struct id *id, enum iwcm_state from)
{
	const enum iwcm_state state = id->node.state;
	const uint64_t age_ns = clock_now_ns() - id->born_ns;

	log_debug("id %" PRIu64 ": %s -> %s", id->number, iwcm_state_name(from),
	          iwcm_state_name(state));
	add_transition(&id->history, state, age_ns);
	id->connections->stats.ids[id->counted_as]--;
	id->connections->stats.ids[state]++;
	id->counted_as = state;
	if (state != IWCM_STATE_TSA || id->node.restored)
		return;
	count_outcome(id, IWCM_OUTCOME_ESTABLISHED);
	spend_fault(id);
	if (id->node.role == IWCM_ROLE_ACTIVE && !service_is_by_hand(id->service))
		count_setup(&id->connections->stats, age_ns);
}

void record_step(struct id *id, const struct cm_actions *actions)
{
	const bool moved = id->node.state != actions->from;

	if (id->node.portmap != id->noted_portmap)
		tell_monitors(id, &(struct cm_actions){ .from = actions->from }, IWCM_NOTE_PORTMAP,
		              0);
	id->noted_portmap = id->node.portmap;
	if (moved)
		record_transition(id, actions->from);
	if (moved || actions->event != IWCM_EVENT_NONE)
		tell_monitors(id, actions, IWCM_NOTE_STEP, 0);
}

void record_path_migration(struct id *id)
{
	id->path_migrations++;
	id->connections->stats.path_migrations++;
	tell_monitors(id, &(struct cm_actions){ .from = id->node.state }, IWCM_NOTE_PATH_MIG,
	              id_tcp_stats(id).path_mtu);
}

static enum iwcm_outcome outcome_of_failure(const struct cm_node *node)
{
	if (cm_sent_reject(node) || node->cause.reason == IWCM_REASON_REJECTED ||
	    (reason_is_refusal(node->cause.reason) && node->cause.status == -ECONNREFUSED))
		return IWCM_OUTCOME_REJECTED;
	if (reason_is_nobody_there(node->cause.reason))
		return IWCM_OUTCOME_REFUSED;
	return node->cause.status == -ETIMEDOUT ? IWCM_OUTCOME_TIMED_OUT : IWCM_OUTCOME_FAILED;
}

static void describe_in_detail(const struct id *id, struct iwcm_id_detail *detail)
{
	*detail = (struct iwcm_id_detail){ .tcp = id_tcp_stats(id),
		                           .history = id->history,
		                           .traffic = id->traffic };
	id_describe(id, &detail->info);
	if (id->tls)
		detail->tls = *id->tls;
}

static void log_failure(const struct id *id)
{
	const struct iwcm_cause *const cause = &id->node.cause;
	const char *const mapping =
		cm_was_established(&id->node) ? NULL : portmap_text(id->node.portmap);
	const char *const more = id->tls ? id->tls->error : mapping ? mapping : "";

	if (id_has_failed(id) && log_wanted(LOG_LEVEL_INFO) && log_within_rate())
		log_info("id %" PRIu64 " (%s, pid %d), %s with %s: %s%s%s", id->number,
		         id->owner.comm, id->owner.pid, addr_format(&id->local).text,
		         addr_format(&id->remote).text, cause_format(cause).text, *more ? ": " : "",
		         more);
}

void record_closed(const struct id *id)
{
	struct connections *const connections = id->connections;
	const struct cm_node *const node = &id->node;

	describe_in_detail(
		id, &connections->closed[connections->closed_count++ % IWCM_CLOSED_IDS_KEPT]);
	log_failure(id);
	if (node->role == IWCM_ROLE_LISTENER)
		return;
	if (!cm_was_established(node) && !id_has_crossed(id))
		count_outcome(id, outcome_of_failure(node));
	if (node->cause.reason < IWCM_REASON_SLOTS)
		connections->stats.reasons[node->cause.reason]++;
}

/* The newest come first, since those are asked for most. Returns IWCM_CLOSED_IDS_KEPT for none. */
static size_t find_closed(const struct connections *connections, uint64_t number)
{
	for (size_t age = 1; age <= MIN(connections->closed_count, (size_t)IWCM_CLOSED_IDS_KEPT);
	     age++) {
		const size_t index = (connections->closed_count - age) % IWCM_CLOSED_IDS_KEPT;

		if (connections->closed[index].info.number == number)
			return index;
	}
	return IWCM_CLOSED_IDS_KEPT;
}

void record_traffic(struct connections *connections, const struct link *link, uint64_t handle,
                    const struct iwcm_abi_count *count)
{
	struct id *const owned = id_by_handle(link, handle);
	struct id *const id = owned ? owned : id_by_number(connections, count->number);
	const size_t index = id || count->number == 0 ? IWCM_CLOSED_IDS_KEPT
	                                              : find_closed(connections, count->number);

	traffic_add(&connections->stats.traffic, &count->traffic);
	if (id && id->owner.uid == link->owner.uid)
		traffic_add(&id->traffic, &count->traffic);
	if (index < IWCM_CLOSED_IDS_KEPT && connections->closed[index].info.uid == link->owner.uid)
		traffic_add(&connections->closed[index].traffic, &count->traffic);
}

bool record_detail(const struct connections *connections, uint64_t number,
                   struct iwcm_id_detail *detail)
{
	const struct id *const id = id_by_number(connections, number);

	if (id) {
		describe_in_detail(id, detail);
		return true;
	}

	const size_t index = find_closed(connections, number);
	if (index < IWCM_CLOSED_IDS_KEPT)
		*detail = connections->closed[index];
	return index < IWCM_CLOSED_IDS_KEPT;
}

static int by_number(const void *one, const void *other)
{
	const uint64_t left = (*(const struct iwcm_id_info *const *)one)->number;
	const uint64_t right = (*(const struct iwcm_id_info *const *)other)->number;

	return (left > right) - (left < right);
}

size_t record_list_closed(const struct connections *connections, const struct link *link,
                          uint64_t after, struct iwcm_id_info page[IWCM_ABI_PAGE_IDS])
{
	const struct iwcm_id_info *found[IWCM_CLOSED_IDS_KEPT];
	size_t count = 0;

	for (size_t i = 0; i < MIN(connections->closed_count, ARRAY_LEN(found)); i++) {
		const struct iwcm_id_info *const info = &connections->closed[i].info;

		if (info->number > after && link_may_see(link, info->uid))
			found[count++] = info;
	}
	qsort(found, count, sizeof(found) / ARRAY_LEN(found), by_number);
	count = MIN(count, (size_t)IWCM_ABI_PAGE_IDS);
	for (size_t i = 0; i < count; i++)
		page[i] = *found[i];
	return count;
}

void record_stats(const struct connections *connections, struct iwcm_stats *stats)
{
	*stats = connections->stats;
	stats->uptime_ns = clock_now_ns() - connections->started_ns;
	stats->links = connections->clients->held[QUOTA_LINKS];
	for (size_t i = 0; i < IWCM_REASON_SLOTS; i++)
		stats->reasons[i] += connections->clients->refusals[i];
	for (size_t i = 0; i < IWCM_SETUP_BUCKETS; i++)
		stats->setup_limit_ns[i] = i < ARRAY_LEN(setup_limits_us)
		                                   ? setup_limits_us[i] * NS_PER_US
		                                   : UINT64_MAX;
}
