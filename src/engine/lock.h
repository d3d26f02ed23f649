/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An engine's lock. The progress thread never sleeps on it, and never overtakes a thread that does.
 * It sets a pending bit instead, and whoever releases the lock next is told.
 *
 * Taking it is the one atomic instruction of a post or a poll. Releasing it is a plain store, so
 * the holder can miss a flag that is set while that store is still on its way. Whoever sets one
 * therefore watches the lock for far longer than that takes, and then relies on a time-out too.
 */
#ifndef ENGINE_LOCK_H
#define ENGINE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	ENGINE_LOCK_PENDING = 1 << 0,
	ENGINE_LOCK_WAITER = 1 << 1, /* the bits from here on count them */
};

/* Starts as zero. */
struct engine_lock {
	_Atomic uint32_t epoch; /* counts takes and releases, so it is odd while the lock is held */
	_Atomic uint32_t flags;
};

static inline uint32_t engine_lock_flags(const struct engine_lock *lock)
{
	return atomic_load_explicit(&lock->flags, memory_order_relaxed);
}

static inline bool engine_lock_grab(struct engine_lock *lock)
{
	uint32_t epoch = atomic_load_explicit(&lock->epoch, memory_order_relaxed);

	return epoch % 2 == 0 && atomic_compare_exchange_strong(&lock->epoch, &epoch, epoch + 1);
}

/* Fails if it is held or waited for. */
static inline bool engine_lock_try(struct engine_lock *lock)
{
	return engine_lock_flags(lock) < ENGINE_LOCK_WAITER && engine_lock_grab(lock);
}

/* The same, over and over for about a microsecond. The second sets the pending bit first. */
bool engine_lock_try_briefly(struct engine_lock *lock);
bool engine_lock_pend(struct engine_lock *lock);

/* Takes it, after engine_lock_try() has failed. */
void engine_lock_wait(struct engine_lock *lock);

bool engine_lock_released_with_flags(struct engine_lock *lock);

/* Returns whether the pending bit was set, and clears it. */
static inline bool engine_lock_release(struct engine_lock *lock)
{
	atomic_store_explicit(&lock->epoch,
	                      atomic_load_explicit(&lock->epoch, memory_order_relaxed) + 1,
	                      memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	return engine_lock_flags(lock) != 0 && engine_lock_released_with_flags(lock);
}

/* Returns once whoever holds it now has released it. It writes nothing. */
void engine_lock_wait_out(const struct engine_lock *lock);

#endif
