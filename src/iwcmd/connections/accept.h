/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes a listener's peers from the kernel, within the limits on half-open connections. */
#ifndef IWCMD_CONNECTIONS_ACCEPT_H
#define IWCMD_CONNECTIONS_ACCEPT_H

#include "iwcmd/connections/id.h"

/* Accepts a few peers. Returns true if there may be more, which no event will announce. */
bool accept_children(struct id *listener);

/*
 * Call before making an id with this socket. If the user has no id or no descriptor to spare, its
 * oldest half-open peer is evicted. Returns the socket, whose number may have changed.
 */
int accept_make_room(struct user *user, int fd);

/* Stops counting the id as half-open, if it was. */
void accept_end_half_open(struct id *id);

/* Gives the other end of an active id's socket pair to its listener, or returns false. */
bool accept_pair(struct id *dialler);

#endif
