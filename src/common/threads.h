/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc says of a thread. These make only system calls, so any lock may be held. */
#ifndef COMMON_THREADS_H
#define COMMON_THREADS_H

#include <stdbool.h>
#include <sys/types.h>

enum thread_state {
	THREAD_UNKNOWN, /* /proc does not show it */
	THREAD_BUSY,    /* it runs, or waits only for a processor or a disk */
	THREAD_ASLEEP,
	THREAD_STOPPED,
	THREAD_DEAD,
};

enum {
	SYSCALL_UNKNOWN = -2,
};

enum thread_state thread_state(pid_t pid, pid_t thread);

/* By cgroup 2's freezer. Its state is then THREAD_ASLEEP, but it is between system calls. */
bool thread_is_frozen(pid_t pid, pid_t thread);

/* The number of the system call that it is blocked in; -1 for none; or SYSCALL_UNKNOWN. */
long thread_syscall(pid_t pid, pid_t thread);

#endif
