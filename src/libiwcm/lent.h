/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sockets that owners have been given. We keep no copies, which would double a program's
 * descriptors and keep a socket open that it has closed. We remember each one's cookie instead, and
 * look for it among the process's descriptors on the rare day when it is needed.
 */
#ifndef LIBIWCM_LENT_H
#define LIBIWCM_LENT_H

#include "libiwcm/channel.h"

/* Brings every lent_fd up to date; -1 if the owner has closed the socket. */
void lent_locate(struct iwcm_channel *channel);

/* Does to the socket what the daemon would for that mode, if it is still where it was. */
void lent_close(const struct client_id *id, enum iwcm_close_mode mode);

#endif
