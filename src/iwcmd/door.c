/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/door.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmd/commands.h"
#include "iwcmd/link.h"
#include "iwcmd/stall.h"

enum {
	CLIENTS_PER_PASS = 253, /* as many descriptors as one packet can carry */
};

struct refused {
	size_t count;
	int fds[CLIENTS_PER_PASS];
};

/*
 * Each may have a lingering socket in it, unread, and would then cost a tick of the stall guard.
 * With the last references in one packet they all go in one call, and one tick does for them all.
 */
static void close_together(const struct refused *refused)
{
	const size_t len = refused->count * sizeof(refused->fds[0]);
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(refused->fds))];
	} control = { .bytes = { 0 } };
	const struct msghdr packet = { .msg_control = &control, .msg_controllen = CMSG_SPACE(len) };
	int bin[2];
	const bool has_bin = socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, bin) == 0;

	control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(len),
		                           .cmsg_level = SOL_SOCKET,
		                           .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), refused->fds, len);
	if (has_bin)
		(void)sendmsg(bin[0], &packet, MSG_DONTWAIT);
	for (size_t i = 0; i < refused->count; i++)
		close(refused->fds[i]);
	for (size_t i = 0; has_bin && i < ARRAY_LEN(bin); i++)
		close(bin[i]);
}

/* It is the answer to HELLO, whether that has come or not. */
static void refuse(int fd, int error, struct refused *refused)
{
	struct iwcm_abi_header header = { .op = IWCM_ABI_HELLO, .status = error };

	packet_send(fd, &(struct iovec){ &header, sizeof(header) }, 1, -1, MSG_DONTWAIT);
	refused->fds[refused->count++] = fd;
}

/* Returns false if there are no more for now. */
static bool take_client(struct daemon *daemon, struct refused *refused)
{
	const int fd = accept4(daemon->socket_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		const int error = link_open(daemon, fd, commands_on_readable);

		if (error)
			refuse(fd, error, refused);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		if (log_within_rate())
			log_error("cannot take a new client: %s", strerror(errno));
		if (timer_start(daemon->socket_pause, SHORTAGE_PAUSE_NS))
			event_del(daemon->socket_event);
	}
	return fd >= 0;
}

void door_on_client(evutil_socket_t socket_fd, short what, void *context)
{
	struct refused refused = { 0 };

	for (int i = 0; i < CLIENTS_PER_PASS && take_client(context, &refused); i++)
		continue;
	if (refused.count == 0)
		return;
	stall_guard_enter();
	close_together(&refused);
	stall_guard_leave();
}
