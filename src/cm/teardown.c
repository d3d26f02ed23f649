/* SPDX-License-Identifier: BSD-2-Clause */
/* The transitions that end a connection, and the reasons that they record. */
#include "cm/step.h"

#include <errno.h>

#include "common/cause.h"
#include "common/util.h"

/* Reasons */

static enum iwcm_reason reason_of_timeout(const struct cm_node *node)
{
	switch (node->state) {
	case IWCM_STATE_SYN_SENT:
		return IWCM_REASON_TCP_TIMEOUT;
	case IWCM_STATE_ESTABLISHED:
		return IWCM_REASON_REQUEST_TIMEOUT;
	case IWCM_STATE_MPAREQ_SENT:
		return IWCM_REASON_REPLY_TIMEOUT;
	case IWCM_STATE_MPAREQ_RCVD:
		return IWCM_REASON_ANSWER_TIMEOUT;
	case IWCM_STATE_ACCEPTING:
		return IWCM_REASON_RTR_TIMEOUT;
	default:
		return IWCM_REASON_CLOSE_TIMEOUT;
	}
}

static enum iwcm_reason reason_of_errno(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return IWCM_REASON_NO_LISTENER;
	case ECONNRESET:
	case EPIPE:
		return IWCM_REASON_RESET;
	case ETIMEDOUT:
		return IWCM_REASON_TCP_TIMEOUT;
	case ENETUNREACH:
	case EHOSTUNREACH:
		return IWCM_REASON_NO_ROUTE;
	default:
		return IWCM_REASON_SYSTEM_ERROR;
	}
}

static enum iwcm_reason reason_of_input(const struct cm_step *step)
{
	if (step->input->reason != IWCM_REASON_NONE)
		return step->input->reason;
	switch (step->input->kind) {
	case CM_IN_TIMEOUT:
		return reason_of_timeout(step->node);
	case CM_IN_TCP_ERROR:
		return reason_of_errno(step->input->error);
	case CM_IN_PEER_FIN:
	case CM_IN_TCP_CLOSED:
		return IWCM_REASON_PEER_CLOSED;
	case CM_IN_ABORT:
		return IWCM_REASON_ABORTED;
	default:
		return IWCM_REASON_LOCAL_CLOSE;
	}
}

static int errno_of_reason(enum iwcm_reason reason, int socket_error)
{
	switch (reason) {
	case IWCM_REASON_REJECTED:
	case IWCM_REASON_NO_LISTENER:
	case IWCM_REASON_PORTMAP_REJECTED:
		return ECONNREFUSED;
	case IWCM_REASON_PEER_CLOSED:
	case IWCM_REASON_RESET:
		return ECONNRESET;
	case IWCM_REASON_TCP_TIMEOUT:
	case IWCM_REASON_REQUEST_TIMEOUT:
	case IWCM_REASON_REPLY_TIMEOUT:
	case IWCM_REASON_ANSWER_TIMEOUT:
	case IWCM_REASON_RTR_TIMEOUT:
	case IWCM_REASON_CLOSE_TIMEOUT:
	case IWCM_REASON_NO_PEER_QP:
	case IWCM_REASON_PEER_NOT_READY:
	case IWCM_REASON_TLS_TIMEOUT:
		return ETIMEDOUT;
	case IWCM_REASON_BAD_KEY:
	case IWCM_REASON_BAD_REVISION:
	case IWCM_REASON_BAD_LENGTH:
	case IWCM_REASON_EARLY_DATA:
	case IWCM_REASON_TRUNCATED:
	case IWCM_REASON_NO_MATCHING_RTR:
	case IWCM_REASON_INSUFFICIENT_IRD:
	case IWCM_REASON_TERMINATE_SENT:
	case IWCM_REASON_TERMINATE_RECEIVED:
	case IWCM_REASON_TLS_PLAIN_PEER:
	case IWCM_REASON_TLS_UNEXPECTED:
	case IWCM_REASON_TLS_FAILED:
		return EPROTO;
	case IWCM_REASON_TLS_WRONG_AUTHORITY:
	case IWCM_REASON_TLS_WRONG_NAME:
	case IWCM_REASON_TLS_BAD_CRL:
	case IWCM_REASON_TLS_WRONG_PURPOSE:
	case IWCM_REASON_TLS_BAD_CERTIFICATE:
		return EKEYREJECTED;
	case IWCM_REASON_TLS_EXPIRED:
		return EKEYEXPIRED;
	case IWCM_REASON_TLS_REVOKED:
		return EKEYREVOKED;
	case IWCM_REASON_PRIVATE_DATA_TOO_LONG:
		return EMSGSIZE;
	case IWCM_REASON_PEER_RELEASE:
		return EPROTONOSUPPORT;
	default:
		if (reason_is_refusal(reason))
			return ECONNREFUSED;
		return socket_error ? socket_error : ECONNABORTED;
	}
}

