/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/deadline.h"

#include "common/clock.h"
#include "iwcmd/connections/relaying.h"
#include "iwcmd/os/mptcp.h"
#include "iwcmd/os/timer.h"
#include "iwcmd/tls/relay.h"

enum {
	FIN_LEN = 1, /* TCP counts a FIN as a byte */
};

/* When a close first has its bytes counted. Most are over by then, and save that system call. */
#define FIRST_CHECK_NS (20 * NS_PER_MS)

/*
 * A timer without a deadline is set for decades ahead and not stopped, so that it keeps its place
 * in libevent's heap. Setting it later then needs no memory.
 */
#define PARKED_NS (INT32_MAX / 2 * NS_PER_S)

/* With shared memory TCP carries only doorbells, so those that arrive count too. */
static uint64_t bytes_moved(struct id *id)
{
	if (id->multipath)
		return mptcp_bytes_moved(id->fd);
	if (id->memory != IWCM_MEMORY_NONE)
		return tcp_stats(id->fd).bytes_received + tcp_bytes_moved(id->fd);
	return id->relay ? relay_bytes_moved(relaying_recall(id)) : tcp_bytes_moved(id->fd);
}

/* Once a timer has fired, setting it can need memory. Without any, it fires again at once. */
static void start_timer(const struct id *id, uint64_t delay_ns)
{
	if (!timer_start(id->timer, delay_ns))
		event_active(id->timer, EV_TIMEOUT, 0);
}

void deadline_follow(struct id *id)
{
	const uint64_t deadline = id->node.deadline_ns;

	if (deadline == id->timer_ns)
		return;
	id->timer_ns = deadline;
	user_cancel(id->user, &id->expiring);
	id->bytes_moved_is_known = false;
	if (deadline == NEVER) {
		timer_start(id->timer, PARKED_NS);
		return;
	}

	const uint64_t now = clock_now_ns();
	const uint64_t delay_ns =
		cm_is_closing(&id->node) ? FIRST_CHECK_NS : deadline - MIN(deadline, now);

	start_timer(id, delay_ns);
}

/* Gives a close more time if its data has moved since the last check. Returns false if not. */
static bool extend_close(struct id *id)
{
	const uint64_t so_far = bytes_moved(id);
	const uint64_t now = clock_now_ns();

	if (id->bytes_moved_is_known && so_far <= id->bytes_moved + FIN_LEN)
		return false;
	id->bytes_moved = so_far;
	id->bytes_moved_is_known = true;
	cm_extend_close(&id->node, now);
	id->timer_ns = id->node.deadline_ns;
	start_timer(id, id->timer_ns - now);
	return true;
}

static void expire(struct task *task)
{
	struct id *const id = CONTAINER_OF(task, struct id, expiring);

	id->timer_ns = NEVER;
	if (cm_is_closing(&id->node) && extend_close(id))
		return;
	if (id->relay && !relay_is_secured(relaying_recall(id))) {
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TIMEOUT,
		                                    .reason = IWCM_REASON_TLS_TIMEOUT });
	} else if (id->node.state != IWCM_STATE_LISTENING) {
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TIMEOUT });
	} else if (id_watch(id, cm_interest(&id->node)) != 0) {
		deadline_pause_listener(id);
	}
}

/* libevent's clock is coarse, so it can ring some milliseconds early. Its exact one costs more. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct id *const id = context;
	const bool is_first_check = cm_is_closing(&id->node) && !id->bytes_moved_is_known;
	const uint64_t now = clock_now_ns();

	if (is_first_check || id->timer_ns == NEVER || id->timer_ns <= now ||
	    !timer_start(id->timer, id->timer_ns - now))
		user_post(id->user, &id->expiring, expire);
}

bool deadline_open(struct id *id)
{
	id->timer_ns = NEVER;
	id->timer = evtimer_new(id->connections->clients->base, on_timer, id);
	if (!id->timer)
		return false;
	if (timer_start(id->timer, PARKED_NS))
		return true;
	event_free(id->timer);
	return false;
}

void deadline_pause_listener(struct id *listener)
{
	if (timer_start(listener->timer, SHORTAGE_PAUSE_NS))
		id_watch(listener, CM_WATCH_NOTHING);
}
