/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's start and end, and what the daemon hears of them. */
#include "datapath/inside.h"

#include <assert.h>
#include <errno.h>
#include <iwcm/mpa.h>
#include <poll.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/clock.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "provider/native/native.h"

enum {
	MAX_RTR_NUDGES = 5,
	DROP_AFTER_MS = 1000, /* see qp_lose_patience() */
};

struct conn_handoff conn_handoff_of(const struct iwcm_event *event)
{
	const struct iwcm_id_info *const info = &event->info;
	const bool is_passive = info->role == IWCM_ROLE_PASSIVE;
	const uint16_t port = addr_port(is_passive ? &info->local : &info->remote);

	return (struct conn_handoff){
		event->fd, event->memory_fd, info->agreement,
		.label = { .id_number = info->number,
		           .handle = event->id,
		           .local = info->local,
		           .remote = info->remote,
		           .listeners_port = info->named_port ? info->named_port : port,
		           .is_passive = is_passive },
		/* The daemon's pids are ours only if we are in its namespace. */
		.peer_pid = info->direct_pid != 0 && (pid_t)info->pid == getpid()
		                    ? (pid_t)info->direct_pid
		                    : 0
	};
}

void conn_init(struct conn *conn, struct qp *qp)
{
	*conn = (struct conn){ .qp = qp, .deadline_ns = NEVER, .rnr_since_ns = NEVER };
	for (size_t i = 0; i < TIMER_COUNT; i++)
		conn->timers[i] = NEVER;
}

void conn_refuse(const struct conn_handoff *handoff)
{
	descriptor_close(handoff->fd);
	if (handoff->memory_fd >= 0)
		descriptor_close(handoff->memory_fd);
}

/* Nothing has been sent since the Request, so the socket has room. */
void conn_terminate_reply(const struct conn_handoff *handoff)
{
	const struct mpa_agreement agreement = { .crc = handoff->agreement.crc,
		                                 .send_markers = handoff->agreement.send_markers };
	uint8_t fpdu[MPA_MAX_FRAME_LEN];

	sys_send(handoff->fd, fpdu, mpa_refusal_encode(&agreement, MPA_BAD_LENGTH, fpdu),
	         MSG_DONTWAIT | MSG_NOSIGNAL);
}

static struct carrier *make_carrier(const struct conn *conn, const struct conn_handoff *handoff)
{
	struct iwcm_agreement agreement = handoff->agreement;

	/* What is written for InfiniBand counts on a card that never minds a changing source. */
	agreement.crc_copy |= conn->qp->rules != RULES_IWARP;
	if (handoff->memory_fd < 0)
		return carrier_over_socket(handoff->fd, &agreement);
	return carrier_over_memory(handoff->fd, handoff->memory_fd,
	                           handoff->agreement.memory == IWCM_MEMORY_FIRST);
}

/* Under iWARP's rules TCP carries standard iWARP, even between two of our own. */
static void choose_provider(struct conn *conn, const struct iwcm_agreement *agreement)
{
	const bool initiator = agreement->role == IWCM_ROLE_ACTIVE;

	if (conn->provider.ops)
		return;
	if (conn->carrier->in_memory || conn->qp->rules != RULES_IWARP)
		native_init(&conn->provider, agreement->rtr, initiator);
	else
		iwarp_init(&conn->iwarp, agreement->rtr, initiator);
	conn->qp->label.is_standard = conn->provider.ops->produce == iwarp_produce;
}

/* A Write or Send RTR gets no answer to wait for, so one nudge has to do, and work goes on. */
static void start_nudging(struct conn *conn, const struct iwcm_agreement *agreement)
{
	const bool is_read = agreement->rtr == IWCM_RTR_READ;

	if (!is_read && agreement->rtr_nudge_ms == 0)
		return;
	conn->provider.holds_work = is_read;
	conn->rtr_nudge_ms = agreement->rtr_nudge_ms;
	conn->rtr_nudges_left = (is_read ? MAX_RTR_NUDGES : 1) + 1; /* the last gets its time too */
	conn_start_rtr_timer(conn);
}

