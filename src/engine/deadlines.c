/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/deadlines.h"

#include <stdlib.h>

#include "common/util.h"

bool deadlines_reserve(struct deadlines *deadlines, size_t count)
{
	if (count <= deadlines->room)
		return true;

	struct deadline **const heap =
		reallocarray(deadlines->heap, 2 * count + 1, sizeof(struct deadline *));
	if (!heap)
		return false;
	deadlines->heap = heap;
	deadlines->room = 2 * count;
	return true;
}

static void put(struct deadlines *deadlines, struct deadline *deadline, size_t place)
{
	deadlines->heap[place] = deadline;
	deadline->place = place;
}

/* Moves a vacant place up or down, to where the deadline belongs. */
static void settle(struct deadlines *deadlines, struct deadline *deadline, size_t place)
{
	struct deadline *const *const heap = deadlines->heap;

	for (; place > 1 && heap[place / 2]->due_ns > deadline->due_ns; place /= 2)
		put(deadlines, heap[place / 2], place);
	for (size_t child = 2 * place; child <= deadlines->count; child = 2 * place) {
		child += child < deadlines->count && heap[child + 1]->due_ns < heap[child]->due_ns;
		if (heap[child]->due_ns >= deadline->due_ns)
			break;
		put(deadlines, heap[child], place);
		place = child;
	}
	put(deadlines, deadline, place);
}

void deadlines_set(struct deadlines *deadlines, struct deadline *deadline, uint64_t due_ns)
{
	const size_t place = deadline->place;

	deadline->due_ns = due_ns;
	if (due_ns != NEVER) {
		settle(deadlines, deadline, place ? place : ++deadlines->count);
	} else if (place) {
		struct deadline *const last = deadlines->heap[deadlines->count--];

		deadline->place = 0;
		if (last != deadline)
			settle(deadlines, last, place);
	}
}

struct deadline *deadlines_first(const struct deadlines *deadlines)
{
	return deadlines->count > 0 ? deadlines->heap[1] : NULL;
}
