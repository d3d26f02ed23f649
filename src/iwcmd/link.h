/* SPDX-License-Identifier: BSD-2-Clause */
/* A client's link: who it is, and the events on their way to it. */
#ifndef IWCMD_LINK_H
#define IWCMD_LINK_H

#include "common/packet.h"
#include "iwcmd/daemon.h"

struct owner {
	pid_t pid;
	uid_t uid;
	char comm[IWCM_COMM_LEN];
};

struct link {
	struct daemon *daemon;
	LIST_ENTRY(link) siblings;
	uint64_t number;
	struct owner owner;
	int comm_fd;      /* kept open, since every connect and accept reads it; or -1 */
	uint32_t version; /* 0 until HELLO */

	struct id *ids; /* by handle */
	uint64_t child_count;
	SLIST_HEAD(, lease) leases;

	int command_fd;
	struct event *readable;

	int event_fd;
	struct event *writable;
	STAILQ_HEAD(, queued_event) queue;
	size_t queue_len;

	bool is_monitor;
	LIST_ENTRY(link) monitors;
	uint32_t missed_notes;
};

/* Takes over fd, and closes it on failure. on_readable is called with the link. */
void link_open(struct daemon *daemon, int fd, event_callback_fn on_readable);

/* The link must have no ids left. */
void link_free(struct link *link);

/* Makes the event socket. Returns the client's end, which the caller closes, or a negative errno.
 */
int link_open_events(struct link *link);

/* Sends an event, or queues it until the client has room. */
void link_send_event(struct link *link, const struct iwcm_abi_event *event);

/* The same with copies of a socket and, unless that is -1, of its memory. */
void link_hand_off(struct link *link, const struct iwcm_abi_event *event,
                   const int fds[PACKET_MAX_FDS]);

/* The same for a monitor. One that does not keep up loses notes, and is told how many. */
void link_send_note(struct link *link, const struct iwcm_abi_event *event);

/* The client's identity, with its command's name as it is now. */
const struct owner *link_owner(struct link *link);

bool link_is_backed_up(const struct link *link);

/* Whether the client may see what this user owns. */
bool link_may_see(const struct link *link, uid_t uid);

#endif
