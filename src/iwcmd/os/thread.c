/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/thread.h"

#include <signal.h>

enum {
	STACK_SIZE = 256 * 1024,
};

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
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
