/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/closer.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmd/os/stall.h"
#include "iwcmd/os/thread.h"

enum {
	MAX_DETACHED_THREADS = 256,
};

static atomic_uint detached_threads;

/*
 * Moves the descriptors into a packet on a new socket, and returns that socket or -1. Closing it
 * releases them all in one call. So if they linger, one signal of the stall guard ends the wait,
 * and not one signal for each.
 */
static int bundle(const struct packet_fds *fds)
{
	int carrier[2] = { -1, -1 };

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, carrier) == 0) {
		packet_send_all(carrier[0], NULL, 0, fds, MSG_DONTWAIT);
		close(carrier[0]);
	}
	for (size_t i = 0; i < fds->count; i++)
		close(fds->fds[i]);
	return carrier[1];
}

static void close_bundle(void *carrier)
{
	if (*(const int *)carrier >= 0)
		close(*(const int *)carrier);
}

static void bundle_and_close(void *fds)
{
	close_bundle(&(int){ bundle(fds) });
}

static void *close_held(void *fds)
{
	stall_guard_run_in_thread(bundle_and_close, fds);
	free(fds);
	return NULL;
}

static void *close_detached(void *carrier)
{
	stall_guard_run_in_thread(close_bundle, &(int){ (int)(uintptr_t)carrier });
	detached_threads--;
	return NULL;
}

static void start_closing(struct closer *closer)
{
	struct packet_fds *const fds = malloc(sizeof(*fds));

	if (!fds)
		return;
	*fds = closer->held;
	if (!thread_start(&closer->thread, close_held, fds)) {
		free(fds);
		return;
	}
	closer->state = CLOSER_RUNNING;
	closer->held.count = 0;
}

void closer_take(struct closer *closer, int fd)
{
	assert(closer->state != CLOSER_RUNNING && closer->held.count < PACKET_KERNEL_MAX_FDS);
	closer->state = CLOSER_HOLDING;
	closer->held.fds[closer->held.count++] = fd;
}

bool closer_is_done(struct closer *closer)
{
	if (closer->state == CLOSER_HOLDING)
		start_closing(closer);
	if (closer->state == CLOSER_RUNNING && pthread_tryjoin_np(closer->thread, NULL) == 0)
		closer->state = CLOSER_IDLE;
	return closer->state == CLOSER_IDLE;
}

void closer_abandon(struct closer *closer)
{
	if (closer->state == CLOSER_RUNNING)
		pthread_detach(closer->thread);
	closer->state = CLOSER_IDLE;
}

void close_in_background(const struct packet_fds *sockets)
{
	pthread_t thread;

	stall_guard_enter();

	int carrier = bundle(sockets);
	if (++detached_threads <= MAX_DETACHED_THREADS && carrier >= 0 &&
	    thread_start(&thread, close_detached, pointer_from((uint64_t)carrier))) {
		pthread_detach(thread);
	} else {
		detached_threads--;
		close_bundle(&carrier);
	}
	stall_guard_leave();
}
