/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the daemon, and the start and end of a channel. */
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/packet.h"
#include "libiwcm/channel.h"
#include "libiwcm/locate.h"

enum {
	ERROR_TEXT_LEN = 256,
	PATIENCE_S = 5,
	RETRY_PAUSE_MS = 10,
};

static _Thread_local char open_error[ERROR_TEXT_LEN];

const char *iwcm_open_error(void)
{
	return open_error;
}

/* Returns error. */
__attribute__((format(printf, 2, 3))) static int explain(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(open_error, sizeof(open_error), format, arguments);
	va_end(arguments);
	return error;
}

static void set_timeouts(int fd, time_t seconds)
{
	const struct timeval timeout = { .tv_sec = seconds };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

static int greet(struct iwcm_channel *channel, const struct sockaddr_un *address)
{
	struct iwcm_abi_versions versions = { IWCM_ABI_MIN_VERSION, IWCM_ABI_MAX_VERSION };
	const struct command hello = { IWCM_ABI_HELLO, 0, &versions, sizeof(versions), NULL };
	struct reply reply = { .body = &versions, .room = sizeof(versions) };

	set_timeouts(channel->command_fd, PATIENCE_S);
	if (connect(channel->command_fd, (const struct sockaddr *)address, sizeof(*address)) != 0)
		return errno == EAGAIN ? -ETIMEDOUT : -errno;

	const int error = channel_call(channel, &hello, &reply);
	if (error == -EPROTONOSUPPORT)
		return explain(
			error,
			"the daemon at %s speaks ABI versions %u to %u, and this program %d to %d",
			address->sun_path, versions.min, versions.max, IWCM_ABI_MIN_VERSION,
			IWCM_ABI_MAX_VERSION);
	if (error)
		return error == -ENOTCONN ? -ECONNREFUSED : error;
	set_timeouts(channel->command_fd, 0);
	channel->version = MIN(versions.max, (uint32_t)IWCM_ABI_MAX_VERSION);
	channel->event_fd = descriptor_keep(reply.fd);
	return reply.fd < 0 ? -EMFILE : 0;
}

static int try_link(struct iwcm_channel *channel, const char *path)
{
	struct sockaddr_un address;
	int error = packet_address(&address, path);

	if (error)
		return error;
	channel->command_fd = descriptor_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
	if (channel->command_fd < 0)
		return -errno;
	error = greet(channel, &address);
	if (error)
		descriptor_close(channel->command_fd);
	return error;
}

static int link_to(struct iwcm_channel *channel, const char *path)
{
	const int error = try_link(channel, path);

	if (!error || error == -EPROTONOSUPPORT)
		return error;
	return explain(error, "no daemon answers at %s: %s", path, strerror(-error));
}

static bool nobody_there(int error)
{
	return error == -ENOENT || error == -ECONNREFUSED;
}

/* It may take several tries: another daemon can be just starting there, or just leaving. */
static int link_to_own(struct iwcm_channel *channel, bool may_start)
{
	const uint64_t give_up = clock_now_ns() + PATIENCE_S * NS_PER_S;
	char path[PATH_MAX];
	int error = own_socket_path(path, may_start);

	if (error == -ENOENT && !may_start)
		return explain(error, "no daemon is running");
	if (error)
		return explain(error, "cannot use %s: %s", path,
		               error == -EPERM ? "that directory is not yours alone"
		                               : strerror(-error));
	error = link_to(channel, path);
	while (may_start && nobody_there(error) && clock_now_ns() < give_up) {
		error = own_daemon_start(path);
		if (error)
			return explain(error, "cannot start %s: %s", own_daemon_program(),
			               error == -ECONNREFUSED ? "it failed" : strerror(-error));
		error = link_to(channel, path);
		if (nobody_there(error))
			poll(NULL, 0, RETRY_PAUSE_MS);
	}
	return error;
}

static int find_daemon(struct iwcm_channel *channel, const char *path, unsigned int flags)
{
	const char *const from_environment = secure_getenv("IWCM_SOCKET");

	if (!path && from_environment && *from_environment)
		path = from_environment;
	if (path)
		return link_to(channel, path);

	const int error = link_to(channel, IWCM_SYSTEM_SOCKET);
	if (!nobody_there(error) && error != -EACCES)
		return error;
	return link_to_own(channel, flags & IWCM_OPEN_START_DAEMON);
}

struct iwcm_channel *iwcm_open(const char *socket_path, unsigned int flags)
{
	struct iwcm_channel *const channel = calloc(1, sizeof(*channel));

	if (!channel) {
		errno = explain(ENOMEM, "out of memory");
		return NULL;
	}
	lock_init(&channel->lock);
	channel->pid = getpid();
	lock_take(&channel->lock);

	const int error = find_daemon(channel, socket_path, flags);
	if (channel_leave(channel, error) == 0)
		return channel;
	free(channel);
	errno = -error;
	return NULL;
}

void iwcm_close(struct iwcm_channel *channel)
{
	if (!channel)
		return;
	descriptor_close(channel->command_fd);
	descriptor_close(channel->event_fd);
	while (channel->ids)
		channel_free_id(channel, channel->ids);
	free(channel);
}

int iwcm_fd(const struct iwcm_channel *channel)
{
	return channel->event_fd;
}
