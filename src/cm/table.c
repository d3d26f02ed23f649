/* SPDX-License-Identifier: BSD-2-Clause */
/* The state machine. docs/architecture.md draws it. */
#include "cm/step.h"

#include <assert.h>
#include <errno.h>

#include "common/util.h"

/*
 * An empty cell refuses the input. An owner's command then fails with EINVAL. An input from the
 * socket or the timer is merely out of date, and the host drops it.
 */
/* clang-format off */
static cm_transition *const table[CM_STATE_COUNT][CM_INPUT_COUNT] = {
	[IWCM_STATE_INITED] = {
		[CM_IN_LISTEN]		= cm_listen,
		[CM_IN_CONNECT]		= cm_connect,
		[CM_IN_DISCONNECT]	= cm_fail,
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_abandon,
		[CM_IN_TCP_ACCEPTED]	= cm_await_request,
		[CM_IN_TIMEOUT]		= cm_redial,
		[CM_IN_RESTORE]		= cm_restore,
		[CM_IN_MAPPING]		= cm_take_mapping,
	},
	[IWCM_STATE_LISTENING] = {
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_stop_listening,
		[CM_IN_TCP_ERROR]	= cm_fail,
	},
	[IWCM_STATE_SYN_SENT] = {
		[CM_IN_DISCONNECT]	= cm_fail,
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_abandon,
		[CM_IN_TCP_CONNECTED]	= cm_send_request,
		[CM_IN_TCP_ERROR]	= cm_dial_failed,
		[CM_IN_TIMEOUT]		= cm_fail,
		[CM_IN_PEER_SILENT]	= cm_hear_nothing,
		[CM_IN_MAPPING]		= cm_take_mapping,
	},
	[IWCM_STATE_MPAREQ_SENT] = {
		[CM_IN_DISCONNECT]	= cm_fail,
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_abandon,
		[CM_IN_FRAME]		= cm_take_reply,
		[CM_IN_BAD_FRAME]	= cm_fail_unless_mapped,
		[CM_IN_PEER_FIN]	= cm_no_reply,
		[CM_IN_TCP_ERROR]	= cm_no_reply,
		[CM_IN_TIMEOUT]		= cm_fail,
		[CM_IN_PEER_SILENT]	= cm_hear_nothing,
		[CM_IN_MAPPING]		= cm_take_mapping,
	},
	[IWCM_STATE_MPAREJ_RCVD] = {
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_PEER_FIN]	= cm_finish,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_finish,
		[CM_IN_TIMEOUT]		= cm_break,
	},
	[IWCM_STATE_ESTABLISHED] = {
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_FRAME]		= cm_take_request,
		[CM_IN_BAD_FRAME]	= cm_fail,
		[CM_IN_PEER_FIN]	= cm_fail,
		[CM_IN_TCP_ERROR]	= cm_fail,
		[CM_IN_TIMEOUT]		= cm_fail,
		[CM_IN_LISTENER_GONE]	= cm_orphan,
	},
	[IWCM_STATE_MPAREQ_RCVD] = {
		[CM_IN_ACCEPT]		= cm_accept,
		[CM_IN_REJECT]		= cm_reject,
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_reject_unanswered,
		[CM_IN_BAD_FRAME]	= cm_fail,
		[CM_IN_PEER_FIN]	= cm_fail,
		[CM_IN_TCP_ERROR]	= cm_fail,
		[CM_IN_TIMEOUT]		= cm_fail,
		[CM_IN_BACKLOG_ROOM]	= cm_announce,
		[CM_IN_LISTENER_GONE]	= cm_orphan,
	},
	[IWCM_STATE_LISTENER_DESTROYED] = {
		[CM_IN_ACCEPT]		= cm_accept_orphan,
		[CM_IN_REJECT]		= cm_forget,
		[CM_IN_DESTROY]		= cm_forget,
		[CM_IN_TIMEOUT]		= cm_accept_orphan,
	},
	/* The peer's FIN is ignored here: the RTR may be in front of it, unread by the data path. */
	[IWCM_STATE_ACCEPTING] = {
		[CM_IN_COMM_EST]	= cm_establish,
		[CM_IN_DISCONNECT]	= cm_close_unready,
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_close_first,
		[CM_IN_FIN_SENT]	= cm_close_unready,
		[CM_IN_TCP_ERROR]	= cm_fail,
		[CM_IN_TIMEOUT]		= cm_fail,
	},
	[IWCM_STATE_TSA] = {
		[CM_IN_COMM_EST]	= cm_already_established,
		[CM_IN_DISCONNECT]	= cm_close_first,
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_DESTROY]		= cm_close_first,
		[CM_IN_FIN_SENT]	= cm_close_first,
		[CM_IN_PEER_FIN]	= cm_peer_closed_first,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_break,
		[CM_IN_TIMEOUT]		= cm_inject_reset,
	},
	[IWCM_STATE_FIN_WAIT1] = {
		[CM_IN_DISCONNECT]	= cm_close_again,
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_DESTROY]		= cm_close_again,
		[CM_IN_FIN_SENT]	= cm_close_again,
		[CM_IN_FIN_ACKED]	= cm_fin_acked,
		[CM_IN_PEER_FIN]	= cm_fins_crossed,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_break,
		[CM_IN_TIMEOUT]		= cm_close_overdue,
	},
	/* In this state the peer's FIN closes the socket, and so comes as TCP_CLOSED. */
	[IWCM_STATE_FIN_WAIT2] = {
		[CM_IN_DISCONNECT]	= cm_close_again,
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_DESTROY]		= cm_close_again,
		[CM_IN_FIN_SENT]	= cm_close_again,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_break,
		[CM_IN_TIMEOUT]		= cm_break,
	},
	[IWCM_STATE_CLOSE_WAIT] = {
		[CM_IN_DISCONNECT]	= cm_close_second,
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_DESTROY]		= cm_close_second,
		[CM_IN_FIN_SENT]	= cm_close_second,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_break,
		[CM_IN_TIMEOUT]		= cm_close_second, /* a reset would discard what is unread */
	},
	[IWCM_STATE_LAST_ACK] = {
		[CM_IN_DISCONNECT]	= cm_close_again,
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_DESTROY]		= cm_close_again,
		[CM_IN_FIN_SENT]	= cm_close_again,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_break,
		[CM_IN_TIMEOUT]		= cm_break,
	},
	[IWCM_STATE_CLOSING] = {
		[CM_IN_DISCONNECT]	= cm_close_again,
		[CM_IN_ABORT]		= cm_break,
		[CM_IN_DESTROY]		= cm_close_again,
		[CM_IN_FIN_SENT]	= cm_close_again,
		[CM_IN_TCP_CLOSED]	= cm_finish,
		[CM_IN_TCP_ERROR]	= cm_break,
		[CM_IN_TIMEOUT]		= cm_break,
	},
	[IWCM_STATE_TIME_WAIT] = {
		[CM_IN_DISCONNECT]	= cm_close_again,
		[CM_IN_DESTROY]		= cm_forget,
		[CM_IN_FIN_SENT]	= cm_close_again,
		[CM_IN_TIMEOUT]		= cm_leave_timewait,
	},
};

