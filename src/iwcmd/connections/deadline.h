/* SPDX-License-Identifier: BSD-2-Clause */
/* An id's timer. It follows the node's deadline, or ends a listener's pause. */
#ifndef IWCMD_CONNECTIONS_DEADLINE_H
#define IWCMD_CONNECTIONS_DEADLINE_H

#include "iwcmd/connections/id.h"

/* Makes id->timer, which the caller frees. Returns false if memory ran out. */
bool deadline_open(struct id *id);

/* Sets the timer to the node's deadline, if that has changed. */
void deadline_follow(struct id *id);

/* Stops watching a listener for a moment, while there is no room for more peers. */
void deadline_pause_listener(struct id *listener);

#endif
