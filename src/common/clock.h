/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef COMMON_CLOCK_H
#define COMMON_CLOCK_H

#include <limits.h>
#include <time.h>

#include "common/util.h"

static inline uint64_t clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_after_ms(uint64_t ms)
{
	return clock_now_ns() + ms * NS_PER_MS;
}

/* The time-out for poll(2) that ends at the deadline, and not before. */
static inline int clock_ms_until(uint64_t deadline_ns)
{
	const uint64_t now = clock_now_ns();

	if (deadline_ns == NEVER)
		return -1;
	if (deadline_ns <= now)
		return 0;
	return (int)MIN(howmany(deadline_ns - now, NS_PER_MS), (uint64_t)INT_MAX);
}

#endif
