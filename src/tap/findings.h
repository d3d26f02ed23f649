/* SPDX-License-Identifier: BSD-2-Clause */
/* How --check reports: each mistake once for each place in the program, unless it is suppressed. */
#ifndef TAP_FINDINGS_H
#define TAP_FINDINGS_H

#include "common/mistakes.h"
#include "tap/say.h"

/* Where the program makes a call. One lasts for ever. NULL stands for one that is not known. */
struct place;

/* Reads IWCM_CHECK and IWCM_SUPPRESS. */
void findings_open(void);

/* Notes the place that this thread is calling from. It may take the loader's lock, so hold none. */
void place_enter(const void *return_address);
struct place *place_of_call(void);

/* Any lock may be held. */
PRINTF_LIKE(4)
void find(enum mistake mistake, struct place *place, struct subject subject, const char *format,
          ...);

#endif
