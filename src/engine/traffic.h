/* SPDX-License-Identifier: BSD-2-Clause */
/* What the process's QPs have moved, on its way to the daemon's counters. */
#ifndef ENGINE_TRAFFIC_H
#define ENGINE_TRAFFIC_H

#include "engine/endpoint.h"

/* Set its callback. It is reported when there is something to take. */
extern struct report traffic_report;

/* With the engine's lock held: adds an endpoint's counts, and clears them. */
void traffic_collect(struct endpoint *endpoint);

/* Returns the counts so far, and clears them. */
struct iwcm_traffic traffic_take(void);

#endif
