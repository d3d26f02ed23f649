/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the device must tell a program's ThreadSanitizer when the device itself is built without it.
 * The sanitizer then sees our calls of memcpy(), malloc() and close(), but not the atomics and
 * system calls that order them, and would report races that are not there. So our accesses are
 * hidden from it, as a card's are. In any other program each of these calls is one untaken branch.
 */
#ifndef COMMON_TSAN_H
#define COMMON_TSAN_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define TSAN_SEES_US true
#endif
#endif
#if !defined(TSAN_SEES_US) && defined(__SANITIZE_THREAD__)
#define TSAN_SEES_US true
#endif
#ifndef TSAN_SEES_US
#define TSAN_SEES_US false
#endif

/* These are NULL unless the program has the sanitizer's runtime. */
#define TSAN_RUNTIME(name) __asm__(#name) __attribute__((weak))
void tsan_acquire(void *object) TSAN_RUNTIME(__tsan_acquire);
void tsan_release(void *object) TSAN_RUNTIME(__tsan_release);
void tsan_ignore_begin(const char *file, int line) TSAN_RUNTIME(AnnotateIgnoreWritesBegin);
void tsan_ignore_end(const char *file, int line) TSAN_RUNTIME(AnnotateIgnoreWritesEnd);

static inline bool tsan_needs_telling(void)
{
	return !TSAN_SEES_US && __builtin_expect(tsan_acquire != NULL, false);
}

/*
 * Hides this thread's reads and writes until the matching tsan_unhide(). Pairs nest. Call it first
 * in each thread of ours. The sanitizer aborts if a thread returns or is cancelled while hidden.
 */
static inline void tsan_hide(void)
{
	if (tsan_needs_telling())
		tsan_ignore_begin(__FILE__, __LINE__);
}

static inline void tsan_unhide(void)
{
	if (tsan_needs_telling())
		tsan_ignore_end(__FILE__, __LINE__);
}

/*
 * Call the first after taking a lock of any kind, and the second before releasing it, on the same
 * thread. They hide what lies between, and order the program's own accesses as the lock does.
 */
static inline void tsan_locked(void *lock)
{
	if (tsan_needs_telling()) {
		tsan_acquire(lock);
		tsan_hide();
	}
}

static inline void tsan_unlocking(void *lock)
{
	if (tsan_needs_telling()) {
		tsan_unhide();
		tsan_release(lock);
	}
}

#endif