static void start_timers(struct conn *conn, const struct iwcm_agreement *agreement)
{
	const uint32_t wait_ms = conn->qp->config.is_strict ? 0 : agreement->receive_wait_ms;

	conn->receive_wait_ns = (qp_may_drop(conn->qp) ? DROP_AFTER_MS : wait_ms) * NS_PER_MS;
	if (conn->qp->rules == RULES_DATAGRAM && agreement->datagram_idle_s > 0) {
		conn->idle_s = agreement->datagram_idle_s;
		conn_start_idle_timer(conn);
	}
	/*
	 * MPA forbids a responder to speak first. Without an RTR that would hang every server that
	 * does, so then we only wait for as long as the initiator may need to get ready.
	 */
	if (conn->tx == TX_HELD && agreement->rtr == IWCM_RTR_NONE) {
		if (agreement->first_send_wait_ms == 0)
			conn->tx = TX_IDLE;
		else
			conn_set_timer(conn, TIMER_HOLD,
			               clock_after_ms(agreement->first_send_wait_ms));
	}
	if (agreement->role == IWCM_ROLE_ACTIVE && agreement->rtr != IWCM_RTR_NONE &&
	    conn->qp->rules == RULES_IWARP && !conn->qp->peer_is_ours)
		start_nudging(conn, agreement);
}

int conn_start(struct conn *conn, const struct conn_handoff *handoff)
{
	const struct iwcm_agreement *const agreement = &handoff->agreement;

	assert(!conn->carrier);
	conn->carrier = make_carrier(conn, handoff);
	if (!conn->carrier) {
		conn_refuse(handoff);
		return -ENOMEM;
	}
	if (handoff->memory_fd >= 0)
		descriptor_close(handoff->memory_fd);
	/* By hand, a QP may have had a connection that died before anything was said. */
	if (!conn->qp->responder.responses.entries &&
	    qp_start(conn->qp, agreement->ird, agreement->ord) != 0) {
		conn->carrier->ops->destroy(conn->carrier);
		conn->carrier = NULL;
		return -ENOMEM;
	}
	conn->qp->label = handoff->label;
	conn->peer_pid = conn->carrier->in_memory && conn->qp->config.service == SERVICE_RC
	                         ? handoff->peer_pid
	                         : 0;
	conn->qp->peer_is_ours |= agreement->peer_extensions;
	conn->tx = agreement->role == IWCM_ROLE_PASSIVE ? TX_HELD : TX_IDLE;
	conn->rx = RX_OPEN;
	choose_provider(conn, agreement);
	start_timers(conn, agreement);
	TAP(conn->qp, connected);
	conn_send(conn);
	return 0;
}

void conn_destroy(struct conn *conn)
{
	if (conn->carrier)
		conn->carrier->ops->destroy(conn->carrier);
	conn_init(conn, conn->qp);
}

void conn_disown(struct conn *conn)
{
	conn->provider.has_backlog = false; /* the parent sends that */
	if (!conn->carrier)
		return;
	descriptor_close(conn->carrier->fd);
	conn->peer_pid = 0;
	conn->carrier->fd = -1;
	conn->carrier->arrival = NULL;
	conn->traffic = (struct iwcm_traffic){ 0 };
	conn->tx = TX_CLOSED;
	conn->rx = RX_CLOSED;
	for (enum conn_timer timer = 0; timer < TIMER_COUNT; timer++)
		conn_set_timer(conn, timer, NEVER);
}

SLOW_PATH void conn_blame(struct conn *conn, enum iwcm_reason reason)
{
	if (cause_yields_to(&conn->cause, reason, CAUSE_DATA_PATH_FOUND))
		conn->cause.reason = (uint8_t)reason;
}

