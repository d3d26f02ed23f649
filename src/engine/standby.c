/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/standby.h"

#include "common/util.h"

enum {
	QUICK_MARKS = 2,
	MAX_LATE_CATCHES = 64,
	MAX_SLEEPS_PER_TRY = 256,
};

#define MAX_GAP_NS (500 * NS_PER_US)
#define CATCH_WITHIN_NS (100 * NS_PER_US)
#define LOOK_EVERY_NS NS_PER_MS
#define MIN_PENALTY_NS (4 * NS_PER_MS)
#define MAX_PENALTY_NS NS_PER_S

static bool is_polling(const struct standby *standby, uint64_t now_ns)
{
	return now_ns <= standby->mark_ns + MAX_GAP_NS;
}

static void stand_back(struct standby *standby, uint64_t now_ns)
{
	if (standby->state == STANDBY_BACK || now_ns < standby->barred_until_ns)
		return;
	standby->state = STANDBY_BACK;
	standby->look_ns = now_ns + LOOK_EVERY_NS;
}

void standby_mark(struct standby *standby, uint64_t now_ns)
{
	standby->quick_marks = is_polling(standby, now_ns)
	                               ? MIN(standby->quick_marks + 1, (uint32_t)QUICK_MARKS)
	                               : 0;
	standby->calls = 0;
	standby->mark_ns = now_ns;
	if (standby->quick_marks == QUICK_MARKS)
		stand_back(standby, now_ns);
}

void standby_program_lags(struct standby *standby, uint64_t now_ns)
{
	stand_back(standby, now_ns);
}

void standby_program_spins(struct standby *standby)
{
	standby->calls = standby->quick_marks = 0;
}

void standby_program_sleeps(struct standby *standby)
{
	standby->state = STANDBY_SERVING;
	standby->calls = standby->quick_marks = 0;
	standby->catches_events = false;
}

uint64_t standby_begin_wait(struct standby *standby, uint64_t now_ns)
{
	if (standby->sleeps_left > 0 || now_ns < standby->barred_until_ns) {
		if (standby->sleeps_left > 0)
			standby->sleeps_left--;
		return 0;
	}
	standby->mark_ns = now_ns;
	stand_back(standby, now_ns);
	return now_ns + CATCH_WITHIN_NS;
}

void standby_end_wait(struct standby *standby, enum wait_outcome outcome)
{
	if (outcome == WAIT_CAUGHT)
		standby->late_catches = 0;

	const bool has_caught_event =
		outcome != WAIT_MISSED && standby->late_catches < MAX_LATE_CATCHES;
	if (has_caught_event && outcome == WAIT_CAUGHT_LATE)
		standby->late_catches++;
	standby->catches_events = has_caught_event && standby->state == STANDBY_BACK;
	standby->sleeps_per_try =
		has_caught_event
			? 0
			: (uint16_t)MIN(MAX(2 * standby->sleeps_per_try, 1), MAX_SLEEPS_PER_TRY);
	standby->sleeps_left = standby->sleeps_per_try;
}

void standby_look(struct standby *standby, uint64_t now_ns, bool found_work)
{
	if (now_ns < standby_deadline(standby))
		return;
	if (is_polling(standby, now_ns)) {
		standby->look_ns = now_ns + LOOK_EVERY_NS;
		standby->penalty_ns -= MIN(standby->penalty_ns, LOOK_EVERY_NS);
		return;
	}
	standby_program_sleeps(standby);
	if (found_work) {
		standby->penalty_ns =
			MIN(MAX(2 * standby->penalty_ns, MIN_PENALTY_NS), MAX_PENALTY_NS);
		standby->barred_until_ns = now_ns + standby->penalty_ns;
	}
}

uint64_t standby_deadline(const struct standby *standby)
{
	return standby->state == STANDBY_BACK ? standby->look_ns : NEVER;
}
