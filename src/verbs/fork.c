/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/fork.h"

#include <unistd.h>

#include "common/descriptor.h"
#include "common/util.h"
#include "control/link.h"
#include "control/qp_number.h"
#include "engine/progress.h"
#include "events/async.h"
#include "events/bell.h"
#include "verbs/memory.h"

/* With the link's and those of all QPs before them, so that no data is moving. */
static struct lock *const locks[] = { &memory_lock, &progress_lock, &async_lock };
static _Atomic pid_t owner;

static void take_locks(void)
{
	lock_take(&link_lock);
	for (struct qp *qp = qp_first(); qp; qp = qp->by_number.next)
		lock_take(&qp->lock);
	for (size_t i = 0; i < ARRAY_LEN(locks); i++)
		lock_take(locks[i]);
}

static void release_locks(void)
{
	for (size_t i = ARRAY_LEN(locks); i > 0; i--)
		lock_release(locks[i - 1]);
	for (struct qp *qp = qp_first(); qp; qp = qp->by_number.next)
		lock_release(&qp->lock);
	lock_release(&link_lock);
}

static void in_child(void)
{
	owner = getpid();
	release_locks();
	bells_after_fork();
	progress_after_fork();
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
