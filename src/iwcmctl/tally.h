/* SPDX-License-Identifier: BSD-2-Clause */
/* The file in which the devices under run --check leave their errors, one a line. */
#ifndef IWCMCTL_TALLY_H
#define IWCMCTL_TALLY_H

#include <stddef.h>

/* Makes it, and names it in IWCM_CHECK. Exits on failure. */
void tally_open(void);

/* How many there are so far. */
size_t tally_count(void);

void tally_remove(void);

#endif
