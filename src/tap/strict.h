/* SPDX-License-Identifier: BSD-2-Clause */
/* What --strict adds to the device, beyond the core's own flag. */
#ifndef TAP_STRICT_H
#define TAP_STRICT_H

#include <stddef.h>

#include "core/tap.h"

/* How late a request is at this stage. It follows from the seed, and the QP's and its own order. */
uint64_t strict_delay_ns(uint64_t qp_order, uint64_t index, enum stage stage);

/* Counts a region's pages against the limit. Returns 0, or refuses for the call with ENOMEM.
 */
int strict_pin(const char *call, const void *memory, size_t len);
void strict_unpin(const void *memory, size_t len);

#endif
