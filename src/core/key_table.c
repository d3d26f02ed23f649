/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/key_table.h"

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
	FIRST_SLOTS = 256,
};

/* Keys that differ in their low bits still do so in one more, so doubling makes no collision. */
static bool grow(struct key_table *table, key_quiesce *quiesce)
{
	struct key_slots *const old = table->slots;
	const uint32_t count = old ? 2 * (old->mask + 1) : FIRST_SLOTS;
	struct key_slots *const slots = calloc(1, sizeof(*slots) + count * sizeof(slots->at[0]));

	if (!slots)
		return false;
	slots->mask = count - 1;
	for (uint32_t i = 0; old && i <= old->mask; i++) {
		struct keyed *const object = old->at[i];

		if (object)
			atomic_init(&slots->at[object->key & slots->mask], object);
	}
	table->slots = slots;
	if (old && quiesce)
		quiesce();
	free(old);
	return true;
}

static struct keyed *_Atomic *slot_of(const struct key_table *table, uint32_t key)
{
	struct key_slots *const slots = table->slots;

	return &slots->at[key & slots->mask];
}

int key_table_add(struct key_table *table, struct keyed *object, key_quiesce *quiesce)
{
	const struct key_slots *const slots = table->slots;

	if (table->count == KEY_TABLE_MAX ||
	    ((!slots || table->count > slots->mask / 2) && !grow(table, quiesce)))
		return ENOMEM;
	if (object->key == 0 || *slot_of(table, object->key))
		return EEXIST;
	*slot_of(table, object->key) = object;
	table->count++;
	return 0;
}

static void supplant(struct key_table *table, uint32_t key, struct keyed *by, key_quiesce *quiesce)
{
	assert(key_table_find(table, key));
	*slot_of(table, key) = by;
	if (quiesce)
		quiesce();
}

void key_table_replace(struct key_table *table, struct keyed *object, key_quiesce *quiesce)
{
	supplant(table, object->key, object, quiesce);
}

void key_table_remove(struct key_table *table, uint32_t key, key_quiesce *quiesce)
{
	supplant(table, key, NULL, quiesce);
	table->count--;
}
