/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/timer.h"

bool timer_start(struct event *timer, uint64_t delay_ns)
{
	const struct timeval delay = {
		.tv_sec = (time_t)(delay_ns / NS_PER_S),
		.tv_usec = (suseconds_t)(delay_ns % NS_PER_S / NS_PER_US),
	};

	return evtimer_add(timer, &delay) == 0;
}
