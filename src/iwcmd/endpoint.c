/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/packet.h"

static int take_lock(struct endpoint *endpoint)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.lock", endpoint->path);
	endpoint->lock_fd =
		open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
	if (endpoint->lock_fd < 0)
		return -errno;
	if (flock(endpoint->lock_fd, LOCK_EX | LOCK_NB) == 0)
		return 0;

	const int error = errno == EWOULDBLOCK ? EADDRINUSE : errno;
	close(endpoint->lock_fd);
	return -error;
}

static int bind_and_listen(int fd, const struct sockaddr_un *address)
{
	/* Every local user may link; the directory is what keeps a private socket private. */
	const mode_t mask = umask(S_IXUSR | S_IXGRP | S_IXOTH);
	const int bound = bind(fd, (const struct sockaddr *)address, sizeof(*address));

	umask(mask);
	return bound == 0 && listen(fd, SOMAXCONN) == 0 ? 0 : -errno;
}

int endpoint_open(struct endpoint *endpoint, const char *path)
{
	struct sockaddr_un address;
	struct stat status;
	int error = packet_address(&address, path);

	if (error)
		return error;
	if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
		return -ENOTSOCK;
	endpoint->path = path;
	error = take_lock(endpoint);
	if (error)
		return error;
	unlink(path);
	endpoint->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	error = endpoint->fd < 0 ? -errno : bind_and_listen(endpoint->fd, &address);
	if (error)
		endpoint_close(endpoint);
	return error;
}

void endpoint_close(struct endpoint *endpoint)
{
	unlink(endpoint->path);
	if (endpoint->fd >= 0)
		close(endpoint->fd);
	close(endpoint->lock_fd);
}
