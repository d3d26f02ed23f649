/* SPDX-License-Identifier: BSD-2-Clause */
/* A queue of entries of one size, in an array that they go round. */
#ifndef CORE_FIFO_H
#define CORE_FIFO_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/lines.h"

/* An entry is known by its index. head and tail only grow. */
struct fifo {
	uint8_t *entries;
	uint32_t stride;
	uint32_t depth;
	uint32_t mask; /* there are a power of two of entries, since a division is slow */
	uint64_t head;
	uint64_t tail;
};

/* Returns false if memory has run out. free(fifo->entries) destroys it. */
static inline bool fifo_init(struct fifo *fifo, uint32_t depth, size_t entry_len)
{
	*fifo = (struct fifo){ .stride = (uint32_t)roundup(entry_len, sizeof(uint64_t)),
		               .depth = depth };
	if (depth == 0)
		return true;
	while (fifo->mask < depth - 1)
		fifo->mask = 2 * fifo->mask + 1;
	fifo->entries = lines_alloc((size_t)(fifo->mask + 1) * fifo->stride);
	return fifo->entries;
}

static inline void *fifo_at(const struct fifo *fifo, uint64_t index)
{
	return fifo->entries + (index & fifo->mask) * fifo->stride;
}

static inline bool fifo_is_empty(const struct fifo *fifo)
{
	return fifo->head == fifo->tail;
}

static inline bool fifo_is_full(const struct fifo *fifo)
{
	return fifo->tail - fifo->head == fifo->depth;
}

#endif
