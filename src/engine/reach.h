/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying to and from another process, in a way that it can call off. engine/direct.h says why. */
#ifndef ENGINE_REACH_H
#define ENGINE_REACH_H

#include <stdbool.h>
#include <sys/types.h>

#include "core/packet.h"
#include "datapath/board.h"

/* The address of this process's guard, which is made on first use; or 0 if it cannot have one. */
uint64_t reach_guard(void);

/* In a forked child, which has none. */
void reach_after_fork(void);

/* Whether the process with this guard is there, and we may reach it. Returns 0 or an errno. */
int reach_probe(pid_t pid, uint64_t guard);

/* Whether /proc shows our own pids, which reach_call_off() needs. */
bool reach_sees_processes(void);

struct access {
	bool is_write;
	const struct grant *grant;
	uint64_t serial; /* that the grant had when it was checked */
	uint64_t memory; /* the target's */
	const struct payload *local;
};

/* Returns 0; or an errno, and then some of the bytes may have been copied, but not a Write's end.
 */
int reach_copy(pid_t target, struct board *board, const struct access *access);

/* For the target, once it has voided a grant. It returns when nothing can be copied under that. */
void reach_call_off(pid_t initiator, struct board *board);

#endif
