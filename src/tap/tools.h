/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of the tools of iwcmctl run are on in this process, and where a call meets them. */
#ifndef TAP_TOOLS_H
#define TAP_TOOLS_H

#include <iwcm/records.h>
#include <stdatomic.h>

#include "common/lock.h"

struct tools {
	bool checks;
	bool is_strict;
	bool captures;
	uint64_t seed;
	uint64_t memlock_kib; /* 0: RLIMIT_MEMLOCK holds */
};

/* Reads the environment, the first time. */
const struct tools *tools(void);

/* For all that the tools share among QPs. It is taken last, so under an engine's lock too. */
extern struct lock tools_lock;

/* Whether any tool has ever had an interest in calls. */
extern atomic_bool tools_watch_calls;

int tools_meet_call(enum iwcm_call call, const void *caller);

static inline bool tools_are_watching(void)
{
	return __builtin_expect(atomic_load_explicit(&tools_watch_calls, memory_order_relaxed),
	                        false);
}

/*
 * Goes first in a function that the program calls, with no lock held. It gives 0; or the errno
 * with which the call is to fail, which it has also set.
 */
#define MEET_TOOLS(call)                                                                           \
	(tools_are_watching() ? tools_meet_call(call, __builtin_return_address(0)) : 0)

#endif
