/* SPDX-License-Identifier: BSD-2-Clause */
#include "datapath/conn.h"

#include <errno.h>
#include <poll.h>

#include "common/clock.h"
#include "common/descriptor.h"
#include "datapath/ordering.h"

enum {
	SEGMENT_EFFORT = 1024, /* in bytes that cost as much */
	BATCHES_PER_TURN = 8,
	MAX_NUDGES = 5,
	REST_AFTER_MS = 500,          /* and within twice that */
	LOST_PEER_PATIENCE_MS = 1000, /* in place of for ever */
};

int conn_init(struct conn *conn, const struct rdmap_config *config)
{
	*conn = (struct conn){ .held_until_ns = NEVER,
		               .nudge_ns = NEVER,
		               .rest_ns = NEVER,
		               .stalled_until_ns = NEVER,
		               .patience_ns = NEVER,
		               .give_up_ns = NEVER };
	return rdmap_init(&conn->stream, config);
}

static enum rdmap_work rtr_work(enum iwcm_rtr rtr)
{
	switch (rtr) {
	case IWCM_RTR_SEND:
		return RDMAP_WORK_SEND;
	case IWCM_RTR_WRITE:
		return RDMAP_WORK_WRITE;
	case IWCM_RTR_READ:
		return RDMAP_WORK_READ;
	default:
		return RDMAP_WORK_NONE;
	}
}

void conn_refuse(const struct conn_handoff *handoff)
{
	descriptor_close(handoff->fd);
	if (handoff->memory_fd >= 0)
		descriptor_close(handoff->memory_fd);
}

static struct transport *make_transport(const struct conn_handoff *handoff)
{
	if (handoff->memory_fd < 0)
		return transport_over_socket(handoff->fd, &handoff->agreement);
	return transport_over_memory(handoff->fd, handoff->memory_fd,
	                             handoff->agreement.memory == IWCM_MEMORY_FIRST);
}

int conn_start(struct conn *conn, const struct conn_handoff *handoff)
{
	const struct iwcm_agreement *const agreement = &handoff->agreement;
	const bool by_hand = agreement->role == IWCM_ROLE_BY_HAND;
	const struct rdmap_terms terms = {
		.initiator = agreement->role == IWCM_ROLE_ACTIVE,
		.rtr = rtr_work(agreement->rtr),
		.ird = agreement->ird,
		.ord = agreement->ord,
		.extensions = by_hand || agreement->peer_extensions,
		.acknowledged = by_hand,
	};

	if (rdmap_start(&conn->stream, &terms) == 0)
		conn->transport = make_transport(handoff);
	if (!conn->transport) {
		conn_refuse(handoff);
		return -ENOMEM;
	}
	if (handoff->memory_fd >= 0)
		descriptor_close(handoff->memory_fd);
	conn->give_up_ns = NEVER;
	conn->receive_wait_ns = agreement->receive_wait_ms * NS_PER_MS;
	/*
	 * MPA forbids a responder to speak first. Without an RTR that would hang every server that
	 * does, so then we only wait for as long as the initiator may need to get ready.
	 */
	conn->held = agreement->role == IWCM_ROLE_PASSIVE;
	if (conn->held && terms.rtr == RDMAP_WORK_NONE)
		conn->held_until_ns = clock_after_ms(agreement->first_send_wait_ms);
	conn->nudge_interval_ms = agreement->rtr_nudge_ms;
	if (terms.initiator && terms.rtr == RDMAP_WORK_READ && conn->nudge_interval_ms > 0)
		conn->nudge_ns = clock_after_ms(conn->nudge_interval_ms);
	conn_send(conn);
	return 0;
}

static void end_stall(struct conn *conn)
{
	while (conn->backlog.first)
		backlog_drop_first(&conn->backlog);
	conn->stalled.iov_base = NULL;
	conn->stalled_until_ns = NEVER;
}

void conn_destroy(struct conn *conn)
{
	end_stall(conn);
	if (conn->transport)
		conn->transport->ops->destroy(conn->transport);
	conn->transport = NULL;
	conn->rest_ns = NEVER;
	rdmap_destroy(&conn->stream);
}

void conn_disown(struct conn *conn)
{
	if (!conn->transport)
		return;
	descriptor_close(conn->transport->fd);
	conn->transport->fd = -1;
	conn->sent_all = conn->received_all = true;
	conn->rest_ns = NEVER;
	end_stall(conn);
}

/* The first reason stands, unless it was only our wish to close, or a reset with a Terminate behind
 * it. */
