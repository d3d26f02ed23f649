/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A mutex whose holder cannot be cancelled. Applications cancel threads that are inside our
 * libraries, and most system calls made under a lock are cancellation points.
 */
#ifndef COMMON_LOCK_H
#define COMMON_LOCK_H

#include <pthread.h>
#include <stdbool.h>

#include "common/tsan.h"

/*
 * Until cancel_restore(), a cancellation acts only at a cancellation point. Disabling it would not
 * do, since that does not stop an asynchronous one which is already on its way.
 */
static inline int cancel_defer(void)
{
	int type;

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	return type;
}

static inline void cancel_restore(int type)
{
	if (type != PTHREAD_CANCEL_DEFERRED)
		pthread_setcanceltype(type, NULL);
}

struct cancel_mode {
	int type;
	int state;
};

struct lock {
	pthread_mutex_t mutex;
	struct cancel_mode holders; /* from before it took the lock */
};

#define LOCK_INITIALIZER                                                                           \
	{                                                                                          \
		.mutex = PTHREAD_MUTEX_INITIALIZER                                                 \
	}

static inline struct cancel_mode cancel_forbid(void)
{
	struct cancel_mode mode = { .type = cancel_defer() };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mode.state);
	return mode;
}

static inline void cancel_allow(struct cancel_mode mode)
{
	pthread_setcancelstate(mode.state, NULL);
	cancel_restore(mode.type);
}

static inline void lock_init(struct lock *lock)
{
	pthread_mutex_init(&lock->mutex, NULL);
}

static inline void lock_take(struct lock *lock)
{
	const struct cancel_mode mode = cancel_forbid();

	pthread_mutex_lock(&lock->mutex);
	tsan_locked(lock);
	lock->holders = mode;
}

static inline bool lock_try(struct lock *lock)
{
	const struct cancel_mode mode = cancel_forbid();

	if (pthread_mutex_trylock(&lock->mutex) != 0) {
		cancel_allow(mode);
		return false;
	}
	tsan_locked(lock);
	lock->holders = mode;
	return true;
}

static inline void lock_release(struct lock *lock)
{
	const struct cancel_mode mode = lock->holders;

	tsan_unlocking(lock);
	pthread_mutex_unlock(&lock->mutex);
	cancel_allow(mode);
}

static inline void lock_wait(struct lock *lock, pthread_cond_t *condition)
{
	const struct cancel_mode mode = lock->holders;

	pthread_cond_wait(condition, &lock->mutex);
	lock->holders = mode;
}

#endif
