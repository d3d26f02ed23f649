/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that shares no cache line, so that threads with objects of their own do not contend. */
#ifndef COMMON_LINES_H
#define COMMON_LINES_H

#include <stdlib.h>
#include <string.h>

#include "common/util.h"

enum {
	CACHE_LINE = 64,
};

/* Like malloc() and calloc(). free() frees it. */

static inline void *lines_alloc(size_t len)
{
	return aligned_alloc(CACHE_LINE, roundup(len, (size_t)CACHE_LINE));
}

static inline void *lines_zalloc(size_t len)
{
	void *const lines = lines_alloc(len);

	return lines ? memset(lines, 0, len) : NULL;
}

#endif
