/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libc calls by which librdmacm reaches the kernel, and those that close descriptors. Every
 * such call in the process comes through here, so all that is not ours passes on with no lock
 * taken.
 *
 * The hooks are bound to their symbols by name, since libc's headers rename and wrap these calls.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/descriptor.h"
#include "ucma/ucma.h"
#include "verbs/fork.h"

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
	static int disguised_##name(int fd, struct stat_type *status);                             \
	HOOK(int, name, int fd, struct stat_type *status)                                          \
	{                                                                                          \
		return disguised_##name(fd, status);                                               \
	}                                                                                          \
	static int disguised_##name(int fd, struct stat_type *status)                              \
	{                                                                                          \
		const int result = NEXT(name)(fd, status);                                         \
		if (result == 0 && descriptor_kind(fd) == DESCRIPTOR_CHANNEL)                      \
			status->st_mode = S_IFCHR | (status->st_mode & ~(mode_t)S_IFMT);           \
		return result;                                                                     \
	}

HOOK_OPEN(open)
HOOK_OPEN(open64)
HOOK_FORTIFIED_OPEN(__open_2)
HOOK_FORTIFIED_OPEN(__open64_2)
HOOK_FSTAT(fstat, stat)
HOOK_FSTAT(fstat64, stat64)

/*
 * What programs call that were built against glibc before 2.33. So does ThreadSanitizer's fstat(),
 * which comes before ours, so these must not go by way of that name.
 */
#define HOOK_OLD_FSTAT(name, successor, stat_type)                                                 \
	int hook_##name(int version, int fd, struct stat_type *status) __asm__(#name);             \
	int hook_##name(int version, int fd, struct stat_type *status)                             \
	{                                                                                          \
		return disguised_##successor(fd, status);                                          \
	}

HOOK_OLD_FSTAT(__fxstat, fstat, stat)
HOOK_OLD_FSTAT(__fxstat64, fstat64, stat64)

HOOK(ssize_t, write, int fd, const void *bytes, size_t len)
{
	return descriptor_kind(fd) == DESCRIPTOR_CHANNEL ? ucma_write(fd, bytes, len)
	                                                 : NEXT(write)(fd, bytes, len);
}

/* Returns whether the program may close this. If so, its number will not pass for ours afterwards.
 */
static bool give_up(int fd)
{
	const enum descriptor_kind kind = descriptor_kind(fd);

	if (kind == DESCRIPTOR_FOREIGN || !fork_owns_memory())
		return true;
	if (kind == DESCRIPTOR_HIDDEN)
		return false;
	if (kind == DESCRIPTOR_CHANNEL)
		ucma_release(fd);
	descriptor_mark(fd, DESCRIPTOR_FOREIGN);
	return true;
}

static int fail(int error)
{
	errno = error;
	return -1;
}

/* A kernel with RDMA would tell librdmacm over netlink where its own device is. */
HOOK(int, socket, int domain, int type, int protocol)
{
	return domain == AF_NETLINK && protocol == NETLINK_RDMA
	               ? fail(EPROTONOSUPPORT)
	               : NEXT(socket)(domain, type, protocol);
}

HOOK(int, close, int fd)
{
	return give_up(fd) ? NEXT(close)(fd) : fail(EBADF);
}

static bool may_replace(int from, int to)
{
	return descriptor_kind(to) == DESCRIPTOR_FOREIGN || from == to ||
	       fcntl(from, F_GETFD) < 0 || give_up(to);
}

HOOK(int, dup2, int from, int to)
{
	return may_replace(from, to) ? NEXT(dup2)(from, to) : fail(EBUSY);
}

HOOK(int, dup3, int from, int to, int flags)
{
	return may_replace(from, to) ? NEXT(dup3)(from, to, flags) : fail(EBUSY);
}

/* Closes up to the last of ours in the range, but for the hidden ones. Returns where to go on. */
static unsigned int close_around_ours(unsigned int first, unsigned int last)
{
	int ours;

	while (fork_owns_memory() && (ours = descriptor_find(first, last)) >= 0) {
		while (first <= (unsigned int)ours)
			hook_close((int)first++);
	}
	return first;
}

HOOK(int, close_range, unsigned int first, unsigned int last, int flags)
{
	if (flags != 0 && (unsigned int)flags != CLOSE_RANGE_UNSHARE)
		return NEXT(close_range)(first, last, flags);
	if (flags != 0 && NEXT(close_range)(UINT_MAX, UINT_MAX, flags) != 0)
		return -1;

	const unsigned int rest = close_around_ours(first, last);
	return rest > first && rest > last ? 0 : NEXT(close_range)(rest, last, flags);
}

HOOK(void, closefrom, int first)
{
	NEXT(closefrom)((int)close_around_ours(first > 0 ? (unsigned int)first : 0, INT_MAX));
}