/* QPs that are joined by a socket pair have no TCP, and so no close to follow. */
static cm_transition *const by_hand[CM_STATE_COUNT][CM_INPUT_COUNT] = {
	[IWCM_STATE_INITED] = {
		[CM_IN_DISCONNECT]	= cm_fail,
		[CM_IN_ABORT]		= cm_fail,
		[CM_IN_DESTROY]		= cm_abandon,
		[CM_IN_TCP_CONNECTED]	= cm_meet_peer,
		[CM_IN_TCP_ERROR]	= cm_fail,
		[CM_IN_RESTORE]		= cm_restore,
	},
	[IWCM_STATE_TSA] = {
		[CM_IN_DISCONNECT]	= cm_finish,
		[CM_IN_ABORT]		= cm_finish,
		[CM_IN_DESTROY]		= cm_finish,
		[CM_IN_FIN_SENT]	= cm_finish,
	},
	[IWCM_STATE_TIME_WAIT] = {
		[CM_IN_DESTROY]		= cm_forget,
		[CM_IN_TIMEOUT]		= cm_leave_timewait,
	},
};
/* clang-format on */

cm_transition *cm_transition_for(enum iwcm_role role, enum iwcm_state state,
                                 enum cm_input_kind kind)
{
	if (role == IWCM_ROLE_IDLE)
		return NULL;
	return (role == IWCM_ROLE_BY_HAND ? by_hand : table)[state][kind];
}

