/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/stray.h"

#include <signal.h>
#include <unistd.h>

#include "common/util.h"

enum {
	STACK_SIZE = 256 * 1024,
};

static void *close_it(void *fd)
{
	close((int)(uintptr_t)fd);
	return NULL;
}

static bool start_closer(struct stray *stray)
{
	pthread_attr_t attributes;
	sigset_t all;

	sigfillset(&all);
	if (pthread_attr_init(&attributes) != 0)
		return false;

	const bool started = pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
	                     pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
	                     pthread_create(&stray->closer, &attributes, close_it,
	                                    pointer_from((uint64_t)stray->fd)) == 0;
	pthread_attr_destroy(&attributes);
	return started;
}

void stray_take(struct stray *stray, int fd)
{
	*stray = (struct stray){ .state = STRAY_HELD, .fd = fd };
}

bool stray_is_gone(struct stray *stray)
{
	if (stray->state == STRAY_HELD && start_closer(stray))
		stray->state = STRAY_CLOSING;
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
