/* SPDX-License-Identifier: BSD-2-Clause */
/* Which engine serves what: making, merging and recycling them. */
#include "engine/inside.h"

#include <assert.h>

#include "engine/grants.h"

static struct lock engines_lock = LOCK_INITIALIZER; /* also for any change of members */
static struct engine *_Atomic engines;
static struct engine *spares;

struct engine *engine_first(void)
{
	return engines;
}

SLOW_PATH void engine_lock(struct engine *engine)
{
	const int cancel_type = cancel_defer();

	if (!engine_lock_try(&engine->lock))
		engine_lock_wait(&engine->lock);
	tsan_locked(engine);
	engine->cancel_type = cancel_type;
}

static struct engine *take_spare(void)
{
	struct engine *const engine = spares ? spares : lines_zalloc(sizeof(*engine));

	if (spares) {
		spares = engine->next_spare;
	} else if (engine) {
		engine->epoll_fd = -1;
		engine->next = engines;
		engines = engine;
	}
	return engine;
}

static void recycle(struct engine *engine)
{
	assert(engine->member_count == 0 && engine->endpoint_count == 0);
	progress_remove(engine);
	free(engine->deadlines.heap);
	engine->deadlines = (struct deadlines){ 0 };
	engine->standby = (struct standby){ 0 };
	engine->next_spare = spares;
	spares = engine;
}

static void add_member(struct engine *engine, struct engine_member *member)
{
	LIST_INSERT_HEAD(&engine->members, member, siblings);
	engine->member_count++;
	member->engine = engine;
}

static void remove_member(struct engine *engine, struct engine_member *member)
{
	LIST_REMOVE(member, siblings);
	engine->member_count--;
	engine->woken = NULL;
}

bool engine_create_for(struct engine_member *member)
{
	lock_take(&engines_lock);

	struct engine *const engine = take_spare();
	if (engine)
		add_member(engine, member);
	lock_release(&engines_lock);
	return engine;
}

static void move_endpoints(struct engine *to, struct engine *from)
{
	const bool can_watch = from->epoll_fd < 0 ||
	                       engine_prepare(to, to->endpoint_count + from->endpoint_count) == 0;
	unsigned int count = from->endpoint_count;
	struct endpoint *endpoint;

	while ((endpoint = LIST_FIRST(&from->endpoints))) {
		endpoint_unwatch(from, endpoint);
		engine_delist(from, endpoint);
		engine_enlist(to, endpoint);
	}
	/* Only now, since following a UD QP involves its paths. New ones go in front. */
	endpoint = LIST_FIRST(&to->endpoints);
	for (; count > 0; count--, endpoint = LIST_NEXT(endpoint, siblings)) {
		if (!can_watch)
			endpoint_abort(endpoint);
		endpoint_follow_changes(to, endpoint);
	}
}

/* Returns the one that is left. */
static struct engine *merge(struct engine *one, struct engine *other)
{
	struct engine *const to = one->member_count >= other->member_count ? one : other;
	struct engine *const from = to == one ? other : one;
	struct engine_member *member;

	engine_lock(to);
	engine_lock(from);
	engine_hand_over(from);
	engine_settle(from);
	while ((member = LIST_FIRST(&from->members))) {
		remove_member(from, member);
		add_member(to, member);
	}
	move_endpoints(to, from);
	recycle(from);
	engine_leave(from);
	engine_leave(to);
	return to;
}

void engine_join(struct engine_member *member, struct engine_member *const others[], size_t count)
{
	lock_take(&engines_lock);

	struct engine *engine = others[0]->engine;
	for (size_t i = 1; i < count; i++) {
		if (others[i] && others[i]->engine != engine)
			engine = merge(engine, others[i]->engine);
	}
	engine_lock(engine);
	add_member(engine, member);
	engine_leave(engine);
	lock_release(&engines_lock);
}

void engine_remove(struct engine_member *member)
{
	lock_take(&engines_lock);

	struct engine *const engine = engine_enter(member);
	remove_member(engine, member);
	if (engine->member_count == 0)
		recycle(engine);
	engine_leave(engine);
	lock_release(&engines_lock);
}

void engines_describe(FILE *out)
{
	struct engine_member *member;

	lock_take(&engines_lock);
	for (struct engine *engine = engines; engine; engine = engine->next) {
		engine_lock(engine);
		LIST_FOREACH(member, &engine->members, siblings) {
			if (member->describe)
				member->describe(member, out);
		}
		engine_leave(engine);
	}
	lock_release(&engines_lock);
}

void engines_quiesce(void)
{
	for (const struct engine *engine = engines; engine; engine = engine->next)
		engine_lock_wait_out(&engine->lock);
}

void engines_before_fork(void)
{
	lock_take(&engines_lock);
	for (struct engine *engine = engines; engine; engine = engine->next)
		engine_lock(engine);
	grants_before_fork();
	progress_before_fork();
}

/* Its connections are its parent's, and the threads that were waiting for it are not here. */
static void disown(struct engine *engine)
{
	struct engine_member *member;
	struct endpoint *endpoint;

	engine->lock.flags = 0;
	engine->standby = (struct standby){ 0 };
	LIST_FOREACH(endpoint, &engine->endpoints, siblings) {
		endpoint->events = 0;
		endpoint_unwatch(engine, endpoint);
		conn_disown(&endpoint->conn);
		endpoint->counted.requests = wq_successes(&endpoint->qp.sq);
		endpoint->counted.receives = wq_successes(&endpoint->qp.rq);
	}
	LIST_FOREACH(member, &engine->members, siblings) {
		if (member->after_fork)
			member->after_fork(member);
	}
}

void engines_after_fork(bool in_child)
{
	progress_after_fork(in_child);
	grants_after_fork(in_child);
	for (struct engine *engine = engines; engine; engine = engine->next) {
		if (in_child)
			disown(engine);
		engine_leave(engine);
	}
	lock_release(&engines_lock);
}
