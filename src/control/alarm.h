/* SPDX-License-Identifier: BSD-2-Clause */
/* What the control thread is to do later. Everything here needs the link's lock. */
#ifndef CONTROL_ALARM_H
#define CONTROL_ALARM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Starts as zero, but for ring. */
struct alarm {
	void (*ring)(struct alarm *alarm);
	uint64_t due_ns; /* 0 while it is not set */
	LIST_ENTRY(alarm) siblings;
};

void alarm_set(struct alarm *alarm, uint32_t after_ms);
void alarm_cancel(struct alarm *alarm);

/* Rings those that are due. Returns when the next one is, or NEVER. */
uint64_t alarms_ring(void);

/* In a forked child: they are for the parent. */
void alarms_forget(void);

#endif
