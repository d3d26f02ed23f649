/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/user.h"

#include <iwcm/iwcm.h>
#include <stdlib.h>

#include "common/clock.h"
#include "iwcmd/stall.h"

enum {
	RESERVED_PART = 32, /* of all descriptors */
	SHARE_OF_RESERVE = 8,
};

#define TURN_NS ((int64_t)NS_PER_MS)

/* Time for which the daemon was off the processor is charged too, so a debt has a bound. */
#define MAX_DEBT_NS (8 * TURN_NS)

static void user_free(struct user *user)
{
	HASH_DEL(user->daemon->users, user);
	event_free(user->turn);
	free(user);
}

static int64_t credit_left_ns(const struct user *user)
{
	return user->credit_ns - (int64_t)(clock_now_ns() - user->turn_started_ns);
}

bool user_has_time(const struct user *user)
{
	return credit_left_ns(user) > 0;
}

static void ask_for_turn(struct user *user)
{
	if (user->turn_is_due)
		return;
	user->turn_is_due = true;
	if (user->credit_ns > 0 || !timer_start(user->turn, 0))
		event_active(user->turn, EV_TIMEOUT, 0);
}

static void run_chores(struct user *user)
{
	user->turn_started_ns = clock_now_ns();
	stall_guard_enter();
	while (!TAILQ_EMPTY(&user->chores) && user_has_time(user)) {
		struct chore *const chore = TAILQ_FIRST(&user->chores);
		chore_work *const work = chore->work;

		user_cancel(user, chore);
		work(chore);
	}
	stall_guard_leave();

	const int64_t left_ns = credit_left_ns(user);
	user->credit_ns = MAX(left_ns, -MAX_DEBT_NS);
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct user *const user = context;

	if (user->credit_ns <= 0)
		user->credit_ns += TURN_NS;
	if (user->credit_ns > 0)
		run_chores(user);
	user->turn_is_due = false;
	if (!TAILQ_EMPTY(&user->chores))
		ask_for_turn(user);
	else if (user->held[HOLDING_LINKS] == 0 && user->held[HOLDING_IDS] == 0)
		user_free(user);
}

void user_post(struct user *user, struct chore *chore, chore_work *work)
{
	if (chore->work)
		return;
	chore->work = work;
	TAILQ_INSERT_TAIL(&user->chores, chore, in_line);
	ask_for_turn(user);
}

void user_cancel(struct user *user, struct chore *chore)
{
	if (chore->work)
		TAILQ_REMOVE(&user->chores, chore, in_line);
	chore->work = NULL;
}

struct user *user_of(struct daemon *daemon, uid_t uid)
{
	struct user *user;

	HASH_FIND(hh, daemon->users, &uid, sizeof(uid), user);
	if (user)
		return user;
	user = malloc(sizeof(*user));
	if (!user)
		return NULL;
	*user = (struct user){ .daemon = daemon, .uid = uid, .credit_ns = TURN_NS };
	TAILQ_INIT(&user->ids);
	TAILQ_INIT(&user->half_open);
	TAILQ_INIT(&user->chores);
	for (size_t i = 0; i < RELAY_LINE_COUNT; i++)
		TAILQ_INIT(&user->relay_lines[i]);
	user->turn = evtimer_new(daemon->base, on_turn, user);
	if (user->turn) {
		HASH_ADD(hh, daemon->users, uid, sizeof(uid), user);
		if (HASH_ADDED(user->hh))
			return user;
		event_free(user->turn);
	}
	free(user);
	return NULL;
}

void user_let_go(struct user *user)
{
	ask_for_turn(user);
	daemon_check_idle(user->daemon);
}

void users_free(struct daemon *daemon)
{
	struct user *user;
	struct user *next;

	HASH_ITER(hh, daemon->users, user, next)
		user_free(user);
}

bool user_is_at_limit(const struct user *user, enum holding holding)
{
	return user->held[holding] >= user->daemon->config.user_limits[holding];
}

/* A new descriptor has the lowest free number, so that tells how full the table is. */
bool user_may_keep(const struct user *user, int fd)
{
	const uint64_t limit = user->daemon->descriptor_limit;
	const uint64_t reserve = limit / RESERVED_PART;
	const uint32_t held =
		user->held[HOLDING_LINKS] + user->held[HOLDING_IDS] + user->queued_fds;

	return fd < (int64_t)(limit - reserve) || held < reserve / SHARE_OF_RESERVE;
}

void user_note_refusal(const struct user *user, enum iwcm_reason reason)
{
	user->daemon->stats.reasons[reason]++;
	if (log_wanted(LOG_LEVEL_INFO) && log_within_rate())
		log_info("refused uid %u: %s (%s)", user->uid, iwcm_reason_text(reason),
		         iwcm_reason_name(reason));
}
