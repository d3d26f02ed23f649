/* SPDX-License-Identifier: BSD-2-Clause */
/* What must hold after each step of a node, and of all nodes after each input. */
#include "cm/sim.h"

#define NEXT(event) [IWCM_EVENT_##event]

/* Where each event leads. An empty cell is an event that must not come. */
static const enum phase order[PHASE_OVER + 1][IWCM_EVENT_MONITOR + 1] = {
	[PHASE_UNANNOUNCED] = { NEXT(CONNECT_REQUEST) = PHASE_REQUESTED,
	                        NEXT(CONNECT_ERROR) = PHASE_OVER },
	[PHASE_LISTENING] = { NEXT(CONNECT_ERROR) = PHASE_OVER },
	[PHASE_CONNECTING] = { NEXT(ESTABLISHED) = PHASE_CONNECTED, NEXT(REJECTED) = PHASE_OVER,
	                       NEXT(UNREACHABLE) = PHASE_OVER, NEXT(CONNECT_ERROR) = PHASE_OVER },
	[PHASE_REQUESTED] = { NEXT(CONNECT_ERROR) = PHASE_OVER },
	[PHASE_ACCEPTED] = { NEXT(HANDOFF) = PHASE_AWAITING_RTR,
	                     NEXT(ESTABLISHED) = PHASE_CONNECTED,
	                     NEXT(CONNECT_ERROR) = PHASE_OVER },
	[PHASE_AWAITING_RTR] = { NEXT(ESTABLISHED) = PHASE_CONNECTED,
	                         NEXT(CONNECT_ERROR) = PHASE_OVER },
	[PHASE_CONNECTED] = { NEXT(DISCONNECTED) = PHASE_DISCONNECTED },
	[PHASE_DISCONNECTED] = { NEXT(TIMEWAIT_EXIT) = PHASE_OVER },
};

bool has_owner(const struct id *id)
{
	return id->phase != PHASE_UNANNOUNCED && id->phase != PHASE_OVER;
}

static bool holds_qp(const struct id *id)
{
	return id->qp_num != 0 && has_owner(id) && !id->awaits_restore &&
	       id->node.role != IWCM_ROLE_BY_HAND;
}

bool qp_is_taken(const struct id *asker, uint32_t qp_num)
{
	for (size_t slot = 0; slot < MAX_IDS && asker->node.role != IWCM_ROLE_BY_HAND; slot++) {
		const struct id *const id = world.ids[slot];

		if (id && id != asker && id->local.host == asker->local.host &&
		    id->client == asker->client && id->qp_num == qp_num && holds_qp(id))
			return true;
	}
	return false;
}

/* An initiator that is established has the same terms as the responder that answered it. */
static void check_terms(const struct id *active)
{
	const struct mpa_agreement *const ours = &active->node.agreement;

	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		const struct id *const id = world.ids[slot];

		if (!id || id->side != active->side->other || id->node.restored ||
		    id->awaits_restore)
			continue;

		const struct mpa_agreement *const theirs = &id->node.agreement;
		expect(cm_has_agreed(&id->node) && ours->revision == theirs->revision);
		expect(ours->crc == theirs->crc && ours->rtr == theirs->rtr);
		expect(ours->send_markers == theirs->receive_markers);
		expect(ours->receive_markers == theirs->send_markers);
	}
}

static void check_event(struct id *id, enum iwcm_event_type event)
{
	const struct cm_node *const node = &id->node;
	const enum phase next = order[id->phase][event];

	expect(next != PHASE_UNANNOUNCED && "this event is out of order");
	if (id->phase == PHASE_UNANNOUNCED)
		expect(node->listener && id_of(node->listener)->phase == PHASE_LISTENING);
	if (next == PHASE_OVER && event != IWCM_EVENT_TIMEWAIT_EXIT)
		expect(node->cause.status < 0);
	if (next >= PHASE_DISCONNECTED)
		expect(node->cause.reason != IWCM_REASON_NONE && node->cause.status <= 0);
	else
		expect(node->cause.reason == IWCM_REASON_NONE);
	if (next == PHASE_CONNECTED && node->role == IWCM_ROLE_ACTIVE)
		check_terms(id);
	id->phase = next;
}

