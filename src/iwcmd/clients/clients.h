/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the daemon keeps for all its clients. A client's connection to the daemon is a link, and
 * each link belongs to a user. Nothing in this folder looks inside an id.
 */
#ifndef IWCMD_CLIENTS_CLIENTS_H
#define IWCMD_CLIENTS_CLIENTS_H

#include <event2/event.h>
#include <sys/queue.h>

#include "iwcmd/settings/settings.h"

struct clients {
	const struct config *config;
	struct event_base *base;
	/* Called when a link or an id has gone, and so the daemon may have become idle. */
	void (*on_release)(struct clients *clients);
	uid_t daemon_uid;
	uint32_t descriptor_limit;

	struct user *users; /* by uid */
	LIST_HEAD(, link) links;
	LIST_HEAD(, link) monitors;
	uint32_t held[QUOTA_COUNT]; /* by all users, through user_take() */
	uint64_t last_link_number;

	struct lease *leases; /* by their first QP number */
	uint64_t next_lease;  /* where the search for a free block starts */

	uint64_t refusals[IWCM_REASON_SLOTS]; /* that made no id, by reason */
};

void clients_init(struct clients *clients, const struct config *config, struct event_base *base,
                  void (*on_release)(struct clients *clients));

/* Frees every link and user. No id may be left. */
void clients_free(struct clients *clients);

#endif
