/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/clients/user.h"

#include <assert.h>
#include <iwcm/iwcm.h>
#include <stdlib.h>

#include "common/clock.h"
#include "iwcmd/os/stall.h"
#include "iwcmd/os/timer.h"

enum {
	RESERVED_PART = 32,   /* the last 32nd of our descriptors is a reserve */
	SHARE_OF_RESERVE = 8, /* for users who hold less than an 8th of that */
	OPERATORS_PART = 4,   /* and its last quarter for operators alone */
};

#define SLICE_NS ((int64_t)NS_PER_MS)

/* An overrun may only mean that the daemon was preempted, so it costs a few slices at most. */
#define MAX_DEBT_NS (8 * SLICE_NS)

static void user_free(struct user *user)
{
	assert(TAILQ_EMPTY(&user->ids) && LIST_EMPTY(&user->links));
	HASH_DEL(user->clients->users, user);
	event_free(user->slice);
	free(user);
}

static int64_t credit_left_ns(const struct user *user)
{
	return user->credit_ns - (int64_t)(clock_now_ns() - user->slice_started_ns);
}

bool user_has_time(const struct user *user)
{
	return credit_left_ns(user) > 0;
}

static void schedule(struct user *user)
{
	if (user->slice_is_due)
		return;
	user->slice_is_due = true;
	if (user->credit_ns > 0 || !timer_start(user->slice, 0))
		event_active(user->slice, EV_TIMEOUT, 0);
}

static void run_tasks(struct user *user)
{
	user->slice_started_ns = clock_now_ns();
	stall_guard_enter();
	while (!TAILQ_EMPTY(&user->tasks) && user_has_time(user)) {
		struct task *const task = TAILQ_FIRST(&user->tasks);
		task_work *const work = task->work;

		user_cancel(user, task);
		work(task);
	}
	stall_guard_leave();

	const int64_t left_ns = credit_left_ns(user);
	user->credit_ns = MAX(left_ns, -MAX_DEBT_NS);
}

static void on_slice(evutil_socket_t fd, short what, void *context)
{
	struct user *const user = context;

	if (user->credit_ns <= 0)
		user->credit_ns += SLICE_NS;
	if (user->credit_ns > 0)
		run_tasks(user);
	user->slice_is_due = false;
	if (!TAILQ_EMPTY(&user->tasks))
		schedule(user);
	else if (user->held[QUOTA_LINKS] == 0 && user->held[QUOTA_IDS] == 0)
		user_free(user);
}

void user_post(struct user *user, struct task *task, task_work *work)
{
	if (task->work)
		return;
	task->work = work;
	TAILQ_INSERT_TAIL(&user->tasks, task, in_queue);
	schedule(user);
}

void user_cancel(struct user *user, struct task *task)
{
	if (task->work)
		TAILQ_REMOVE(&user->tasks, task, in_queue);
	task->work = NULL;
}

struct user *user_of(struct clients *clients, uid_t uid)
{
	struct user *user;

	HASH_FIND(hh, clients->users, &uid, sizeof(uid), user);
	if (user)
		return user;
	user = malloc(sizeof(*user));
	if (!user)
		return NULL;
	*user = (struct user){ .clients = clients, .uid = uid, .credit_ns = SLICE_NS };
	TAILQ_INIT(&user->ids);
	TAILQ_INIT(&user->half_open);
	TAILQ_INIT(&user->tasks);
	for (size_t i = 0; i < RELAY_QUEUE_COUNT; i++)
		TAILQ_INIT(&user->relay_queues[i]);
	user->slice = evtimer_new(clients->base, on_slice, user);
	if (user->slice) {
		HASH_ADD(hh, clients->users, uid, sizeof(uid), user);
		if (HASH_ADDED(user->hh))
			return user;
		event_free(user->slice);
	}
	free(user);
	return NULL;
}

void user_release(struct user *user)
{
	schedule(user);
	user->clients->on_release(user->clients);
}

void users_free(struct clients *clients)
{
	struct user *user;
	struct user *next;

	HASH_ITER(hh, clients->users, user, next)
		user_free(user);
}

void user_take(struct user *user, enum quota quota)
{
	user->held[quota]++;
	user->clients->held[quota]++;
}

void user_give_back(struct user *user, enum quota quota)
{
	assert(user->held[quota] > 0 && user->clients->held[quota] > 0);
	user->held[quota]--;
	user->clients->held[quota]--;
}

bool user_is_operator(const struct user *user)
{
	return user->uid == 0 || user->uid == user->clients->daemon_uid;
}

static bool daemon_is_at_limit(const struct user *user, enum quota quota)
{
	const struct clients *const clients = user->clients;

	if (quota == QUOTA_LINKS)
		return clients->held[quota] >= clients->config->total_links &&
		       !user_is_operator(user);
	return (quota == QUOTA_IDS || quota == QUOTA_IDLE_IDS) &&
	       clients->held[quota] >= clients->config->total_ids;
}

bool user_is_at_limit(const struct user *user, enum quota quota)
{
	return user->held[quota] >= user->clients->config->user_limits[quota] ||
	       daemon_is_at_limit(user, quota);
}

/* A new descriptor has the lowest free number, so that tells how full the table is. */
bool user_may_keep(const struct user *user, int fd)
{
	const uint64_t limit = user->clients->descriptor_limit;
	const uint64_t reserve = limit / RESERVED_PART;
	const uint32_t held = user->held[QUOTA_LINKS] + user->held[QUOTA_IDS] + user->queued_fds;

	if (fd >= (int64_t)(limit - reserve / OPERATORS_PART) && !user_is_operator(user))
		return false;
	return fd < (int64_t)(limit - reserve) || held < reserve / SHARE_OF_RESERVE;
}

void user_note_refusal(const struct user *user, enum iwcm_reason reason)
{
	user->clients->refusals[reason]++;
	if (log_wanted(LOG_LEVEL_INFO) && log_within_rate())
		log_info("refused uid %u: %s (%s)", user->uid, iwcm_reason_text(reason),
		         iwcm_reason_name(reason));
}
