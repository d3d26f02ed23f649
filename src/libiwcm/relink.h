/* SPDX-License-Identifier: BSD-2-Clause */
/* Getting a lost link back, always at the same socket, and handing the new daemon what we have. */
#ifndef LIBIWCM_RELINK_H
#define LIBIWCM_RELINK_H

#include "libiwcm/channel.h"

/* Polls the sockets and dials again, every 100 ms. It does not wait for the daemon's answer. */
void relink_when_due(struct iwcm_channel *channel);

/* Tries at once, and waits for a daemon that is starting. The link's state tells how it went. */
void relink_now(struct iwcm_channel *channel);

#endif
