/* SPDX-License-Identifier: BSD-2-Clause */
/* An initiator's question to the port mapper of its peer's host. src/cm/mapping.c says when. */
#ifndef IWCMD_CONNECTIONS_LOOKUP_H
#define IWCMD_CONNECTIONS_LOOKUP_H

#include "iwcmd/connections/id.h"

/* Lets an INITED node ask, if the settings and its peer allow that. It takes over the UDP socket.
 */
void lookup_prepare(struct id *id, int fd);

/* Does its part of a step's actions, and lets go of the socket once the set-up is past it. */
void lookup_follow(struct id *id, const struct cm_actions *actions);

void lookup_end(struct id *id);

#endif
