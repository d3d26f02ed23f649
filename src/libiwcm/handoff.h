/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sockets that have been handed off to their owners, which we need again if the daemon dies.
 * Keeping copies would double a program's descriptors, and hold open a socket that it has closed.
 * So we remember each one's cookie, and look for that among the process's descriptors.
 */
#ifndef LIBIWCM_HANDOFF_H
#define LIBIWCM_HANDOFF_H

#include "libiwcm/channel.h"

/* Brings every owner_fd up to date; -1 if the owner has closed the socket. */
void handoff_locate(struct iwcm_channel *channel);

/* Shuts down or resets the socket, as the daemon would, if it is still under owner_fd. */
void handoff_close(const struct client_id *id, enum iwcm_close_mode mode);

#endif
