/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef COMMON_UTIL_H
#define COMMON_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Looks a value up in an array of names, which may have gaps. */
#define NAME_IN(names, value)                                                                      \
	((size_t)(value) < ARRAY_LEN(names) && (names)[value] ? (names)[value] : "unknown")

/* Keeps a function out of the path of a message, into which most others are inlined. */
#define SLOW_PATH __attribute__((noinline, cold))

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define MS_PER_S 1000

/* As a deadline: none. */
#define NEVER UINT64_MAX

/* Verbs and the rdma_cm commands carry addresses as integers. */
static inline void *pointer_from(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#endif
