/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libc calls by which librdmacm reaches the kernel. Every such call in the process comes
 * through here, so all that is not ours passes on with no lock taken.
 *
 * The hooks are bound to their symbols by name, since libc's headers rename and wrap these calls.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "verbs/ucma.h"

#define HOOK(type, name, ...)                                                                      \
	type hook_##name(__VA_ARGS__) __asm__(#name);                                              \
	static __typeof__(hook_##name) *next_##name;                                               \
	__attribute__((constructor)) static void find_##name(void)                                 \
	{                                                                                          \
		next_##name = (__typeof__(next_##name))dlsym(RTLD_NEXT, #name);                    \
	}                                                                                          \
	type hook_##name(__VA_ARGS__)

/* dlsym() is not safe in a signal handler, so this only falls back on it before constructors ran.
 */
#define NEXT(name) (next_##name ? next_##name : (find_##name(), next_##name))

static bool is_device(const char *path)
{
	return path && strcmp(path, UCMA_DEVICE) == 0;
}

static mode_t mode_argument(int flags, va_list arguments)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t)
	                                                             : 0;
}

#define HOOK_OPEN(name)                                                                            \
	HOOK(int, name, const char *path, int flags, ...)                                          \
	{                                                                                          \
		va_list arguments;                                                                 \
		va_start(arguments, flags);                                                        \
		const mode_t mode = mode_argument(flags, arguments);                               \
		va_end(arguments);                                                                 \
		return is_device(path) ? ucma_open() : NEXT(name)(path, flags, mode);              \
	}

#define HOOK_FORTIFIED_OPEN(name)                                                                  \
	HOOK(int, name, const char *path, int flags)                                               \
	{                                                                                          \
		return is_device(path) ? ucma_open() : NEXT(name)(path, flags);                    \
	}

/* librdmacm closes a descriptor that is not a character device. */
#define HOOK_FSTAT(name, stat_type)                                                                \
	HOOK(int, name, int fd, struct stat_type *status)                                          \
	{                                                                                          \
		const int result = NEXT(name)(fd, status);                                         \
		if (result == 0 && ucma_owns(fd))                                                  \
			status->st_mode = S_IFCHR | (status->st_mode & ~(mode_t)S_IFMT);           \
		return result;                                                                     \
	}

HOOK_OPEN(open)
HOOK_OPEN(open64)
HOOK_FORTIFIED_OPEN(__open_2)
HOOK_FORTIFIED_OPEN(__open64_2)
HOOK_FSTAT(fstat, stat)
HOOK_FSTAT(fstat64, stat64)

HOOK(ssize_t, write, int fd, const void *bytes, size_t len)
{
	return ucma_owns(fd) ? ucma_write(fd, bytes, len) : NEXT(write)(fd, bytes, len);
}

static void forget(int fd)
{
	if (ucma_owns(fd))
		ucma_release((unsigned int)fd, (unsigned int)fd);
}

HOOK(int, close, int fd)
{
	forget(fd);
	return NEXT(close)(fd);
}

/* These close descriptors too, whose numbers must not pass for channels afterwards. */

HOOK(int, dup2, int from, int to)
{
	const int result = NEXT(dup2)(from, to);

	if (result >= 0 && from != to)
		forget(to);
	return result;
}

HOOK(int, dup3, int from, int to, int flags)
{
	const int result = NEXT(dup3)(from, to, flags);

	if (result >= 0)
		forget(to);
	return result;
}

HOOK(int, close_range, unsigned int first, unsigned int last, int flags)
{
	if (!((unsigned int)flags & CLOSE_RANGE_CLOEXEC))
		ucma_release(first, last);
	return NEXT(close_range)(first, last, flags);
}

HOOK(void, closefrom, int first)
{
	ucma_release(first > 0 ? (unsigned int)first : 0, UINT_MAX);
	NEXT(closefrom)(first);
}
