/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's own threads, which last as long as the process. */
#ifndef ENGINE_SPAWN_H
#define ENGINE_SPAWN_H

/*
 * The thread has a small stack, and takes only the signals that its own instructions cause. Returns
 * 0 once it runs, or a negative errno.
 */
int spawn_thread(const char *name, void (*run)(void));

#endif
