/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A user: what it holds of the daemon, and its share of the daemon's time.
 *
 * All work for a user is a chore in that user's line. The line runs for a millisecond, and then
 * waits for the next pass of the event loop, and for one more for each millisecond that it ran
 * over. So what one user's commands, sockets and timers add to another's wait does not grow with
 * their number.
 */
#ifndef IWCMD_USER_H
#define IWCMD_USER_H

#include "iwcmd/daemon.h"

struct chore;

/* It may free the chore. It does a bounded amount of work, and posts itself again for more. */
typedef void chore_work(struct chore *chore);

struct chore {
	chore_work *work; /* NULL unless it is in line */
	TAILQ_ENTRY(chore) in_line;
};

/* Relays wait in two lines of their own, so that no amount of data holds up a handshake. */
enum relay_line {
	RELAYS_SETTING_UP,
	RELAYS_MOVING_DATA,
	RELAY_LINE_COUNT,
};

TAILQ_HEAD(id_queue, id);

struct user {
	struct daemon *daemon;
	uid_t uid;
	LIST_HEAD(, link) links;
	struct id_queue ids;       /* in the order of their numbers */
	struct id_queue half_open; /* of all its listeners, oldest first */
	uint32_t half_open_count;
	uint32_t held[HOLDING_COUNT];
	uint32_t queued_refusals;
	uint32_t queued_fds;
	uint32_t fds_in_flight;

	TAILQ_HEAD(, chore) chores;
	struct event *turn;
	bool turn_is_due; /* or running */
	int64_t credit_ns;
	uint64_t turn_started_ns;

	struct id_queue relay_lines[RELAY_LINE_COUNT];
	struct chore relaying;

	UT_hash_handle hh;
};

/* Makes the user if need be. NULL if memory ran out. Give it a link, or call user_let_go(). */
struct user *user_of(struct daemon *daemon, uid_t uid);

/* Call when a link or an id has gone. A user with neither is freed, later in this pass. */
void user_let_go(struct user *user);

void users_free(struct daemon *daemon);

bool user_is_at_limit(const struct user *user, enum holding holding);

/*
 * Whether we may hold on to a new descriptor for the user. The daemon's last ones are kept for
 * users who hold little, since its own limit may be lower than theirs.
 */
bool user_may_keep(const struct user *user, int fd);

/* Counts and logs a refusal that has no id to tell of it. */
void user_note_refusal(const struct user *user, enum iwcm_reason reason);

/* Puts the chore at the end of the line, unless it is in there. It never runs within this call. */
void user_post(struct user *user, struct chore *chore, chore_work *work);
void user_cancel(struct user *user, struct chore *chore);

/* For a running chore: whether it may go on. */
bool user_has_time(const struct user *user);

#endif
