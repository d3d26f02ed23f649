/* SPDX-License-Identifier: BSD-2-Clause */
/* The turns that a program's own calls take. */
#include "engine/inside.h"

#include <fcntl.h>
#include <sched.h>

#include "common/clock.h"
#include "common/syscalls.h"

enum {
	/* Beside hot endpoints, a poller looks at the cold ones about every 20 microseconds. */
	SPINS_PER_LOOK = 2048,
	SPINS_PER_SOCKET = 32,
	EFFORT_PER_CALL = 4096, /* so a call that moves this much counts once more */
	YIELD_AFTER_US = 50,    /* with nothing moving, the peer may be waiting for our processor */
	YIELD_IN_WAIT_US = 10,  /* sooner, for a program that has meant to sleep */
	LONG_YIELD_US =
		40, /* another wants the processor, and a sleeper would get it back sooner */
	HELP_UNTIL_QUIET_US = 1000,
};

/* An engine that the progress thread is busy with, and that nobody polls; or NULL. */
static struct engine *_Atomic offered;

#define GET(atomic) atomic_load_explicit(&(atomic), memory_order_acquire)

static bool count_call(struct engine *engine, uint64_t effort)
{
	return standby_count(&engine->standby, (uint32_t)(1 + effort / EFFORT_PER_CALL));
}

static SLOW_PATH void mark(struct engine *engine)
{
	const uint64_t now_ns = clock_now_ns();
	const bool stood_back = engine_stands_back(engine);

	standby_mark(&engine->standby, now_ns);
	if (engine->epoll_fd < 0)
		standby_program_sleeps(&engine->standby); /* there is no thread to look in */
	engine->unsettled |= engine_stands_back(engine) != stood_back;
	if (engine->effort != engine->effort_at_mark)
		engine->moved_ns = now_ns;
	engine->effort_at_mark = engine->effort;
}

static bool is_quiet_since(const struct engine *engine, uint64_t since_ns, uint64_t us)
{
	return engine->standby.mark_ns > MAX(engine->moved_ns, since_ns) + us * NS_PER_US;
}

void engine_count_post(struct engine *engine, uint64_t effort)
{
	engine->effort += effort;
	if (count_call(engine, effort))
		mark(engine);
}

static SLOW_PATH void take_whole_turn(struct engine *engine)
{
	engine_spin_hot(engine);
	engine_serve_events(engine);
}

/*
 * It asks epoll at every turn if no endpoint is hot, and also if the most sockets are, since the
 * cold ones are then likely to be just as busy.
 */
static inline void take_turn(struct engine *engine)
{
	engine_spin_hot(engine);
	if (engine->hot_count == engine->endpoint_count)
		return;
	engine->spins += engine->hot_count + engine->hot_sockets * SPINS_PER_SOCKET;
	if (engine->spins >= SPINS_PER_LOOK || engine->hot_count == 0 ||
	    engine->hot_sockets == MAX_HOT_SOCKETS)
		engine_serve_events(engine);
}

/* For a call that has nothing else to do. Returns whether it has made a mark. */
static inline bool idle(struct engine *engine)
{
	const uint64_t before = engine->effort;

	if (engine_stands_back(engine))
		take_turn(engine);
	if (!count_call(engine, engine->effort - before))
		return false;
	if (!engine_stands_back(engine))
		take_whole_turn(engine);
	mark(engine);
	return true;
}

/* Draining an armed CQ does not count as polling, since the program is about to sleep. */
static void count_busy_poll(struct engine *engine, const struct cq *cq)
{
	if (cq_is_armed(cq) || !count_call(engine, 0))
		return;
	if (cq_count(cq) == 0 && engine_stands_back(engine))
		take_whole_turn(engine);
	mark(engine);
}

void engine_offer_to_pollers(struct engine *engine)
{
	if (!engine->is_polled && GET(offered) != engine)
		offered = engine;
	engine->is_polled = false;
}

static void take_offer(struct engine *engine)
{
	struct engine *other = GET(offered);
	struct engine *_Atomic *vacant = NULL;

	if (!other || other == engine)
		return;
	for (size_t i = 0; i < MAX_HELPED; i++) {
		if (GET(engine->helped[i]) == other)
			return;
		if (!GET(engine->helped[i]))
			vacant = &engine->helped[i];
	}
	if (vacant && atomic_compare_exchange_strong(&offered, &other, NULL))
		*vacant = other;
}

/*
 * A program often spins on one CQ while its peer writes to a QP of another. The progress thread
 * would then compete with it for a processor. Returns whether anything has moved.
 */
static SLOW_PATH bool help(struct engine *_Atomic *slot, struct engine *other)
{
	const uint64_t before = other->effort;

	if (other->is_polled) {
		*slot = NULL;
	} else if (idle(other) && is_quiet_since(other, 0, HELP_UNTIL_QUIET_US)) {
		*slot = NULL;
		engine_hand_over(other);
	}
	return other->effort != before;
}

static bool help_others(struct engine *engine)
{
	bool moved = false;

	for (size_t i = 0; i < MAX_HELPED; i++) {
		struct engine *const other = GET(engine->helped[i]);

		if (other && engine_try_lock(other)) {
			moved |= help(&engine->helped[i], other);
			engine_leave(other);
		}
	}
	return moved;
}

