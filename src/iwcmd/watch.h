/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns what happens on the TCP sockets into inputs for their nodes. */
#ifndef IWCMD_WATCH_H
#define IWCMD_WATCH_H

#include "iwcmd/id.h"

/* The callback for the daemon's watch_fd. */
void watch_on_ready(evutil_socket_t fd, short what, void *daemon);

/* A user's chore of relaying. */
chore_work watch_run_relays;

/*
 * Before a new id with this socket: if the user has no id or no descriptor to spare, its oldest
 * half-open peer gives way. Returns the socket, whose number may have changed.
 */
int watch_make_room(struct user *user, int fd);

/* Brings the node up to date with its socket's close. The id may be gone afterwards. */
void watch_refresh(struct id *id);

#endif
