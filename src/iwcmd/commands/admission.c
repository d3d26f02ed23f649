/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/commands/admission.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "iwcmd/clients/link.h"
#include "iwcmd/commands/dispatch.h"
#include "iwcmd/os/timer.h"

/* Sends the error as the reply to HELLO, without waiting for that command. */
static void refuse(int fd, int error, struct packet_fds *refused)
{
	struct iwcm_abi_header header = { .op = IWCM_ABI_HELLO, .status = error };

	packet_send(fd, &(struct iovec){ &header, sizeof(header) }, 1, -1, MSG_DONTWAIT);
	refused->fds[refused->count++] = fd;
}

/* Returns false if there are no more for now. */
static bool take_client(struct admission *admission, struct packet_fds *refused)
{
	const int fd = accept4(admission->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		struct connections *const connections = admission->connections;
		const int error =
			link_open(connections->clients, fd, dispatch_on_readable, connections);

		if (error)
			refuse(fd, error, refused);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		if (log_within_rate())
			log_error("cannot take a new client: %s", strerror(errno));
		if (timer_start(admission->pause, SHORTAGE_PAUSE_NS))
			event_del(admission->readable);
	}
	return fd >= 0;
}

static void on_readable(evutil_socket_t socket_fd, short what, void *context)
{
	struct packet_fds refused = { 0 };

	for (int i = 0; i < PACKET_KERNEL_MAX_FDS && take_client(context, &refused); i++)
		continue;
	if (refused.count > 0)
		close_in_background(&refused);
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
	const struct admission *const admission = context;

	event_add(admission->readable, NULL);
}

bool admission_open(struct admission *admission, struct connections *connections, int fd)
{
	struct event_base *const base = connections->clients->base;

	*admission = (struct admission){
		.connections = connections,
		.fd = fd,
		.readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, admission),
		.pause = evtimer_new(base, on_pause_over, admission),
	};
	return admission->readable && admission->pause && event_add(admission->readable, NULL) == 0;
}

void admission_close(struct admission *admission)
{
	if (admission->readable)
		event_free(admission->readable);
	if (admission->pause)
		event_free(admission->pause);
}