/* A loopback partner's own reason says more than the FIN or reset by which it shows here. */
static void set_reason(struct cm_node *node, enum iwcm_reason reason)
{
	const bool is_symptom = reason_is_symptom(reason);

	node->cause.from_partner = is_symptom && node->partner_reason != IWCM_REASON_NONE;
	node->cause.reason = (uint8_t)(node->cause.from_partner ? node->partner_reason : reason);
	if (node->partner && !is_symptom && reason != IWCM_REASON_LOCAL_CLOSE)
		node->partner->partner_reason = reason;
}

void cm_record_reason(struct cm_node *node, enum iwcm_reason reason)
{
	if (cause_yields_to(&node->cause, reason, CAUSE_DAEMON_FOUND))
		set_reason(node, reason);
}

static enum cause_source source_of(const struct cm_input *input)
{
	const bool is_close = input->kind == CM_IN_DISCONNECT || input->kind == CM_IN_FIN_SENT;

	return is_close && input->reason != IWCM_REASON_NONE ? CAUSE_DATA_PATH_REPORT
	                                                     : CAUSE_DAEMON_FOUND;
}

/* These would blame the peer for what it had no way to send. */
static bool is_silence(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_TCP_TIMEOUT || reason == IWCM_REASON_NO_ROUTE ||
	       reason == IWCM_REASON_REQUEST_TIMEOUT || reason == IWCM_REASON_REPLY_TIMEOUT ||
	       reason == IWCM_REASON_RTR_TIMEOUT || reason == IWCM_REASON_CLOSE_TIMEOUT ||
	       reason == IWCM_REASON_TLS_TIMEOUT;
}

static bool is_work_of_fault(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_REJECTED || reason == IWCM_REASON_REPLY_TIMEOUT ||
	       reason == IWCM_REASON_RESET;
}

/* Also sets the status, to what a peer on another host would see, whatever a partner has said. */
static void record(struct cm_step *step, enum iwcm_reason reason)
{
	struct cm_node *const node = step->node;

	if (!cause_yields_to(&node->cause, reason, source_of(step->input)))
		return;
	set_reason(node, step->input->link_is_down && is_silence(reason) ? IWCM_REASON_LINK_DOWN
	                                                                 : reason);
	node->cause.from_partner |= step->input->from_peer;
	node->cause.terminate = reason_is_terminate(reason) ? step->input->terminate : 0;
	if (node->partner && reason_is_terminate(reason))
		node->partner->partner_terminate = step->input->terminate;
	if (node->cause.from_partner && terminate_is_injected(node->partner_terminate))
		node->cause.terminate = node->partner_terminate;
	if (node->is_struck && is_work_of_fault(reason))
		node->cause.terminate = IWCM_CAUSE_INJECTED;
	if (!cm_was_established(node) || !reason_is_orderly(reason))
		node->cause.status = -errno_of_reason(reason, step->input->error);
}

/* Before a connection is established */

static enum iwcm_event_type failure_event(const struct cm_node *node)
{
	if (node->role != IWCM_ROLE_ACTIVE)
		return IWCM_EVENT_CONNECT_ERROR;
	switch (-node->cause.status) {
	case ECONNREFUSED:
	case ECONNRESET:
		return IWCM_EVENT_REJECTED;
	case ETIMEDOUT:
	case ENETUNREACH:
	case EHOSTUNREACH:
		return IWCM_EVENT_UNREACHABLE;
	default:
		return IWCM_EVENT_CONNECT_ERROR;
	}
}

void cm_raise_failure(struct cm_step *step, enum iwcm_reason reason)
{
	record(step, reason);
	cm_raise(step, failure_event(step->node));
}

enum iwcm_state cm_forget(struct cm_step *step)
{
	step->node->deadline_ns = NEVER;
	return IWCM_STATE_CLOSED;
}

static enum iwcm_state drop(struct cm_step *step)
{
	step->out->todo |= CM_DO_RESET | CM_DO_CLOSE;
	return cm_forget(step);
}

enum iwcm_state cm_fail_for(struct cm_step *step, enum iwcm_reason reason)
{
	cm_raise_failure(step, reason);
	return drop(step);
}

enum iwcm_state cm_fail(struct cm_step *step)
{
	return cm_fail_for(step, reason_of_input(step));
}

enum iwcm_state cm_abandon(struct cm_step *step)
{
	record(step, reason_of_input(step));
	return drop(step);
}

enum iwcm_state cm_stop_listening(struct cm_step *step)
{
	cm_record_reason(step->node, reason_of_input(step));
	return drop(step);
}

/* The peer is reset at once. An owner who has seen the request finds out when it answers. */
enum iwcm_state cm_orphan(struct cm_step *step)
{
	cm_child_leave(step->node);
	record(step, IWCM_REASON_LISTENER_DESTROYED);
	if (step->node->owner == CM_OWNER_NONE)
		return drop(step);
	step->out->todo |= CM_DO_RESET | CM_DO_CLOSE;
	return IWCM_STATE_LISTENER_DESTROYED;
}

