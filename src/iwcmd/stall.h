/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A client shares the sockets that it passes in, and can make them blocking or lingering at any
 * moment, so no check beforehand helps. Instead a signal comes every 2 ms while we work for a
 * client, and breaks whatever call waits. The timer stops by itself when it finds us at rest.
 */
#ifndef IWCMD_STALL_H
#define IWCMD_STALL_H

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