static void blame(struct conn *conn, enum iwcm_reason reason)
{
	const enum iwcm_reason before = conn->cause.reason;

	if (before == IWCM_REASON_NONE ||
	    (before == IWCM_REASON_LOCAL_CLOSE && reason != IWCM_REASON_PEER_CLOSED) ||
	    (before == IWCM_REASON_RESET && reason == IWCM_REASON_TERMINATE_RECEIVED))
		conn->cause.reason = (uint8_t)reason;
}

static void notice_ending(struct conn *conn)
{
	const struct rdmap_stream *const stream = &conn->stream;

	if (stream->ending == RDMAP_RUNNING)
		return;
	if (stream->ending != RDMAP_STOPPED) {
		blame(conn, stream->ending == RDMAP_SENT_TERMINATE
		                    ? IWCM_REASON_TERMINATE_SENT
		                    : IWCM_REASON_TERMINATE_RECEIVED);
		conn->cause.terminate = (uint16_t)stream->fault;
	}
	conn->closing = true;
	conn->give_up_ns = NEVER;
	end_stall(conn);
}

static void stop(struct conn *conn, enum iwcm_reason reason)
{
	if (conn->stream.ending == RDMAP_RUNNING)
		blame(conn, reason);
	rdmap_stop(&conn->stream);
	notice_ending(conn);
}

static bool may_speak(struct conn *conn)
{
	if (conn->held && (conn->stream.heard_peer || conn->stream.ending != RDMAP_RUNNING ||
	                   clock_now_ns() >= conn->held_until_ns)) {
		conn->held = false;
		conn->held_until_ns = NEVER;
	}
	return !conn->held;
}

/*
 * Linux's siw sends its Reply before it starts to watch the socket, and overlooks what comes in
 * between until more arrives. So we send more. We also keep our FIN back meanwhile: in that state
 * it would trip a BUG() in the peer's kernel.
 */
static void nudge_if_due(struct conn *conn)
{
	struct rdmap_stream *const stream = &conn->stream;

	if (conn->nudge_ns == NEVER)
		return;
	if (!stream->rtr_due && !stream->rtr_read_out) {
		conn->nudge_ns = NEVER;
	} else if (clock_now_ns() >= conn->nudge_ns) {
		const bool again = conn->nudges++ < MAX_NUDGES;

		conn->nudge_ns = again ? clock_after_ms(conn->nudge_interval_ms) : NEVER;
		if (again)
			rdmap_nudge(stream);
	}
}

static bool awaits_rtr(const struct conn *conn)
{
	return conn->held && conn->stream.terms.rtr != RDMAP_WORK_NONE;
}

/* A peer stops answering Reads when it sees our FIN. */
static bool is_time_for_fin(const struct conn *conn)
{
	const struct rdmap_stream *const stream = &conn->stream;
	const uint32_t given_up = stream->rtr_read_out && conn->nudge_ns == NEVER ? 1 : 0;

	return conn->closing && !conn->blocked && !awaits_rtr(conn) && !rdmap_has_output(stream) &&
	       stream->reads_out == given_up;
}

static void note_traffic(struct conn *conn)
{
	conn->busy = true;
	if (conn->rest_ns == NEVER)
		conn->rest_ns = clock_after_ms(REST_AFTER_MS);
}

static enum transport_status send_batches(struct conn *conn)
{
	struct transport *const transport = conn->transport;
	enum transport_status status = transport->ops->flush(transport);
	struct rdmap_batch batch;

	conn->more_to_send = false;
	for (int i = 0; status == TRANSPORT_OK; i++) {
		rdmap_taken(&conn->stream);
		if (!rdmap_has_output(&conn->stream))
			break;

		const size_t room = transport->ops->room(transport);
		if (room == 0)
			return TRANSPORT_AGAIN;
		if (i == BATCHES_PER_TURN) {
			conn->more_to_send = true;
			break;
		}
		if (!rdmap_fill(&conn->stream, &batch, transport->max_segment, room))
			break;
		conn->effort += batch.len + batch.segment_count * SEGMENT_EFFORT;
		BEFORE_SENDING();
		status = transport->ops->send(transport, &batch);
		rdmap_batch_release(&batch);
		note_traffic(conn);
	}
	return status;
}

static bool is_by_hand(const struct conn *conn)
{
	return conn->stream.terms.acknowledged;
}

