/* SPDX-License-Identifier: BSD-2-Clause */
/* Sees the device's direct accesses, by standing in for syscall(). Link with -export-dynamic. */
#ifndef TESTS_COPIES_H
#define TESTS_COPIES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/uio.h>

/* Those that have copied everything. */
extern atomic_uint copy_count;

/* Each may be set. The first gets the target's pieces, of which the first is its guard. */
extern void (*_Atomic before_copy)(const struct iovec *pieces);
extern void (*_Atomic after_copy)(void);

/* Whether the transport, the kernel and the sanitizer allow any, within a process or between two.
 */
bool copies_are_possible(void);

#endif
