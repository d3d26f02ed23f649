/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * System calls that go straight to the kernel. libc's wrappers are cancellation points, and another
 * preloaded library may replace them with its own, which call back into the device. Each takes and
 * returns what its namesake does.
 */
#ifndef COMMON_SYSCALLS_H
#define COMMON_SYSCALLS_H

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "common/util.h"

static inline int sys_close(int fd)
{
	return (int)syscall(SYS_close, fd);
}

static inline int sys_fcntl(int fd, int command, long argument)
{
	return (int)syscall(SYS_fcntl, fd, command, argument);
}

static inline int sys_dup3(int from, int to, int flags)
{
	return (int)syscall(SYS_dup3, from, to, flags);
}

static inline ssize_t sys_read(int fd, void *bytes, size_t len)
{
	return syscall(SYS_read, fd, bytes, len);
}

static inline ssize_t sys_write(int fd, const void *bytes, size_t len)
{
	return syscall(SYS_write, fd, bytes, len);
}

/* preadv2() at the current position. */
static inline ssize_t sys_read_with(int fd, void *bytes, size_t len, int flags)
{
	return syscall(SYS_preadv2, fd, &(struct iovec){ bytes, len }, 1L, -1L, -1L, flags);
}

static inline int sys_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
#ifdef SYS_poll
	return (int)syscall(SYS_poll, fds, count, timeout_ms);
#else
	struct timespec timeout = { timeout_ms / MS_PER_S,
		                    timeout_ms % MS_PER_S * (long)NS_PER_MS };

	return (int)syscall(SYS_ppoll, fds, count, timeout_ms < 0 ? NULL : &timeout, NULL, 0L);
#endif
}

static inline int sys_socket(int family, int type, int protocol)
{
	return (int)syscall(SYS_socket, family, type, protocol);
}

static inline int sys_bind(int fd, const struct sockaddr *address, socklen_t len)
{
	return (int)syscall(SYS_bind, fd, address, len);
}

static inline int sys_listen(int fd, int backlog)
{
	return (int)syscall(SYS_listen, fd, backlog);
}

static inline int sys_connect(int fd, const struct sockaddr *address, socklen_t len)
{
	return (int)syscall(SYS_connect, fd, address, len);
}

static inline int sys_getsockname(int fd, struct sockaddr *address, socklen_t *len)
{
	return (int)syscall(SYS_getsockname, fd, address, len);
}

static inline int sys_getpeername(int fd, struct sockaddr *address, socklen_t *len)
{
	return (int)syscall(SYS_getpeername, fd, address, len);
}

static inline ssize_t sys_send(int fd, const void *bytes, size_t len, int flags)
{
	return syscall(SYS_sendto, fd, bytes, len, flags, NULL, 0);
}

static inline ssize_t sys_sendmsg(int fd, const struct msghdr *message, int flags)
{
	return syscall(SYS_sendmsg, fd, message, flags);
}

static inline int sys_sendmmsg(int fd, struct mmsghdr *messages, unsigned int count, int flags)
{
	return (int)syscall(SYS_sendmmsg, fd, messages, count, flags);
}

static inline ssize_t sys_recv(int fd, void *bytes, size_t len, int flags)
{
	return syscall(SYS_recvfrom, fd, bytes, len, flags, NULL, NULL);
}

static inline ssize_t sys_recvmsg(int fd, struct msghdr *message, int flags)
{
	return syscall(SYS_recvmsg, fd, message, flags);
}

static inline int sys_shutdown(int fd, int how)
{
	return (int)syscall(SYS_shutdown, fd, how);
}

static inline int sys_getsockopt(int fd, int level, int name, void *value, socklen_t *len)
{
	return (int)syscall(SYS_getsockopt, fd, level, name, value, len);
}

static inline int sys_setsockopt(int fd, int level, int name, const void *value, socklen_t len)
{
	return (int)syscall(SYS_setsockopt, fd, level, name, value, len);
}

static inline int sys_epoll_create1(int flags)
{
	return (int)syscall(SYS_epoll_create1, flags);
}

static inline int sys_epoll_ctl(int epoll_fd, int op, int fd, struct epoll_event *event)
{
	return (int)syscall(SYS_epoll_ctl, epoll_fd, op, fd, event);
}

static inline int sys_epoll_wait(int fd, struct epoll_event *events, int count, int timeout_ms)
{
	return (int)syscall(SYS_epoll_pwait, fd, events, count, timeout_ms, NULL, 0);
}

#endif
