/* SPDX-License-Identifier: BSD-2-Clause */
/* The device iwcm0: its identity and limits. */
#ifndef VERBS_DEVICE_H
#define VERBS_DEVICE_H

#include <errno.h>
#include <infiniband/verbs.h>

#define DEVICE_GUID UINT64_C(0x026977fffe636d00) /* locally administered; "iw", "cm" */

enum {
	DEVICE_PORT = 1,
	DEVICE_PKEY = 0xffff,
	DEVICE_MAX_WR = 16384,
	DEVICE_MAX_INLINE = 512,
	DEVICE_MAX_READS = 128,
	DEVICE_MAX_CQE = 1 << 22,
	DEVICE_MAX_QP_NUM = (1 << 24) - 1,
};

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

#endif
