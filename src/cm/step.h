/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside the core: one step of one node, and the transitions that the table is made of. */
#ifndef CM_STEP_H
#define CM_STEP_H

#include "cm/cm.h"

struct cm_step {
	struct cm_node *node;
	const struct cm_input *input;
	uint64_t now_ns;
	struct cm_actions *out;
	int refusal; /* a negative errno, set by a transition that has changed nothing */
};

/* Decides the actions and returns the next state. */
typedef enum iwcm_state cm_transition(struct cm_step *step);

/* table.c: the only place where a node's state changes. Returns 0 or the refusal. */
int cm_step(struct cm_node *node, const struct cm_input *input, uint64_t now_ns,
            struct cm_actions *out);

/* The table's cell, or NULL if such a node refuses that input. */
cm_transition *cm_transition_for(enum iwcm_role role, enum iwcm_state state,
                                 enum cm_input_kind kind);

/* setup.c */
cm_transition cm_listen, cm_connect, cm_redial, cm_send_request, cm_dial_failed, cm_take_reply,
	cm_no_reply, cm_await_request, cm_take_request, cm_announce, cm_accept, cm_reject,
	cm_reject_unanswered, cm_establish, cm_already_established, cm_meet_peer, cm_restore;

/* mapping.c. The last is for a node that has_failure. */
cm_transition cm_hear_nothing, cm_take_mapping, cm_fail_unless_mapped, cm_fail_as_put_off;

/* Has the port mapper asked, if that is allowed and has not been done. */
void cm_ask_mapper(struct cm_step *step);

/* teardown.c */
cm_transition cm_fail, cm_abandon, cm_stop_listening, cm_orphan, cm_accept_orphan, cm_forget,
	cm_close_unready, cm_close_first, cm_close_second, cm_close_again, cm_fin_acked,
	cm_peer_closed_first, cm_fins_crossed, cm_close_overdue, cm_finish, cm_break,
	cm_leave_timewait, cm_inject_reset;

/* For transitions: sets the node's deadline to so long from now, or raises an event. */
void cm_set_deadline(struct cm_step *step, uint32_t ms);
void cm_raise(struct cm_step *step, enum iwcm_event_type event);

/* Records why the node ends, if cause_yields_to() allows that. It leaves the status alone. */
void cm_record_reason(struct cm_node *node, enum iwcm_reason reason);

/* Records the reason and tells the owner that the connection will not be made. */
void cm_raise_failure(struct cm_step *step, enum iwcm_reason reason);

/* cm_fail() for a reason that the input does not carry. */
enum iwcm_state cm_fail_for(struct cm_step *step, enum iwcm_reason reason);

/* listener.c: puts a child in one of its listener's queues, or parts it from its listener. */
void cm_child_move(struct cm_node *child, struct cm_queue *queue);
void cm_child_leave(struct cm_node *child);
bool cm_backlog_has_room(const struct cm_node *listener);

/* qp_table.c. A claim returns 0 or an errno, and succeeds if the parameters name no QP. */
int cm_qp_claim(struct cm_node *node, const struct iwcm_abi_params *params);
void cm_qp_release(struct cm_node *node);

/* partner.c: takes a node out of cm->dialling, or also out of cm->rejoining and its pair. */
void cm_partner_stop_dialling(struct cm_node *node);
void cm_partner_leave(struct cm_node *node);

#endif
