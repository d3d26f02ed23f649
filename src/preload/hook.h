/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Standing in for a function of libc. Every call of it in the process comes through the hook, so
 * one that does not concern the device must be passed on without taking a lock.
 *
 * The hooks are bound to their symbols by name, since libc's headers rename and wrap these calls.
 * Each needs a line in libiwcm-verbs.map.
 */
#ifndef PRELOAD_HOOK_H
#define PRELOAD_HOOK_H

#include <dlfcn.h>
#include <errno.h>

#define HOOK(type, name, ...)                                                                      \
	type hook_##name(__VA_ARGS__) __asm__(#name);                                              \
	static __typeof__(hook_##name) *next_##name;                                               \
	__attribute__((constructor)) static void find_##name(void)                                 \
	{                                                                                          \
		next_##name = (__typeof__(next_##name))dlsym(RTLD_NEXT, #name);                    \
	}                                                                                          \
	type hook_##name(__VA_ARGS__)

/* dlsym() is not safe in a signal handler, so this calls it only if no constructor has run yet. */
#define NEXT(name) (next_##name ? next_##name : (find_##name(), next_##name))

static inline int fail(int error)
{
	errno = error;
	return -1;
}

#endif
