/* SPDX-License-Identifier: BSD-2-Clause */
/* A second thread that does one step over and over, for a test to race against. */
#ifndef TESTS_REPEATER_H
#define TESTS_REPEATER_H

#include <pthread.h>
#include <stdatomic.h>

struct repeater {
	void (*step)(void);
	int cancel_type; /* PTHREAD_CANCEL_DEFERRED if left out */

	pthread_t thread;
	atomic_ulong steps;
	atomic_bool stops;
};

/* Returns once the first step is done. */
void repeater_start(struct repeater *repeater);

/* Returns once another step is done. */
void repeater_await_step(struct repeater *repeater);

/* Both wait for the thread to end. It can then be started again. */
void repeater_stop(struct repeater *repeater);
void repeater_cancel(struct repeater *repeater);

#endif
