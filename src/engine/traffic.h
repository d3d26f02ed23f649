/* SPDX-License-Identifier: BSD-2-Clause */
/* What the process's QPs have moved, on its way to the daemon's counters. */
#ifndef ENGINE_TRAFFIC_H
#define ENGINE_TRAFFIC_H

#include <iwcm/abi.h>

#include "engine/endpoint.h"

/* What one connection has moved since its last. */
struct traffic_item {
	struct traffic_item *next;
	iwcm_id handle;
	struct iwcm_abi_count count;
};

/* Set its callback. It is reported when there is something to take. */
extern struct report traffic_report;

/* With the engine's lock held: takes an endpoint's new counts. */
void traffic_collect(struct endpoint *endpoint);

/* The same, unless many items wait already, as they do for a daemon that is stopped. */
void traffic_collect_in_passing(struct endpoint *endpoint);

/* Calls deliver, unless that is NULL, for each item so far, and frees them. */
void traffic_drain(void (*deliver)(const struct traffic_item *item));

#endif
