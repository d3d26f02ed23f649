/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's part: it carries out actions, some of which fail, and reports on sockets. */
#include <errno.h>
#include <string.h>

#include "cm/sim.h"

struct world world;
bool reached[2][CM_STATE_COUNT][CM_INPUT_COUNT];

/* The node that perform() will be called for next and why, if that is known. */
static const struct cm_node *fed_node;
static enum cm_input_kind fed_kind;

struct id *id_of(const struct cm_node *node)
{
	return CONTAINER_OF(node, struct id, node);
}

struct id *id_new(uint32_t host, uint32_t client, enum phase phase)
{
	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		if (world.ids[slot])
			continue;

		struct id *const id = malloc(sizeof(*id));
		*id = (struct id){
			.slot = slot, .local.host = host, .client = client, .phase = phase
		};
		return world.ids[slot] = id;
	}
	return NULL;
}

static void close_socket(struct id *id)
{
	if (id->side)
		net_close(id->side);
	if (id->has_port)
		net_set_listening(id->local, false);
	id->side = NULL;
	id->has_port = false;
}

void id_free(struct id *id)
{
	close_socket(id);
	world.ids[id->slot] = NULL;
	free(id);
}

static void note_reached(enum iwcm_role role, enum iwcm_state state, enum cm_input_kind kind)
{
	reached[role == IWCM_ROLE_BY_HAND][state][kind] = true;
}

/* Any other step is a child's, at its listener's word. */
static void note_step(const struct cm_node *node, const struct cm_actions *actions)
{
	const bool announced = actions->event == IWCM_EVENT_CONNECT_REQUEST;

	if (node == fed_node)
		note_reached(node->role, actions->from, fed_kind);
	else if (node->role == IWCM_ROLE_PASSIVE)
		note_reached(node->role, actions->from,
		             announced ? CM_IN_BACKLOG_ROOM : CM_IN_LISTENER_GONE);
	fed_node = NULL;
}

static int dial(struct id *id)
{
	expect(!id->side);
	id->side = net_dial(id->local, id->remote, HELD_BY_ID);
	if (!id->side)
		return EADDRNOTAVAIL;
	cm_partner_dialled(&id->node, &id->side->wire->tuple);
	return 0;
}

static int act_on_socket(struct id *id, const struct cm_actions *actions)
{
	int error = 0;

	if ((actions->todo & CM_DO_RESET) && id->side) {
		net_reset(id->side);
		close_socket(id);
	}
	if (actions->todo & CM_DO_CONNECT)
		error = dial(id);
	if (actions->todo & CM_DO_SEND) {
		expect(id->side && actions->send_len > 0);
		error = id->side->error || id->side->fin_sent ? EPIPE : 0;
		net_send(id->side, actions->send, actions->send_len);
	}
	if ((actions->todo & CM_DO_SEND_FIN) && id->side)
		net_send_fin(id->side);
	if (actions->todo & CM_DO_CLOSE)
		close_socket(id);
	return error;
}

static int perform(struct cm_node *node, const struct cm_actions *actions)
{
	struct id *const id = id_of(node);
	const enum cm_interest interest = cm_interest(node);

	note_step(node, actions);
	check_actions(id, actions);

	int error = act_on_socket(id, actions);
	/* The daemon itself tries again for a listener that it has watched before. */
	if (!error && interest != id->watching && interest != CM_WATCH_NOTHING &&
	    actions->from != IWCM_STATE_LISTENING && one_in(200))
		error = ENOMEM;
	if (error) {
		fed_node = node;
		fed_kind = CM_IN_TCP_ERROR;
	} else {
		id->watching = interest;
	}
	return error;
}

static void release(struct cm_node *node)
{
	struct id *const id = id_of(node);

	expect(node->state == IWCM_STATE_CLOSED);
	expect(!has_owner(id) && "its owner is still waiting for an event");
	expect(!id->side && !id->has_port);
	expect(!node->has_qp && node->pairing != CM_DIALLING && node->pairing != CM_REJOINING &&
	       !node->partner);
	id_free(id);
}

const struct cm_host sim_host = { perform, release };

int feed(struct id *id, struct cm_input input)
{
	uint8_t before[sizeof(id->node)];

	memcpy(before, &id->node, sizeof(before));
	fed_node = &id->node;
	fed_kind = input.kind;

	const int refusal = cm_dispatch(&id->node, &input, world.now_ns);
	fed_node = NULL;
	if (refusal)
		expect(memcmp(before, (const uint8_t *)&id->node, sizeof(before)) == 0);
	if (refusal && refusal != -EINVAL)
		note_reached(id->node.role, id->node.state, input.kind);
	return refusal;
}

static void accept_child(struct id *listener)
{
	struct side *const side = net_accept(listener->local);
	struct id *const child =
		side ? id_new(listener->local.host, listener->client, PHASE_UNANNOUNCED) : NULL;

	if (!child) {
		if (side)
			net_close(side);
		return;
	}
	child->side = side;
	cm_init_child(&child->node, &listener->node);
	child->node.qp.client = child->client;
	child->node.relayed = one_in(16);

	const struct cm_node *const dialler =
		cm_partner_dialler(child->node.cm, &side->wire->tuple);
	if (dialler && !side->error && !id_of(dialler)->side->error)
		cm_partner_find(&child->node, &side->wire->tuple);
	feed(child, (struct cm_input){ .kind = one_in(50) ? CM_IN_ABORT : CM_IN_TCP_ACCEPTED });
}

