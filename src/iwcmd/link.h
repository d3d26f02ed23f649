/* SPDX-License-Identifier: BSD-2-Clause */
/* A client's link: who it is, and what it holds. */
#ifndef IWCMD_LINK_H
#define IWCMD_LINK_H

#include "iwcmd/outbox.h"
#include "iwcmd/stray.h"

struct owner {
	pid_t pid;
	uid_t uid;
	char comm[IWCM_COMM_LEN];
};

struct link {
	struct daemon *daemon;
	LIST_ENTRY(link) siblings;
	struct user *user;
	LIST_ENTRY(link) of_user;
	uint64_t number;
	struct owner owner;
	int comm_fd;      /* kept open, since every connect and accept reads it; or -1 */
	uint32_t version; /* 0 until HELLO */

	struct id *ids; /* by handle */
	uint64_t child_count;
	SLIST_HEAD(, lease) leases;

	int command_fd;
	struct event *readable;
	struct event *pause;
	struct chore serving;
	struct stray stray; /* no command is read until it is gone */
	bool ending;        /* nor ever again, after this */

	struct outbox outbox;

	bool is_monitor;
	LIST_ENTRY(link) monitors;
};

/*
 * Returns 0, and takes over fd; or a negative errno: -EDQUOT if the user has too many. on_due is
 * called with the link when it is readable, and after link_pause().
 */
int link_open(struct daemon *daemon, int fd, event_callback_fn on_due);

/* Stops watching for commands. on_due is called in a moment, and may call link_resume(). */
void link_pause(struct link *link);
void link_resume(struct link *link);

/*
 * Shows the client the end of a link that has no ids left. Returns false while descriptors that we
 * sent are unread: only the client can release those, so the link must go on counting against it.
 * It does so too while packets that we have not read are thrown away.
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
