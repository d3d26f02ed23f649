/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/lock.h"

#include <errno.h>
#include <linux/futex.h>

#include "common/syscalls.h"

enum {
	SPINS = 2000, /* about a microsecond, which is longer than most calls hold it */
	RECHECK_MS = 10,
	PAUSE_NS = 10000,
};

static void futex(struct engine_lock *lock, int op, uint32_t value)
{
	const int saved_errno = errno;

	syscall(SYS_futex, &lock->epoch, op, value,
	        &(struct timespec){ .tv_nsec = RECHECK_MS * (long)NS_PER_MS }, NULL, 0);
	errno = saved_errno;
}

bool engine_lock_try_briefly(struct engine_lock *lock)
{
	for (int i = 0; i < SPINS; i++) {
		if (engine_lock_try(lock))
			return true;
	}
	return false;
}

bool engine_lock_pend(struct engine_lock *lock)
{
	lock->flags |= ENGINE_LOCK_PENDING;
	return engine_lock_try_briefly(lock);
}

void engine_lock_wait(struct engine_lock *lock)
{
	lock->flags += ENGINE_LOCK_WAITER;
	for (unsigned int spins = 0; !engine_lock_grab(lock); spins++) {
		const uint32_t epoch = atomic_load_explicit(&lock->epoch, memory_order_relaxed);

		if (spins >= SPINS && epoch % 2 == 1)
			futex(lock, FUTEX_WAIT_PRIVATE, epoch);
	}
	lock->flags -= ENGINE_LOCK_WAITER;
}

SLOW_PATH bool engine_lock_released_with_flags(struct engine_lock *lock)
{
	const uint32_t flags = atomic_fetch_and(&lock->flags, ~(uint32_t)ENGINE_LOCK_PENDING);

	if (flags >= ENGINE_LOCK_WAITER)
		futex(lock, FUTEX_WAKE_PRIVATE, 1);
	return flags & ENGINE_LOCK_PENDING;
}

void engine_lock_wait_out(const struct engine_lock *lock)
{
	const uint32_t epoch = lock->epoch;

	/* It sleeps in the end, since a real-time thread's yield would not let the holder run. */
	for (unsigned int spins = 0; epoch % 2 == 1 && lock->epoch == epoch; spins++) {
		if (spins >= SPINS)
			syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0,
			        &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
	}
}
