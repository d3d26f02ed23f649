/* SPDX-License-Identifier: BSD-2-Clause */
/* The one call that only the device makes. libiwcm does not export it. */
#ifndef LIBIWCM_TRAFFIC_H
#define LIBIWCM_TRAFFIC_H

#include <iwcm/inspect.h>

/* Adds to the daemon's counters. It waits for nothing, and without a daemon the counts are lost. */
void traffic_count(struct iwcm_channel *channel, const struct iwcm_traffic *traffic);

#endif
