/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/packet.h"

static int take_lock(struct endpoint *endpoint)
{
	char path[sizeof(endpoint->address.sun_path) + sizeof(".lock")];

	snprintf(path, sizeof(path), "%s.lock", endpoint->address.sun_path);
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
	/* Anyone may connect to the socket. Its directory is what keeps a private one private. */
	const mode_t mask = umask(S_IXUSR | S_IXGRP | S_IXOTH);
	const int bound = bind(fd, (const struct sockaddr *)address, sizeof(*address));

	umask(mask);
	return bound == 0 && listen(fd, SOMAXCONN) == 0 ? 0 : -errno;
}

/* The lock alone does not tell, since systemd takes none when it listens for the daemon. */
static bool is_live(const struct sockaddr_un *address)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const bool live = connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
	                  errno == EAGAIN || errno == EPROTOTYPE;

	if (fd >= 0)
		close(fd);
	return live;
}

int endpoint_open(struct endpoint *endpoint, const char *path)
{
	struct stat status;
	int error = packet_address(&endpoint->address, path);

	if (error)
		return error;
	if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
		return -ENOTSOCK;
	if (is_live(&endpoint->address))
		return -EADDRINUSE;
	error = take_lock(endpoint);
	if (error)
		return error;
	unlink(path);
	endpoint->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	error = endpoint->fd < 0 ? -errno : bind_and_listen(endpoint->fd, &endpoint->address);
	if (error)
		endpoint_close(endpoint);
	return error;
}

int endpoint_adopt(struct endpoint *endpoint, int fd)
{
	socklen_t len = sizeof(endpoint->address) - 1; /* so that the path stays terminated */

	*endpoint = (struct endpoint){ .lock_fd = -1, .fd = fd };
	if (socket_option(fd, SO_DOMAIN) != AF_UNIX ||
	    socket_option(fd, SO_TYPE) != SOCK_SEQPACKET || !socket_option(fd, SO_ACCEPTCONN))
		return -EPROTOTYPE;
	if (getsockname(fd, (struct sockaddr *)&endpoint->address, &len) != 0 ||
	    fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
		return -errno;
	return 0;
}

void endpoint_close(struct endpoint *endpoint)
{
	if (endpoint->lock_fd >= 0)
		unlink(endpoint->address.sun_path);
	if (endpoint->fd >= 0)
		close(endpoint->fd);
	if (endpoint->lock_fd >= 0)
		close(endpoint->lock_fd);
}
