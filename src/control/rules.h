/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the device's copy of its user's faults up to date, and every QP tapped while there is one.
 */
#ifndef CONTROL_RULES_H
#define CONTROL_RULES_H

#include <iwcm/iwcm.h>
#include <stdbool.h>

/* Asks on a link of its own, which it closes again. It starts no daemon, and needs no lock. */
bool rules_are_waiting(void);

/* This needs the link's lock. */
void rules_refresh(struct iwcm_channel *channel);

#endif
