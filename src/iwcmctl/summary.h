/* SPDX-License-Identifier: BSD-2-Clause */
/* What has failed on a daemon, and why. */
#ifndef IWCMCTL_SUMMARY_H
#define IWCMCTL_SUMMARY_H

#include "iwcmctl/iwcmctl.h"

/* Ids that have failed in the same way, in the same program and at the same listener's address. */
struct failure_group {
	struct iwcm_id_info first;
	size_t count;
};

struct summary {
	uint64_t established; /* ends of connections, as all counts here are */
	size_t failed;
	bool is_complete; /* the daemon has forgotten no closed id */
	struct failure_group *groups;
	size_t group_count;
	struct iwcm_fault unmet[IWCM_MAX_FAULTS]; /* that no connect has met */
	size_t unmet_count;
};

/* Call it once the daemon's other clients have gone. It only warns if there is no daemon. */
void summary_print(const struct options *options);

#endif
