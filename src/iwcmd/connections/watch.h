/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes inputs for the nodes out of what happens on their sockets. */
#ifndef IWCMD_CONNECTIONS_WATCH_H
#define IWCMD_CONNECTIONS_WATCH_H

#include "iwcmd/connections/id.h"

/* The callback for connections->epoll_fd. */
void watch_on_ready(evutil_socket_t fd, short what, void *connections);

/* The work of user->relaying: runs the first relay of each of its queues. */
task_work watch_run_relays;

/* Brings the node up to date with its socket's close. The id may be gone afterwards. */
void watch_refresh(struct id *id);

#endif
