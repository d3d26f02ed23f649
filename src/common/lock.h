/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A mutex whose holder cannot be cancelled. Applications cancel threads that are inside our
 * libraries, and most system calls made under a lock are cancellation points.
 */
#ifndef COMMON_LOCK_H
#define COMMON_LOCK_H

#include <pthread.h>
#include <stdbool.h>

struct lock {
	pthread_mutex_t mutex;
	int cancel_state;
};

#define LOCK_INITIALIZER                                                                           \
	{                                                                                          \
		.mutex = PTHREAD_MUTEX_INITIALIZER                                                 \
	}

static inline void lock_init(struct lock *lock)
{
	pthread_mutex_init(&lock->mutex, NULL);
}

static inline void lock_take(struct lock *lock)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&lock->mutex);
	lock->cancel_state = state;
}

static inline bool lock_try(struct lock *lock)
{
	if (pthread_mutex_trylock(&lock->mutex) != 0)
		return false;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &lock->cancel_state);
	return true;
}

static inline void lock_release(struct lock *lock)
{
	const int state = lock->cancel_state;

	pthread_mutex_unlock(&lock->mutex);
	pthread_setcancelstate(state, NULL);
}

#endif
