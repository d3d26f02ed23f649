/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/door.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "common/util.h"
#include "iwcmd/commands.h"
#include "iwcmd/link.h"

/* It is the answer to HELLO, whether that has come or not. */
static void refuse(int fd, int error, struct packet_fds *refused)
{
	struct iwcm_abi_header header = { .op = IWCM_ABI_HELLO, .status = error };

	packet_send(fd, &(struct iovec){ &header, sizeof(header) }, 1, -1, MSG_DONTWAIT);
	refused->fds[refused->count++] = fd;
}

/* Returns false if there are no more for now. */
static bool take_client(struct daemon *daemon, struct packet_fds *refused)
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
	struct packet_fds refused = { 0 };

	for (int i = 0; i < PACKET_KERNEL_MAX_FDS && take_client(context, &refused); i++)
		continue;
	if (refused.count > 0)
		strays_dismiss(&refused);
}
