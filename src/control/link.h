/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one link to the daemon, and the control thread, which passes its events on to their
 * ids' users. Only code that holds the link's lock may wait for the daemon, and nothing that moves
 * data ever takes that lock. It also guards the rdma_cm ids and the QP numbers. Unless noted,
 * everything here needs it.
 */
#ifndef CONTROL_LINK_H
#define CONTROL_LINK_H

#include <iwcm/iwcm.h>
#include <stdbool.h>
#include <sys/queue.h>

/* What has an id in the daemon. */
struct link_user {
	void (*on_event)(struct link_user *user, const struct iwcm_event *event);
	void (*on_link_lost)(struct link_user *user); /* may be NULL; the handle is already 0 */
	iwcm_id handle; /* 0 until it needs the daemon, and again in a forked child */
	LIST_ENTRY(link_user) siblings;
};

/* Take and release the lock. Whoever releases it first delivers the engines' reports. */
void link_enter(void);
bool link_try_enter(void);
void link_leave(void);

/* Round fork(). They take and release the lock. */
void link_before_fork(void);
void link_after_fork(bool in_child);

/*
 * Connects to the daemon ahead of need, while its socket is still within reach, but starts no
 * thread. It takes the lock itself. After a failure, link_open() tries again.
 */
void link_prepare(void);

/* Links, and starts the control thread, if need be. Returns 0 or a negative errno. */
int link_open(void);

/*
 * The same if the user has faults for devices, which may be meant for calls that need no daemon. It
 * looks only the first time, and takes the lock itself.
 */
void link_open_for_faults(void);

/* Good after link_open(), and whenever some user has a handle. */
struct iwcm_channel *link_channel(void);

/* Changes with each new link, as in a forked child. A link outlasts a restart of the daemon. */
unsigned int link_generation(void);

/* Gives the user a new id unless it has one. Returns 0 or a negative errno. */
int link_add(struct link_user *user);

/* The same for the id of a CONNECT_REQUEST. */
void link_adopt(struct link_user *user, iwcm_id handle);

/* Moves an id to a user that has none. */
void link_pass_on(struct link_user *from, struct link_user *to);

/* Destroys the user's id, if it has one. */
void link_remove(struct link_user *user);

#endif
