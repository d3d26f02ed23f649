/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * While no daemon is there. Handshakes and relayed connections have gone with it. For the rest we
 * stand in, as far as it takes for a program to close a connection, and to hear of its peer's
 * close.
 */
#ifndef LIBIWCM_OUTAGE_H
#define LIBIWCM_OUTAGE_H

#include "libiwcm/channel.h"

/* Call when the link is found lost. */
void outage_begin(struct iwcm_channel *channel);

/* Raises every event that is due. Returns false if memory ran out, and some must wait. */
bool outage_survey(struct iwcm_channel *channel);

/* Carries out id->close. */
void outage_close(struct iwcm_channel *channel, struct client_id *id);

/* Ends an id that cannot go on, with this errno. Returns false if memory ran out. */
bool outage_give_up(struct iwcm_channel *channel, struct client_id *id, int error);

/* Whether the channel has anything to hand to the next daemon. */
bool outage_has_stakes(const struct iwcm_channel *channel);

/* When iwcm_get_event() is due though the daemon sends nothing; or NEVER. */
uint64_t outage_deadline(const struct iwcm_channel *channel);

#endif
