/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of all the process's memory regions. Engines look them up with no lock. */
#ifndef ENGINE_KEYS_H
#define ENGINE_KEYS_H

#include "common/lock.h"
#include "core/region.h"

extern struct region_table all_regions;
extern struct lock keys_lock; /* for changing them */

#endif