static void leave_to_thread(struct engine *engine)
{
	engine_lock(engine);
	engine_hand_over(engine);
	engine_leave(engine);
}

static void stop_helping(struct engine *engine)
{
	for (size_t i = 0; i < MAX_HELPED; i++) {
		struct engine *const other = GET(engine->helped[i]);

		if (!other)
			continue;
		engine->helped[i] = NULL;
		leave_to_thread(other);
	}
}

/* Call it after a mark. Returns whether to yield. */
static SLOW_PATH bool after_idle_mark(struct engine *engine)
{
	take_offer(engine);
	if (!is_quiet_since(engine, engine->yield_ns, YIELD_AFTER_US))
		return false;
	engine->yield_ns = engine->standby.mark_ns;
	return true;
}

/* Returns NULL if the engine is taken and the CQ has nothing that is worth a wait. */
static struct engine *enter_to_poll(struct engine_cq *cq)
{
	struct engine *const engine = cq->member.engine;

	if (engine_try_lock(engine)) {
		if (engine == cq->member.engine)
			return engine;
		engine_leave(engine);
	}
	return cq_count(&cq->cq) > 0 || engine != cq->member.engine ? engine_enter(&cq->member)
	                                                            : NULL;
}

/* What came meanwhile is taken, or "empty" would be a time slice old. Programs race with that. */
static SLOW_PATH int poll_after_yield(struct engine_cq *cq, int count, struct ibv_wc *out)
{
	sched_yield();
	if (cq_count(&cq->cq) == 0)
		return 0;

	struct engine *const engine = engine_enter(&cq->member);
	const int taken = cq_poll(&cq->cq, count, out);
	engine_leave(engine);
	return taken;
}

/* A turn comes only when the CQ is empty, so that the device does not run ahead of the program. */
int engine_poll(struct engine_cq *cq, int count, struct ibv_wc *out)
{
	struct engine *const engine = enter_to_poll(cq);

	if (!engine)
		return poll_after_yield(cq, count, out); /* the holder may need our processor */

	const bool was_empty = cq_count(&cq->cq) == 0;
	const bool yields = was_empty && idle(engine) && after_idle_mark(engine);
	const int taken = cq_poll(&cq->cq, count, out);
	if (!was_empty)
		count_busy_poll(engine, &cq->cq);
	engine->woken = NULL;
	engine->is_polled = true;
	engine_leave(engine);
	if (taken == 0 && !help_others(engine) && yields)
		return poll_after_yield(cq, count, out);
	return taken;
}

void engine_arm(struct engine_cq *cq, bool solicited_only)
{
	struct ibv_comp_channel *const channel = cq->source.verbs->channel;
	struct engine *const former = channel ? channel_server(channel) : NULL;
	struct engine *const engine = engine_enter(&cq->member);

	cq_arm(&cq->cq, solicited_only);
	if (channel) {
		channel_set_server(channel, engine);
		engine->woken = NULL;
		if (!engine->standby.catches_events)
			engine_hand_over(engine);
	}
	engine_leave(engine);
	if (channel)
		stop_helping(engine);
	if (former && former != engine)
		leave_to_thread(former); /* the next wait takes no turns for it */
}

/* It starts with the lock, and releases that after each turn, which raises what has fired. */
static enum wait_outcome take_turns_until_event(struct engine *engine,
                                                struct ibv_comp_channel *channel, uint64_t until_ns)
{
	const uint64_t yield_from_ns = engine->standby.mark_ns + YIELD_IN_WAIT_US * NS_PER_US;
	bool was_kept_away = false;

	engine->unsettled = true;
	while (!channel_has_event(channel) && engine_stands_back(engine)) {
		const uint64_t now_ns = clock_now_ns();

		if (now_ns >= until_ns)
			return WAIT_MISSED;
		engine->is_polled = true;
		idle(engine);
		engine_leave(engine);
		if (now_ns >= yield_from_ns) {
			sched_yield();
			was_kept_away |= clock_now_ns() > now_ns + LONG_YIELD_US * NS_PER_US;
		}
		if (!engine_try_lock(engine))
			engine_lock(engine);
	}
	if (!channel_has_event(channel))
		return WAIT_MISSED;
	return was_kept_away ? WAIT_CAUGHT_LATE : WAIT_CAUGHT;
}

/* A program that polls may peek at its channel too, and that is no sign that it will stop. */
bool engine_before_wait(struct ibv_comp_channel *channel)
{
	struct engine *const engine = channel_server(channel);

	if (!engine || (sys_fcntl(channel->fd, F_GETFL, 0) & O_NONBLOCK))
		return false;
	engine_lock(engine);

	const uint64_t until_ns =
		engine->epoll_fd < 0 ? 0 : standby_begin_wait(&engine->standby, clock_now_ns());
	if (until_ns != 0)
		standby_end_wait(&engine->standby,
		                 take_turns_until_event(engine, channel, until_ns));

	const bool has_event = channel_has_event(channel);
	if (!has_event)
		engine_hand_over(engine);
	engine_leave(engine);
	if (!has_event)
		stop_helping(engine);
	return has_event;
}
