/* SPDX-License-Identifier: BSD-2-Clause */
/* A link, which is one client's connection to the daemon: who the client is, and what it holds. */
#ifndef IWCMD_CLIENTS_LINK_H
#define IWCMD_CLIENTS_LINK_H

#include "iwcmd/clients/outbox.h"
#include "iwcmd/os/closer.h"

struct owner {
	pid_t pid;
	uid_t uid;
	char comm[IWCM_COMM_LEN];
};

enum link_state {
	LINK_SERVING,
	LINK_ENDING, /* no more commands are read, and what it holds is being released */
};

struct link {
	struct clients *clients;
	LIST_ENTRY(link) siblings;
	struct user *user;
	LIST_ENTRY(link) of_user;
	uint64_t number;
	struct owner owner;
	int comm_fd;         /* kept open, since every connect and accept reads it; or -1 */
	uint32_t version;    /* of the ABI; 0 until HELLO */
	bool knows_features; /* its HELLO has asked for them */
	enum link_state state;
	void *context; /* for on_due */

	struct id *ids;       /* by handle */
	uint64_t child_count; /* of the incoming connections so far, which get the odd handles */
	SLIST_HEAD(, lease) leases;

	int command_fd;
	struct event *readable;
	struct event *pause;
	struct task serving;
	struct closer closer; /* of unwanted descriptors; no command is read until it is done */

	struct outbox outbox;

	bool is_device;
	bool is_monitor;
	LIST_ENTRY(link) monitors;
};

/*
 * Returns 0, and takes over fd; or a negative errno: -EDQUOT if the user has too many. on_due is
 * called with the link when it is readable, and after link_pause().
 */
int link_open(struct clients *clients, int fd, event_callback_fn on_due, void *context);

/* Stops watching for commands. on_due is called in a moment, and may call link_resume(). */
void link_pause(struct link *link);
void link_resume(struct link *link);

/*
 * Shuts down a link that has no ids left, and returns whether it can be freed. It cannot while
 * descriptors that we sent are unread: only the client can release those, so they must go on
 * counting against its user. Nor can it while the closer is disposing of packets that we have not
 * read.
 */
bool link_hang_up(struct link *link);

/* The link must have no ids left. */
void link_free(struct link *link);

/* Returns 0, or -EDQUOT if the user has too many. */
int link_start_monitoring(struct link *link);

/* The client's identity, with its command's name as it is now. */
const struct owner *link_owner(struct link *link);

/* Whether the client may see what every user owns, and what this one does. */
bool link_sees_all(const struct link *link);
bool link_may_see(const struct link *link, uid_t uid);

#endif
