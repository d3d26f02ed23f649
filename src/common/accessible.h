/* SPDX-License-Identifier: BSD-2-Clause */
/* Testing memory without the risk of a signal. */
#ifndef COMMON_ACCESSIBLE_H
#define COMMON_ACCESSIBLE_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Whether the whole range can be read, or written too. It brings the pages in, as pinning them
 * would, and changes no byte. errno may change.
 */
bool memory_is_accessible(const void *addr, size_t length, bool for_writing);

#endif
