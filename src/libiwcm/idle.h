/* SPDX-License-Identifier: BSD-2-Clause */
/* Ids that are only bound or resolved. The daemon has no part in those, but lists them. */
#ifndef LIBIWCM_IDLE_H
#define LIBIWCM_IDLE_H

#include <iwcm/iwcm.h>

struct client_id;

/* Tells the daemon, if there is one, of the id's addresses. It needs the channel's lock. */
void idle_list(struct iwcm_channel *channel, struct client_id *id);

/* For the device, whose ids are resolved without the library. It takes the lock. */
void idle_note_route(struct iwcm_channel *channel, iwcm_id id, const union iwcm_addr *local,
                     const union iwcm_addr *remote);

#endif
