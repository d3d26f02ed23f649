/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/keys.h"

#include "engine/engine.h"

/* A key is only ever used under an engine's lock. */
struct region_table all_regions = { .quiesce = engines_quiesce };
struct lock keys_lock = LOCK_INITIALIZER;
