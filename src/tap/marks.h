/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a region still has the memory that it was registered with. A card would go on using the
 * old pages, where we would use whatever has been mapped since.
 *
 * No hook can see an munmap() inside malloc. So the first page of each region is locked: a new
 * mapping does not inherit that, and msync() tells whether it is still so. Past the limit on locked
 * memory a region gets no mark, and only memory that is still missing is found.
 */
#ifndef TAP_MARKS_H
#define TAP_MARKS_H

#include "core/region.h"
#include "tap/findings.h"

/* These are for after a registration, and for before its end. */
void marks_add(uint32_t key, const void *memory, size_t len);
void marks_remove(uint32_t key);

/* As munlock(), or with no length munlockall(), but the marks stay. */
int marks_unlock(const void *memory, size_t len);

/* Where it was registered. */
struct place *marks_place(uint32_t key);

/*
 * Returns false if a range that lies within the region has lost its memory. It then fills any holes
 * with fresh pages, so that the request can go on as it would on a card.
 */
bool marks_hold(const struct region *region, uint64_t address, uint32_t len);

#endif
