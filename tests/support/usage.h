/* SPDX-License-Identifier: BSD-2-Clause */
/* What a process uses. */
#ifndef TESTS_USAGE_H
#define TESTS_USAGE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct usage {
	long kib; /* resident, shared memory too, but not files */
	long descriptors;
};

struct usage usage_of(pid_t pid);

/* Returns once the progress thread stays asleep, and else fails the test. */
void await_quiet(void);

#endif
