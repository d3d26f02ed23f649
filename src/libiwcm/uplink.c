/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/uplink.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/descriptor.h"
#include "common/packet.h"
#include "common/syscalls.h"

static int watch(const struct uplink *link, int op, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return sys_epoll_ctl(link->poll_fd, op, fd, &event) == 0 ? 0 : -errno;
}

static void close_if_open(int *fd)
{
	if (*fd >= 0)
		descriptor_close(*fd);
	*fd = -1;
}

int uplink_init(struct uplink *link)
{
	*link = (struct uplink){ .command_fd = -1,
		                 .event_fd = -1,
		                 .alarm_fd = -1,
		                 .alarm_ns = NEVER,
		                 .daemon_uid = UPLINK_NOBODY,
		                 .poll_fd = descriptor_keep(sys_epoll_create1(EPOLL_CLOEXEC)) };
	if (link->poll_fd < 0)
		return -errno;
	link->alarm_fd = descriptor_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
	return link->alarm_fd < 0 ? -errno : watch(link, EPOLL_CTL_ADD, link->alarm_fd);
}

void uplink_destroy(struct uplink *link)
{
	close_if_open(&link->command_fd);
	close_if_open(&link->event_fd);
	close_if_open(&link->alarm_fd);
	close_if_open(&link->poll_fd);
}

void uplink_drop(struct uplink *link)
{
	/* close() would leave them in the epoll set while a forked child has copies. */
	watch(link, EPOLL_CTL_DEL, link->command_fd);
	watch(link, EPOLL_CTL_DEL, link->event_fd);
	close_if_open(&link->command_fd);
	close_if_open(&link->event_fd);
	link->state = UPLINK_DOWN;
}

void uplink_set_alarm(struct uplink *link, uint64_t at_ns)
{
	struct itimerspec alarm = { 0 };

	if (at_ns == link->alarm_ns)
		return;
	link->alarm_ns = at_ns;
	if (at_ns != NEVER) {
		at_ns = MAX(at_ns, 1); /* 0 would turn it off */
		alarm.it_value =
			(struct timespec){ (time_t)(at_ns / NS_PER_S), (long)(at_ns % NS_PER_S) };
	}
	timerfd_settime(link->alarm_fd, TFD_TIMER_ABSTIME, &alarm, NULL);
}

static int link_error(ssize_t error)
{
	return error == 0 || error == -EPIPE || error == -ECONNRESET ? -ENOTCONN : (int)error;
}

int uplink_send(const struct uplink *link, const struct command *command, bool wants_reply)
{
	static const int no_fds[PACKET_MAX_FDS] = { -1, -1 };
	struct iwcm_abi_header header = {
		.op = (uint16_t)command->op,
		.flags = (wants_reply ? IWCM_ABI_WANT_REPLY : 0) |
		         (command->op == IWCM_ABI_HELLO ? IWCM_ABI_WANT_FEATURES : 0),
		.handle = command->handle,
	};
	const struct iovec parts[] = { { &header, sizeof(header) },
		                       { (void *)command->body, command->body_len } };
	const int error = packet_send_fds(link->command_fd, parts, ARRAY_LEN(parts),
	                                  command->fds ? command->fds : no_fds, 0);

	return error ? link_error(error) : 0;
}

int uplink_await_reply(const struct uplink *link, struct reply *reply)
{
	struct iwcm_abi_header header;
	const struct iovec parts[] = { { &header, sizeof(header) }, { reply->body, reply->room } };
	ssize_t len = packet_receive(link->command_fd, parts, ARRAY_LEN(parts), &reply->fd, 0);

	/* A daemon that closed with a command unread gives this first, and then its reply. */
	if (len == -ECONNRESET)
		len = packet_receive(link->command_fd, parts, ARRAY_LEN(parts), &reply->fd, 0);
	if (len <= 0)
		return link_error(len);
	if ((size_t)len < sizeof(header))
		return -EPROTO;
	reply->len = MIN((size_t)len - sizeof(header), reply->room);
	reply->flags = header.flags;
	return header.status;
}

int uplink_call(const struct uplink *link, const struct command *command, struct reply *reply)
{
	const int error = uplink_send(link, command, reply);

	return error || !reply ? error : uplink_await_reply(link, reply);
}

int uplink_aim(struct uplink *link, const char *path)
{
	char directory[sizeof(link->address.sun_path)];
	char absolute[PATH_MAX];

	if (*path && *path != '/' && getcwd(directory, sizeof(directory))) {
		snprintf(absolute, sizeof(absolute), "%s/%s", directory, path);
		if (packet_address(&link->address, absolute) == 0)
			return 0;
	}
	return packet_address(&link->address, path);
}

/* A new daemon gets our connections, so it must not be a stranger who has bound the free path. */
static int check_daemon(const struct uplink *link, uid_t *uid)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (sys_getsockopt(link->command_fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) != 0)
		return -errno;
	*uid = link->daemon_uid == UPLINK_NOBODY ? peer.uid : link->daemon_uid;
	return peer.uid == *uid || peer.uid == 0 || peer.uid == geteuid() ? 0 : -EPERM;
}

static int say_hello(struct uplink *link)
{
	static const struct iwcm_abi_versions ours = { IWCM_ABI_MIN_VERSION, IWCM_ABI_MAX_VERSION };
	static const struct command hello = { IWCM_ABI_HELLO, 0, &ours, sizeof(ours), NULL };
	const struct sockaddr *const address = (const struct sockaddr *)&link->address;

	if (sys_connect(link->command_fd, address, sizeof(link->address)) != 0 ||
	    sys_fcntl(link->command_fd, F_SETFL, 0) != 0)
		return -errno;

	int error = check_daemon(link, &link->daemon_uid);
	if (!error)
		error = uplink_send(link, &hello, true);
	/* A daemon that refuses us answers and closes without reading HELLO. */
	if (error && error != -ENOTCONN)
		return error;
	return watch(link, EPOLL_CTL_ADD, link->command_fd);
}

/* A daemon that closes without answering counts as one that refused the connect. */
static int end_greeting(struct uplink *link, int error, enum uplink_state next)
{
	link->state = next;
	if (error)
		uplink_drop(link);
	return error == -ENOTCONN ? -ECONNREFUSED : error;
}

int uplink_dial(struct uplink *link)
{
	link->command_fd = descriptor_keep(
		sys_socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	return end_greeting(link, link->command_fd < 0 ? -errno : say_hello(link), UPLINK_GREETING);
}

static int take_greeting(struct uplink *link)
{
	struct reply reply = { .body = &link->offered, .room = sizeof(link->offered) };
	const int error = uplink_await_reply(link, &reply);

	link->event_fd = descriptor_keep(reply.fd);
	if (error || reply.fd < 0)
		return error ? error : -EMFILE;
	link->version = MIN(link->offered.max, (uint32_t)IWCM_ABI_MAX_VERSION);
	link->features = reply.flags;
	link->netns = socket_netns(link->command_fd);
	watch(link, EPOLL_CTL_DEL, link->command_fd);
	return watch(link, EPOLL_CTL_ADD, link->event_fd);
}

int uplink_await_greeting(struct uplink *link, uint64_t deadline_ns)
{
	struct pollfd answer = { .fd = link->command_fd, .events = POLLIN };

	while (sys_poll(&answer, 1, clock_ms_until(deadline_ns)) <= 0) {
		if (clock_now_ns() >= deadline_ns)
			return -ETIMEDOUT;
	}
	return end_greeting(link, take_greeting(link), UPLINK_UP);
}
