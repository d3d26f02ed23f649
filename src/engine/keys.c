/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/keys.h"

#include <errno.h>
#include <sys/random.h>

#include "engine/engine.h"
#include "engine/grants.h"

/* A key is only ever used under an engine's lock. */
struct region_table all_regions = { .quiesce = engines_quiesce, .revoke = grants_revoke_key };
struct lock keys_lock = LOCK_INITIALIZER;

static bool needs_another_draw(int error)
{
	return error == EEXIST || error == EINTR;
}

int keys_add_region(const struct region_spec *spec, uint32_t *key)
{
	int error;

	lock_take(&keys_lock);
	do {
		error = getrandom(key, sizeof(*key), 0) < 0 ? errno
		                                            : region_add(&all_regions, *key, spec);
	} while (needs_another_draw(error));
	lock_release(&keys_lock);
	return error;
}

int keys_add_window(const void *pd, enum ibv_mw_type type, uint32_t *key)
{
	int error;

	lock_take(&keys_lock);
	do {
		error = getrandom(key, sizeof(*key), 0) < 0
		                ? errno
		                : window_add(&all_regions, *key, pd, type);
	} while (needs_another_draw(error));
	lock_release(&keys_lock);
	return error;
}
