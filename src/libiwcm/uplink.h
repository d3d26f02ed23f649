/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The two sockets to the daemon, and the one descriptor that stands for them while they come and
 * go. These functions return 0 or a negative errno.
 */
#ifndef LIBIWCM_UPLINK_H
#define LIBIWCM_UPLINK_H

#include <errno.h>
#include <iwcm/abi.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/un.h>

#define UPLINK_PATIENCE_MS 5000 /* with a daemon that is starting */
#define UPLINK_RETRY_MS 10

enum uplink_state {
	UPLINK_DOWN,
	UPLINK_GREETING, /* under socket activation this lasts until the daemon has started */
	UPLINK_UP,
};

struct uplink {
	enum uplink_state state;
	struct sockaddr_un address;
	int command_fd;
	int event_fd;
	int poll_fd;  /* an epoll descriptor: the event socket or the greeting, and the alarm */
	int alarm_fd; /* a timerfd */
	uint64_t alarm_ns;
	uid_t daemon_uid; /* of the first daemon that answered; UPLINK_NOBODY before that */
	uint64_t netns;
	struct iwcm_abi_versions offered;
	uint32_t version;
	uint16_t features; /* enum iwcm_abi_header_flags, from the latest daemon */
};

#define UPLINK_NOBODY ((uid_t)-1)

struct command {
	enum iwcm_abi_op op;
	uint64_t handle;
	const void *body;
	size_t body_len;
	const int *fds; /* NULL if none go along; else two, of which the second may be -1 */
};

struct reply {
	void *body;
	size_t room;
	size_t len;
	int fd;
	uint16_t flags;
};

/* Call uplink_destroy() even if this fails. That only closes, so it is safe in a forked child. */
int uplink_init(struct uplink *link);
void uplink_destroy(struct uplink *link);

/* Sets the socket to dial. The path is made absolute if that fits, to outlast a chdir(). */
int uplink_aim(struct uplink *link, const char *path);

/* Connects and says HELLO, without waiting. -EPERM if another user has taken the socket over. */
int uplink_dial(struct uplink *link);

/* Takes the answer to HELLO. After -ETIMEDOUT, call it again; other errors drop the link. */
int uplink_await_greeting(struct uplink *link, uint64_t deadline_ns);

void uplink_drop(struct uplink *link);

/* All three give -ENOTCONN if the daemon is gone. The last does both, unless reply is NULL. */
int uplink_send(const struct uplink *link, const struct command *command, bool wants_reply);
int uplink_await_reply(const struct uplink *link, struct reply *reply);
int uplink_call(const struct uplink *link, const struct command *command, struct reply *reply);

/* Has poll_fd be readable from that time on. */
void uplink_set_alarm(struct uplink *link, uint64_t at_ns);

static inline bool nobody_there(int error)
{
	return error == -ENOENT || error == -ECONNREFUSED;
}

#endif
