/* SPDX-License-Identifier: BSD-2-Clause */
/* What a connection waits for, and what it does when that does not come. */
#include "datapath/inside.h"

#include "common/clock.h"

enum {
	/* Programs count on some time to finish after their peer has. */
	MIN_MISSING_MS = 1000,
	SILENT_RTR_WAIT_MS = 200,
	CLOSE_CHECK_MS = 100,
	CLOSE_PATIENCE_MS = 700,
	STALL_NUDGE_MS = 200, /* well within the peer's CLOSE_PATIENCE_MS */
	LONG_WAIT_MS = 1000,
	REST_CHECK_MS = 500, /* a carrier rests after a whole such period without traffic */
};

SLOW_PATH void conn_set_timer(struct conn *conn, enum conn_timer timer, uint64_t due_ns)
{
	if (conn->timers[timer] == due_ns)
		return;
	conn->timers[timer] = due_ns;
	conn->deadline_ns = NEVER;
	for (size_t i = 0; i < TIMER_COUNT; i++)
		conn->deadline_ns = MIN(conn->deadline_ns, conn->timers[i]);
}

static void start_unless_running(struct conn *conn, enum conn_timer timer, uint64_t after_ns)
{
	if (conn->timers[timer] == NEVER)
		conn_set_timer(conn, timer, clock_now_ns() + after_ns);
}

static void start_long_wait_timer(struct conn *conn)
{
	if (conn->qp->config.tap)
		conn_set_timer(conn, TIMER_LONG_WAIT, clock_after_ms(LONG_WAIT_MS));
}

/* A receive that is late is common, and a time-out is rare. So the wait is never the shorter. */
static void update_rnr_timer(struct conn *conn)
{
	const bool waits =
		conn->qp->requester.state == REQUESTER_AWAITS_READY && conn->rx == RX_OPEN;
	const uint64_t wait_ns = MAX(qp_rnr_time_ns(conn->qp), conn->receive_wait_ns);

	if (!waits) {
		conn->rnr_since_ns = NEVER;
	} else if (conn->rnr_since_ns == NEVER) {
		conn->rnr_since_ns = clock_now_ns();
		start_long_wait_timer(conn);
	}
	conn_set_timer(conn, TIMER_RNR,
	               waits && wait_ns != NEVER ? conn->rnr_since_ns + wait_ns : NEVER);
}

/* Not even a QP that would retry for ever waits so for a peer that has gone. */
static void update_missing_timer(struct conn *conn)
{
	const uint64_t retry_ns = qp_retry_time_ns(conn->qp);

	if (!qp_has_sends(conn->qp))
		return;
	if (conn->qp->requester.state == REQUESTER_OUT_OF_SEQUENCE)
		start_unless_running(conn, TIMER_MISSING, 0);
	else if (conn->rx == RX_CLOSED)
		start_unless_running(
			conn, TIMER_MISSING,
			MAX(retry_ns == NEVER ? 0 : retry_ns, MIN_MISSING_MS * NS_PER_MS));
}

static void note_close_headway(struct conn *conn, size_t backlog)
{
	conn->close_check.effort = conn->effort;
	conn->close_check.backlog = backlog;
	conn->close_check.idle_checks = 0;
}

/* Until the RTR is through, the daemon's own deadlines apply. */
static void update_close_timer(struct conn *conn)
{
	if (conn->qp->state != QP_CLOSING || conn->timers[TIMER_CLOSE] != NEVER ||
	    conn->rx == RX_CLOSED || conn->tx == TX_UNSTARTED || conn->tx == TX_HELD ||
	    conn_doubts_rtr(conn))
		return;
	note_close_headway(conn, 0);
	conn_set_timer(conn, TIMER_CLOSE, clock_after_ms(CLOSE_CHECK_MS));
}

SLOW_PATH void conn_update_timers(struct conn *conn)
{
	if (conn_has_ended(conn))
		return;
	if (conn->qp->config.tap)
		conn_set_timer(conn, TIMER_TAP, conn->qp->config.tap->wake_ns);
	if (conn->qp->rules == RULES_INFINIBAND) {
		update_rnr_timer(conn);
		update_missing_timer(conn);
	} else if (conn->qp->rules == RULES_UNRELIABLE) {
		if (conn->tx == TX_CLOSED && qp_has_sends(conn->qp))
			start_unless_running(conn, TIMER_MISSING, 0);
	} else {
		update_close_timer(conn);
	}
}

void conn_start_rtr_timer(struct conn *conn)
{
	conn_set_timer(
		conn, TIMER_NUDGE,
		clock_after_ms(conn->rtr_nudge_ms > 0 ? conn->rtr_nudge_ms : SILENT_RTR_WAIT_MS));
}

SLOW_PATH void conn_start_stall_timers(struct conn *conn)
{
	if (conn_is_stalled_by_tap(conn))
		return;
	conn_set_timer(conn, TIMER_STALL, clock_now_ns() + conn->receive_wait_ns);
	if (conn->qp->rules == RULES_IWARP)
		start_long_wait_timer(conn);
	if (conn->carrier->in_memory && conn->qp->rules == RULES_IWARP)
		start_unless_running(conn, TIMER_NUDGE, STALL_NUDGE_MS * NS_PER_MS);
}

SLOW_PATH void conn_start_rest_timer(struct conn *conn)
{
	conn_set_timer(conn, TIMER_REST, clock_after_ms(REST_CHECK_MS));
}

