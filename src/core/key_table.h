/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Objects by a random key. Finding one takes no lock, and may happen on any thread. Calls that
 * change a table must be serialised. They publish the change, and then wait out those who may have
 * seen the old state.
 */
#ifndef CORE_KEY_TABLE_H
#define CORE_KEY_TABLE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
	KEY_TABLE_MAX = 1 << 17,
};

/* The first member of each object. */
struct keyed {
	uint32_t key;
};

/* A key's low bits are its slot. At most half are in use, so a random key soon finds a free one. */
struct key_slots {
	uint32_t mask;
	struct keyed *_Atomic at[];
};

/* Starts as zero. */
struct key_table {
	struct key_slots *_Atomic slots;
	uint32_t count;
};

/* Returns once all who were using a key have finished. NULL will do if there is only one thread. */
typedef void key_quiesce(void);

/* Returns 0, ENOMEM, or EEXIST if its key will not do and the caller should draw another. */
int key_table_add(struct key_table *table, struct keyed *object, key_quiesce *quiesce);

/* Both need a key that is there, and return once the object that had it is out of use. */
void key_table_replace(struct key_table *table, struct keyed *object, key_quiesce *quiesce);
void key_table_remove(struct key_table *table, uint32_t key, key_quiesce *quiesce);

/* The object of a key, or NULL. */
static inline void *key_table_find(const struct key_table *table, uint32_t key)
{
	struct key_slots *const slots = table->slots;
	struct keyed *const object = slots ? slots->at[key & slots->mask] : NULL;

	return object && object->key == key ? object : NULL;
}

#endif
