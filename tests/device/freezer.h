/* SPDX-License-Identifier: BSD-2-Clause */
/* Freezes a process as docker pause does, in a cgroup of its own. */
#ifndef TESTS_FREEZER_H
#define TESTS_FREEZER_H

#include <stdbool.h>
#include <sys/types.h>

/* The first skips the test if it cannot. Call the second once the process is gone. */
void freezer_open(void);
void freezer_close(void);

/* Returns once it is frozen; or false if it cannot be. */
bool freezer_freeze(pid_t pid);

#endif
