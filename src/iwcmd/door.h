/* SPDX-License-Identifier: BSD-2-Clause */
/* New clients at the daemon's socket: each gets a link, or is told that its user has too many. */
#ifndef IWCMD_DOOR_H
#define IWCMD_DOOR_H

#include <event2/event.h>

/* The callback for the daemon's socket_fd. */
void door_on_client(evutil_socket_t socket_fd, short what, void *context);

#endif
