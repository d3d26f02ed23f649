/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stall guard keeps system calls from blocking the event loop. A client shares the sockets that
 * it passes in, and can set SO_LINGER or clear O_NONBLOCK on them at any moment, so no check
 * beforehand helps. Instead a timer sends a signal every 2 ms while we work for a client, which
 * interrupts any call that waits. The timer stops itself if it fires outside such work.
 */
#ifndef IWCMD_OS_STALL_H
#define IWCMD_OS_STALL_H

#include <stdbool.h>

/* Returns false with errno set on failure. Without it the rest does nothing. */
bool stall_guard_open(void);
void stall_guard_close(void);

/* Between these two, a call that would wait fails with EINTR, and a close gives up lingering. */
void stall_guard_enter(void);
void stall_guard_leave(void);

/* One more signal may follow stall_guard_leave(). After this, none does. */
void stall_guard_silence(void);

/* The same guard around some work, for any other thread than the event loop's. */
void stall_guard_run_in_thread(void (*work)(void *context), void *context);

#endif
