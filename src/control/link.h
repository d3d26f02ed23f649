/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one link to the daemon. Its events go to their ids' users on the progress thread.
 * Everything here needs link_lock, which also guards the rdma_cm ids and the QP numbers.
 */
#ifndef CONTROL_LINK_H
#define CONTROL_LINK_H

#include <iwcm/iwcm.h>
#include <sys/queue.h>

#include "common/lock.h"

/* What has an id in the daemon. */
struct link_user {
	void (*on_event)(struct link_user *user, const struct iwcm_event *event);
	void (*on_link_lost)(struct link_user *user); /* may be NULL; the handle is already 0 */
	iwcm_id handle; /* 0 until it needs the daemon, and again in a forked child */
	LIST_ENTRY(link_user) siblings;
};

extern struct lock link_lock;

/*
 * Connects to the daemon ahead of need, while its socket is still within reach, but starts no
 * thread. It takes link_lock itself. After a failure, link_open() tries again.
 */
void link_prepare(void);

/* Links if need be. Returns 0 or a negative errno. */
int link_open(void);

/* Good after link_open(), and whenever some user has a handle. */
struct iwcm_channel *link_channel(void);

/* Changes with each new link, as in a forked child. A link outlasts a restart of the daemon. */
unsigned int link_generation(void);

/* Gives the user a new id unless it has one. Returns 0 or a negative errno. */
int link_add(struct link_user *user);

/* The same for the id of a CONNECT_REQUEST. */
void link_adopt(struct link_user *user, iwcm_id handle);

/* Destroys the user's id, if it has one. */
void link_remove(struct link_user *user);

#endif
