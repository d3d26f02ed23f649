/* SPDX-License-Identifier: BSD-2-Clause */
/* A forked child gets consistent tables, and none of its parent's sockets. */
#include "common/util.h"
#include "verbs/memory.h"
#include "verbs/ucma.h"
#include "verbs/ucma_id.h"

static struct lock *const locks[] = { &ucma_lock, &qp_table_lock, &memory_lock, &progress_lock };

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
	ucma_after_fork();
	progress_after_fork();
	release_locks();
}

__attribute__((constructor)) static void install(void)
{
	pthread_atfork(take_locks, release_locks, in_child);
}
