/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The events on their way to a client. Those that wait here, and the descriptors that go with any,
 * count as unread against its user: the kernel lets the daemon have only so many in flight.
 */
#ifndef IWCMD_CLIENTS_OUTBOX_H
#define IWCMD_CLIENTS_OUTBOX_H

#include "common/packet.h"
#include "iwcmd/clients/user.h"

struct outbox {
	int fd; /* -1 until HELLO */
	struct event *writable;
	struct task flushing;
	STAILQ_HEAD(, queued_event) queue;
	size_t queue_len;
	uint32_t in_flight; /* descriptors: at least as many as the client has yet to read */
	uint32_t missed_notes;
	bool broken; /* the link is ending, so events are dropped */
};

struct link;

/* Makes the event socket. Returns the client's end, for the caller to close, or -errno. */
int outbox_open(struct link *link);
void outbox_close(struct link *link);

/* Sends an event, or queues it until the client has room. */
void outbox_send(struct link *link, const struct iwcm_abi_event *event);

/* The same with copies of a socket and, unless that is -1, of its memory. */
void outbox_hand_off(struct link *link, const struct iwcm_abi_event *event,
                     const int fds[PACKET_MAX_FDS]);

/* The same for a monitor. One that does not keep up loses notes, and is told how many. */
void outbox_send_note(struct link *link, const struct iwcm_abi_event *event);

/* The same for a command that made no id. A client that piles these up loses its link. */
void outbox_send_refusal(struct link *link, const struct iwcm_abi_event *event);

/* Throws away the oldest event that waits. Returns false if there is none. */
bool outbox_drop_one(struct link *link);

/* Asks the kernel how many descriptors are still on their way. Returns whether any may be. */
bool outbox_has_in_flight(struct link *link);

/* Whether any event waits in the queue. */
bool outbox_is_backed_up(const struct link *link);

/* Whether so many events wait that the link's listeners should take no more peers. */
bool outbox_is_congested(const struct link *link);

/* Whether the user has reached its limit of what is unread. */
bool outboxes_are_full(struct user *user);

#endif
