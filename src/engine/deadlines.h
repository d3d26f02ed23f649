/* SPDX-License-Identifier: BSD-2-Clause */
/* Deadlines in a binary heap. Only deadlines_reserve() allocates, so setting one cannot fail. */
#ifndef ENGINE_DEADLINES_H
#define ENGINE_DEADLINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Both start as zero. */
struct deadline {
	uint64_t due_ns;
	size_t place; /* in the heap, from 1; or 0 while it is not set */
};

struct deadlines {
	struct deadline **heap;
	size_t count;
	size_t room;
};

/* Makes room for so many to be set at once. Returns false if memory has run out. */
bool deadlines_reserve(struct deadlines *deadlines, size_t count);

/* Sets or moves one; NEVER takes it out. */
void deadlines_set(struct deadlines *deadlines, struct deadline *deadline, uint64_t due_ns);

/* The earliest, or NULL. */
struct deadline *deadlines_first(const struct deadlines *deadlines);

#endif
