/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When the progress thread stands back from an engine, and when it returns. While a program polls,
 * its own calls move the data, so that a message wakes nobody. But nothing says when it will stop,
 * and a peer's Writes and Reads must be served then too. The rule:
 *
 * - Each 32 calls make a mark. After two marks in a row that each come within 0.5 ms of the one
 *   before, the thread stands back.
 * - It also stands back if it has woken the program and is running ahead of it, since it may be
 *   what keeps the program from its processor.
 * - A direct access starts the count again, since such a program spins on memory and not on its CQ.
 * - It returns at once when the program arms a CQ or sleeps for its event.
 * - But a program that waits in ibv_get_cq_event() first takes turns for up to 0.1 ms. While events
 *   come within that time, arming does not bring the thread back. After each miss the program
 *   sleeps at once for twice as many waits as before, up to 256.
 * - An event that came only after the program had lent its processor is late. 64 such in a row give
 *   the scheduler time to part the two. Further ones count as misses.
 * - Otherwise it looks in each millisecond, and returns if the last mark is over 0.5 ms old.
 * - If it then finds work waiting, the program has kept a peer waiting. So it will not stand back
 *   for 4 ms, and each time for twice as long, up to a second. Each good look takes 1 ms off that.
 *
 * It does no I/O, and is given the time.
 */
#ifndef ENGINE_STANDBY_H
#define ENGINE_STANDBY_H

#include <stdbool.h>
#include <stdint.h>

enum {
	STANDBY_CALLS_PER_MARK = 32,
};

enum standby_state {
	STANDBY_SERVING,
	STANDBY_BACK,
};

enum wait_outcome {
	WAIT_MISSED,
	WAIT_CAUGHT,
	WAIT_CAUGHT_LATE,
};

/* Starts as zero. */
struct standby {
	enum standby_state state;
	uint32_t calls; /* since the last mark */
	uint32_t quick_marks;
	uint64_t mark_ns;
	uint64_t look_ns; /* of the next look, while it stands back */
	uint64_t penalty_ns;
	uint64_t barred_until_ns;
	bool catches_events; /* the program's last wait was over before it slept */
	uint8_t late_catches;
	uint16_t sleeps_per_try;
	uint16_t sleeps_left;
};

/* Returns whether it is time for standby_mark(). A call that moves much may count as several. */
static inline bool standby_count(struct standby *standby, uint32_t calls)
{
	standby->calls += calls;
	return standby->calls >= STANDBY_CALLS_PER_MARK;
}

void standby_mark(struct standby *standby, uint64_t now_ns);
void standby_program_lags(struct standby *standby, uint64_t now_ns);
void standby_program_spins(struct standby *standby);
void standby_program_sleeps(struct standby *standby);

/* Returns until when a waiting program is to take turns; or 0. Then say whether that has paid. */
uint64_t standby_begin_wait(struct standby *standby, uint64_t now_ns);
void standby_end_wait(struct standby *standby, enum wait_outcome outcome);

/* Call it after serving the engine. It does nothing before standby_deadline(). */
void standby_look(struct standby *standby, uint64_t now_ns, bool found_work);

/* When to look next; or NEVER. */
uint64_t standby_deadline(const struct standby *standby);

#endif
