/* SPDX-License-Identifier: BSD-2-Clause */
/* What the QPs still owe their peers and the daemon when the program exits. */
#include <sched.h>

#include "common/clock.h"
#include "common/syscalls.h"
#include "control/fork.h"
#include "control/link.h"
#include "engine/paths.h"
#include "verbs/notes.h"

/* A signal handler may have called exit() with any lock held, so none is awaited for longer. */
enum {
	PATIENCE_MS = 100,
};

static bool may_try_again(uint64_t deadline_ns)
{
	sched_yield();
	return clock_now_ns() < deadline_ns;
}

/*
 * Sends may be corked. And a program may exit the moment that it sees the last Write, while the
 * progress thread has yet to acknowledge that. It holds the lock until it has.
 */
static bool settle_engine(struct engine *engine, uint64_t deadline_ns)
{
	while (!engine_try_lock(engine)) {
		if (!may_try_again(deadline_ns))
			return true;
	}

	const bool is_settled = endpoints_settle(engine);
	engine_leave(engine);
	return is_settled;
}

/* Returns false while datagrams have yet to leave, though they have completed. */
static bool settle_engines(void)
{
	const uint64_t deadline_ns = clock_after_ms(PATIENCE_MS);
	bool all_settled = true;

	for (struct engine *engine = engine_first(); engine; engine = engine->next)
		all_settled &= settle_engine(engine, deadline_ns);
	return all_settled;
}

/* Leaving the link delivers the last reports, so that the reason for a failure is not lost. */
__attribute__((destructor)) static void settle(void)
{
	uint64_t deadline_ns = clock_after_ms(PATHS_DRAIN_MS);

	if (!fork_owns_memory())
		return;
	note_owed_events_at_exit();
	while (!settle_engines() && clock_now_ns() < deadline_ns)
		sys_poll(NULL, 0, 1);
	deadline_ns = clock_after_ms(PATIENCE_MS);
	while (!link_try_enter()) {
		if (!may_try_again(deadline_ns))
			return;
	}
	link_leave();
}
