/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's UNIX socket. A lock on PATH.lock says who may make and remove PATH. */
#ifndef IWCMD_ENDPOINT_H
#define IWCMD_ENDPOINT_H

struct endpoint {
	const char *path;
	int lock_fd;
	int fd;
};

/*
 * Listens at path, in place of a stale socket. Returns 0 or a negative errno: -EADDRINUSE if
 * another daemon is there, -ENOTSOCK if something else is.
 */
int endpoint_open(struct endpoint *endpoint, const char *path);
void endpoint_close(struct endpoint *endpoint);

#endif
