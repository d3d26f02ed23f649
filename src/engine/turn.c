/* SPDX-License-Identifier: BSD-2-Clause */
/* An engine's turns, and what it tells the progress thread and the channels after one. */
#include "engine/inside.h"

#include <errno.h>

#include "common/clock.h"
#include "common/syscalls.h"
#include "engine/traffic.h"

enum {
	EVENTS_PER_TURN = 32,
	DEADLINES_PER_TURN = 64,
	/* The progress thread spins too, briefly, in a bulk transfer through memory. */
	BULK_EFFORT = 8 * 1024,
	LINGER_US = 40,
	MAX_LEAD =
		32, /* completions that it adds for a program which it has woken, before it waits */
	AT_ONCE_NS = 1,
};

void engine_spin_hot(struct engine *engine)
{
	struct endpoint *endpoint;

	LIST_FOREACH(endpoint, &engine->hot, hot_siblings) {
		struct conn *const conn = &endpoint->conn;

		if (conn_is_quiet(conn))
			continue;

		const uint64_t before = conn->effort;
		endpoint->is_corked = false;
		endpoint->corked_len = 0;
		conn_keep_spinning(conn);
		engine->effort += conn->effort - before;
		endpoint_follow(engine, endpoint);
	}
}

static void serve(struct engine *engine, struct endpoint *endpoint)
{
	struct conn *const conn = &endpoint->conn;
	const uint64_t before = conn->effort;

	conn_progress(conn);
	engine->effort += conn->effort - before;
	if (engine_stands_back(engine) ||
	    (conn->effort - before >= BULK_EFFORT && conn->carrier->in_memory))
		endpoint_heat(engine, endpoint);
	endpoint_follow_changes(engine, endpoint);
}

SLOW_PATH void engine_serve_events(struct engine *engine)
{
	struct epoll_event events[EVENTS_PER_TURN];
	struct endpoint *endpoint;

	engine->spins = 0;
	if (engine->epoll_fd < 0)
		return;

	const int count = sys_epoll_wait(engine->epoll_fd, events, EVENTS_PER_TURN, 0);
	for (int i = 0; i < count; i++)
		serve(engine, events[i].data.ptr);
	if (count >= 0 || errno == EINTR)
		return;
	/* Without epoll, any of them may have had an event. */
	LIST_FOREACH(endpoint, &engine->endpoints, siblings) {
		if (endpoint->events)
			serve(engine, endpoint);
	}
}

static void serve_deadlines(struct engine *engine, uint64_t now_ns)
{
	for (int i = 0; i < DEADLINES_PER_TURN; i++) {
		struct deadline *const first = deadlines_first(&engine->deadlines);

		if (!first || first->due_ns > now_ns)
			return;

		struct endpoint *const endpoint = CONTAINER_OF(first, struct endpoint, deadline);
		/* While there is traffic, TIMER_REST keeps bringing us here. */
		const bool counts = endpoint->conn.timers[TIMER_TAP] != endpoint->conn.deadline_ns;

		conn_expire(&endpoint->conn, now_ns);
		if (counts)
			traffic_collect_in_passing(endpoint);
		endpoint_follow_changes(engine, endpoint);
	}
}

/* All of them, or else those that have moved nothing since this was last called. */
static void cool(struct engine *engine, bool all)
{
	for (struct endpoint *next = LIST_FIRST(&engine->hot); next;) {
		struct endpoint *const endpoint = next;

		next = LIST_NEXT(endpoint, hot_siblings);
		if (all || endpoint->conn.effort == endpoint->effort_at_look) {
			endpoint_cool(engine, endpoint);
			endpoint_follow_changes(engine, endpoint);
		}
		endpoint->effort_at_look = endpoint->conn.effort;
	}
}

SLOW_PATH void engine_hand_over(struct engine *engine)
{
	const bool stood_back = engine_stands_back(engine);

	standby_program_sleeps(&engine->standby);
	if (!stood_back)
		return;
	cool(engine, true);
	engine->unsettled = true;
}

static void linger_or_stand_back(struct engine *engine, uint64_t effort, uint64_t now_ns)
{
	if (effort >= BULK_EFFORT)
		engine->bulk_ns = clock_now_ns();
	else if (now_ns > engine->bulk_ns + LINGER_US * NS_PER_US)
		cool(engine, true);
	if (effort >= BULK_EFFORT && engine->woken && cq_count(&engine->woken->cq) >= MAX_LEAD)
		standby_program_lags(&engine->standby, engine->bulk_ns);
}

void engine_visit(struct engine *engine)
{
	const uint64_t before = engine->effort;

	engine_spin_hot(engine);
	engine_serve_events(engine);

	const uint64_t effort = engine->effort - before;
	const uint64_t now_ns = clock_now_ns();
	serve_deadlines(engine, now_ns);
	if (!engine_stands_back(engine)) {
		linger_or_stand_back(engine, effort, now_ns);
		if (effort > 0)
			engine_offer_to_pollers(engine);
	} else if (now_ns >= standby_deadline(&engine->standby)) {
		standby_look(&engine->standby, now_ns, effort > 0);
		cool(engine, !engine_stands_back(engine));
	}
	engine->unsettled = true;
}

void engine_fire(struct engine_cq *cq)
{
	struct engine *const engine = cq->member.engine;

	if (!cq->has_fired)
		SLIST_INSERT_HEAD(&engine->fired, cq, fired_siblings);
	cq->has_fired = engine->unsettled = true;
}

static void tell_progress_thread(struct engine *engine)
{
	const struct deadline *const first = deadlines_first(&engine->deadlines);
	const bool wants_watching = !engine_stands_back(engine);
	const uint64_t due_ns =
		wants_watching && engine->hot_count > 0
			? AT_ONCE_NS
			: MIN(standby_deadline(&engine->standby), first ? first->due_ns : NEVER);

	if (wants_watching == engine->wants_watching && due_ns == engine->due_ns)
		return;
	engine->wants_watching = wants_watching;
	engine->due_ns = due_ns;
	progress_sync(engine);
}

/* The events go last, since the thread that one wakes will want this lock. */
SLOW_PATH void engine_settle(struct engine *engine)
{
	if (engine_lock_flags(&engine->lock) & ENGINE_LOCK_PENDING)
		engine_visit(engine);
	tell_progress_thread(engine);
	while (!SLIST_EMPTY(&engine->fired)) {
		struct engine_cq *const cq = SLIST_FIRST(&engine->fired);

		SLIST_REMOVE_HEAD(&engine->fired, fired_siblings);
		cq->has_fired = false;
		engine->woken = cq;
		channel_raise(&cq->source);
	}
	engine->unsettled = false;
}
