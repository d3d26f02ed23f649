/* SPDX-License-Identifier: BSD-2-Clause */
/* Between the files that make up an engine. Unless noted, all of it needs the engine's lock. */
#ifndef ENGINE_INSIDE_H
#define ENGINE_INSIDE_H

#include "engine/endpoint.h"

static inline bool engine_stands_back(const struct engine *engine)
{
	return engine->standby.state == STANDBY_BACK;
}

/* turn.c */

/* The halves of a turn: the hot endpoints, and those that have had an event. */
void engine_spin_hot(struct engine *engine);
void engine_serve_events(struct engine *engine);

/* The progress thread's turn: events, deadlines, and whether to stand back. */
void engine_visit(struct engine *engine);

/* The program may stop calling, so the progress thread has to serve. */
void engine_hand_over(struct engine *engine);

/* poll.c */

/* Counts a call that has posted, and that has cost this effort. */
void engine_count_post(struct engine *engine, uint64_t effort);

/* It has traffic. If nobody polls it, an idle poller of another engine may take its turns. */
void engine_offer_to_pollers(struct engine *engine);

/* watch.c */

/* Brings an endpoint's descriptor, deadline and status up to date after a call on its conn. */
void endpoint_follow_changes(struct engine *engine, struct endpoint *endpoint);

static inline void endpoint_follow(struct engine *engine, struct endpoint *endpoint)
{
	if (endpoint->heat != HEAT_STEADY || !conn_is_steady(&endpoint->conn) ||
	    endpoint->conn.deadline_ns != endpoint->deadline.due_ns)
		endpoint_follow_changes(engine, endpoint);
}

/* Call endpoint_follow() afterwards. It stays cold if the engine has enough hot sockets. */
void endpoint_heat(struct engine *engine, struct endpoint *endpoint);
void endpoint_cool(struct engine *engine, struct endpoint *endpoint);

void endpoint_set_deadline(struct engine *engine, struct endpoint *endpoint, uint64_t due_ns);

/* Takes it out of the hot list, the epoll descriptor and the deadlines. */
void endpoint_unwatch(struct engine *engine, struct endpoint *endpoint);

/* Makes all that following this many endpoints will need. Returns 0 or a negative errno. */
int engine_prepare(struct engine *engine, unsigned int endpoint_count);

/* endpoint.c */

void engine_enlist(struct engine *engine, struct endpoint *endpoint);
void engine_delist(struct engine *engine, struct endpoint *endpoint);
void endpoint_close(struct endpoint *endpoint);
void endpoint_abort(struct endpoint *endpoint);

/* claim.c */

/* Tells a claim of a change in its connection. */
void claim_follow(struct claim *claim, struct conn_status status);

/* paths.c */

/* Moves what can move now between a UD QP and its paths, and sets that QP's deadline. */
void paths_follow(struct engine *engine, struct paths *paths);

bool paths_have_backlog(const struct paths *paths);

/* progress.c */

/* Gives it an epoll descriptor, and starts the thread if need be. Returns 0 or a negative errno. */
int progress_add(struct engine *engine);
void progress_remove(struct engine *engine);

/* These need no engine's lock. */
void progress_before_fork(void);
void progress_after_fork(bool in_child);

#endif
