/* SPDX-License-Identifier: BSD-2-Clause */
/* What the QPs still owe their peers when the program exits. */
#include <sched.h>

#include "common/clock.h"
#include "control/link.h"
#include "control/qp_number.h"
#include "verbs/fork.h"

enum {
	PATIENCE_MS = 100,
};

/* A signal handler may have called exit() with any lock held, hence the deadline. */
static bool take_by(struct lock *lock, uint64_t deadline_ns)
{
	while (!lock_try(lock)) {
		if (clock_now_ns() >= deadline_ns)
			return false;
		sched_yield();
	}
	return true;
}

/*
 * Sends may be waiting for the next turn. And a program may exit the moment that it sees the last
 * message, while the progress thread has yet to acknowledge that. It holds the lock until it has.
 */
__attribute__((destructor)) static void settle(void)
{
	const uint64_t deadline_ns = clock_after_ms(PATIENCE_MS);

	if (!fork_owns_memory() || !take_by(&link_lock, deadline_ns))
		return;
	for (struct qp *qp = qp_first(); qp; qp = qp->by_number.next) {
		if (!take_by(&qp->lock, deadline_ns))
			continue;
		qp_send_held_back(qp);
		lock_release(&qp->lock);
	}
	lock_release(&link_lock);
}
