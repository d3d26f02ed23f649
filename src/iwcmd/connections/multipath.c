/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/multipath.h"

#include <stdlib.h>

#include "common/addr.h"
#include "common/clock.h"
#include "iwcmd/connections/describe.h"
#include "iwcmd/connections/record.h"
#include "iwcmd/os/interface.h"
#include "iwcmd/os/mptcp.h"
#include "iwcmd/os/timer.h"

enum {
	REVIEW_MS = 250,
	UNANSWERED_MS = 1000,
	MIN_KEEPALIVE_MS = 2000,
};

struct path {
	struct iwcm_path shown;
	uint64_t failing_since_ns;
};

struct multipath {
	struct id *id;
	struct event *timer;
	struct task reviewing;
	uint64_t heard_ns; /* on any path */
	size_t count;
	struct path paths[IWCM_MAX_PATHS];
};

static bool is_same(const struct path *path, const struct subflow *subflow)
{
	return addr_equal(&path->shown.local, &subflow->local) &&
	       addr_equal(&path->shown.remote, &subflow->remote);
}

/* A new subflow takes a free slot, or that of a lost one. NULL if there is none. */
static struct path *path_for(struct multipath *multipath, const struct subflow *subflow)
{
	struct path *slot = NULL;

	for (struct path *path = multipath->paths; path < multipath->paths + multipath->count;
	     path++) {
		if (is_same(path, subflow))
			return path;
		if (!slot && path->shown.state == IWCM_PATH_LOST)
			slot = path;
	}
	if (multipath->count < IWCM_MAX_PATHS)
		slot = &multipath->paths[multipath->count++];
	if (slot)
		slot->shown = (struct iwcm_path){ .local = subflow->local,
			                          .remote = subflow->remote,
			                          .state = IWCM_PATH_LOST };
	return slot;
}

static bool works(const struct id *id, const struct subflow *subflow)
{
	if (subflow->silent_ms < REVIEW_MS)
		return true;
	return !(subflow->is_unanswered && subflow->silent_ms >= UNANSWERED_MS) &&
	       !interface_is_down(id->fd, &subflow->local, 0);
}

static void migrate(struct id *id)
{
	struct iwcm_abi_event event;

	record_path_migration(id);
	id_compose_event(id, &(struct cm_actions){ .event = IWCM_EVENT_PATH_MIG }, &event);
	if (id->link)
		outbox_send(id->link, &event);
}

/* If the peer itself has gone, its paths fail one by one. So another must be heard from first. */
static void judge(struct multipath *multipath, struct path *path, bool is_working, uint64_t now_ns)
{
	if (is_working) {
		path->shown.state = IWCM_PATH_WORKING;
	} else if (path->shown.state == IWCM_PATH_WORKING) {
		path->shown.state = IWCM_PATH_FAILING;
		path->failing_since_ns = now_ns;
	} else if (path->shown.state == IWCM_PATH_FAILING &&
	           multipath->heard_ns > path->failing_since_ns + REVIEW_MS / 2 * NS_PER_MS) {
		path->shown.state = IWCM_PATH_LOST;
		migrate(multipath->id);
	}
}

void multipath_review(struct id *id)
{
	struct multipath *const multipath = id->multipath;
	const uint64_t now = clock_now_ns();
	struct subflow subflows[IWCM_MAX_PATHS];
	bool is_working[IWCM_MAX_PATHS] = { false };
	const int count = id->node.state == IWCM_STATE_TSA ? mptcp_subflows(id->fd, subflows) : -1;

	for (int i = 0; i < count; i++) {
		struct path *const path = path_for(multipath, &subflows[i]);
		const uint64_t silent_ns = MIN(now, subflows[i].silent_ms * NS_PER_MS);

		multipath->heard_ns = MAX(multipath->heard_ns, now - silent_ns);
		if (!path)
			continue;
		path->shown.tcp = subflows[i].stats;
		is_working[path - multipath->paths] = works(id, &subflows[i]);
	}
	for (size_t i = 0; count >= 0 && i < multipath->count; i++)
		judge(multipath, &multipath->paths[i], is_working[i], now);
}

