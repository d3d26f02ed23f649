/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl connect --probe has found out about a responder. */
#ifndef IWCMCTL_PROBE_H
#define IWCMCTL_PROBE_H

#include "iwcmctl/iwcmctl.h"

/* One connection each, in this order. */
enum trial_kind {
	TRIAL_READ_RTR,
	TRIAL_WRITE_RTR,
	TRIAL_SEND_RTR,
	TRIAL_NO_RTR,
	TRIAL_REVISION_1,
	TRIAL_NO_CRC,
	TRIAL_MARKERS,
	TRIAL_COUNT,
};

enum finding {
	FINDING_UNKNOWN, /* the listener had gone, or a program rejected us for its own reasons */
	FINDING_YES,
	FINDING_NO,
};

struct probe {
	struct iwcm_event
		first; /* how the first connection that was made began, or else the first */
	unsigned int connections;
	enum finding findings[TRIAL_COUNT];
	struct iwcm_cause failures[TRIAL_COUNT];
	enum finding revision_2;
	/* The [mpa] settings that suit it. revision is 0 if no connection was made. */
	uint8_t revision;
	enum iwcm_rtr rtr;
	bool crc;
};

/* Returns false if there is nobody to probe; probe->first then says why. */
bool probe_run(struct iwcm_channel *channel, const struct options *options,
               const union iwcm_addr *address, struct probe *probe);

#endif
