/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/progress.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "engine/turns.h"

enum {
	EVENTS_PER_TURN = 64,
	RELEASE_WITHIN_MS = 100,
};

struct lock progress_lock = LOCK_INITIALIZER;

static struct {
	int epoll_fd;
	int timer_fd;
	uint64_t timer_ns;
	unsigned int generation;   /* tells a child's own watches from those it inherited */
	atomic_size_t watch_count; /* reading it also orders an event after its watch's making */
	struct deadlines deadlines;
	LIST_HEAD(, watch) watches;
	LIST_HEAD(, watch) retired;
} progress = { .epoll_fd = -1, .timer_fd = -1, .timer_ns = NEVER };

static void wake_by(uint64_t deadline_ns)
{
	const struct itimerspec when = { .it_value = { (time_t)(deadline_ns / NS_PER_S),
		                                       (long)(deadline_ns % NS_PER_S) } };

	if (deadline_ns >= progress.timer_ns)
		return;
	progress.timer_ns = deadline_ns;
	timerfd_settime(progress.timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

/* Finds up to EVENTS_PER_TURN watches that are due, and sets the timer for the rest. */
static size_t take_due(struct watch *due[EVENTS_PER_TURN])
{
	const uint64_t now = clock_now_ns();
	struct deadline *first;
	size_t count = 0;

	while ((first = deadlines_first(&progress.deadlines)) && first->due_ns <= now &&
	       count < EVENTS_PER_TURN) {
		due[count++] = CONTAINER_OF(first, struct watch, deadline);
		deadlines_set(&progress.deadlines, first, NEVER);
	}
	progress.timer_ns = NEVER;
	wake_by(first ? first->due_ns : NEVER);
	return count;
}

/* Between two calls of epoll_wait() the thread holds no pointer to a retired watch. */
static void on_timer(void)
{
	struct watch *due[EVENTS_PER_TURN];
	uint64_t expirations;

	(void)!read(progress.timer_fd, &expirations, sizeof(expirations));
	lock_take(&progress_lock);

	const size_t count = take_due(due);
	struct watch *retired = LIST_FIRST(&progress.retired);
	LIST_INIT(&progress.retired);
	lock_release(&progress_lock);
	for (size_t i = 0; i < count; i++)
		due[i]->ready(due[i]);
	while (retired) {
		struct watch *const next = LIST_NEXT(retired, siblings);

		turns_forget(retired);
		retired->release(retired);
		retired = next;
	}
}

int progress_take_events(int timeout_ms)
{
	struct epoll_event events[EVENTS_PER_TURN];
	const int count = epoll_wait(progress.epoll_fd, events, EVENTS_PER_TURN, timeout_ms);
	bool timer_due = false;

	if (count < 0)
		return errno == EINTR ? 0 : -1;
	(void)atomic_load_explicit(&progress.watch_count, memory_order_acquire);
	for (int i = 0; i < count; i++) {
		struct watch *const watch = events[i].data.ptr;

		if (watch) {
			watch->ready(watch);
			turns_note_ready(watch);
		} else {
			timer_due = true;
		}
	}
	if (timer_due)
		on_timer();
	return count - timer_due;
}

void progress_wake_thread(void)
{
	lock_take(&progress_lock);
	wake_by(1);
	lock_release(&progress_lock);
}

static void close_descriptors(void)
{
	if (progress.epoll_fd >= 0)
		descriptor_close(progress.epoll_fd);
	if (progress.timer_fd >= 0)
		descriptor_close(progress.timer_fd);
	progress.epoll_fd = progress.timer_fd = -1;
}

static void *run(void *started)
{
	sem_post(started);
	turns_run();
	return NULL;
}

/*
 * Waits until the thread runs. Under a sanitizer it starts in an allocator that knows nothing of
 * fork(), so a child made meanwhile could find that locked for ever.
 */
static int spawn(void)
{
	sigset_t all;
	sigset_t before;
	pthread_t thread;
	static sem_t started;

	sem_init(&started, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	const int error = pthread_create(&thread, NULL, run, &started);
	while (!error && sem_wait(&started) != 0)
		continue;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!error)
		pthread_detach(thread);
	return -error;
}

static int start(void)
{
	struct epoll_event timer = { .events = EPOLLIN, .data.ptr = NULL };

	progress.epoll_fd = descriptor_keep(epoll_create1(EPOLL_CLOEXEC));
	progress.timer_fd =
		descriptor_keep(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));

	const bool ready =
		progress.epoll_fd >= 0 && progress.timer_fd >= 0 &&
		epoll_ctl(progress.epoll_fd, EPOLL_CTL_ADD, progress.timer_fd, &timer) == 0;
	const int error = ready ? spawn() : -errno;
	if (error)
		close_descriptors();
	return error;
}

int progress_add(struct watch *watch, int fd)
{
	watch->fd = fd;
	watch->events = 0;
	watch->asked_deadline_ns = NEVER;
	watch->deadline = (struct deadline){ 0 };
	lock_take(&progress_lock);

	int error = deadlines_reserve(&progress.deadlines, progress.watch_count + 1) ? 0 : -ENOMEM;
	if (!error && progress.epoll_fd < 0)
		error = start();
	if (!error) {
		watch->generation = progress.generation;
		LIST_INSERT_HEAD(&progress.watches, watch, siblings);
		progress.watch_count++;
	}
	lock_release(&progress_lock);
	return error;
}

/* With no events the descriptor leaves the set, because epoll reports a hang-up regardless. */
static int set_events(struct watch *watch, short events)
{
	struct epoll_event event = {
		.events = (events & POLLIN ? EPOLLIN : 0U) | (events & POLLOUT ? EPOLLOUT : 0U),
		.data.ptr = watch,
	};
	int op = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == watch->events)
		return 0;
	if (!events)
		op = EPOLL_CTL_DEL;
	if (epoll_ctl(progress.epoll_fd, op, watch->fd, &event) != 0)
		return -errno;
	watch->events = events;
	return 0;
}

int progress_update(struct watch *watch, short events, uint64_t deadline_ns)
{
	if (watch->generation != progress.generation)
		return -EBADF;
	if (deadline_ns != watch->asked_deadline_ns) {
		watch->asked_deadline_ns = deadline_ns;
		lock_take(&progress_lock);
		deadlines_set(&progress.deadlines, &watch->deadline, deadline_ns);
		wake_by(deadline_ns);
		lock_release(&progress_lock);
	}
	return set_events(watch, events);
}

void progress_retire(struct watch *watch)
{
	if (watch->generation != progress.generation)
		return;
	set_events(watch, 0);
	lock_take(&progress_lock);
	deadlines_set(&progress.deadlines, &watch->deadline, NEVER);
	progress.watch_count--;
	LIST_REMOVE(watch, siblings);
	LIST_INSERT_HEAD(&progress.retired, watch, siblings);
	wake_by(clock_after_ms(RELEASE_WITHIN_MS));
	lock_release(&progress_lock);
}

void progress_after_fork(void)
{
	struct watch *watch;

	LIST_FOREACH(watch, &progress.watches, siblings)
		watch->disown(watch);
	turns_after_fork();
	progress.watch_count = progress.deadlines.count = 0;
	LIST_INIT(&progress.watches);
	LIST_INIT(&progress.retired);
	close_descriptors();
	progress.timer_ns = NEVER;
	progress.generation++;
}
