/* SPDX-License-Identifier: BSD-2-Clause */
/* uthash, told not to exit when memory runs out. Check HASH_ADDED() after each HASH_ADD(). */
#ifndef COMMON_HASH_H
#define COMMON_HASH_H

#define HASH_NONFATAL_OOM 1
#ifdef __clang_analyzer__
/* It takes the bytes of a struct that is used as a key for uninitialised. */
#define HASH_FUNCTION(key, len, hash) ((hash) = 0)
#endif
#include <uthash.h>

#define HASH_ADDED(handle) ((handle).tbl != NULL)

#endif
