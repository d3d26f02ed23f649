/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/repeater.h"

#include <unistd.h>

#include "common/clock.h"
#include "support/rig.h"

static void *repeat(void *argument)
{
	struct repeater *const repeater = argument;

	pthread_setcanceltype(repeater->cancel_type, NULL);
	for (unsigned long steps = 1; !repeater->stops; steps++) {
		repeater->step();
		atomic_store_explicit(&repeater->steps, steps, memory_order_relaxed);
	}
	return NULL;
}

static void await_more_than(struct repeater *repeater, unsigned long steps)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (repeater->steps <= steps) {
		require(clock_now_ns() < deadline);
		usleep(50);
	}
}

void repeater_start(struct repeater *repeater)
{
	repeater->steps = 0;
	repeater->stops = false;
	require(pthread_create(&repeater->thread, NULL, repeat, repeater) == 0);
	await_more_than(repeater, 0);
}

void repeater_await_step(struct repeater *repeater)
{
	await_more_than(repeater, repeater->steps);
}

void repeater_stop(struct repeater *repeater)
{
	repeater->stops = true;
	require(pthread_join(repeater->thread, NULL) == 0);
}

void repeater_cancel(struct repeater *repeater)
{
	require(pthread_cancel(repeater->thread) == 0);
	require(pthread_join(repeater->thread, NULL) == 0);
}
