/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/packet.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "common/syscalls.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(PACKET_KERNEL_MAX_FDS * sizeof(int))];
};

int packet_address(struct sockaddr_un *address, const char *path)
{
	const size_t len = strlen(path);

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (len == 0)
		return -ENOENT;
	if (len >= sizeof(address->sun_path))
		return -ENAMETOOLONG;
	memcpy(address->sun_path, path, len + 1);
	return 0;
}

static int transmit(int socket, const struct iovec *parts, size_t count, const int *fds,
                    size_t fd_count, int flags)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	const size_t fds_len = fd_count * sizeof(*fds);
	union control control;

	if (fd_count > 0) {
		memset(&control, 0, CMSG_SPACE(fds_len));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fds_len);
		memcpy(CMSG_DATA(&control.header), fds, fds_len);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fds_len);
	}
	while (sys_sendmsg(socket, &message, flags | MSG_NOSIGNAL) < 0) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

int packet_send_fds(int socket, const struct iovec *parts, size_t count,
                    const int fds[PACKET_MAX_FDS], int flags)
{
	return transmit(socket, parts, count, fds, fds[0] < 0 ? 0U : 1U + (fds[1] >= 0), flags);
}

int packet_send_all(int socket, const struct iovec *parts, size_t count,
                    const struct packet_fds *fds, int flags)
{
	return transmit(socket, parts, count, fds->fds, fds->count, flags);
}

int packet_send(int socket, const struct iovec *parts, size_t count, int fd, int flags)
{
	return packet_send_fds(socket, parts, count, (int[PACKET_MAX_FDS]){ fd, -1 }, flags);
}

static ssize_t receive(int socket, const struct iovec *parts, size_t count, int *fds,
                       size_t fd_count, int flags)
{
	union control control;
	struct msghdr message = {
		.msg_iov = (struct iovec *)parts,
		.msg_iovlen = count,
		.msg_control = &control,
		/* Not CMSG_SPACE, whose padding has room for another descriptor. */
		.msg_controllen = CMSG_LEN(fd_count * sizeof(*fds)),
	};
	ssize_t len;

	for (size_t i = 0; i < fd_count; i++)
		fds[i] = -1;
	while ((len = sys_recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC | MSG_TRUNC)) < 0) {
		if (errno != EINTR)
			return -errno;
	}

	const struct cmsghdr *const header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
	return len;
}

ssize_t packet_receive(int socket, const struct iovec *parts, size_t count, int *fd, int flags)
{
	return receive(socket, parts, count, fd, 1, flags);
}

ssize_t packet_receive_fds(int socket, const struct iovec *parts, size_t count,
                           int fds[PACKET_MAX_FDS], int flags)
{
	return receive(socket, parts, count, fds, PACKET_MAX_FDS, flags);
}

ssize_t packet_receive_all(int socket, const struct iovec *parts, size_t count,
                           struct packet_fds *fds, int flags)
{
	const ssize_t len = receive(socket, parts, count, fds->fds, PACKET_KERNEL_MAX_FDS, flags);

	fds->count = 0;
	while (fds->count < PACKET_KERNEL_MAX_FDS && fds->fds[fds->count] >= 0)
		fds->count++;
	return len;
}

/* An empty packet reads like the end, except that it has a sender, for whom we leave no room. */
bool packet_is_waiting(int socket)
{
	struct msghdr message = { 0 };

	sys_setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &(int){ true }, sizeof(int));
	return sys_recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT) < 0
	               ? errno != EAGAIN
	               : message.msg_flags & MSG_CTRUNC;
}
