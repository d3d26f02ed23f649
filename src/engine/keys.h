/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of all the process's regions and windows. Engines look them up with no lock. */
#ifndef ENGINE_KEYS_H
#define ENGINE_KEYS_H

#include "common/lock.h"
#include "core/window.h"

extern struct region_table all_regions;
extern struct lock keys_lock; /* for changing them */

/* Both take that lock, and choose a key whose 32 bits are all random. They return 0 or an errno. */
int keys_add_region(const struct region_spec *spec, uint32_t *key);
int keys_add_window(const void *pd, enum ibv_mw_type type, uint32_t *key);

#endif
