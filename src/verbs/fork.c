/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/fork.h"

#include <unistd.h>

#include "common/descriptor.h"
#include "common/util.h"
#include "verbs/async.h"
#include "verbs/link.h"
#include "verbs/memory.h"
#include "verbs/progress.h"

static struct lock *const locks[] = { &link_lock, &memory_lock, &progress_lock, &async_lock };
static _Atomic pid_t owner;

static void take_locks(void)
{
	for (size_t i = 0; i < ARRAY_LEN(locks); i++)
		lock_take(locks[i]);
}

static void release_locks(void)
{
	for (size_t i = ARRAY_LEN(locks); i > 0; i--)
		lock_release(locks[i - 1]);
}

static void in_child(void)
{
	owner = getpid();
	progress_after_fork();
	release_locks();
}

static void prepare(void)
{
	owner = getpid();
	descriptor_start_hiding();
	pthread_atfork(take_locks, release_locks, in_child);
}

void fork_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
}

bool fork_owns_memory(void)
{
	return owner != 0 && owner == getpid();
}
