/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets on a UNIX socket, with descriptors. No call raises SIGPIPE. */
#ifndef COMMON_PACKET_H
#define COMMON_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/un.h>

/* Returns 0, or -ENAMETOOLONG; -ENOENT for an empty path. */
int packet_address(struct sockaddr_un *address, const char *path);

/* Sends a copy of fd along unless it is -1. Returns 0 or a negative errno. */
int packet_send(int socket, const struct iovec *parts, size_t count, int fd, int flags);

/*
 * Returns the packet's length, which exceeds the room in parts if it did not fit; 0 at the end; or
 * a negative errno. *fd is -1 if none came, or if we are out of descriptors.
 */
ssize_t packet_receive(int socket, const struct iovec *parts, size_t count, int *fd, int flags);

/* The same with up to two. There is no second without a first. */
enum {
	PACKET_MAX_FDS = 2,
};
int packet_send_fds(int socket, const struct iovec *parts, size_t count,
                    const int fds[PACKET_MAX_FDS], int flags);
ssize_t packet_receive_fds(int socket, const struct iovec *parts, size_t count,
                           int fds[PACKET_MAX_FDS], int flags);

/* The same with as many as a packet can carry, so that the kernel closes none for us. */
enum {
	PACKET_KERNEL_MAX_FDS = 253,
};
struct packet_fds {
	size_t count;
	int fds[PACKET_KERNEL_MAX_FDS];
};
int packet_send_all(int socket, const struct iovec *parts, size_t count,
                    const struct packet_fds *fds, int flags);
ssize_t packet_receive_all(int socket, const struct iovec *parts, size_t count,
                           struct packet_fds *fds, int flags);

/* Whether a packet may be unread. The socket is good for nothing else afterwards. */
bool packet_is_waiting(int socket);

#endif
