/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/stray.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmd/stall.h"

enum {
	STACK_SIZE = 256 * 1024,
	MAX_DISMISSERS = 256,
};

static atomic_uint dismissers;

/*
 * Closes them all, and returns a socket that holds their last references; or -1. Any may linger,
 * and would cost a tick of the stall guard. This way they go in one call, and one tick does for
 * all.
 */
static int bundle(const struct packet_fds *fds)
{
	int bin[2] = { -1, -1 };

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, bin) == 0) {
		packet_send_all(bin[0], NULL, 0, fds, MSG_DONTWAIT);
		close(bin[0]);
	}
	for (size_t i = 0; i < fds->count; i++)
		close(fds->fds[i]);
	return bin[1];
}

static void close_bundle(void *bin)
{
	if (*(const int *)bin >= 0)
		close(*(const int *)bin);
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

static void *dismiss(void *bin)
{
	stall_guard_run_in_thread(close_bundle, &(int){ (int)(uintptr_t)bin });
	dismissers--;
	return NULL;
}

static bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all;

	sigfillset(&all);
	if (pthread_attr_init(&attributes) != 0)
		return false;

	const bool started = pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
	                     pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
	                     pthread_create(thread, &attributes, run, argument) == 0;
	pthread_attr_destroy(&attributes);
	return started;
}

static void start_closer(struct stray *stray)
{
	struct packet_fds *const fds = malloc(sizeof(*fds));

	if (!fds)
		return;
	*fds = stray->held;
	if (!start_thread(&stray->closer, close_held, fds)) {
		free(fds);
		return;
	}
	stray->state = STRAY_CLOSING;
	stray->held.count = 0;
}

void stray_take(struct stray *stray, int fd)
{
	stray->state = STRAY_HELD;
	stray->held.fds[stray->held.count++] = fd;
}

bool stray_is_gone(struct stray *stray)
{
	if (stray->state == STRAY_HELD)
		start_closer(stray);
	if (stray->state == STRAY_CLOSING && pthread_tryjoin_np(stray->closer, NULL) == 0)
		stray->state = STRAY_NONE;
	return stray->state == STRAY_NONE;
}

void stray_abandon(struct stray *stray)
{
	if (stray->state == STRAY_CLOSING)
		pthread_detach(stray->closer);
	stray->state = STRAY_NONE;
}

void strays_dismiss(const struct packet_fds *sockets)
{
	pthread_t thread;

	stall_guard_enter();

	int bin = bundle(sockets);
	if (++dismissers <= MAX_DISMISSERS && bin >= 0 &&
	    start_thread(&thread, dismiss, pointer_from((uint64_t)bin))) {
		pthread_detach(thread);
	} else {
		dismissers--;
		close_bundle(&bin);
	}
	stall_guard_leave();
}
