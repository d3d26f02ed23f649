/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef COMMON_TRAFFIC_H
#define COMMON_TRAFFIC_H

#include <iwcm/records.h>

static inline void traffic_add(struct iwcm_traffic *total, const struct iwcm_traffic *more)
{
	total->bytes_sent += more->bytes_sent;
	total->bytes_received += more->bytes_received;
	total->dropped += more->dropped;
	total->requests += more->requests;
	total->receives += more->receives;
}

#endif
