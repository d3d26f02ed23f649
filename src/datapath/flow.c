/* SPDX-License-Identifier: BSD-2-Clause */
/* Moves frames between a connection's provider and its carrier. */
#include "datapath/inside.h"

#include "datapath/ordering.h"
#include "provider/native/native.h"

/*
 * Through memory a message takes about 100 ns, and calls by pointer would be much of that. So the
 * functions that take lean are compiled twice. The lean copy has the ops of the rings and of the
 * native provider inline.
 */
#define TWICE static inline __attribute__((always_inline))
#define FOR_MEMORY static __attribute__((flatten, noinline))
#define CARRIER_OP(carrier, op, lean) ((lean) ? shared_##op : (carrier)->ops->op)
#define PROVIDER_OP(provider, op, lean) ((lean) ? native_##op : (provider)->ops->op)

enum {
	FRAME_EFFORT = 1024, /* in bytes that cost as much */
	BATCHES_PER_CALL = 8,
};

static void count_effort(struct conn *conn, size_t len)
{
	conn->effort += len + FRAME_EFFORT;
	if (conn->timers[TIMER_REST] == NEVER)
		conn_start_rest_timer(conn);
}

void conn_count_direct(struct conn *conn, uint32_t sent, uint32_t received)
{
	count_effort(conn, 0);
	conn->traffic.bytes_sent += sent;
	conn->traffic.bytes_received += received;
}

/* A UD QP's path may go through memory too, but has a provider of its own. */
static bool is_lean(const struct conn *conn)
{
	return conn->carrier->in_memory && conn->provider.ops->produce == native_produce;
}

/* Returns AGAIN if there was nothing to put. It goes no further than the WQE with index last. */
TWICE enum carrier_status put_batch(struct conn *conn, size_t room, uint64_t last, bool lean)
{
	struct provider *const provider = &conn->provider;
	struct carrier *const carrier = conn->carrier;
	struct frame frame;
	size_t used = 0;

	while (PROVIDER_OP(provider, produce, lean)(provider, conn->qp, carrier->max_frame,
	                                            &frame)) {
		BEFORE_SENDING();
		TAP(conn->qp, sent_frame, &frame);
		if (!CARRIER_OP(carrier, put, lean)(carrier, &frame))
			return CARRIER_BROKEN;
		count_effort(conn, frame.payload.len);
		conn->traffic.bytes_sent += frame.header_len + frame.payload.len;
		used += frame.header_len + frame.payload.len + CARRIER_FRAME_CHARGE;
		if (used >= room || conn->qp->requester.next > last ||
		    !provider_has_output(provider, conn->qp))
			break;
	}
	return used > 0 ? CARRIER_OK : CARRIER_AGAIN;
}

/* Returns the next state; TX_CLOSED if the carrier is broken. */
TWICE enum tx_state send_batches(struct conn *conn, bool lean)
{
	struct carrier *const carrier = conn->carrier;
	enum carrier_status status = CARRIER_OK;

	if (conn->tx == TX_BLOCKED &&
	    (status = CARRIER_OP(carrier, flush, lean)(carrier)) == CARRIER_OK)
		qp_carried(conn->qp);
	for (int i = 0; status == CARRIER_OK; i++) {
		if (!provider_has_output(&conn->provider, conn->qp))
			return TX_IDLE;

		const size_t room =
			CARRIER_OP(carrier, room, lean)(carrier, conn->qp->peer_is_ours);
		if (room == 0 || i == BATCHES_PER_CALL)
			return room == 0 ? TX_BLOCKED : TX_BUSY;

		const bool offers = lean && qp_has_bulk_next(conn->qp) && conn->bypass;
		const enum bypass bypass = offers ? conn->bypass(conn) : BYPASS_DECLINED;
		if (bypass == BYPASS_SOON)
			return TX_BUSY;
		if (bypass == BYPASS_DONE)
			continue;
		/* One that was declined ends its batch, so that the next is offered too. */
		status =
			put_batch(conn, room, offers ? conn->qp->requester.next : UINT64_MAX, lean);
		if (status == CARRIER_AGAIN)
			return TX_IDLE;
		if (status == CARRIER_OK &&
		    (status = CARRIER_OP(carrier, flush, lean)(carrier)) == CARRIER_OK)
			qp_carried(conn->qp);
	}
	return status == CARRIER_AGAIN ? TX_BLOCKED : TX_CLOSED;
}

/*
 * A peer stops answering Reads when it sees our FIN. And Linux 6.12's siw trips a BUG() on a FIN
 * that comes while it has overlooked our RTR.
 */