static void check_for_peer(struct conn *conn)
{
	if ((conn->transport ? !conn->peer_lost : conn->patience_ns == NEVER) ||
	    !rdmap_has_sends(&conn->stream))
		return;
	/* Even one that has gone: programs count on that time to finish with what they have. */
	if (conn->give_up_ns == NEVER)
		conn->give_up_ns = conn->patience_ns == NEVER
		                           ? clock_after_ms(LOST_PEER_PATIENCE_MS)
		                           : clock_now_ns() + conn->patience_ns;
	if (clock_now_ns() < conn->give_up_ns)
		return;
	rdmap_blame_oldest(&conn->stream, RDMAP_PEER_MISSING);
	stop(conn, conn->peer_lost ? IWCM_REASON_PEER_CLOSED : IWCM_REASON_NO_PEER_QP);
}

static void send_now(struct conn *conn)
{
	check_for_peer(conn);
	if (!conn->transport || conn->sent_all)
		return;
	nudge_if_due(conn);
	/* A peer that always has another Read out would hold our FIN back for ever. */
	if (conn->closing && conn->stream.heard_peer && !rdmap_has_sends(&conn->stream))
		rdmap_close_responses(&conn->stream);

	const enum transport_status status = may_speak(conn) ? send_batches(conn) : TRANSPORT_OK;
	conn->blocked = status == TRANSPORT_AGAIN;
	notice_ending(conn);
	/* What the peer sent before it broke the connection is still to be read, and may say why.
	 */
	if (status == TRANSPORT_BROKEN || is_time_for_fin(conn)) {
		conn->transport->ops->finish(conn->transport);
		conn->sent_all = true;
	}
	if (status == TRANSPORT_BROKEN && !is_by_hand(conn))
		blame(conn, IWCM_REASON_RESET);
}

void conn_send(struct conn *conn)
{
	if (!conn->blocked || conn->transport->in_memory)
		send_now(conn);
}

/* For the segment whose turn it is. Returns false if it has to wait. */
static bool offer(struct conn *conn, struct iovec segment)
{
	const bool waiting = conn->stalled_until_ns != NEVER;
	const bool may_wait =
		waiting ? clock_now_ns() < conn->stalled_until_ns : conn->receive_wait_ns > 0;

	if (rdmap_receive(&conn->stream, segment.iov_base, segment.iov_len, may_wait)) {
		conn->stalled_until_ns = NEVER;
		return true;
	}
	if (!waiting)
		conn->stalled_until_ns = clock_now_ns() + conn->receive_wait_ns;
	return false;
}

/* For the transport's next segment. Returns false if reading has to stop at it. */
static bool deliver(struct conn *conn, struct iovec segment)
{
	const bool done = conn->backlog.first
	                          ? rdmap_is_answer(segment.iov_base, segment.iov_len) &&
	                                    rdmap_receive(&conn->stream, segment.iov_base,
	                                                  segment.iov_len, false)
	                          : offer(conn, segment);

	if (done || (is_by_hand(conn) && backlog_add(&conn->backlog, segment)))
		segment.iov_base = NULL;
	conn->stalled = segment;
	return !segment.iov_base;
}

static bool is_waiting(const struct conn *conn)
{
	return conn->stalled.iov_base || conn->backlog.first;
}

static void deliver_fetched(struct conn *conn)
{
	struct iovec segment = conn->stalled;

	while (conn->backlog.first && offer(conn, backlog_first(&conn->backlog)))
		backlog_drop_first(&conn->backlog);
	if (segment.iov_base && !deliver(conn, segment))
		return;
	while (conn->stream.ending == RDMAP_RUNNING) {
		const enum transport_status status =
			conn->transport->ops->next(conn->transport, &segment);

		if (status == TRANSPORT_AGAIN)
			return;
		AFTER_ARRIVAL();
		conn->effort += segment.iov_len + SEGMENT_EFFORT;
		if (status != TRANSPORT_OK)
			rdmap_terminate(&conn->stream,
			                status == TRANSPORT_BAD_CRC ? FAULT_CRC : FAULT_MARKER,
			                NULL, 0);
		else if (!deliver(conn, segment))
			return;
	}
	notice_ending(conn);
}

static enum iwcm_reason reason_of_end(const struct conn *conn, enum transport_status status)
{
	if (status == TRANSPORT_BROKEN)
		return IWCM_REASON_RESET;
	if (status == TRANSPORT_TRUNCATED || rdmap_mid_message(&conn->stream))
		return IWCM_REASON_TRUNCATED;
	return IWCM_REASON_PEER_CLOSED;
}