static void feed_error(struct id *id)
{
	feed(id, (struct cm_input){ .kind = CM_IN_TCP_ERROR, .error = id->side->error });
}

static void feed_bad_frame(struct id *id, enum iwcm_reason reason)
{
	feed(id, (struct cm_input){ .kind = CM_IN_BAD_FRAME, .reason = reason });
}

static void feed_any_end(struct id *id)
{
	if (id->side->error)
		feed_error(id);
	else if (id->side->peer_fin && id->side->arrived > id->side->read)
		feed_bad_frame(id, IWCM_REASON_TRUNCATED);
	else if (id->side->peer_fin)
		feed(id, (struct cm_input){ .kind = CM_IN_PEER_FIN });
}

static void read_frame(struct id *id)
{
	struct side *const side = id->side;
	const enum mpa_frame_kind kind =
		id->node.role == IWCM_ROLE_ACTIVE ? MPA_REPLY : MPA_REQUEST;
	struct mpa_frame frame;
	size_t len;
	const enum mpa_status status =
		mpa_frame_decode(kind, side->bytes, side->arrived, &frame, &len);

	if (status == MPA_INCOMPLETE) {
		feed_any_end(id);
	} else if (status != MPA_OK) {
		feed_bad_frame(id, IWCM_REASON_BAD_KEY);
	} else {
		side->read = len;
		feed(id, (struct cm_input){ .kind = CM_IN_FRAME, .frame = &frame });
	}
}

/* As with TCP_INFO, a socket that has closed no longer tells how it got there. */
static void follow_close(struct id *id)
{
	const struct side *const side = id->side;
	const size_t slot = id->slot;
	const bool closed = side->peer_fin && side->fin_acked;
	const struct {
		bool happened;
		enum cm_input_kind kind;
	} story[] = {
		{ !closed && side->peer_first, CM_IN_PEER_FIN },
		{ !closed && side->fin_sent, CM_IN_FIN_SENT },
		{ !closed && side->fin_acked, CM_IN_FIN_ACKED },
		{ !closed && side->peer_fin && !side->peer_first, CM_IN_PEER_FIN },
		{ closed, CM_IN_TCP_CLOSED },
	};

	if (side->error) {
		feed_error(id);
		return;
	}
	for (size_t i = 0; i < ARRAY_LEN(story) && world.ids[slot]; i++) {
		if (story[i].happened && id->watching != CM_WATCH_RESET)
			feed(id, (struct cm_input){ .kind = story[i].kind });
	}
}

void serve(struct id *id)
{
	switch (id->watching) {
	case CM_WATCH_NOTHING:
		break;
	case CM_WATCH_ACCEPTS:
		accept_child(id);
		break;
	case CM_WATCH_CONNECT:
		if (id->side->error)
			feed_error(id);
		else if (id->side->wire->stage != WIRE_DIALLING)
			feed(id, (struct cm_input){ .kind = CM_IN_TCP_CONNECTED });
		break;
	case CM_WATCH_FRAME:
		read_frame(id);
		break;
	case CM_WATCH_SILENCE:
		if (id->side->arrived > id->side->read)
			feed_bad_frame(id, IWCM_REASON_EARLY_DATA);
		else
			feed_any_end(id);
		break;
	default:
		follow_close(id);
		break;
	}
}

bool fire_next_timer(uint64_t until_ns)
{
	struct id *next = NULL;

	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		struct id *const id = world.ids[slot];

		if (id && id->node.deadline_ns < (next ? next->node.deadline_ns : until_ns))
			next = id;
	}
	if (!next)
		return false;
	world.now_ns = MAX(world.now_ns, next->node.deadline_ns);
	if (cm_is_closing(&next->node) && one_in(4))
		cm_extend_close(&next->node, world.now_ns);
	else
		expect(feed(next, (struct cm_input){ .kind = CM_IN_TIMEOUT }) == 0);
	return true;
}

void kill_daemon(uint32_t host)
{
	struct cm *const cm = &world.cms[host];

	HASH_CLEAR(by_tuple, cm->dialling);
	HASH_CLEAR(by_tuple, cm->rejoining);
	HASH_CLEAR(by_qp, cm->qps);
	for (size_t slot = 0; slot < MAX_IDS; slot++) {
		struct id *const id = world.ids[slot];

		if (!id || id->local.host != host)
			continue;
		if (id->phase != PHASE_CONNECTED &&
		    (id->phase != PHASE_DISCONNECTED || !id->side)) {
			id_free(id);
			continue;
		}
		cm_init_restored(&id->node, cm, id->node.role);
		id->node.qp.client = id->client;
		id->watching = CM_WATCH_NOTHING;
		id->awaits_restore = true;
	}
}

void restore(struct id *id)
{
	const size_t slot = id->slot;
	const struct iwcm_abi_restore earlier = {
		.info = { .qp_num = id->qp_num, .partner = id->side && id->side->other->holder },
		.flags = id->phase == PHASE_DISCONNECTED ? IWCM_ABI_WAS_DISCONNECTED : 0,
	};
	const int refusal = qp_is_taken(id, id->qp_num) ? -EADDRINUSE : 0;

	id->awaits_restore = false;
	expect(feed(id, (struct cm_input){ .kind = CM_IN_RESTORE, .earlier = &earlier }) ==
	       refusal);
	if (refusal)
		id_free(id);
	else if (world.ids[slot] && id->node.state == IWCM_STATE_TSA && cm_is_loopback(&id->node))
		cm_partner_rejoin(&id->node, &id->side->wire->tuple);
}
