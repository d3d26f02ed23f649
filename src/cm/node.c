/* SPDX-License-Identifier: BSD-2-Clause */
/* A node's life: its making, each input with all that follows from it, and its release. */
#include "cm/step.h"

#include <assert.h>

#include "common/util.h"

static void init(struct cm_node *node, struct cm *cm, enum iwcm_role role)
{
	*node = (struct cm_node){
		.cm = cm,
		.state = IWCM_STATE_INITED,
		.role = role,
		.deadline_ns = NEVER,
		.owner = role == IWCM_ROLE_PASSIVE ? CM_OWNER_NONE : CM_OWNER_EVENTS,
	};
	TAILQ_INIT(&node->children.half_open);
	TAILQ_INIT(&node->children.waiting);
	TAILQ_INIT(&node->children.announced);
}

void cm_init_listener(struct cm_node *node, struct cm *cm, uint32_t backlog)
{
	init(node, cm, IWCM_ROLE_LISTENER);
	node->children.backlog = backlog > 0 && backlog < CM_MAX_BACKLOG ? backlog : CM_MAX_BACKLOG;
}

void cm_init_active(struct cm_node *node, struct cm *cm)
{
	init(node, cm, IWCM_ROLE_ACTIVE);
}

void cm_init_idle(struct cm_node *node, struct cm *cm)
{
	init(node, cm, IWCM_ROLE_IDLE);
}

void cm_init_by_hand(struct cm_node *node, struct cm *cm, uint32_t qp_num)
{
	init(node, cm, IWCM_ROLE_BY_HAND);
	node->qp.number = qp_num;
}

void cm_init_restored(struct cm_node *node, struct cm *cm, enum iwcm_role role)
{
	init(node, cm, role);
	node->owner = CM_OWNER_EVENTS;
}

void cm_init_child(struct cm_node *node, struct cm_node *listener)
{
	assert(listener->state == IWCM_STATE_LISTENING);
	init(node, listener->cm, IWCM_ROLE_PASSIVE);
	node->listener = listener;
	cm_child_move(node, &listener->children.half_open);
}

/* Steps the node. If the host cannot do the actions, its error is the node's next input. */
static int run(struct cm_node *node, const struct cm_input *input, uint64_t now_ns)
{
	struct cm_input failure = { .kind = CM_IN_TCP_ERROR };
	struct cm_actions actions;
	const int refusal = cm_step(node, input, now_ns, &actions);

	if (refusal)
		return refusal;
	do {
		failure.error = node->cm->host->perform(node, &actions);
	} while (failure.error && cm_step(node, &failure, now_ns, &actions) == 0);
	if (node->state != IWCM_STATE_SYN_SENT && node->state != IWCM_STATE_MPAREQ_SENT)
		cm_partner_stop_dialling(node);
	return 0;
}

static void release_if_closed(struct cm_node *node)
{
	if (node->state != IWCM_STATE_CLOSED)
		return;
	cm_child_leave(node);
	cm_partner_leave(node);
	assert(!node->has_qp && node->pairing != CM_DIALLING);
	assert(TAILQ_EMPTY(&node->children.half_open) && TAILQ_EMPTY(&node->children.waiting) &&
	       TAILQ_EMPTY(&node->children.announced));
	node->cm->host->release(node);
}

/* Gives the queue's first child an input that takes it out of that queue. */
static void tell_first(struct cm_queue *queue, enum cm_input_kind kind, uint64_t now_ns)
{
	struct cm_node *const child = TAILQ_FIRST(queue);

	run(child, &(struct cm_input){ .kind = kind }, now_ns);
	assert(child->queue != queue || child->state == IWCM_STATE_CLOSED);
	release_if_closed(child);
}

static void orphan_children(struct cm_children *children, uint64_t now_ns)
{
	struct cm_queue *const queues[] = { &children->half_open, &children->waiting,
		                            &children->announced };

	for (size_t i = 0; i < ARRAY_LEN(queues); i++) {
		while (!TAILQ_EMPTY(queues[i]))
			tell_first(queues[i], CM_IN_LISTENER_GONE, now_ns);
	}
}

/* After a child's step: announces those that now fit, and updates the listener's interest. */
static void refill_backlog(struct cm_node *listener, enum cm_interest before, uint64_t now_ns)
{
	while (!TAILQ_EMPTY(&listener->children.waiting) && cm_backlog_has_room(listener))
		tell_first(&listener->children.waiting, CM_IN_BACKLOG_ROOM, now_ns);
	if (cm_interest(listener) != before)
		listener->cm->host->perform(listener,
		                            &(struct cm_actions){ .from = listener->state });
}

int cm_dispatch(struct cm_node *node, const struct cm_input *input, uint64_t now_ns)
{
	struct cm_node *const listener = node->listener;
	const enum cm_interest before = listener ? cm_interest(listener) : CM_WATCH_NOTHING;
	const int refusal = run(node, input, now_ns);

	if (refusal)
		return refusal;
	if (node->state == IWCM_STATE_CLOSED)
		orphan_children(&node->children, now_ns);
	release_if_closed(node);
	if (listener)
		refill_backlog(listener, before, now_ns);
	return 0;
}
