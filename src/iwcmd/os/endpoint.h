/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's UNIX socket. A lock on PATH.lock says who may make and remove PATH. */
#ifndef IWCMD_OS_ENDPOINT_H
#define IWCMD_OS_ENDPOINT_H

#include <sys/un.h>

struct endpoint {
	struct sockaddr_un address;
	int lock_fd; /* -1 if the socket was passed in, and so is not ours to remove */
	int fd;
};

/*
 * Listens at path, in place of a stale socket. Returns 0 or a negative errno: -EADDRINUSE if
 * somebody listens there, -ENOTSOCK if it is no socket.
 */
int endpoint_open(struct endpoint *endpoint, const char *path);

/* Takes over a socket that listens already. -EPROTOTYPE if it is of the wrong kind. */
int endpoint_adopt(struct endpoint *endpoint, int fd);

void endpoint_close(struct endpoint *endpoint);

#endif