static void receive(struct conn *conn)
{
	struct transport *const transport = conn->transport;

	if (conn->received_all)
		return;
	if (is_waiting(conn))
		deliver_fetched(conn);
	if (conn->stalled.iov_base)
		return;

	const enum transport_status status = conn->stream.ending == RDMAP_RUNNING
	                                             ? transport->ops->fetch(transport)
	                                             : transport->ops->discard(transport);
	if (status == TRANSPORT_AGAIN)
		return;
	if (status == TRANSPORT_OK) {
		deliver_fetched(conn);
	} else {
		conn->received_all = true;
		conn->peer_lost = is_by_hand(conn);
		if (conn->peer_lost)
			end_stall(conn);
		else
			stop(conn, reason_of_end(conn, status));
	}
	note_traffic(conn);
}

void conn_spin(struct conn *conn)
{
	if (conn->transport)
		receive(conn);
	send_now(conn);
}

static void rest_if_idle(struct conn *conn)
{
	if (conn->rest_ns == NEVER || clock_now_ns() < conn->rest_ns)
		return;

	const struct transport_ops *const ops = conn->transport->ops;
	const bool idle = !conn->busy && !conn->blocked && !conn->stalled.iov_base;
	const bool done = idle && (!ops->rest || ops->rest(conn->transport));

	conn->busy = false;
	conn->rest_ns = done ? NEVER : clock_after_ms(REST_AFTER_MS);
}

void conn_progress(struct conn *conn)
{
	if (conn->transport && !conn->received_all)
		conn->transport->ops->attend(conn->transport);
	conn_spin(conn);
	rest_if_idle(conn);
}

bool conn_resume(struct conn *conn)
{
	if (!is_waiting(conn))
		return false;
	deliver_fetched(conn);
	conn_send(conn);
	return true;
}

void conn_close(struct conn *conn)
{
	if (conn->closing)
		return;
	blame(conn, IWCM_REASON_LOCAL_CLOSE);
	conn->closing = true;
	rdmap_close_sends(&conn->stream);
	conn_send(conn);
}

void conn_abort(struct conn *conn)
{
	stop(conn, IWCM_REASON_LOCAL_CLOSE);
	conn_send(conn);
}

void conn_overflow(struct conn *conn)
{
	conn->stream.overflowed = true;
	rdmap_terminate(&conn->stream, FAULT_LOCAL, NULL, 0);
	conn_abort(conn);
}

short conn_poll_events(const struct conn *conn)
{
	if (!conn->transport)
		return 0;

	const int wanted = (conn->received_all || conn->stalled.iov_base ? 0 : POLLIN) |
	                   (!conn->sent_all && (conn->blocked || conn->more_to_send) ? POLLOUT : 0);
	/* The daemon tells that a close makes headway by the bytes on the socket, if only bells. */
	return conn->transport->ops->await(conn->transport, (short)wanted,
	                                   conn->spinning && !conn->closing);
}

uint64_t conn_deadline(const struct conn *conn)
{
	const uint64_t sending_ns =
		conn->sent_all ? NEVER : MIN(conn->held_until_ns, conn->nudge_ns);

	return MIN(MIN(sending_ns, conn->rest_ns), MIN(conn->stalled_until_ns, conn->give_up_ns));
}

bool conn_has_ended(const struct conn *conn)
{
	return conn->stream.ending != RDMAP_RUNNING;
}

struct conn_news conn_news(const struct conn *conn)
{
	const bool ended = conn_has_ended(conn);
	/* A close before the RTR is no failure to connect, so the daemon hears of it only
	 * afterwards. */
	const bool too_early = !ended && (!conn->transport || awaits_rtr(conn));

	return (struct conn_news){ .heard_peer = conn->stream.heard_peer,
		                   .ended = ended,
		                   .gone = ended && !conn->transport,
		                   .cause = too_early ? (struct iwcm_cause){ 0 } : conn->cause };
}

void conn_report(const struct conn_news *news, struct conn_news *reported,
                 struct iwcm_channel *channel, iwcm_id id)
{
	/* An id that waits for no RTR refuses this without troubling the daemon. */
	if (news->heard_peer && !reported->heard_peer)
		iwcm_notify(channel, id, IWCM_NOTIFY_COMM_EST);
	if (news->cause.reason != reported->cause.reason || news->gone != reported->gone)
		iwcm_disconnect_ex(channel, id,
		                   news->gone ? IWCM_CLOSE_ABANDONED : IWCM_CLOSE_ANNOUNCED,
		                   &news->cause);
	*reported = *news;
}
