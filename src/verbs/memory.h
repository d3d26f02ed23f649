/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. */
#ifndef VERBS_MEMORY_H
#define VERBS_MEMORY_H

#include "verbs/domain.h"

/*
 * Sets the operations for windows, parent and thread domains, and the clock of timestamps. Call it
 * once the others are set.
 */
void memory_equip_context(struct verbs_context *context);

#endif
