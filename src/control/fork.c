/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/fork.h"

#include <unistd.h>

#include "common/descriptor.h"
#include "control/link.h"
#include "control/port_watch.h"
#include "engine/engine.h"
#include "engine/keys.h"
#include "engine/reports.h"
#include "events/async.h"
#include "events/notifier.h"
#include "tap/tools.h"

static _Atomic pid_t owner;

/* Takes every lock of the device, in their order, so that nothing is half done in the child. */
static void before_fork(void)
{
	link_before_fork();
	port_watch_before_fork();
	lock_take(&keys_lock);
	engines_before_fork();
	reports_before_fork();
	channels_before_fork();
	async_before_fork();
	lock_take(&tools_lock);
}

static void after_fork(bool in_child)
{
	lock_release(&tools_lock);
	async_after_fork(in_child);
	channels_after_fork(in_child);
	reports_after_fork(in_child);
	engines_after_fork(in_child);
	lock_release(&keys_lock);
	port_watch_after_fork(in_child);
	link_after_fork(in_child);
}

static void in_parent(void)
{
	after_fork(false);
}

static void in_child(void)
{
	owner = getpid();
	notifiers_after_fork();
	after_fork(true);
}

static void prepare(void)
{
	owner = getpid();
	descriptor_start_hiding();
	pthread_atfork(before_fork, in_parent, in_child);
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
