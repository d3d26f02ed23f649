/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that shares no cache line, so that threads with objects of their own do not contend. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include <stdlib.h>

#include "common/util.h"

enum {
	CACHE_LINE = 64,
};

/*
 * Like malloc() and calloc(), but with a line of padding behind, so that no two of these blocks
 * meet in one. aligned_alloc() would be slower, and would fragment the heap.
 */

static inline void *lines_alloc(size_t len)
{
	return malloc(len + CACHE_LINE);
}

static inline void *lines_zalloc(size_t len)
{
	return calloc(1, len + CACHE_LINE);
}

#endif
