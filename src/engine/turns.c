/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/turns.h"

#include <sched.h>
#include <semaphore.h>

#include "common/clock.h"

enum {
	/* The program polls all the time once so many calls have come with no longer gap. */
	POLLING_CALLS = 64,
	POLLING_GAP_US = 100,
	/* How often the thread then looks whether it still does. */
	NAP_US = 1000,
	/* After it has stopped with work waiting, it gets no turns for a time that doubles. */
	MIN_PENALTY_MS = 4,
	MAX_PENALTY_MS = 1000,

	BUSY_TURN_EVERY_US = 50, /* for calls that have something else to do */
	EVENTS_EVERY_US = 50,    /* a look at the descriptors, beside the hot watches */
	YIELD_EVERY_US = 50, /* while nothing moves: the peer may be waiting for our processor */
	COOL_AFTER_US = 500,
	MAX_HOT_SOCKETS = 2, /* beyond that epoll is cheaper than trying each */

	/* The thread spins too, briefly, in the middle of a bulk transfer through memory. */
	BULK_EFFORT = 8 * 1024,
	LINGER_US = 40,

	GIVE_WAY_US = 50,
};

/* The thread holds it except while it naps. */
static struct lock turn_lock = LOCK_INITIALIZER;

static struct {
	LIST_HEAD(, watch) hot;
	size_t hot_sockets;
	uint64_t now_ns;
	uint64_t events_ns; /* of the last look at the descriptors */
	uint64_t quiet_since_ns;
	uint64_t penalty_ms;
} turns;

/* Hints, read and written by any thread with no order among them. */
static struct {
	_Atomic uint64_t last_call_ns;
	_Atomic uint64_t last_turn_ns;
	_Atomic uint64_t barred_until_ns;
	atomic_uint calls;
	atomic_bool lags;
} helper;

static atomic_bool thread_runs;
static atomic_bool napping;
static sem_t alarm_clock;

#define PEEK(hint) atomic_load_explicit(&helper.hint, memory_order_relaxed)
#define POKE(hint, value) atomic_store_explicit(&helper.hint, value, memory_order_relaxed)

static bool has_passed(uint64_t since_ns, uint64_t now_ns, uint64_t us)
{
	return now_ns > since_ns + us * NS_PER_US;
}

void turns_note_ready(struct watch *watch)
{
	if (watch->heat != WATCH_COLD || !watch->spin)
		return;
	if (watch->in_memory) {
		watch->heat = WATCH_HOT_MEMORY;
	} else if (napping && turns.hot_sockets < MAX_HOT_SOCKETS) {
		watch->heat = WATCH_HOT_SOCKET;
		turns.hot_sockets++;
	} else {
		return;
	}
	watch->active_ns = clock_now_ns();
	LIST_INSERT_HEAD(&turns.hot, watch, hot_siblings);
}

void turns_forget(struct watch *watch)
{
	if (watch->heat == WATCH_COLD)
		return;
	turns.hot_sockets -= watch->heat == WATCH_HOT_SOCKET;
	watch->heat = WATCH_COLD;
	LIST_REMOVE(watch, hot_siblings);
}

/* Returns the effort. */
static size_t spin_hot(bool last_time)
{
	struct watch *next = LIST_FIRST(&turns.hot);
	size_t total = 0;

	while (next) {
		struct watch *const watch = next;
		const bool cools =
			last_time || has_passed(watch->active_ns, turns.now_ns, COOL_AFTER_US);
		const size_t effort = watch->spin(watch, cools);

		next = LIST_NEXT(watch, hot_siblings);
		if (cools)
			turns_forget(watch);
		else if (effort > 0)
			watch->active_ns = turns.now_ns;
		total += effort;
	}
	return total;
}

static size_t take_turn(uint64_t now_ns)
{
	turns.now_ns = now_ns;

	const size_t effort = spin_hot(false);
	/* With no room for more hot sockets, there are probably others that are just as busy. */
	if (!LIST_EMPTY(&turns.hot) && turns.hot_sockets < MAX_HOT_SOCKETS &&
	    !has_passed(turns.events_ns, now_ns, EVENTS_EVERY_US))
		return effort;
	turns.events_ns = now_ns;
	return effort + (progress_take_events(0) > 0);
}

