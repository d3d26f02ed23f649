/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/link.h"

#include <errno.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/lock.h"
#include "common/syscalls.h"
#include "control/alarm.h"
#include "control/port_watch.h"
#include "control/qp_number.h"
#include "control/questions.h"
#include "control/rules.h"
#include "control/verbose.h"
#include "engine/engine.h"
#include "engine/reports.h"
#include "engine/spawn.h"
#include "engine/traffic.h"
#include "libiwcm/device.h"

enum {
	EVENTS_PER_ROUND = 64,
};

enum link_state {
	LINK_NONE,
	LINK_PREPARED, /* it has a channel, but no thread yet */
	LINK_WATCHED,
	LINK_RESTING, /* the daemon is gone, and we have nothing to hand to the next */
};

static struct lock lock = LOCK_INITIALIZER;
static enum link_state state;
static struct iwcm_channel *channel;
static unsigned int generation;
static LIST_HEAD(, link_user) users;

void link_enter(void)
{
	lock_take(&lock);
	reports_expect();
}

bool link_try_enter(void)
{
	if (!lock_try(&lock))
		return false;
	reports_expect();
	return true;
}

void link_leave(void)
{
	const int saved_errno = errno;

	reports_deliver();
	lock_release(&lock);
	errno = saved_errno;
}

struct iwcm_channel *link_channel(void)
{
	/* Whatever the caller does with it may link again. */
	if (state == LINK_RESTING) {
		state = LINK_WATCHED;
		reports_wake();
	}
	return channel;
}

unsigned int link_generation(void)
{
	return generation;
}

/* It is the QP's affair alone, however that was connected. A UD QP has no path of its own. */
static void raise_path_migration(const struct iwcm_id_info *info)
{
	struct numbered_endpoint *const found = qp_number_find(info->qp_num);
	struct qp *const qp = found ? &found->endpoint.qp : NULL;

	if (qp && qp->config.service != SERVICE_UD)
		qp->config.raise(qp, IBV_EVENT_PATH_MIG);
}

/* Any other note may stand for one about faults that we have missed. */
static void take_note(const struct iwcm_event *event)
{
	if (event->note.kind != IWCM_NOTE_QUESTION)
		rules_refresh(channel);
	else if (event->fd >= 0)
		question_answer(event->note.value, event->fd);
}

static void take_events(void)
{
	struct iwcm_event event;

	for (int i = 0; i < EVENTS_PER_ROUND; i++) {
		if (iwcm_get_event(channel, &event, 0) != 0) {
			if (errno == ENOTCONN)
				state = LINK_RESTING;
			return;
		}

		struct link_user *const user = event.context;
		event.fd = descriptor_keep(event.fd);
		if (event.type == IWCM_EVENT_MONITOR)
			take_note(&event);
		else if (event.type == IWCM_EVENT_PATH_MIG)
			raise_path_migration(&event.info);
		else
			user->on_event(user, &event);
	}
}

/* It ends only if the program has closed our descriptors behind libc's back. */
static void run_control_thread(void)
{
	struct pollfd fds[] = { { iwcm_fd(channel), POLLIN, 0 }, { reports_open(), POLLIN, 0 } };
	uint64_t alarm_ns = NEVER;

	while (sys_poll(fds, ARRAY_LEN(fds), alarm_ns == NEVER ? -1 : clock_ms_until(alarm_ns)) >=
	               0 ||
	       errno == EINTR) {
		if ((fds[0].revents | fds[1].revents) & POLLNVAL)
			return;
		link_enter();
		if (fds[1].revents)
			reports_clear_wake();
		if (fds[0].revents)
			take_events();
		alarm_ns = alarms_ring();
		fds[0].fd = state == LINK_RESTING ? -1 : iwcm_fd(channel);
		link_leave();
	}
}

static void count_item(const struct traffic_item *item)
{
	device_count(channel, item->handle, &item->count);
}

static void count_traffic(struct report *report)
{
	traffic_drain(channel ? count_item : NULL);
}

/* Returns 0 or a negative errno. */
static int reach_daemon(void)
{
	if (state != LINK_NONE)
		return 0;
	channel = iwcm_open(NULL, IWCM_OPEN_START_DAEMON | IWCM_OPEN_PATH_EVENTS);
	if (channel) {
		state = LINK_PREPARED;
		traffic_report.deliver = count_traffic;
		return 0;
	}

	const int error = -errno;
	verbose_no_daemon();
	return error;
}

void link_prepare(void)
{
	link_enter();
	reach_daemon();
	link_leave();
}

int link_open(void)
{
	int error = reach_daemon();

	if (error || state != LINK_PREPARED)
		return error;
	error = reports_open() < 0 ? -errno : progress_prepare();
	if (!error)
		error = spawn_thread("iwcm-control", run_control_thread);
	if (error)
		return error;
	state = LINK_WATCHED;
	generation++;
	device_enrol(channel);
	rules_refresh(channel); /* before the call that has brought us here goes on */
	port_watch_start();     /* for a forked child, which has inherited its open device */
	return 0;
}

void link_open_for_faults(void)
{
	static atomic_bool has_looked;

	if (atomic_exchange(&has_looked, true) || !rules_are_waiting())
		return;
	link_enter();
	link_open();
	link_leave();
}

void link_before_fork(void)
{
	lock_take(&lock);
}

/* A child that kept the link open would hide its parent's death from the daemon. */
static void forget_link(void)
{
	while (!LIST_EMPTY(&users)) {
		struct link_user *const user = LIST_FIRST(&users);

		LIST_REMOVE(user, siblings);
		user->handle = 0;
		if (user->on_link_lost)
			user->on_link_lost(user);
	}
	alarms_forget();
	traffic_drain(NULL);
	iwcm_close(channel);
	channel = NULL;
	state = LINK_NONE;
}

void link_after_fork(bool in_child)
{
	if (in_child)
		forget_link();
	lock_release(&lock);
}

int link_add(struct link_user *user)
{
	if (user->handle)
		return 0;

	const int error = link_open();
	if (error)
		return error;
	if (iwcm_create_id(channel, &user->handle, user) != 0)
		return -errno;
	LIST_INSERT_HEAD(&users, user, siblings);
	return 0;
}

void link_adopt(struct link_user *user, iwcm_id handle)
{
	user->handle = handle;
	iwcm_set_context(channel, handle, user);
	LIST_INSERT_HEAD(&users, user, siblings);
}

void link_pass_on(struct link_user *from, struct link_user *to)
{
	link_adopt(to, from->handle);
	LIST_REMOVE(from, siblings);
	from->handle = 0;
}

void link_remove(struct link_user *user)
{
	if (!user->handle)
		return;
	iwcm_destroy_id(channel, user->handle);
	LIST_REMOVE(user, siblings);
	user->handle = 0;
}