static bool needs_deadline(enum iwcm_state state)
{
	return state != IWCM_STATE_INITED && state != IWCM_STATE_LISTENING &&
	       state != IWCM_STATE_TSA && state != IWCM_STATE_CLOSED;
}

static void assert_invariants(const struct cm_node *node)
{
	assert(node->deadline_ns != NEVER || !needs_deadline(node->state));
	assert(node->state != IWCM_STATE_ACCEPTING || node->progress == CM_AGREED);
	assert(node->state != IWCM_STATE_TSA || cm_was_established(node));
	assert(node->state != IWCM_STATE_TIME_WAIT || node->progress == CM_DISCONNECTED);
	assert(node->owner != CM_OWNER_READS || cm_has_agreed(node));
	assert(!node->has_failure || node->state == IWCM_STATE_INITED ||
	       node->state == IWCM_STATE_CLOSED);
	assert(!node->listener || (node->queue && node->progress == CM_SETTING_UP));
	assert(!node->partner || (node->pairing == CM_PAIRED && node->partner->partner == node));
}

int cm_step(struct cm_node *node, const struct cm_input *input, uint64_t now_ns,
            struct cm_actions *out)
{
	cm_transition *const transition = cm_transition_for(node->role, node->state, input->kind);
	struct cm_step step = { .node = node, .input = input, .now_ns = now_ns, .out = out };

	if (!transition)
		return -EINVAL;
	out->from = node->state;
	out->todo = 0;
	out->event = IWCM_EVENT_NONE;
	out->event_has_data = false;
	if (input->kind == CM_IN_DESTROY)
		node->owner = CM_OWNER_NONE;
	node->state = transition(&step);
	/* Before the event goes out, so that its owner finds the QP free. */
	if (node->owner == CM_OWNER_NONE || node->state == IWCM_STATE_CLOSED)
		cm_qp_release(node);
	assert(!step.refusal || (node->state == out->from && out->todo == 0));
	assert_invariants(node);
	return step.refusal;
}

void cm_set_deadline(struct cm_step *step, uint32_t ms)
{
	step->node->deadline_ns = step->now_ns + ms * NS_PER_MS;
}

void cm_raise(struct cm_step *step, enum iwcm_event_type event)
{
	/* The events of a child that has not been announced go to its listener's owner. */
	if (step->node->owner != CM_OWNER_NONE || step->node->listener)
		step->out->event = event;
}

enum cm_interest cm_interest(const struct cm_node *node)
{
	if (node->role == IWCM_ROLE_BY_HAND)
		return CM_WATCH_NOTHING;
	switch (node->state) {
	case IWCM_STATE_LISTENING:
		/* Beyond the backlog, further peers wait in the kernel. */
		return TAILQ_EMPTY(&node->children.waiting) ? CM_WATCH_ACCEPTS : CM_WATCH_NOTHING;
	case IWCM_STATE_SYN_SENT:
		return CM_WATCH_CONNECT;
	case IWCM_STATE_ESTABLISHED:
	case IWCM_STATE_MPAREQ_SENT:
		return CM_WATCH_FRAME;
	case IWCM_STATE_MPAREQ_RCVD:
		return CM_WATCH_SILENCE;
	case IWCM_STATE_ACCEPTING:
		return CM_WATCH_RESET;
	case IWCM_STATE_INITED:
	case IWCM_STATE_TIME_WAIT:
	case IWCM_STATE_LISTENER_DESTROYED:
	case IWCM_STATE_CLOSED:
		return CM_WATCH_NOTHING;
	default:
		return node->owner == CM_OWNER_READS ? CM_WATCH_CLOSE : CM_WATCH_DISCARD;
	}
}