void conn_start_idle_timer(struct conn *conn)
{
	conn->effort_at_idle_check = conn->effort;
	conn_set_timer(conn, TIMER_IDLE, clock_now_ns() + conn->idle_s * NS_PER_S);
}

static void on_hold(struct conn *conn)
{
	if (conn->tx == TX_HELD)
		conn->tx = TX_IDLE;
}

/*
 * Linux's siw sends its Reply before it starts to watch the socket, and overlooks an RTR that comes
 * in between until more arrives. So we send more.
 */
static void nudge_for_rtr(struct conn *conn)
{
	if (!conn_doubts_rtr(conn) || --conn->rtr_nudges_left == 0) {
		conn->provider.holds_work = false;
		return;
	}
	conn->provider.nudge_due = conn->rtr_nudge_ms > 0;
	conn_start_rtr_timer(conn);
}

/*
 * This tells a peer that is closing that we are not stopped, but waiting for a receive. It is never
 * done over TCP: a peer that had closed its socket would reset it, and drop what it had yet to
 * send.
 */
static void nudge_for_stall(struct conn *conn)
{
	const uint64_t before = conn->effort;

	if (conn->rx != RX_STALLED)
		return;
	conn->provider.nudge_due = true;
	conn_send(conn);
	conn->close_check.effort += conn->effort - before; /* it is no headway for our own close */
	if (conn->rx == RX_STALLED)
		conn_set_timer(conn, TIMER_NUDGE, clock_after_ms(STALL_NUDGE_MS));
}

static void on_nudge(struct conn *conn)
{
	(conn->carrier->in_memory ? nudge_for_stall : nudge_for_rtr)(conn);
}

static void on_rnr(struct conn *conn)
{
	conn_blame(conn, IWCM_REASON_PEER_NOT_READY);
	qp_give_up(conn->qp, IBV_WC_RNR_RETRY_EXC_ERR);
	conn_note_end(conn);
}

static void on_missing(struct conn *conn)
{
	const bool has_wrong_psn = conn->qp->requester.state == REQUESTER_OUT_OF_SEQUENCE;

	conn_miss_peer(conn,
	               &(struct iwcm_cause){ .reason = has_wrong_psn ? IWCM_REASON_WRONG_PSN
	                                                             : IWCM_REASON_PEER_CLOSED });
}

/*
 * Work that the peer does not take may be held up by a Send of ours that waits there for a receive.
 * Unless we would hear its nudges, we cannot tell, and allow the time that such a Send may wait.
 */
static uint64_t close_patience_ns(const struct conn *conn)
{
	const bool would_hear = conn->carrier->in_memory && conn->rx == RX_OPEN;
	const bool may_be_held_up =
		conn->tx == TX_BLOCKED && conn->qp->requester.has_needed_receive && !would_hear;

	return CLOSE_PATIENCE_MS * NS_PER_MS + (may_be_held_up ? conn->receive_wait_ns : 0);
}

static void on_close(struct conn *conn)
{
	const size_t backlog = conn->carrier->ops->backlog(conn->carrier);

	if (conn->effort != conn->close_check.effort || backlog < conn->close_check.backlog ||
	    conn->timers[TIMER_TAP] != NEVER)
		note_close_headway(conn, backlog);
	else
		conn->close_check.idle_checks++;
	conn->close_check.backlog = backlog;
	conn->close_check.has_given_up =
		conn->close_check.idle_checks * (CLOSE_CHECK_MS * NS_PER_MS) >=
		close_patience_ns(conn);
	if (conn->close_check.has_given_up)
		conn_stop(conn, IWCM_REASON_LOCAL_CLOSE);
	else
		conn_set_timer(conn, TIMER_CLOSE, clock_after_ms(CLOSE_CHECK_MS));
}

static void on_rest(struct conn *conn)
{
	const bool idle = conn->effort == conn->effort_at_rest_check && conn->tx != TX_BLOCKED &&
	                  conn->rx != RX_STALLED;

	conn->effort_at_rest_check = conn->effort;
	if (!idle || !conn->carrier->ops->rest(conn->carrier))
		conn_start_rest_timer(conn);
}

static void on_idle(struct conn *conn)
{
	if (conn->effort == conn->effort_at_idle_check && conn_is_steady(conn))
		conn_close(conn);
	else
		conn_start_idle_timer(conn);
}

/* The timer is not stopped when a wait ends, but each new wait starts it again. */
static void on_long_wait(struct conn *conn)
{
	if (conn->rx == RX_STALLED || conn->rnr_since_ns != NEVER)
		TAP(conn->qp, waits, conn->rx == RX_STALLED);
}

void conn_expire(struct conn *conn, uint64_t now_ns)
{
	static void (*const handlers[TIMER_COUNT])(struct conn *) = {
		[TIMER_HOLD] = on_hold,           [TIMER_STALL] = conn_end_stall,
		[TIMER_NUDGE] = on_nudge,         [TIMER_RNR] = on_rnr,
		[TIMER_MISSING] = on_missing,     [TIMER_CLOSE] = on_close,
		[TIMER_REST] = on_rest,           [TIMER_IDLE] = on_idle,
		[TIMER_LONG_WAIT] = on_long_wait, [TIMER_TAP] = conn_wake,
	};

	if (now_ns < conn->deadline_ns)
		return;
	/* What has arrived in time counts, even if we come late to look. */
	conn_progress(conn);
	for (enum conn_timer timer = 0; timer < TIMER_COUNT; timer++) {
		if (conn->timers[timer] <= now_ns) {
			conn_set_timer(conn, timer, NEVER);
			handlers[timer](conn);
		}
	}
	conn_send(conn);
}