static const struct path *working_path(const struct multipath *multipath)
{
	for (size_t i = 0; i < multipath->count; i++) {
		if (multipath->paths[i].shown.state == IWCM_PATH_WORKING)
			return &multipath->paths[i];
	}
	return NULL;
}

/* MPTCP has no TCP_USER_TIMEOUT, so timeouts.keepalive is up to us. */
static bool has_timed_out(const struct multipath *multipath)
{
	const uint32_t ms = multipath->id->connections->config->keepalive_ms;

	return ms != 0 && multipath->count > 0 && !working_path(multipath) &&
	       clock_now_ns() - multipath->heard_ns >=
	               MAX(ms, (uint32_t)MIN_KEEPALIVE_MS) * NS_PER_MS;
}

static void review_and_wait(struct task *task)
{
	struct multipath *const multipath = CONTAINER_OF(task, struct multipath, reviewing);
	struct id *const id = multipath->id;

	multipath_review(id);
	if (id->node.state == IWCM_STATE_TSA && has_timed_out(multipath))
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_ABORT,
		                                    .reason = IWCM_REASON_TCP_TIMEOUT });
	else if (id->node.state == IWCM_STATE_TSA || id->node.state == IWCM_STATE_ACCEPTING)
		timer_start(multipath->timer, REVIEW_MS * NS_PER_MS);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct multipath *const multipath = context;

	user_post(multipath->id->user, &multipath->reviewing, review_and_wait);
}

void multipath_start(struct id *id)
{
	struct multipath *const multipath =
		id->offers_mptcp && mptcp_is_in_use(id->fd) ? calloc(1, sizeof(*multipath)) : NULL;

	if (!multipath)
		return;
	id->multipath = multipath;
	multipath->id = id;
	multipath->heard_ns = clock_now_ns();
	multipath->timer = evtimer_new(id->connections->clients->base, on_timer, multipath);
	if (!multipath->timer || cm_is_loopback(&id->node))
		return;
	mptcp_probe_paths(id->fd);
	timer_start(multipath->timer, 0);
}

void multipath_free(struct id *id)
{
	struct multipath *const multipath = id->multipath;

	if (!multipath)
		return;
	user_cancel(id->user, &multipath->reviewing);
	if (multipath->timer)
		event_free(multipath->timer);
	free(multipath);
	id->multipath = NULL;
}

bool multipath_links_are_down(const struct id *id)
{
	const struct multipath *const multipath = id->multipath;

	for (size_t i = 0; i < multipath->count; i++) {
		const struct iwcm_path *const path = &multipath->paths[i].shown;
		const unsigned int traced =
			addr_same_host(&path->local, &id->local) ? id->interface : 0;

		if (path->state != IWCM_PATH_LOST &&
		    !interface_is_down(id->fd, &path->local, traced))
			return false;
	}
	return multipath->count > 0;
}

size_t multipath_list(struct id *id, struct iwcm_path paths[IWCM_MAX_PATHS])
{
	if (!id->multipath)
		return 0;
	multipath_review(id);
	for (size_t i = 0; i < id->multipath->count; i++)
		paths[i] = id->multipath->paths[i].shown;
	return id->multipath->count;
}

struct iwcm_tcp_stats multipath_totals(const struct multipath *multipath)
{
	const struct path *const working = working_path(multipath);
	struct iwcm_tcp_stats totals = (working ? working : multipath->paths)->shown.tcp;

	totals.bytes_sent = totals.bytes_received = totals.retransmits = 0;
	for (size_t i = 0; i < multipath->count; i++) {
		totals.bytes_sent += multipath->paths[i].shown.tcp.bytes_sent;
		totals.bytes_received += multipath->paths[i].shown.tcp.bytes_received;
		totals.retransmits += multipath->paths[i].shown.tcp.retransmits;
	}
	return totals;
}
