/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libc calls by which librdmacm uses its device, those that close descriptors or unlock memory,
 * and those that change what a path means. paths.c has those that take a path.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/descriptor.h"
#include "common/syscalls.h"
#include "control/fork.h"
#include "control/link.h"
#include "control/port_watch.h"
#include "preload/hook.h"
#include "tap/marks.h"
#include "tap/tools.h"
#include "ucma/ucma.h"

#ifndef CLOSE_RANGE_UNSHARE /* Linux 5.9 */
#define CLOSE_RANGE_UNSHARE (1U << 1)
#endif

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

HOOK_FSTAT(fstat, stat)

#ifdef __GLIBC__
HOOK_FSTAT(fstat64, stat64)

/*
 * Programs that were built against glibc before 2.33 call these in place of fstat(). So does
 * ThreadSanitizer's own fstat(), so calling fstat() from here would recurse.
 */
#define HOOK_OLD_FSTAT(name, successor, stat_type)                                                 \
	int hook_##name(int version, int fd, struct stat_type *status) __asm__(#name);             \
	int hook_##name(int version, int fd, struct stat_type *status)                             \
	{                                                                                          \
		return disguised_##successor(fd, status);                                          \
	}

HOOK_OLD_FSTAT(__fxstat, fstat, stat)
HOOK_OLD_FSTAT(__fxstat64, fstat64, stat64)
#endif

HOOK(ssize_t, write, int fd, const void *bytes, size_t len)
{
	return descriptor_kind(fd) == DESCRIPTOR_CHANNEL ? ucma_write(fd, bytes, len)
	                                                 : NEXT(write)(fd, bytes, len);
}

/* Returns whether the program may close this descriptor. If so, we forget that it was ours. */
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

/* A kernel with RDMA would tell librdmacm over netlink where its own device is. */
HOOK(int, socket, int domain, int type, int protocol)
{
	return domain == AF_NETLINK && protocol == NETLINK_RDMA
	               ? fail(EPROTONOSUPPORT)
	               : NEXT(socket)(domain, type, protocol);
}

HOOK(int, bind, int fd, const struct sockaddr *address, socklen_t len)
{
	const int result = NEXT(bind)(fd, address, len);

	if (result != 0 && errno == EADDRINUSE && fork_owns_memory())
		ucma_explain_taken_port(address);
	return result;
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

/*
 * Closes one by one up to the last descriptor of ours in the range, which spares the hidden ones.
 * Returns the first number after that.
 */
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
	if (!NEXT(close_range))
		return fail(ENOSYS);
	if (flags != 0 && (unsigned int)flags != CLOSE_RANGE_UNSHARE)
		return NEXT(close_range)(first, last, flags);
	/* An empty range unshares the table if asked to, and fails if the call is missing. */
	if (NEXT(close_range)(UINT_MAX, UINT_MAX, flags) != 0)
		return -1;

	const unsigned int rest = close_around_ours(first, last);
	return rest > first && rest > last ? 0 : NEXT(close_range)(rest, last, flags);
}

HOOK(void, closefrom, int first)
{
	const int rest = (int)close_around_ours(first > 0 ? (unsigned int)first : 0, INT_MAX);

	if (NEXT(closefrom)) {
		NEXT(closefrom)(rest);
		return;
	}
	/* libc has none, but the program has found ours. */
	for (int fd = rest, end = (int)sysconf(_SC_OPEN_MAX); fd < end; fd++)
		sys_close(fd);
}

HOOK(int, munlock, const void *memory, size_t len)
{
	return len > 0 && tools_are_watching() ? marks_unlock(memory, len)
	                                       : NEXT(munlock)(memory, len);
}

HOOK(int, munlockall, void)
{
	return tools_are_watching() ? marks_unlock(NULL, 0) : NEXT(munlockall)();
}

/* An open card needs no path. We need that of the daemon's socket, so connect while it is there. */
static void before_paths_change(void)
{
	if (fork_owns_memory())
		link_prepare();
}

HOOK(int, chroot, const char *path)
{
	before_paths_change();
	return NEXT(chroot)(path);
}

/* Some namespaces take only a process with one thread, and a new network needs a new watch. */
static bool pause_port_watch(void)
{
	return fork_owns_memory() && port_watch_stop();
}

static int resume_port_watch(bool is_paused, int result)
{
	const int error = errno;

	if (is_paused)
		port_watch_start();
	errno = error;
	return result;
}

/* pivot_root(2) and mounts that hide the socket follow one of these two. */
HOOK(int, unshare, int flags)
{
	if (flags & CLONE_NEWNS)
		before_paths_change();

	const bool is_paused = (flags & ~(CLONE_FILES | CLONE_FS)) && pause_port_watch();
	return resume_port_watch(is_paused, NEXT(unshare)(flags));
}

HOOK(int, setns, int fd, int kinds)
{
	if (kinds == 0 || (kinds & CLONE_NEWNS))
		before_paths_change();

	const bool is_paused = pause_port_watch();
	return resume_port_watch(is_paused, NEXT(setns)(fd, kinds));
}
