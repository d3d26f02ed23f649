/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/tls/shift.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "iwcmd/os/stall.h"
#include "iwcmd/os/thread.h"

enum {
	SHIFT_MS = 100,
	WATCHED_COUNT = 3,
};

struct shift {
	struct relay *relay;
	pthread_t thread;
	int epoll_fd;
	int stop_fd; /* either side writes it, and nobody reads it */
	atomic_bool is_ending;
};

/* Returns false if the time is up, or if a socket has an error, which the event loop must see. */
static bool await_work(const struct shift *shift, uint64_t until_ns)
{
	struct epoll_event events[WATCHED_COUNT];
	const int count =
		epoll_wait(shift->epoll_fd, events, WATCHED_COUNT, clock_ms_until(until_ns));

	for (int i = 0; i < count; i++) {
		if (events[i].events & EPOLLERR)
			return false;
	}
	return count > 0 || (count < 0 && errno == EINTR);
}

static void work(void *context)
{
	struct shift *const shift = context;
	const uint64_t until_ns = clock_after_ms(SHIFT_MS);

	while (!shift->is_ending && clock_now_ns() < until_ns) {
		const bool has_more = relay_run(shift->relay);

		if (!relay_is_steady(shift->relay) || (!has_more && !await_work(shift, until_ns)))
			return;
	}
}

static void *run_thread(void *context)
{
	const struct shift *const shift = context;

	stall_guard_run_in_thread(work, context);
	eventfd_write(shift->stop_fd, 1);
	return NULL;
}

static bool watch(const struct shift *shift, int fd, uint32_t events)
{
	return epoll_ctl(shift->epoll_fd, EPOLL_CTL_ADD, fd,
	                 &(struct epoll_event){ .events = events }) == 0;
}

static void free_shift(struct shift *shift)
{
	if (shift->epoll_fd >= 0)
		close(shift->epoll_fd);
	if (shift->stop_fd >= 0)
		close(shift->stop_fd);
	free(shift);
}

struct shift *shift_start(struct relay *relay)
{
	struct shift *const shift = malloc(sizeof(*shift));

	if (!shift)
		return NULL;
	*shift = (struct shift){ .relay = relay,
		                 .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		                 .stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	if (watch(shift, shift->stop_fd, EPOLLIN) &&
	    watch(shift, relay_tcp_fd(relay), RELAY_EVENTS) &&
	    watch(shift, relay_inner_fd(relay), RELAY_EVENTS) &&
	    thread_start(&shift->thread, run_thread, shift))
		return shift;
	free_shift(shift);
	return NULL;
}

int shift_fd(const struct shift *shift)
{
	return shift->stop_fd;
}

void shift_end(struct shift *shift)
{
	shift->is_ending = true;
	eventfd_write(shift->stop_fd, 1);
	pthread_join(shift->thread, NULL);
	free_shift(shift);
}
