/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the daemon, and the start and end of a channel. */
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cause.h"
#include "common/clock.h"
#include "common/syscalls.h"
#include "libiwcm/events.h"
#include "libiwcm/locate.h"

enum {
	ERROR_TEXT_LEN = 512,
	RESTART_PATIENCE_MS = 2000,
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

/* Other clients may have filled the daemon's queue for a moment. */
static int dial_patiently(struct uplink *link, uint64_t give_up_ns)
{
	int error;

	while ((error = uplink_dial(link)) == -EAGAIN && clock_now_ns() < give_up_ns)
		sys_poll(NULL, 0, 1);
	return error;
}

static int link_to(struct iwcm_channel *channel, const char *path)
{
	struct uplink *const link = &channel->link;
	const uint64_t give_up_ns = clock_after_ms(UPLINK_PATIENCE_MS);
	int error = uplink_aim(link, path);

	if (!error)
		error = dial_patiently(link, give_up_ns);
	if (!error)
		error = uplink_await_greeting(link, give_up_ns);
	if (!error)
		return 0;
	link->daemon_uid = UPLINK_NOBODY;
	if (error == -EDQUOT)
		return explain(error, "the daemon at %s refuses: %s", path,
		               cause_format_errno(-error, IWCM_REASON_TOO_MANY_LINKS).text);
	if (error == -EMFILE)
		return explain(error, "this program, or the daemon at %s, is out of descriptors",
		               path);
	if (error == -EPROTONOSUPPORT)
		return explain(
			error,
			"the daemon at %s speaks ABI versions %u to %u, and this program %d to %d",
			path, link->offered.min, link->offered.max, IWCM_ABI_MIN_VERSION,
			IWCM_ABI_MAX_VERSION);
	return explain(error, "no daemon answers at %s: %s", path, strerror(-error));
}

/* It may take several tries: another daemon can be just starting there, or just leaving. */
static int link_to_own(struct iwcm_channel *channel, bool may_start)
{
	const uint64_t give_up = clock_after_ms(UPLINK_PATIENCE_MS);
	char path[PATH_MAX];
	int error = own_socket_path(path, may_start);

	if (error == -ENOENT && !may_start)
		return explain(error, "no daemon is running");
	if (error)
		return explain(error, "cannot use %s: %s", path,
		               error == -EPERM ? "that directory is not yours alone"
		                               : strerror(-error));
	channel->may_start = may_start;
	error = link_to(channel, path);
	while (may_start && nobody_there(error) && clock_now_ns() < give_up) {
		error = own_daemon_start(path, true);
		if (error)
			return explain(error, "cannot start %s: %s", own_daemon_program(),
			               error == -ECONNREFUSED ? "it failed" : strerror(-error));
		error = link_to(channel, path);
		if (nobody_there(error))
			sys_poll(NULL, 0, UPLINK_RETRY_MS);
	}
	return error;
}

/*
 * If the system's socket refuses, its daemon may be restarting, so wait for it. Falling back on the
 * user's own daemon would lose the system's settings, such as TLS.
 */
static int link_to_system(struct iwcm_channel *channel)
{
	const uint64_t give_up_ns = clock_after_ms(RESTART_PATIENCE_MS);
	int error;

	while ((error = link_to(channel, IWCM_SYSTEM_SOCKET)) == -ECONNREFUSED) {
		if (clock_now_ns() >= give_up_ns)
			return explain(error,
			               "no daemon answers at %s: start it, or remove that socket",
			               IWCM_SYSTEM_SOCKET);
		sys_poll(NULL, 0, UPLINK_RETRY_MS);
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

	const int error = link_to_system(channel);
	return error == -ENOENT ? link_to_own(channel, flags & IWCM_OPEN_START_DAEMON) : error;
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
	channel->wants_path_events = flags & IWCM_OPEN_PATH_EVENTS;
	STAILQ_INIT(&channel->held);
	lock_take(&channel->lock);

	int error = uplink_init(&channel->link);
	if (error)
		explain(error, "cannot make a channel: %s", strerror(-error));
	else
		error = find_daemon(channel, socket_path, flags);
	if (error)
		uplink_destroy(&channel->link);
	lock_release(&channel->lock);
	if (!error)
		return channel;
	free(channel);
	errno = -error;
	return NULL;
}

void iwcm_close(struct iwcm_channel *channel)
{
	if (!channel)
		return;
	uplink_destroy(&channel->link);
	events_free(channel);
	while (channel->ids)
		channel_free_id(channel, channel->ids);
	free(channel->leases);
	free(channel);
}

int iwcm_fd(const struct iwcm_channel *channel)
{
	return channel->link.poll_fd;
}
