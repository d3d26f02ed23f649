/* SPDX-License-Identifier: BSD-2-Clause */
/* Events that are held back in the channel, to be taken ahead of any from the daemon. */
#ifndef LIBIWCM_EVENTS_H
#define LIBIWCM_EVENTS_H

#include "libiwcm/channel.h"

/*
 * Reads and holds the events that a lost daemon had sent. Connect requests are dropped, since their
 * sockets went with it.
 */
void events_drain(struct iwcm_channel *channel);

/* Raises an event in the daemon's place. Returns false, with nothing changed, if out of memory. */
bool events_raise(struct iwcm_channel *channel, struct client_id *id, enum iwcm_event_type type,
                  enum iwcm_state state, struct iwcm_cause cause);

void events_free(struct iwcm_channel *channel);

#endif
