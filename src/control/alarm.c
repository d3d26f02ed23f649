/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/alarm.h"

#include "common/clock.h"
#include "engine/reports.h"

/* Most are cancelled at once, so there are few. */
static LIST_HEAD(, alarm) alarms;

void alarm_set(struct alarm *alarm, uint32_t after_ms)
{
	alarm_cancel(alarm);
	alarm->due_ns = clock_after_ms(after_ms);
	LIST_INSERT_HEAD(&alarms, alarm, siblings);
	reports_wake();
}

void alarm_cancel(struct alarm *alarm)
{
	if (alarm->due_ns != 0)
		LIST_REMOVE(alarm, siblings);
	alarm->due_ns = 0;
}

static struct alarm *earliest(void)
{
	struct alarm *first = LIST_FIRST(&alarms);
	struct alarm *alarm;

	LIST_FOREACH(alarm, &alarms, siblings) {
		if (alarm->due_ns < first->due_ns)
			first = alarm;
	}
	return first;
}

uint64_t alarms_ring(void)
{
	const uint64_t now_ns = LIST_EMPTY(&alarms) ? 0 : clock_now_ns();
	struct alarm *alarm;

	while ((alarm = earliest()) && alarm->due_ns <= now_ns) {
		alarm_cancel(alarm);
		alarm->ring(alarm);
	}
	return alarm ? alarm->due_ns : NEVER;
}

void alarms_forget(void)
{
	while (!LIST_EMPTY(&alarms))
		alarm_cancel(LIST_FIRST(&alarms));
}
