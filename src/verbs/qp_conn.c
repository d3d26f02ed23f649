/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's connection: between the connection manager, the data path and the progress thread. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/util.h"
#include "control/qp_number.h"
#include "events/async.h"
#include "verbs/cq.h"

enum {
	UNREAD_PATIENCE_MS = 100,
	UNREAD_RECHECK_MS = 1,
};

static struct qp_watch *watch_of(struct watch *watch)
{
	return CONTAINER_OF(watch, struct qp_watch, watch);
}

static void announce(struct qp *qp, enum ibv_event_type type)
{
	if (!qp->discarding)
		async_raise(qp->verbs.context, type, &qp->verbs);
}

/* By hand, a Terminate from the peer is a failed work request and no more, as on InfiniBand. */
static void announce_end(struct qp *qp)
{
	const struct rdmap_stream *const stream = &qp->conn.stream;

	if (stream->ending == RDMAP_SENT_TERMINATE && fault_is_about_access(stream->fault))
		announce(qp, IBV_EVENT_QP_ACCESS_ERR);
	else if (stream->ending == RDMAP_SENT_TERMINATE && stream->fault != FAULT_LOCAL)
		announce(qp, IBV_EVENT_QP_REQ_ERR);
	else if (stream->overflowed || (stream->ending != RDMAP_STOPPED && !qp->by_hand))
		announce(qp, IBV_EVENT_QP_FATAL);
	if (qp->verbs.srq)
		announce(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	qp->announced_end = true;
}

/*
 * A program that looks at its CQ and then at its events may be preempted in between. If the peer's
 * last message and its close both come then, it learns of the close first, and libfabric for one
 * crashes. So the close is no news while that message is unread, up to a limit.
 */
static bool holds_end_back(struct qp *qp)
{
	if (qp->conn.cause.reason != IWCM_REASON_PEER_CLOSED || qp->by_hand || qp->news.ended ||
	    qp->discarding || cq_polled(qp->verbs.recv_cq) >= qp->last_receive)
		return false;
	if (qp->end_is_news_ns == 0)
		qp->end_is_news_ns = clock_after_ms(UNREAD_PATIENCE_MS);
	return clock_now_ns() < qp->end_is_news_ns;
}

static void announce_changes(struct qp *qp)
{
	const struct conn *const conn = &qp->conn;

	if (qp->attr.qp_state == IBV_QPS_RTR && conn->stream.heard_peer && !qp->announced_peer) {
		announce(qp, IBV_EVENT_COMM_EST);
		qp->announced_peer = true;
	}
	if (qp->wants_drained_event && !rdmap_has_sends(&conn->stream)) {
		announce(qp, IBV_EVENT_SQ_DRAINED);
		qp->wants_drained_event = false;
	}
	if (conn_has_ended(conn) && !qp->announced_end)
		announce_end(qp);
}

/* Returns whether there were any. An end stays the news, even once a reset has cleared the QP. */
static bool gather_news(struct qp *qp, bool hold_end)
{
	const struct conn_news before = qp->news;

	if (before.ended || (before.heard_peer && !qp->conn.closing && !conn_has_ended(&qp->conn) &&
	                     qp->conn.cause.reason == IWCM_REASON_NONE))
		return false;
	qp->news = conn_news(&qp->conn);
	qp->news.ended &= !hold_end;
	return qp->news.ended || qp->news.heard_peer != before.heard_peer ||
	       qp->news.cause.reason != before.cause.reason;
}

/* Returns whether there are news. */
static bool follow_conn(struct qp *qp)
{
	struct conn *const conn = &qp->conn;

	qp_release_completions(qp);

	const bool hold_end = qp->watch && holds_end_back(qp);
	const uint64_t deadline =
		MIN(conn_deadline(conn), hold_end ? clock_after_ms(UNREAD_RECHECK_MS) : NEVER);

	if (qp->watch && progress_update(&qp->watch->watch, conn_poll_events(conn), deadline) != 0)
		conn_abort(conn);
	qp_release_completions(qp);
	announce_changes(qp);
	return gather_news(qp, hold_end);
}

static void leave_quietly(struct qp *qp)
{
	follow_conn(qp);
	qp->has_news = false;
	lock_release(&qp->lock);
}

void qp_leave(struct qp *qp)
{
	qp_observer *const observer = follow_conn(qp) || qp->has_news ? qp->claim.observer : NULL;
	const uint32_t cookie = qp->claim.cookie;

	qp->has_news = false;
	lock_release(&qp->lock);
	if (observer)
		observer(cookie);
}

void qp_send_held_back(struct qp *qp)
{
	if (qp->held_back > 0)
		conn_send(&qp->conn);
	qp->held_back = 0;
}

void qp_abort_locked(struct qp *qp)
{
	qp_send_held_back(qp);
	conn_abort(&qp->conn);
}

void qp_drop_conn(struct qp *qp)
{
	qp_abort_locked(qp);
	gather_news(qp, false);
	qp->end_is_news_ns = 0;
	qp->news.gone = qp->has_news = true;
	if (qp->watch)
		progress_retire(&qp->watch->watch);
	qp->watch = NULL;
	conn_destroy(&qp->conn);
}

static void on_ready(struct watch *watch)
{
	struct qp *const qp = watch_of(watch)->qp;

	lock_take(&qp->lock);
	if (qp->watch == watch_of(watch))
		conn_progress(&qp->conn);
	qp->sent_deaf = 0;
	qp_leave(qp);
}

static size_t on_spin(struct watch *watch, bool last_time)
{
	struct qp *const qp = watch_of(watch)->qp;

	lock_take(&qp->lock);

	const bool was_spinning = qp->conn.spinning;
	const bool had_ended = conn_has_ended(&qp->conn);
	if (qp->watch == watch_of(watch)) {
		qp->conn.spinning = !last_time;
		conn_spin(&qp->conn);
	}

	const size_t effort = qp->conn.effort;
	qp->conn.effort = 0;
	qp->sent_this_turn = false;
	qp->held_back = qp->sent_deaf = 0;
	if (effort == 0 && was_spinning && !last_time && had_ended == conn_has_ended(&qp->conn) &&
	    qp->withheld.count == 0)
		lock_release(&qp->lock); /* nothing has changed, as is nearly always so */
	else
		qp_leave(qp);
	return effort;
}

static void on_release(struct watch *watch)
{
	qp_put(watch_of(watch)->qp);
	free(watch_of(watch));
}

static void on_disown(struct watch *watch)
{
	struct qp *const qp = watch_of(watch)->qp;

	conn_disown(&qp->conn);
}

int qp_claim(uint32_t number, const struct qp_claim *claim, struct qp **claimed)
{
	struct qp *const qp = qp_by_number(number);
	int error = 0;

	if (!qp)
		return -EINVAL;
	lock_take(&qp->lock);
	if (qp->claim.observer) {
		error = -EADDRINUSE;
	} else if (qp->conn.transport || conn_has_ended(&qp->conn)) {
		error = -EINVAL; /* it has to be reset first */
	} else {
		qp->claim = *claim;
		qp->references++;
		qp->news = (struct conn_news){ 0 };
		*claimed = qp;
	}
	lock_release(&qp->lock);
	return error;
}

void qp_unclaim(struct qp *qp)
{
	lock_take(&qp->lock);
	qp->claim = (struct qp_claim){ 0 };
	if (qp->conn.transport)
		qp_abort_locked(qp);
	leave_quietly(qp);
	qp_put(qp);
}

static int watch_conn(struct qp *qp)
{
	const int fd = qp->conn.transport ? qp->conn.transport->fd : -1;

	if (qp->watch) {
		qp->watch->watch.fd = fd;
		return 0;
	}

	struct qp_watch *const watch = malloc(sizeof(*watch));
	if (!watch)
		return -ENOMEM;
	*watch = (struct qp_watch){
		.watch = { .ready = on_ready,
		           .release = on_release,
		           .spin = on_spin,
		           .disown = on_disown },
		.qp = qp,
	};

	const int error = progress_add(&watch->watch, fd);
	if (error) {
		free(watch);
		return error;
	}
	qp->references++;
	qp->watch = watch;
	return 0;
}

int qp_await_peer(struct qp *qp)
{
	lock_take(&qp->lock);

	const int error = watch_conn(qp);
	lock_release(&qp->lock);
	return error;
}

int qp_start(struct qp *qp, const struct conn_handoff *handoff)
{
	int error = -ECONNABORTED;

	lock_take(&qp->lock);
	if (qp->news.ended)
		conn_refuse(handoff);
	else
		error = conn_start(&qp->conn, handoff);
	if (!error)
		error = watch_conn(qp);
	if (!error)
		qp->watch->watch.in_memory = qp->conn.transport->in_memory;
	if (!error && !qp->by_hand)
		qp->attr.qp_state = IBV_QPS_RTS;
	leave_quietly(qp);
	return error;
}

void qp_close_locked(struct qp *qp)
{
	/* An accepted QP is ready to send before its socket has come. */
	if (qp->conn.transport || (qp->claim.observer && qp->attr.qp_state == IBV_QPS_RTS))
		conn_close(&qp->conn);
	else
		conn_abort(&qp->conn);
}

void qp_close(struct qp *qp)
{
	lock_take(&qp->lock);
	if (!qp->news.ended)
		qp_close_locked(qp);
	leave_quietly(qp);
}

void qp_abort(struct qp *qp)
{
	lock_take(&qp->lock);
	if (!qp->news.ended)
		qp_abort_locked(qp);
	leave_quietly(qp);
}

struct conn_news qp_news(struct qp *qp)
{
	lock_take(&qp->lock);

	const struct conn_news news = qp->news;
	lock_release(&qp->lock);
	return news;
}
