/* SPDX-License-Identifier: BSD-2-Clause */
/* The file in which the devices under run --check leave their errors, one a line. */
#ifndef IWCMCTL_TALLY_H
#define IWCMCTL_TALLY_H

#include <stddef.h>

/* One mistake at one place. Both texts are printable ASCII. */
struct tallied {
	char *mistake;
	char *place;
	size_t count; /* of processes */
};

struct error_tally {
	size_t errors;
	struct tallied *findings;
	size_t finding_count;
};

/* Makes it, and names it in IWCM_CHECK. Exits on failure. */
void tally_open(void);

/* What has come so far; nothing if it was not opened. */
const struct error_tally *tally_read(void);

void tally_remove(void);

#endif
