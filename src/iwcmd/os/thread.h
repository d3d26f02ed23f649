/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef IWCMD_OS_THREAD_H
#define IWCMD_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts one with a small stack, and with all signals blocked. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