static bool is_time_for_fin(const struct conn *conn)
{
	if (conn->rx == RX_CLOSED && qp_outlasts_peer(conn->qp))
		return true;
	return conn->qp->state >= QP_CLOSING && !conn_awaits_rtr(conn) &&
	       (conn->tx == TX_IDLE || conn->tx == TX_HELD) && !qp_has_sends(conn->qp) &&
	       !provider_has_output(&conn->provider, conn->qp) && !conn_doubts_rtr(conn);
}

FOR_MEMORY enum tx_state send_through_memory(struct conn *conn)
{
	return send_batches(conn, true);
}

static void send_frames(struct conn *conn)
{
	const enum tx_state next =
		is_lean(conn) ? send_through_memory(conn) : send_batches(conn, false);

	/* conn_is_steady() reads tx and rx at once, which is slow just after a store to one. */
	if (conn->tx != next)
		conn->tx = next;
}

static SLOW_PATH void prepare_to_send(struct conn *conn)
{
	struct qp *const qp = conn->qp;

	if (conn->tx == TX_HELD && qp->heard_peer) {
		conn->tx = TX_IDLE;
		conn_set_timer(conn, TIMER_HOLD, NEVER);
	}
	/* A peer that always has another Read out would hold our FIN back for ever. */
	if (qp->state >= QP_CLOSING && qp->heard_peer && !qp_has_sends(qp))
		qp_close_responses(qp);
}

static SLOW_PATH void finish_if_due(struct conn *conn)
{
	if (conn_has_ended(conn))
		conn_note_end(conn);
	/* We still read what the peer sent before it broke the connection. It may say why. */
	if (conn->tx == TX_CLOSED && conn->qp->rules == RULES_IWARP)
		conn_blame(conn, IWCM_REASON_RESET);
	if (conn->tx == TX_CLOSED || is_time_for_fin(conn)) {
		conn->carrier->ops->finish(conn->carrier);
		conn->tx = TX_CLOSED;
	}
}

static void send_and_update(struct conn *conn, bool may_have_room)
{
	if (conn_is_steady(conn)) {
		if (provider_has_output(&conn->provider, conn->qp))
			send_frames(conn);
		if (conn_is_steady(conn) && conn->qp->requester.state == REQUESTER_SENDING &&
		    conn->rnr_since_ns == NEVER && !IS_TAPPED(conn->qp))
			return;
		finish_if_due(conn);
	} else if (conn->tx != TX_UNSTARTED && conn->tx != TX_CLOSED &&
	           (may_have_room || conn->tx != TX_BLOCKED)) {
		prepare_to_send(conn);
		if (conn->tx != TX_HELD)
			send_frames(conn);
		finish_if_due(conn);
	}
	conn_update_timers(conn);
}

/* Trying a socket that was full would cost a system call for each post. */
void conn_send(struct conn *conn)
{
	if (conn->carrier)
		send_and_update(conn, conn->carrier->in_memory);
	else
		conn_update_timers(conn);
}

static SLOW_PATH void refuse_frame(struct conn *conn, enum qp_error error, struct iovec frame)
{
	struct provider *const provider = &conn->provider;
	struct qp *const qp = conn->qp;

	if (conn_has_ended(conn))
		return;
	qp_terminate(qp, error);
	if (provider->ops->quote)
		provider->ops->quote(provider, error, frame.iov_base, frame.iov_len);
}

void conn_end_stall(struct conn *conn)
{
	if (qp_may_drop(conn->qp)) {
		qp_lose_patience(conn->qp);
		conn_resume(conn);
		return;
	}
	refuse_frame(conn, ERROR_NO_RECEIVE, conn->stalled);
	conn_note_end(conn);
}

/* Returns false if the frame has to wait. */
TWICE bool deliver(struct conn *conn, struct iovec frame, bool lean)
{
	struct provider *const provider = &conn->provider;

	if (conn_is_stalled_by_tap(conn))
		return false;

	const enum qp_error error = PROVIDER_OP(provider, consume, lean)(
		provider, conn->qp, frame.iov_base, frame.iov_len);
	if (error == ERROR_NO_RECEIVE && conn->receive_wait_ns > 0)
		return false;
	if (error != ERROR_NONE)
		refuse_frame(conn, error, frame);
	return true;
}

