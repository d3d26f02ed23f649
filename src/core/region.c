/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/region.h"

#include <assert.h>
#include <errno.h>

#include "common/lines.h"

enum {
	FIRST_SLOTS = 256,
};

static _Atomic uint64_t newest_peer;

static void free_when_unused(const struct region_table *table, void *unpublished)
{
	if (unpublished && table->quiesce)
		table->quiesce();
	free(unpublished);
}

/* Keys that differ in their low bits still do so in one more, so doubling makes no collision. */
static bool grow(struct region_table *table)
{
	struct region_slots *const old = table->slots;
	const uint32_t count = old ? 2 * (old->mask + 1) : FIRST_SLOTS;
	struct region_slots *const slots = calloc(1, sizeof(*slots) + count * sizeof(slots->at[0]));

	if (!slots)
		return false;
	slots->mask = count - 1;
	for (uint32_t i = 0; old && i <= old->mask; i++) {
		struct region *const region = old->at[i];

		if (region)
			atomic_init(&slots->at[region->key & slots->mask], region);
	}
	table->slots = slots;
	free_when_unused(table, old);
	return true;
}

static struct region *_Atomic *slot_of(const struct region_table *table, uint32_t key)
{
	struct region_slots *const slots = table->slots;

	return &slots->at[key & slots->mask];
}

static int publish(struct region_table *table, uint32_t key, const struct region_spec *spec)
{
	struct region *const region = lines_zalloc(sizeof(*region));

	if (!region)
		return ENOMEM;
	region->spec = *spec;
	region->key = key;
	free_when_unused(table, atomic_exchange(slot_of(table, key), region));
	return 0;
}

int region_add(struct region_table *table, uint32_t key, const struct region_spec *spec)
{
	const struct region_slots *const slots = table->slots;

	if (table->count == REGION_MAX ||
	    ((!slots || table->count > slots->mask / 2) && !grow(table)))
		return ENOMEM;
	if (key == 0 || *slot_of(table, key))
		return EEXIST;

	const int error = publish(table, key, spec);
	table->count += !error;
	return error;
}

int region_replace(struct region_table *table, uint32_t key, const struct region_spec *spec)
{
	assert(region_find(table, key));
	return publish(table, key, spec);
}

void region_remove(struct region_table *table, uint32_t key)
{
	assert(region_find(table, key));
	free_when_unused(table, atomic_exchange(slot_of(table, key), NULL));
	table->count--;
}

uint64_t region_new_peer(void)
{
	return ++newest_peer;
}

/* It soon stops writing, so that threads whose peers share a region do not fight for this line. */
static void note_peer(struct region *region, uint64_t peer)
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
		note_peer(region, peer);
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
	return region->spec.pd == pd && (region->spec.access & REGION_REMOTE_ACCESS) &&
	       other_use < peer && !atomic_exchange(&region->invalidated, true);
}
