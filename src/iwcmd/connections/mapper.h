/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Our port mapper. A host that runs iwpmd asks before each connect, and waits ten seconds if nobody
 * answers. We map nothing, so every request is accepted as it is, also for another daemon's
 * listener. One user's listeners in one network namespace share a mapper, which holds the UDP port
 * for as long as they last, or keeps trying to.
 */
#ifndef IWCMD_CONNECTIONS_MAPPER_H
#define IWCMD_CONNECTIONS_MAPPER_H

#include "iwcmd/connections/id.h"

/* Has a mapper answer for the listener, if the settings and its address allow. It takes over fd. */
void mapper_join(struct id *listener, int fd);

/* Does nothing for an id that has not joined. */
void mapper_leave(struct id *listener);

/* Gives up the UDP port everywhere. */
void mappers_stop(struct connections *connections);

enum iwcm_portmap mapper_status(const struct mapper *mapper);

#endif