SLOW_PATH void conn_note_end(struct conn *conn)
{
	const struct qp *const qp = conn->qp;

	assert(conn_has_ended(conn));
	if (qp->ending != ENDING_FLUSHED) {
		conn_blame(conn, qp->ending == ENDING_SENT_TERMINATE
		                         ? IWCM_REASON_TERMINATE_SENT
		                         : IWCM_REASON_TERMINATE_RECEIVED);
		conn->cause.terminate = (uint16_t)qp->error;
	}
	if (conn->rx == RX_STALLED)
		conn->rx = RX_OPEN;
	if (conn->tx == TX_HELD)
		conn->tx = TX_IDLE;
	for (enum conn_timer timer = 0; timer < TIMER_COUNT; timer++) {
		if (timer != TIMER_REST)
			conn_set_timer(conn, timer, NEVER);
	}
}

SLOW_PATH void conn_stop(struct conn *conn, enum iwcm_reason reason)
{
	if (!conn_has_ended(conn))
		conn_blame(conn, reason);
	qp_flush(conn->qp);
	conn_note_end(conn);
}

void conn_close(struct conn *conn)
{
	if (conn->qp->state >= QP_CLOSING)
		return;
	conn_blame(conn, IWCM_REASON_LOCAL_CLOSE);
	qp_close(conn->qp);
	conn_send(conn);
}

void conn_abort(struct conn *conn)
{
	conn_stop(conn, IWCM_REASON_LOCAL_CLOSE);
	conn_send(conn);
}

void conn_discard(struct conn *conn)
{
	if (!conn_has_ended(conn))
		conn_blame(conn, IWCM_REASON_LOCAL_CLOSE);
	qp_discard(conn->qp);
	conn_abort(conn);
}

SLOW_PATH void conn_miss_peer(struct conn *conn, const struct iwcm_cause *cause)
{
	if (conn->qp->rules == RULES_UNRELIABLE) {
		qp_drop_sends(conn->qp);
	} else {
		if (cause_yields_to(&conn->cause, cause->reason, CAUSE_DATA_PATH_FOUND))
			conn->cause = *cause;
		qp_give_up(conn->qp, IBV_WC_RETRY_EXC_ERR);
	}
	if (conn_has_ended(conn))
		conn_note_end(conn);
}

short conn_poll_events(const struct conn *conn, bool spinning)
{
	const int wanted = (conn->rx == RX_OPEN ? POLLIN : 0) |
	                   (conn->tx == TX_BUSY || conn->tx == TX_BLOCKED ? POLLOUT : 0);

	if (!wanted)
		return 0;
	/* A close always asks for doorbells: to the daemon, those bytes show its headway. */
	return conn->carrier->ops->await(conn->carrier, (short)wanted,
	                                 spinning && conn->qp->state < QP_CLOSING);
}

struct conn_status conn_status(const struct conn *conn)
{
	const bool ended = conn_has_ended(conn);
	/* A close before the RTR is no failure to connect, so the daemon hears of it only later. */
	const bool too_early = !ended && (!conn->carrier || conn_awaits_rtr(conn));

	return (struct conn_status){
		.wants_peer = !conn->carrier && provider_has_output(&conn->provider, conn->qp),
		.awaits_answer = conn->provider.rtr == IWCM_RTR_READ && conn_doubts_rtr(conn),
		.heard_peer = conn->qp->heard_peer,
		.peer_left = conn->rx == RX_CLOSED,
		.ended = ended,
		.peer_silent = conn->close_check.has_given_up,
		.gone = ended && !conn->carrier,
		.cause = too_early ? (struct iwcm_cause){ 0 } : conn->cause
	};
}

void conn_report(const struct conn_status *status, struct conn_status *reported,
                 struct iwcm_channel *channel, iwcm_id id)
{
	/* An id that waits for no RTR refuses this without troubling the daemon. */
	if (status->heard_peer && !reported->heard_peer)
		iwcm_notify(channel, id, IWCM_NOTIFY_COMM_EST);
	if (status->cause.reason != reported->cause.reason || status->gone != reported->gone)
		iwcm_disconnect_ex(channel, id,
		                   status->gone ? IWCM_CLOSE_ABANDONED : IWCM_CLOSE_ANNOUNCED,
		                   &status->cause);
	*reported = *status;
}
