/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/packet.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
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

int packet_send_fds(int socket, const struct iovec *parts, size_t count,
                    const int fds[PACKET_MAX_FDS], int flags)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	union control control = { .bytes = { 0 } };
	const size_t fds_len = (fds[1] >= 0 ? 2 : 1) * sizeof(*fds);

	if (fds[0] >= 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fds_len);
		memcpy(CMSG_DATA(&control.header), fds, fds_len);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fds_len);
	}
	while (sendmsg(socket, &message, flags | MSG_NOSIGNAL) < 0) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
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
	while ((len = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC | MSG_TRUNC)) < 0) {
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