void check_actions(struct id *id, const struct cm_actions *actions)
{
	const struct cm_node *const node = &id->node;
	const bool gets_socket =
		actions->event == IWCM_EVENT_HANDOFF ||
		(actions->event == IWCM_EVENT_ESTABLISHED && id->phase != PHASE_AWAITING_RTR);

	expect(gets_socket == !!(actions->todo & CM_DO_HAND_OFF));
	if (actions->todo & CM_DO_ASK_MAPPER)
		expect(node->may_ask_mapper && !node->relayed && id->phase == PHASE_CONNECTING);
	if (actions->todo & CM_DO_SHARE) {
		expect(node->partner && (node->partner->flags & node->flags & CM_RING_FORMATS));
		expect(!node->relayed && !node->partner->relayed);
		expect(id_of(node->partner)->side == id->side->other);
	}
	if (actions->event != IWCM_EVENT_NONE)
		check_event(id, actions->event);
}

static bool is_alive(const struct cm_node *node)
{
	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		if (world.ids[slot] && &world.ids[slot]->node == node)
			return true;
	}
	return false;
}

static uint32_t check_queue(const struct cm_node *listener, const struct cm_queue *queue,
                            enum iwcm_state state, enum phase phase)
{
	const struct cm_node *child;
	uint32_t count = 0;

	TAILQ_FOREACH(child, queue, siblings) {
		expect(is_alive(child) && child->listener == listener && child->queue == queue);
		expect(child->state == state && id_of(child)->phase == phase);
		count++;
	}
	return count;
}

static void check_children(const struct cm_node *listener)
{
	const struct cm_children *const children = &listener->children;
	const uint32_t announced = check_queue(listener, &children->announced,
	                                       IWCM_STATE_MPAREQ_RCVD, PHASE_REQUESTED);
	const uint32_t waiting = check_queue(listener, &children->waiting, IWCM_STATE_MPAREQ_RCVD,
	                                     PHASE_UNANNOUNCED);

	check_queue(listener, &children->half_open, IWCM_STATE_ESTABLISHED, PHASE_UNANNOUNCED);
	expect(announced == children->announced_count && announced <= children->backlog);
	expect(waiting == 0 || announced == children->backlog);
}

static void check_id(const struct id *id)
{
	const struct cm_node *const node = &id->node;
	const bool may_wait_for_ever =
		node->state == IWCM_STATE_LISTENING || node->state == IWCM_STATE_TSA ||
		(node->state == IWCM_STATE_INITED && node->role == IWCM_ROLE_BY_HAND);

	expect(node->state != IWCM_STATE_CLOSED);
	expect((node->owner != CM_OWNER_NONE) == has_owner(id) && node->has_qp == holds_qp(id));
	expect(node->deadline_ns != NEVER || (may_wait_for_ever && has_owner(id)));
	expect(id->watching == cm_interest(node));
	expect(id->watching == CM_WATCH_NOTHING || id->side || id->has_port);
	expect(!node->listener || (is_alive(node->listener) && node->queue));
	expect(!node->partner || (is_alive(node->partner) && node->partner->partner == node));
	expect(!node->partner || node->partner->role != node->role);
	expect(!node->partner || node->pairing == CM_PAIRED);
	if (node->role == IWCM_ROLE_LISTENER)
		check_children(node);
}

void check_world(void)
{
	struct {
		unsigned int qps, dialling, rejoining;
	} counts[HOSTS] = { 0 };

	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		const struct id *const id = world.ids[slot];

		if (!id || id->awaits_restore)
			continue;
		check_id(id);
		counts[id->local.host].qps += id->node.has_qp;
		counts[id->local.host].dialling += id->node.pairing == CM_DIALLING;
		counts[id->local.host].rejoining += id->node.pairing == CM_REJOINING;
	}
	for (size_t host = 0; host < HOSTS; host++) {
		expect(HASH_CNT(by_qp, world.cms[host].qps) == counts[host].qps);
		expect(HASH_CNT(by_tuple, world.cms[host].dialling) == counts[host].dialling);
		expect(HASH_CNT(by_tuple, world.cms[host].rejoining) == counts[host].rejoining);
	}
}
