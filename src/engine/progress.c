/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The progress thread, which serves the engines that no program is polling. It watches their epoll
 * descriptors and their deadlines, and sleeps while nothing happens. It never sleeps on an engine.
 */
#include "engine/inside.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "engine/spawn.h"

enum {
	ENGINES_PER_ROUND = 64,
	BLIND_ROUND_MS = 1,
	HAND_BACK_WITHIN_MS = 10, /* or we look again by ourselves */
};

static struct {
	struct lock lock;
	bool has_thread; /* from the first connection on */
	int epoll_fd;
	int timer_fd;
	uint64_t timer_ns;
	atomic_bool sleeps; /* while it does not, it will find a new deadline by itself */
	size_t engine_count;
	struct deadlines deadlines;
} progress = { .lock = LOCK_INITIALIZER, .epoll_fd = -1, .timer_fd = -1, .timer_ns = NEVER };

static void wake_by(uint64_t due_ns)
{
	const struct itimerspec when = { .it_value = { (time_t)(due_ns / NS_PER_S),
		                                       (long)(due_ns % NS_PER_S) } };

	if (due_ns >= progress.timer_ns)
		return;
	progress.timer_ns = due_ns;
	timerfd_settime(progress.timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static int control(struct engine *engine, int op, bool watched)
{
	struct epoll_event event = { .events = watched ? EPOLLIN : 0, .data.ptr = engine };

	engine->is_watched = watched;
	return sys_epoll_ctl(progress.epoll_fd, op, engine->epoll_fd, &event) == 0 ? 0 : -errno;
}

static void set_watched(struct engine *engine, bool watched)
{
	if (engine->epoll_fd >= 0 && engine->is_watched != watched)
		control(engine, EPOLL_CTL_MOD, watched);
}

SLOW_PATH void progress_sync(struct engine *engine)
{
	lock_take(&progress.lock);
	if (engine->epoll_fd >= 0) {
		const uint64_t due_ns = engine->due_ns;

		set_watched(engine, engine->wants_watching);
		deadlines_set(&progress.deadlines, &engine->deadline, due_ns);
		if (progress.sleeps)
			wake_by(due_ns);
	}
	lock_release(&progress.lock);
}

/* Its descriptor would wake us over and over, so we stop watching until its holder hands back. */
static bool lock_or_leave_to_holder(struct engine *engine)
{
	lock_take(&progress.lock);
	set_watched(engine, false);
	if (engine->epoll_fd >= 0)
		deadlines_set(&progress.deadlines, &engine->deadline,
		              clock_after_ms(HAND_BACK_WITHIN_MS));
	lock_release(&progress.lock);
	return engine_lock_pend(&engine->lock);
}

static void visit(struct engine *engine, bool was_due)
{
	if (!engine_lock_try_briefly(&engine->lock) && !lock_or_leave_to_holder(engine))
		return;
	tsan_locked(engine);
	engine->cancel_type = PTHREAD_CANCEL_DEFERRED;
	engine_visit(engine);
	engine_leave(engine);
	if (was_due)
		progress_sync(engine);
}

/* If none is due, it sets the timer for a sleep. */
static size_t take_due(struct engine *due[ENGINES_PER_ROUND])
{
	const uint64_t now_ns = clock_now_ns();
	struct deadline *first;
	size_t count = 0;

	lock_take(&progress.lock);
	while ((first = deadlines_first(&progress.deadlines)) && first->due_ns <= now_ns &&
	       count < ENGINES_PER_ROUND) {
		due[count++] = CONTAINER_OF(first, struct engine, deadline);
		deadlines_set(&progress.deadlines, first, NEVER);
	}
	if (progress.timer_ns <= now_ns)
		progress.timer_ns = NEVER;
	if (count == 0) {
		wake_by(first ? first->due_ns : NEVER);
		progress.sleeps = true;
	}
	lock_release(&progress.lock);
	return count;
}

/* A program can close our descriptor behind libc's back, or forbid the call. */
static void serve_without_epoll(void)
{
	sys_poll(NULL, 0, BLIND_ROUND_MS);
	for (struct engine *engine = engine_first(); engine; engine = engine->next)
		visit(engine, false);
}

static void run(void)
{
	struct epoll_event events[ENGINES_PER_ROUND];
	struct engine *due[ENGINES_PER_ROUND];

	for (;;) {
		const size_t due_count = take_due(due);

		for (size_t i = 0; i < due_count; i++)
			visit(due[i], true);

		const int count = sys_epoll_wait(progress.epoll_fd, events, ENGINES_PER_ROUND,
		                                 due_count ? 0 : -1);
		progress.sleeps = false;
		engine_first(); /* this load orders an event after the making of its engine */
		if (count < 0 && errno != EINTR)
			serve_without_epoll();
		for (int i = 0; i < count; i++) {
			if (events[i].data.ptr)
				visit(events[i].data.ptr, false);
		}
	}
}

static void close_descriptors(void)
{
	if (progress.epoll_fd >= 0)
		descriptor_close(progress.epoll_fd);
	if (progress.timer_fd >= 0)
		descriptor_close(progress.timer_fd);
	progress.epoll_fd = progress.timer_fd = -1;
}

/* Edge-triggered, the timer need not be read. */
static int open_descriptors(void)
{
	struct epoll_event timer = { .events = EPOLLIN | EPOLLET, .data.ptr = NULL };

	if (progress.epoll_fd >= 0)
		return 0;
	progress.epoll_fd = descriptor_keep(sys_epoll_create1(EPOLL_CLOEXEC));
	progress.timer_fd = descriptor_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
	if (progress.epoll_fd >= 0 && progress.timer_fd >= 0 &&
	    sys_epoll_ctl(progress.epoll_fd, EPOLL_CTL_ADD, progress.timer_fd, &timer) == 0)
		return 0;

	const int error = -errno;
	close_descriptors();
	return error;
}

int progress_prepare(void)
{
	lock_take(&progress.lock);

	const int error = open_descriptors();
	lock_release(&progress.lock);
	return error;
}

static int start(void)
{
	int error = open_descriptors();

	if (!error)
		error = spawn_thread("iwcm-progress", run);
	progress.has_thread = !error;
	return error;
}

static void close_engine(struct engine *engine)
{
	descriptor_close(engine->epoll_fd);
	engine->epoll_fd = -1;
}

static int add_locked(struct engine *engine)
{
	if (!deadlines_reserve(&progress.deadlines, progress.engine_count + 1))
		return -ENOMEM;

	int error = progress.has_thread ? 0 : start();
	if (error)
		return error;
	engine->epoll_fd = descriptor_keep(sys_epoll_create1(EPOLL_CLOEXEC));
	if (engine->epoll_fd < 0)
		return -errno;
	engine->wants_watching = true;
	engine->due_ns = NEVER;
	error = control(engine, EPOLL_CTL_ADD, true);
	if (error)
		close_engine(engine);
	else
		progress.engine_count++;
	return error;
}

int progress_add(struct engine *engine)
{
	lock_take(&progress.lock);

	const int error = add_locked(engine);
	lock_release(&progress.lock);
	return error;
}

/* A copy of the descriptor in a child would keep it in the set after our close. */
void progress_remove(struct engine *engine)
{
	lock_take(&progress.lock);
	if (engine->epoll_fd >= 0) {
		control(engine, EPOLL_CTL_DEL, false);
		deadlines_set(&progress.deadlines, &engine->deadline, NEVER);
		close_engine(engine);
		progress.engine_count--;
	}
	lock_release(&progress.lock);
}

void progress_before_fork(void)
{
	lock_take(&progress.lock);
}

/* A child has no thread, and its descriptors are its parent's too. */
static void start_afresh(void)
{
	for (struct engine *engine = engine_first(); engine; engine = engine->next) {
		if (engine->epoll_fd >= 0)
			close_engine(engine);
		engine->deadline.place = 0;
	}
	close_descriptors();
	progress.engine_count = progress.deadlines.count = 0;
	progress.timer_ns = NEVER;
	progress.has_thread = false;
	progress.sleeps = false;
}

void progress_after_fork(bool in_child)
{
	if (in_child)
		start_afresh();
	lock_release(&progress.lock);
}
