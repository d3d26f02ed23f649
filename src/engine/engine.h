/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An engine serves the QPs that share CQs or an SRQ, directly or by way of others. Its one lock
 * covers them all, so threads whose CQs are separate share nothing. A turn is one round of its
 * connections, taken by a program's poll or by the progress thread.
 *
 * Locks are taken in this order: link, keys, the list of engines, an engine, and then any one of
 * the progress thread's, the reports', the grants', the tools', a channel's and that of
 * asynchronous events. Nothing under an engine's lock waits for the daemon, or is a cancellation
 * point.
 */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include <stdio.h>

#include "common/lock.h"
#include "engine/deadlines.h"
#include "engine/lock.h"
#include "engine/standby.h"
#include "events/channel.h"

enum {
	MAX_HELPED = 4,
};

/* A CQ, an SRQ or a QP. Its engine changes when two are merged. */
struct engine_member {
	struct engine *_Atomic engine;
	/* Writes its record for iwcmctl objects, with the engine locked. May be NULL. */
	void (*describe)(struct engine_member *member, FILE *out);
	/* May be NULL. In a forked child, it releases what the parent's other threads held. */
	void (*after_fork)(struct engine_member *member);
	LIST_ENTRY(engine_member) siblings;
};

struct engine_cq {
	struct engine_member member;
	struct cq cq;
	struct channel_source source;
	bool has_fired;
	SLIST_ENTRY(engine_cq) fired_siblings;
};

/* An engine is recycled and never freed, so a stale pointer to one is harmless. */
struct engine {
	struct engine_lock lock;
	int cancel_type; /* of the holder */
	bool unsettled;  /* engine_leave() has more to do than unlock */
	struct standby standby;

	/* A hot endpoint is tried at each turn. A cold one waits for an event from epoll_fd. */
	LIST_HEAD(, endpoint) hot;
	unsigned int hot_count;
	unsigned int hot_sockets;
	unsigned int endpoint_count;
	unsigned int spins; /* since the last look at epoll_fd, a socket counting as several */
	uint64_t effort;    /* of all its connections, ever */
	uint64_t effort_at_mark;
	uint64_t moved_ns; /* the last mark at which that had grown */
	uint64_t yield_ns;
	uint64_t bulk_ns; /* the progress thread's last turn that moved much */

	bool is_polled; /* set by each poll, and cleared by those who ask */
	/* Engines that nobody polls, whose turns our pollers take when idle. It needs no lock. */
	struct engine *_Atomic helped[MAX_HELPED];

	SLIST_HEAD(, engine_cq) fired; /* their events are raised once the ACKs have gone */
	struct engine_cq *woken;       /* has had an event, with no poll since */
	struct deadlines deadlines;    /* of its endpoints */
	LIST_HEAD(, endpoint) endpoints;
	LIST_HEAD(, engine_member) members;
	size_t member_count;

	/* What it wants of the progress thread. Any thread may read these. */
	atomic_bool wants_watching;
	_Atomic uint64_t due_ns;

	/* Under the progress thread's lock. epoll_fd changes only under both. */
	int epoll_fd; /* -1 until it has a connection */
	bool is_watched;
	struct deadline deadline;

	struct engine *next; /* in the list of all, which only grows at its head */
	struct engine *next_spare;
};

/* Gives a CQ or an SRQ an engine of its own. Returns false if memory has run out. */
bool engine_create_for(struct engine_member *member);

/* Merges the engines of some members, any of which may be NULL, and adds a new one to that. */
void engine_join(struct engine_member *member, struct engine_member *const others[], size_t count);

void engine_remove(struct engine_member *member);

/* Any engine, and through next all the others. */
struct engine *engine_first(void);

/* Has every member describe itself. */
void engines_describe(FILE *out);

/* Returns once every call and turn that is under way has ended. */
void engines_quiesce(void);

/* Opens the descriptors that all engines share, ahead of need. Returns 0 or a negative errno. */
int progress_prepare(void);

void engines_before_fork(void);
void engines_after_fork(bool in_child);

/* Locking. */

void engine_lock(struct engine *engine);
void engine_settle(struct engine *engine);
void progress_sync(struct engine *engine);

/* Returns false if it is taken. */
static inline bool engine_try_lock(struct engine *engine)
{
	const int cancel_type = cancel_defer();

	if (!engine_lock_try(&engine->lock)) {
		cancel_restore(cancel_type);
		return false;
	}
	tsan_locked(engine);
	engine->cancel_type = cancel_type;
	return true;
}

/* If the progress thread has found it locked, this does that thread's work first. */
static inline void engine_leave(struct engine *engine)
{
	const int cancel_type = engine->cancel_type;

	if (engine->unsettled || engine_lock_flags(&engine->lock) != 0)
		engine_settle(engine);
	tsan_unlocking(engine);
	if (engine_lock_release(&engine->lock))
		progress_sync(engine);
	cancel_restore(cancel_type);
}

/* Locks a member's engine, and returns it. */
static inline struct engine *engine_enter(const struct engine_member *member)
{
	for (;;) {
		struct engine *const engine = member->engine;

		if (!engine_try_lock(engine))
			engine_lock(engine);
		if (engine == member->engine)
			return engine;
		engine_leave(engine);
	}
}

/* poll.c: a program's calls on a CQ. They take the lock themselves. */

int engine_poll(struct engine_cq *cq, int count, struct ibv_wc *out);
void engine_arm(struct engine_cq *cq, bool solicited_only);

/*
 * A thread is about to wait on this channel, unless that does not block. It may take turns for a
 * while first, and returns true if those have raised an event.
 */
bool engine_before_wait(struct ibv_comp_channel *channel);

/* For a CQ's signal, with the lock held. */
void engine_fire(struct engine_cq *cq);

#endif
