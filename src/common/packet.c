/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/packet.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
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

int packet_send(int socket, const struct iovec *parts, size_t count, int fd, int flags)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	union control control = { .bytes = { 0 } };

	if (fd >= 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	while (sendmsg(socket, &message, flags | MSG_NOSIGNAL) < 0) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

ssize_t packet_receive(int socket, const struct iovec *parts, size_t count, int *fd, int flags)
{
	union control control;
	struct msghdr message = {
		.msg_iov = (struct iovec *)parts,
		.msg_iovlen = count,
		.msg_control = &control,
		/* Not CMSG_SPACE, whose padding has room for a second descriptor. */
		.msg_controllen = CMSG_LEN(sizeof(*fd)),
	};
	ssize_t len;

	*fd = -1;
	while ((len = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC | MSG_TRUNC)) < 0) {
		if (errno != EINTR)
			return -errno;
	}

	const struct cmsghdr *const header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
	    header->cmsg_len == CMSG_LEN(sizeof(*fd)))
		memcpy(fd, CMSG_DATA(header), sizeof(*fd));
	return len;
}
