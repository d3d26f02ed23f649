/* SPDX-License-Identifier: BSD-2-Clause */
/* What an engine waits for on behalf of each endpoint: an event, a deadline, or nothing if hot. */
#include "engine/inside.h"

#include <errno.h>

#include "common/clock.h"
#include "common/syscalls.h"
#include "engine/grants.h"

enum {
	UNPOLLED_PATIENCE_MS = 100,
	UNPOLLED_RECHECK_MS = 1,
};

int engine_prepare(struct engine *engine, unsigned int endpoint_count)
{
	if (!deadlines_reserve(&engine->deadlines, endpoint_count))
		return -ENOMEM;
	engine->unsettled = true;
	return engine->epoll_fd < 0 ? progress_add(engine) : 0;
}

/* With no events the descriptor leaves the set, because epoll reports a hang-up regardless. */
static bool set_events(struct engine *engine, struct endpoint *endpoint, short events)
{
	struct epoll_event event = {
		.events = (events & POLLIN ? EPOLLIN : 0U) | (events & POLLOUT ? EPOLLOUT : 0U),
		.data.ptr = endpoint,
	};
	int op = endpoint->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == endpoint->events)
		return true;
	if (!events)
		op = EPOLL_CTL_DEL;
	if (sys_epoll_ctl(engine->epoll_fd, op, endpoint->conn.carrier->fd, &event) != 0 && events)
		return false;
	endpoint->events = events;
	return true;
}

/* Only an endpoint that has been claimed has a deadline, and room was made for it then. */
void endpoint_set_deadline(struct engine *engine, struct endpoint *endpoint, uint64_t due_ns)
{
	if (due_ns == endpoint->deadline.due_ns ||
	    (!endpoint->deadline.place && engine->deadlines.count == engine->deadlines.room))
		return;
	deadlines_set(&engine->deadlines, &endpoint->deadline, due_ns);
	engine->unsettled = true;
}

/*
 * A program that looks at its CQ and then at its events may be preempted in between. If the peer's
 * last message and its close both come then, it learns of the close first, and libfabric for one
 * crashes. So the close is not reported while that message is unpolled, up to a limit.
 */
static bool holds_end_back(struct endpoint *endpoint)
{
	if (endpoint->conn.cause.reason != IWCM_REASON_PEER_CLOSED ||
	    endpoint->qp.rules != RULES_IWARP || !endpoint->claim ||
	    endpoint->claim->status.ended || !qp_has_unpolled_receive(&endpoint->qp))
		return false;
	if (endpoint->end_due_ns == 0)
		endpoint->end_due_ns = clock_after_ms(UNPOLLED_PATIENCE_MS);
	return clock_now_ns() < endpoint->end_due_ns;
}

SLOW_PATH void endpoint_follow_changes(struct engine *engine, struct endpoint *endpoint)
{
	struct conn *const conn = &endpoint->conn;
	const bool is_hot = endpoint->heat != HEAT_COLD;

	/* A UD QP has no connection of its own. */
	if (endpoint->paths && !endpoint->claim) {
		paths_follow(engine, endpoint->paths);
		return;
	}
	if (!set_events(engine, endpoint, conn_poll_events(conn, is_hot)))
		conn_abort(conn);
	if (conn->peer_pid != 0)
		grants_follow(endpoint);

	const bool holds_end = holds_end_back(endpoint);
	endpoint_set_deadline(
		engine, endpoint,
		MIN(conn->deadline_ns, holds_end ? clock_after_ms(UNPOLLED_RECHECK_MS) : NEVER));
	if (endpoint->claim) {
		struct conn_status status = conn_status(conn);

		status.ended &= !holds_end;
		claim_follow(endpoint->claim, status);
	}
	if (is_hot)
		endpoint->heat = conn_is_steady(conn) ? HEAT_STEADY : HEAT_HOT;
	if (endpoint->paths)
		paths_follow(engine, endpoint->paths);
}

SLOW_PATH void endpoint_heat(struct engine *engine, struct endpoint *endpoint)
{
	const struct carrier *const carrier = endpoint->conn.carrier;

	if (endpoint->heat != HEAT_COLD || !carrier || carrier->fd < 0 ||
	    (!carrier->in_memory && engine->hot_sockets == MAX_HOT_SOCKETS))
		return;
	endpoint->heat = HEAT_HOT;
	LIST_INSERT_HEAD(&engine->hot, endpoint, hot_siblings);
	engine->hot_count++;
	engine->hot_sockets += !carrier->in_memory;
	engine->unsettled = true;
}

static void make_cold(struct engine *engine, struct endpoint *endpoint)
{
	if (endpoint->heat == HEAT_COLD)
		return;
	conn_stop_spinning(&endpoint->conn);
	endpoint->heat = HEAT_COLD;
	endpoint->is_corked = false;
	endpoint->corked_len = 0;
	LIST_REMOVE(endpoint, hot_siblings);
	engine->hot_count--;
	engine->hot_sockets -= !endpoint->conn.carrier->in_memory;
	engine->unsettled = true;
}

void endpoint_cool(struct engine *engine, struct endpoint *endpoint)
{
	if (endpoint->corked_len > 0)
		conn_send(&endpoint->conn);
	make_cold(engine, endpoint);
}

void endpoint_unwatch(struct engine *engine, struct endpoint *endpoint)
{
	make_cold(engine, endpoint);
	set_events(engine, endpoint, 0);
	endpoint_set_deadline(engine, endpoint, NEVER);
}
