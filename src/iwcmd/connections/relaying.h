/* SPDX-License-Identifier: BSD-2-Clause */
/* For ids whose connections use TLS: gives each a relay, and queues the relays that have work. */
#ifndef IWCMD_CONNECTIONS_RELAYING_H
#define IWCMD_CONNECTIONS_RELAYING_H

#include "iwcmd/connections/id.h"

/*
 * Dispatches TCP_CONNECTED or TCP_ACCEPTED, after giving the id a relay if the settings call for
 * one. If that fails, so does the id. It may be gone afterwards.
 */
void relaying_report_connected(struct id *id, enum cm_input_kind kind);

/* Frees the id's relay, if it has one. */
void relaying_stop(struct id *id);

/* Queues the id's relay to run, unless it is queued already. */
void relaying_schedule(struct id *id);

/* Takes the first id out of the queue. Returns NULL if there is none. */
struct id *relaying_next(struct user *user, enum relay_queue queue);

/* Hands a busy relay to a thread, if there is one to spare. */
void relaying_offer_shift(struct id *id);

/* Returns the id's relay, after taking it back from any thread. Call it before each use. */
struct relay *relaying_recall(struct id *id);

#endif
