/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdmap/region.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

int region_add(struct region_table *table, uint32_t key, const struct region_spec *spec)
{
	struct region *region = table->spares;

	if (table->count == REGION_MAX)
		return -ENOMEM;
	if (key == 0 || table->slots[key % REGION_SLOTS])
		return -EEXIST;
	if (region)
		table->spares = region->next_spare;
	else
		region = calloc(1, sizeof(*region));
	if (!region)
		return -ENOMEM;
	region->spec = *spec;
	region->last_peer = region->last_use = region->last_use_by_another = 0;
	region->invalidated = false;
	region->key = key;
	table->slots[key % REGION_SLOTS] = region;
	table->count++;
	return 0;
}

void region_remove(struct region_table *table, uint32_t key)
{
	struct region *const region = atomic_exchange(&table->slots[key % REGION_SLOTS], NULL);

	/* A pin counts itself and then reads the key, so one of us sees the other. */
	region->key = 0;
	while (region->pins != 0)
		sched_yield();
	region->next_spare = table->spares;
	table->spares = region;
	table->count--;
}

static _Atomic uint64_t newest_peer;

uint64_t region_new_peer(void)
{
	return ++newest_peer;
}

static void note_peer(struct region *region, uint64_t peer)
{
	const uint64_t now = newest_peer;

	if (region->last_peer != peer) {
		atomic_store_explicit(&region->last_use_by_another, region->last_use,
		                      memory_order_relaxed);
		atomic_store_explicit(&region->last_peer, peer, memory_order_relaxed);
	}
	if (region->last_use != now)
		region->last_use = now;
}

static enum region_verdict judge(const struct region *region, const struct region_access *access)
{
	const struct region_spec *const spec = &region->spec;

	if (region->key != access->key || (access->peer && region->invalidated))
		return REGION_BAD_KEY;
	if (spec->domain != access->domain)
		return REGION_FOREIGN;
	if ((spec->rights & access->right) != access->right)
		return REGION_NO_RIGHT;
	if (access->len > UINT64_MAX - access->address)
		return REGION_WRAP;
	if (access->address < spec->address || access->len > spec->len ||
	    access->address - spec->address > spec->len - access->len)
		return REGION_OUT_OF_BOUNDS;
	return REGION_GRANTED;
}

enum region_verdict region_pin(const struct region_table *table, const struct region_access *access,
                               struct region **region, uint8_t **memory)
{
	struct region *const found = table->slots[access->key % REGION_SLOTS];

	if (!found || access->key == 0)
		return REGION_BAD_KEY;
	found->pins++;

	const enum region_verdict verdict = judge(found, access);
	if (verdict != REGION_GRANTED) {
		region_unpin(found);
		return verdict;
	}
	if (access->peer)
		note_peer(found, access->peer);
	*region = found;
	*memory = found->spec.memory + (access->address - found->spec.address);
	return REGION_GRANTED;
}

void region_unpin(struct region *region)
{
	atomic_fetch_sub_explicit(&region->pins, 1, memory_order_release);
}

bool region_invalidate(const struct region_table *table, const void *domain, uint32_t key,
                       uint64_t peer)
{
	struct region *const region = table->slots[key % REGION_SLOTS];

	if (!region || key == 0)
		return false;
	region->pins++;

	const uint64_t other_use =
		region->last_peer == peer ? region->last_use_by_another : region->last_use;
	const bool allowed = region->key == key && region->spec.domain == domain &&
	                     (region->spec.rights & REGION_REMOTE_ALL) && other_use < peer &&
	                     !atomic_exchange(&region->invalidated, true);
	region_unpin(region);
	return allowed;
}
