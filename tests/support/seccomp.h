/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes system calls away from this thread and all that it starts, or else skips the test. */
#ifndef TESTS_SECCOMP_H
#define TESTS_SECCOMP_H

#include <sys/syscall.h>

enum {
	ALWAYS = -1, /* in place of an argument's value */
};

/* From now on the call gives this errno, which may be 0, if that argument has this value. */
void take_away_if(int call, unsigned int argument_index, int value, int error);

/* The same by the third argument, which is where most calls have their option. */
void take_away(int call, int third_argument, int error);

#endif
