/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/region.h"

#include <assert.h>
#include <errno.h>

#include "common/lines.h"

#define HOLDS_CLOSED UINT32_MAX /* it has none, and takes no more */

static _Atomic uint64_t newest_peer;

static struct region *make_region(uint32_t key, const struct region_spec *spec)
{
	struct region *const region = lines_zalloc(sizeof(*region));

	if (region) {
		region->name.key = key;
		region->spec = *spec;
	}
	return region;
}

int region_add(struct region_table *table, uint32_t key, const struct region_spec *spec)
{
	if (key_table_find(&table->windows, key >> KEY_TAG_BITS))
		return EEXIST;

	struct region *const region = make_region(key, spec);
	const int error =
		region ? key_table_add(&table->regions, &region->name, table->quiesce) : ENOMEM;
	if (error)
		free(region);
	return error;
}

static void take_back(const struct region_table *table, uint32_t key)
{
	if (table->revoke)
		table->revoke(key);
}

static bool close_to_windows(struct region *region)
{
	uint32_t none = 0;

	assert(region);
	return atomic_compare_exchange_strong(&region->holds, &none, HOLDS_CLOSED);
}

int region_replace(struct region_table *table, uint32_t key, const struct region_spec *spec)
{
	struct region *const old = region_find(table, key);
	struct region *const region = make_region(key, spec);

	if (!region)
		return ENOMEM;
	if (!close_to_windows(old)) {
		free(region);
		return EBUSY;
	}
	key_table_replace(&table->regions, &region->name, table->quiesce);
	take_back(table, key);
	free(old);
	return 0;
}

int region_remove(struct region_table *table, uint32_t key)
{
	struct region *const region = region_find(table, key);

	if (!close_to_windows(region))
		return EBUSY;
	key_table_remove(&table->regions, key, table->quiesce);
	take_back(table, key);
	free(region);
	return 0;
}

bool region_hold(struct region *region)
{
	uint32_t holds = region->holds;

	do {
		if (holds == HOLDS_CLOSED || region->invalidated)
			return false;
	} while (!atomic_compare_exchange_weak(&region->holds, &holds, holds + 1));
	return true;
}

void region_release(struct region *region)
{
	assert(region->holds > 0 && region->holds != HOLDS_CLOSED);
	region->holds--;
}

uint64_t region_new_peer(void)
{
	return ++newest_peer;
}

/* It soon stops writing, so that threads whose peers share a region do not fight for this line. */
void region_note_peer(struct region *region, uint64_t peer)
{
	const uint64_t now = newest_peer;

	if (region->last_peer != peer && region->last_use_by_another != now) {
		region->last_use_by_another = region->last_use;
		region->last_peer = peer;
	}
	if (region->last_use != now)
		region->last_use = now;
}

enum region_verdict region_map_for_peer(const struct region_table *table, const void *pd,
                                        uint64_t peer, const struct ibv_sge *range,
                                        unsigned int right, uint8_t **memory)
{
	struct region *const region = region_find(table, range->lkey);

	if (!region || region->invalidated)
		return REGION_BAD_KEY;

	const enum region_verdict verdict = region_map(region, pd, range, right, memory);
	if (verdict == REGION_GRANTED)
		region_note_peer(region, peer);
	return verdict;
}

SLOW_PATH bool region_invalidate(const struct region_table *table, const void *pd, uint64_t peer,
                                 uint32_t key)
{
	struct region *const region = region_find(table, key);

	if (!region)
		return false;

	const uint64_t other_use =
		region->last_peer == peer ? region->last_use_by_another : region->last_use;
	if (region->spec.pd != pd || !(region->spec.access & REGION_REMOTE_ACCESS) ||
	    region->holds != 0 || other_use >= peer || atomic_exchange(&region->invalidated, true))
		return false;
	take_back(table, key);
	return true;
}