enum iwcm_state cm_accept_orphan(struct cm_step *step)
{
	/* libiwcm assumes that the QP was free unless the accept is refused, so check it anyway. */
	if (step->input->kind == CM_IN_ACCEPT)
		step->refusal = -cm_qp_claim(step->node, step->input->params);
	if (step->refusal)
		return step->node->state;
	cm_raise(step, IWCM_EVENT_CONNECT_ERROR);
	return cm_forget(step);
}

/* Closing TCP */

static void raise_disconnected(struct cm_step *step)
{
	if (step->node->progress != CM_ESTABLISHED)
		return;
	step->node->progress = CM_DISCONNECTED;
	cm_raise(step, IWCM_EVENT_DISCONNECTED);
}

bool cm_is_closing(const struct cm_node *node)
{
	return node->state >= IWCM_STATE_FIN_WAIT1 && node->state <= IWCM_STATE_CLOSING &&
	       node->progress != CM_REJECTING;
}

void cm_extend_close(struct cm_node *node, uint64_t now_ns)
{
	node->deadline_ns = now_ns + node->cm->settings->close_ms * NS_PER_MS;
}

enum iwcm_state cm_close_again(struct cm_step *step)
{
	record(step, reason_of_input(step));
	if (reason_is_terminate(step->input->reason))
		raise_disconnected(step); /* it is over, however long the peer takes to close */
	if (step->input->abandoned && step->node->owner == CM_OWNER_READS)
		step->node->owner = CM_OWNER_EVENTS;
	if (step->input->kind != CM_IN_FIN_SENT && step->node->state != IWCM_STATE_TIME_WAIT)
		step->out->todo |= CM_DO_SEND_FIN;
	return step->node->state;
}

enum iwcm_state cm_close_first(struct cm_step *step)
{
	cm_close_again(step);
	cm_set_deadline(step, step->node->cm->settings->close_ms);
	return IWCM_STATE_FIN_WAIT1;
}

enum iwcm_state cm_close_second(struct cm_step *step)
{
	cm_close_first(step);
	return IWCM_STATE_LAST_ACK;
}

/* The data path gave up before the RTR came. A reset could destroy a Terminate that it has sent. */
enum iwcm_state cm_close_unready(struct cm_step *step)
{
	cm_raise_failure(step, reason_of_input(step));
	step->node->owner = CM_OWNER_NONE;
	return cm_close_first(step);
}

enum iwcm_state cm_fin_acked(struct cm_step *step)
{
	(void)step;
	return IWCM_STATE_FIN_WAIT2;
}

enum iwcm_state cm_peer_closed_first(struct cm_step *step)
{
	record(step, reason_of_input(step));
	raise_disconnected(step);
	cm_set_deadline(step, step->node->cm->settings->close_ms);
	return IWCM_STATE_CLOSE_WAIT;
}

static void send_owed_fin(struct cm_step *step)
{
	step->node->progress = CM_REJECTED;
	step->out->todo |= CM_DO_SEND_FIN;
	cm_set_deadline(step, step->node->cm->settings->close_ms);
}

enum iwcm_state cm_close_overdue(struct cm_step *step)
{
	if (step->node->progress != CM_REJECTING)
		return cm_break(step);
	send_owed_fin(step);
	return IWCM_STATE_FIN_WAIT1;
}

enum iwcm_state cm_fins_crossed(struct cm_step *step)
{
	if (step->node->progress == CM_REJECTING)
		send_owed_fin(step);
	raise_disconnected(step);
	return IWCM_STATE_CLOSING;
}

enum iwcm_state cm_finish(struct cm_step *step)
{
	struct cm_node *const node = step->node;

	record(step, reason_of_input(step));
	raise_disconnected(step);
	step->out->todo |= CM_DO_CLOSE;
	if (!cm_was_established(node) || node->owner == CM_OWNER_NONE)
		return cm_forget(step);
	cm_set_deadline(step, node->cm->settings->timewait_ms);
	return IWCM_STATE_TIME_WAIT;
}

enum iwcm_state cm_break(struct cm_step *step)
{
	/* If the peer has reset it, our own reset would only destroy what is still unread. */
	if (step->input->kind != CM_IN_TCP_ERROR)
		step->out->todo |= CM_DO_RESET;
	return cm_finish(step);
}

enum iwcm_state cm_inject_reset(struct cm_step *step)
{
	step->node->is_struck = true;
	if (step->node->partner)
		step->node->partner->is_struck = true;
	record(step, IWCM_REASON_RESET);
	return cm_break(step);
}

enum iwcm_state cm_leave_timewait(struct cm_step *step)
{
	cm_raise(step, IWCM_EVENT_TIMEWAIT_EXIT);
	return cm_forget(step);
}