TWICE void deliver_fetched(struct conn *conn, bool lean)
{
	struct carrier *const carrier = conn->carrier;
	struct iovec frame;

	while (!conn_has_ended(conn)) {
		const enum carrier_status status = CARRIER_OP(carrier, next, lean)(carrier, &frame);

		if (status == CARRIER_AGAIN)
			return;
		if (status != CARRIER_OK) {
			qp_terminate(conn->qp,
			             status == CARRIER_BAD_CRC ? ERROR_CRC : ERROR_FRAMING);
			break;
		}
		AFTER_ARRIVAL();
		TAP(conn->qp, got_frame, frame);
		count_effort(conn, frame.iov_len);
		conn->traffic.bytes_received += frame.iov_len;
		if (!deliver(conn, frame, lean)) {
			conn->stalled = frame;
			conn->rx = RX_STALLED;
			conn_start_stall_timers(conn);
			return;
		}
	}
	conn_note_end(conn);
}

static SLOW_PATH enum iwcm_reason reason_of_end(const struct conn *conn, enum carrier_status status)
{
	if (status == CARRIER_BROKEN)
		return IWCM_REASON_RESET;
	if (status == CARRIER_TRUNCATED || qp_is_receiving_message(conn->qp))
		return IWCM_REASON_TRUNCATED;
	return IWCM_REASON_PEER_CLOSED;
}

TWICE void receive_frames(struct conn *conn, bool lean)
{
	struct carrier *const carrier = conn->carrier;
	const enum carrier_status status = conn_has_ended(conn)
	                                           ? carrier->ops->discard(carrier)
	                                           : CARRIER_OP(carrier, fetch, lean)(carrier);

	if (status == CARRIER_AGAIN)
		return;
	count_effort(conn, 0);
	if (status == CARRIER_OK) {
		deliver_fetched(conn, lean);
		return;
	}
	conn->rx = RX_CLOSED;
	/* On InfiniBand a peer is missed only once there is work for it. */
	if (qp_outlasts_peer(conn->qp))
		qp_lose_peer(conn->qp);
	else
		conn_stop(conn, reason_of_end(conn, status));
}

FOR_MEMORY void receive_through_memory(struct conn *conn)
{
	receive_frames(conn, true);
}

/* Apart from sending, so that the two do not add up on the program's stack. */
static __attribute__((noinline)) void receive_by_ops(struct conn *conn)
{
	receive_frames(conn, false);
}

static void receive(struct conn *conn)
{
	if (conn->rx == RX_OPEN && is_lean(conn))
		receive_through_memory(conn);
	else if (conn->rx == RX_OPEN)
		receive_by_ops(conn);
}

void conn_spin(struct conn *conn)
{
	receive(conn);
	send_and_update(conn, true);
}

static bool owes_only_control(const struct conn *conn)
{
	return qp_owes_control(conn->qp) && conn_is_steady(conn) && !qp_has_unsent_work(conn->qp) &&
	       !qp_owes_response(conn->qp);
}

void conn_stop_spinning(struct conn *conn)
{
	if (conn->answering == ANSWERING_NOT)
		return;
	conn->carrier->ops->push(conn->carrier);
	if (conn->answering == ANSWERING_MAYBE)
		conn->answering = ANSWERING_NOT;
}

/* A segment of its own for each ACK, and TCP's answer to that, would double the latency. */
void conn_keep_spinning(struct conn *conn)
{
	conn_stop_spinning(conn);
	receive(conn);
	if (!conn->carrier->in_memory && owes_only_control(conn)) {
		conn->carrier->expects_more = conn->answering == ANSWERING_LIKELY;
		conn->answering = ANSWERING_MAYBE;
	}
	send_and_update(conn, true);
	conn->carrier->expects_more = false;
}

void conn_progress(struct conn *conn)
{
	if (conn->rx == RX_OPEN || conn->rx == RX_STALLED)
		conn->carrier->ops->attend(conn->carrier);
	conn_spin(conn);
}

void conn_resume(struct conn *conn)
{
	if (conn->rx == RX_STALLED && deliver(conn, conn->stalled, false)) {
		conn->rx = RX_OPEN;
		conn_set_timer(conn, TIMER_STALL, NEVER);
		deliver_fetched(conn, false);
	} else if (conn->rx == RX_STALLED && conn->timers[TIMER_STALL] == NEVER &&
	           IS_TAPPED(conn->qp)) {
		conn_start_stall_timers(conn); /* what the tap has let go may lack a receive */
	}
	conn_send(conn);
}

void conn_wake(struct conn *conn)
{
	qp_wake(conn->qp);
	conn_resume(conn);
}
