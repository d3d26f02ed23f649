/* SPDX-License-Identifier: BSD-2-Clause */
/* The device iwcm0: its identity and limits. */
#ifndef VERBS_DEVICE_H
#define VERBS_DEVICE_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

#include "common/util.h"
#include "events/async.h"
#include "tap/say.h"
#include "tap/tools.h"

#define DEVICE_NAME "iwcm0"
#define DEVICE_VERBS_NAME "uverbs0"
#define DEVICE_CLASS "/sys/class/infiniband"
#define DEVICE_VERBS_CLASS "/sys/class/infiniband_verbs"
#define DEVICE_PATH DEVICE_CLASS "/" DEVICE_NAME
#define DEVICE_VERBS_PATH DEVICE_VERBS_CLASS "/" DEVICE_VERBS_NAME
#define DEVICE_GUID UINT64_C(0x026977fffe636d00) /* locally administered; "iw", "cm" */

enum {
	DEVICE_PKEY = 0xffff,
	DEVICE_MAX_WR = 16384,
	DEVICE_MAX_SRQ_WR = 1 << 20,
	DEVICE_MAX_INLINE = 512,
	DEVICE_MAX_CQE = 1 << 22,
};

/* Fills a program's struct, which may be older or newer than ours. */
static inline void copy_sized(void *to, size_t to_len, const void *from, size_t from_len)
{
	memset(to, 0, to_len);
	memcpy(to, from, MIN(to_len, from_len));
}

/* The two ways in which verbs calls fail. Programs look at errno after either. */
static inline void *fail_null(int error)
{
	errno = error;
	return NULL;
}

static inline int fail_code(int error)
{
	errno = error;
	return error;
}

/* The same for a refusal that run -v is to explain, with a format and its arguments. */
#define refuse_null(error, ...) fail_null(say_refusal(__func__, error, __VA_ARGS__))
#define refuse_code(error, ...) say_refusal(__func__, error, __VA_ARGS__)

/* Returns 0, or refuses for a call with EINVAL. */
static inline int check_range(const char *call, const char *name, int64_t value, int64_t min,
                              int64_t max)
{
	return value >= min && value <= max
	               ? 0
	               : say_refusal(call, EINVAL, "%s is %jd, and must be from %jd to %jd", name,
	                             (intmax_t)value, (intmax_t)min, (intmax_t)max);
}

#endif
