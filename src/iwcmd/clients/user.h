/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A user: what it holds of the daemon, and its share of the daemon's time.
 *
 * All work for a user is a task in that user's run queue. The queue runs for a time slice of a
 * millisecond in each pass of the event loop, and misses a pass for each millisecond that it has
 * run over. So however many commands, sockets and timers one user has, another waits no longer.
 */
#ifndef IWCMD_CLIENTS_USER_H
#define IWCMD_CLIENTS_USER_H

#include "iwcmd/clients/clients.h"

struct task;

/* Does a bounded amount of work, and posts the task again if there is more. It may free it. */
typedef void task_work(struct task *task);

struct task {
	task_work *work; /* NULL unless it is queued */
	TAILQ_ENTRY(task) in_queue;
};

/* TLS relays wait in two queues of their own, so that no amount of data holds up a handshake. */
enum relay_queue {
	RELAYS_SETTING_UP,
	RELAYS_MOVING_DATA,
	RELAY_QUEUE_COUNT,
};

TAILQ_HEAD(id_queue, id);

struct user {
	struct clients *clients;
	uid_t uid;
	LIST_HEAD(, link) links;
	struct id_queue ids;       /* in the order of their numbers */
	struct id_queue half_open; /* of all its listeners, oldest first */
	uint32_t half_open_count;
	uint32_t held[QUOTA_COUNT];
	uint32_t queued_refusals; /* in its outboxes */
	uint32_t queued_fds;      /* the same */
	uint32_t fds_in_flight;   /* sent to its clients, and perhaps not read yet */

	TAILQ_HEAD(, task) tasks;
	struct event *slice;
	bool slice_is_due; /* or running */
	int64_t credit_ns; /* what is left of its slice; negative after an overrun */
	uint64_t slice_started_ns;

	struct id_queue relay_queues[RELAY_QUEUE_COUNT];
	struct task relaying;
	uint32_t shift_count; /* its relays that have a thread */

	UT_hash_handle hh;
};

/* Makes the user if need be. NULL if memory ran out. Give it a link, or call user_release(). */
struct user *user_of(struct clients *clients, uid_t uid);

/* Call when a link or an id has gone. A user with neither is freed, later in this pass. */
void user_release(struct user *user);

void users_free(struct clients *clients);

/* Count one more, or one less, for the user and for the whole daemon. */
void user_take(struct user *user, enum quota quota);
void user_give_back(struct user *user, enum quota quota);

/* Whether it is root, or runs the daemon. */
bool user_is_operator(const struct user *user);

/* Its own, or that of all users together. An operator can link in spite of the latter. */
bool user_is_at_limit(const struct user *user, enum quota quota);

/*
 * Whether we may hold on to a new descriptor for the user. The daemon's last ones are kept for
 * users who hold little, since its own limit may be lower than theirs, and the very last for its
 * operators.
 */
bool user_may_keep(const struct user *user, int fd);

/* Counts and logs a refusal that made no id, and so is recorded nowhere else. */
void user_note_refusal(const struct user *user, enum iwcm_reason reason);

/* Appends the task to the run queue, unless it is there. It never runs within this call. */
void user_post(struct user *user, struct task *task, task_work *work);
void user_cancel(struct user *user, struct task *task);

/* For a running task: whether some of the time slice is left. */
bool user_has_time(const struct user *user);

#endif
