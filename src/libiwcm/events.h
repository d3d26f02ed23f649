/* SPDX-License-Identifier: BSD-2-Clause */
/* Events that are held back in the channel, to be taken ahead of any from the daemon. */
#ifndef LIBIWCM_EVENTS_H
#define LIBIWCM_EVENTS_H

#include "libiwcm/channel.h"

/*
 * Holds all that a lost daemon had sent, except requests: nobody has seen those, and nobody could
 * answer them.
 */
void events_salvage(struct iwcm_channel *channel);

/* Moves the id on by an event of our own. Returns false, with nothing changed, without memory. */
bool events_raise(struct iwcm_channel *channel, struct client_id *id, enum iwcm_event_type type,
                  enum iwcm_state state, struct iwcm_cause cause);

void events_free(struct iwcm_channel *channel);

#endif