static void help(uint64_t now_ns, bool idle)
{
	bool yields = false;

	if (!lock_try(&turn_lock))
		return;
	if (napping) {
		const size_t effort = take_turn(now_ns);
		const bool moved = effort > 0;

		yields = idle && !moved && has_passed(turns.quiet_since_ns, now_ns, YIELD_EVERY_US);
		if (moved || yields || !idle)
			turns.quiet_since_ns = now_ns;
		POKE(last_turn_ns, now_ns);
		if (effort >= BULK_EFFORT)
			POKE(last_call_ns, clock_now_ns());
	}
	lock_release(&turn_lock);
	if (yields)
		sched_yield();
}

static void count_call(bool idle)
{
	const uint64_t now_ns = clock_now_ns();
	const unsigned int calls =
		has_passed(PEEK(last_call_ns), now_ns, POLLING_GAP_US) ? 1 : PEEK(calls) + 1;

	POKE(last_call_ns, now_ns);
	POKE(calls, calls);
	if (napping && (idle || has_passed(PEEK(last_turn_ns), now_ns, BUSY_TURN_EVERY_US)))
		help(now_ns, idle);
	if (napping || calls % POLLING_CALLS != 0)
		return;
	if (now_ns >= PEEK(barred_until_ns))
		progress_wake_thread();
	if (idle)
		sched_yield();
}

/* A lock's guard does not stop an asynchronous cancel that is already on its way. */
void turns_help(bool idle)
{
	int type;

	if (!thread_runs)
		return;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	count_call(idle);
	pthread_setcanceltype(type, NULL);
}

void turns_stop_helping(void)
{
	POKE(calls, 0);
	if (napping && atomic_exchange(&napping, false))
		sem_post(&alarm_clock);
}

void turns_give_way(void)
{
	if (!napping)
		POKE(lags, true);
}

void turns_heat(struct watch *watch)
{
	if (!napping || !lock_try(&turn_lock))
		return;
	if (napping)
		turns_note_ready(watch);
	lock_release(&turn_lock);
}

static bool still_polls(void)
{
	return !has_passed(PEEK(last_call_ns), clock_now_ns(), POLLING_GAP_US);
}

static bool may_nap(void)
{
	return PEEK(calls) >= POLLING_CALLS && still_polls() &&
	       clock_now_ns() >= PEEK(barred_until_ns);
}

static void doze(void)
{
	do {
		const uint64_t until_ns = clock_now_ns() + NAP_US * NS_PER_US;

		sem_clockwait(&alarm_clock, CLOCK_MONOTONIC,
		              &(struct timespec){ (time_t)(until_ns / NS_PER_S),
		                                  (long)(until_ns % NS_PER_S) });
		turns.penalty_ms -= turns.penalty_ms > 0 && still_polls();
	} while (napping && still_polls());
}

/* A program that goes from polling to spinning on its memory leaves its peer waiting for our nap.
 */
static void nap(void)
{
	napping = true;
	do {
		lock_release(&turn_lock);
		doze();
		lock_take(&turn_lock);
	} while (napping && still_polls()); /* it was only in a long turn */
	if (!atomic_exchange(&napping, false))
		return;
	turns.events_ns = 0;
	if (take_turn(clock_now_ns()) == 0)
		return;
	turns.penalty_ms =
		MIN(MAX(2 * turns.penalty_ms, (uint64_t)MIN_PENALTY_MS), (uint64_t)MAX_PENALTY_MS);
	POKE(barred_until_ns, clock_after_ms(turns.penalty_ms));
}

/* A yield would not do: only an idle processor takes over a thread that waits for another. */
static void give_way_if_asked(void)
{
	if (!PEEK(lags))
		return;
	POKE(lags, false);
	nanosleep(&(struct timespec){ .tv_nsec = GIVE_WAY_US * NS_PER_US }, NULL);
}

static void linger(void)
{
	uint64_t bulk_ns = 0;

	while (!LIST_EMPTY(&turns.hot) && !may_nap()) {
		give_way_if_asked();
		if (take_turn(clock_now_ns()) >= BULK_EFFORT)
			bulk_ns = clock_now_ns();
		else if (has_passed(bulk_ns, turns.now_ns, LINGER_US))
			return;
	}
}

void turns_run(void)
{
	pthread_setname_np(pthread_self(), "iwcm-progress");
	sem_init(&alarm_clock, 0, 0);
	lock_take(&turn_lock);
	thread_runs = true;
	while (progress_take_events(-1) >= 0) {
		turns.events_ns = clock_now_ns();
		linger();
		if (may_nap())
			nap();
		spin_hot(true);
		give_way_if_asked();
	}
}

void turns_after_fork(void)
{
	lock_init(&turn_lock);
	LIST_INIT(&turns.hot);
	turns.hot_sockets = 0;
	thread_runs = napping = false;
}
