/* SPDX-License-Identifier: BSD-2-Clause */
/* The device iwcm0: its identity and limits. */
#ifndef VERBS_DEVICE_H
#define VERBS_DEVICE_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define DEVICE_GUID UINT64_C(0x026977fffe636d00) /* locally administered; "iw", "cm" */

enum {
	DEVICE_PORT = 1,
	DEVICE_PKEY = 0xffff,
	DEVICE_MAX_WR = 16384,
	DEVICE_MAX_SRQ_WR = 1 << 20,
	DEVICE_MAX_INLINE = 512,
	DEVICE_MAX_CQE = 1 << 22,
};

/* Whether a GID is the one that the device has on this host, or plainly means this host. */
bool device_is_here(const union ibv_gid *gid);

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
