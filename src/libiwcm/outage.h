/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An outage is the time while there is no daemon. Handshakes and TLS connections end with it. For
 * other connections the library stands in: it closes them when asked, and reports a peer's close.
 */
#ifndef LIBIWCM_OUTAGE_H
#define LIBIWCM_OUTAGE_H

#include "libiwcm/channel.h"

/* Call when the link is found lost. */
void outage_begin(struct iwcm_channel *channel);

/* Raises every event that is due. Returns false if memory ran out, and some must wait. */
bool outage_raise_events(struct iwcm_channel *channel);

/* Carries out id->close. */
void outage_close(struct iwcm_channel *channel, struct client_id *id);

/* Ends an id that cannot go on, with this errno. Returns false if memory ran out. */
bool outage_give_up(struct iwcm_channel *channel, struct client_id *id, int error);

/* Whether the channel has a lease or a live id to hand to the next daemon. */
bool outage_has_state_to_restore(const struct iwcm_channel *channel);

/* When iwcm_get_event() has work even if the daemon sends nothing; or NEVER. */
uint64_t outage_deadline(const struct iwcm_channel *channel);

#endif
