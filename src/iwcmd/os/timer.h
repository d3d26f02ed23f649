/* SPDX-License-Identifier: BSD-2-Clause */
/* Timers of the event loop. */
#ifndef IWCMD_OS_TIMER_H
#define IWCMD_OS_TIMER_H

#include <event2/event.h>
#include <stdbool.h>

#include "common/util.h"

/* How long to leave a socket alone when descriptors or memory have run out. */
#define SHORTAGE_PAUSE_NS (100 * NS_PER_MS)

/* Starts or moves a timer. Returns false if memory ran out. */
bool timer_start(struct event *timer, uint64_t delay_ns);

#endif
