/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving memory back to the system. */
#ifndef DATAPATH_PAGES_H
#define DATAPATH_PAGES_H

#include <sys/mman.h>
#include <unistd.h>

#include "common/util.h"

/*
 * For the pages that lie wholly in a range, which read as zero afterwards. advice is MADV_DONTNEED
 * for our own memory, or MADV_REMOVE for what is shared.
 */
static inline void pages_give_back(const void *start, size_t len, int advice)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	const uintptr_t first = roundup((uintptr_t)start, page);
	const uintptr_t end = ((uintptr_t)start + len) / page * page;

	if (first < end)
		madvise(pointer_from(first), end - first, advice);
}

#endif
