/* SPDX-License-Identifier: BSD-2-Clause */
#include "cm/sim_net.h"

#include <errno.h>
#include <string.h>

#include "common/util.h"
#include "support/dice.h"

static struct wire wires[32];
static bool ports[HOSTS][PORTS];

void net_clear(void)
{
	memset(wires, 0, sizeof(wires));
	memset(ports, 0, sizeof(ports));
}

static struct address destination_of(const struct wire *wire)
{
	return (struct address){ wire->tuple.destination.s6_addr[0], wire->tuple.destination_port };
}

static struct wire *queued_at(struct address at)
{
	for (struct wire *wire = wires; wire < wires + ARRAY_LEN(wires); wire++) {
		const struct address to = destination_of(wire);

		if (wire->stage == WIRE_QUEUED && to.host == at.host && to.port == at.port)
			return wire;
	}
	return NULL;
}

struct side *net_accept(struct address at)
{
	struct wire *const wire = queued_at(at);

	if (!wire)
		return NULL;
	wire->stage = WIRE_OPEN;
	wire->responder.holder = HELD_BY_ID;
	return &wire->responder;
}

bool net_set_listening(struct address at, bool listening)
{
	struct side *side;

	if (ports[at.host][at.port] == listening)
		return false;
	ports[at.host][at.port] = listening;
	while (!listening && (side = net_accept(at))) {
		net_reset(side);
		net_close(side);
	}
	return true;
}

/* A tuple is free once its initiator has let go. Its next use ends what is left of the last. */
struct side *net_dial(struct address from, struct address to, enum holder holder)
{
	const struct cm_tuple tuple = { .source.s6_addr = { from.host },
		                        .destination.s6_addr = { to.host },
		                        .source_port = from.port,
		                        .destination_port = to.port };
	struct wire *spare = NULL;

	for (struct wire *wire = wires; wire < wires + ARRAY_LEN(wires); wire++) {
		if (wire->stage == WIRE_FREE)
			spare = wire;
		else if (memcmp(&wire->tuple, &tuple, sizeof(tuple)) != 0)
			continue;
		else if (wire->initiator.holder && !wire->initiator.reset_sent)
			return NULL;
		else
			wire->responder.error = ECONNRESET;
	}
	if (!spare)
		return NULL;
	*spare = (struct wire){ WIRE_DIALLING,
		                tuple,
		                { .wire = spare, .other = &spare->responder, .holder = holder },
		                { .wire = spare, .other = &spare->initiator } };
	return &spare->initiator;
}

void net_send(struct side *side, const uint8_t *bytes, size_t len)
{
	struct side *const to = side->other;

	len = side->fin_sent || side->error ? 0 : MIN(len, sizeof(to->bytes) - to->coming);
	memcpy(to->bytes + to->coming, bytes, len);
	to->coming += len;
}

void net_send_fin(struct side *side)
{
	side->fin_sent |= side->wire->stage != WIRE_DIALLING && !side->error;
}

void net_reset(struct side *side)
{
	side->reset_sent = true;
	side->error = ECONNRESET;
}

void net_close(struct side *side)
{
	net_send_fin(side);
	side->holder = HELD_BY_NOBODY;
	if (!side->other->holder && side->wire->stage != WIRE_QUEUED)
		side->wire->stage = WIRE_FREE;
}

static void fail_dial(struct wire *wire, int error)
{
	wire->stage = WIRE_OPEN;
	wire->initiator.error = error;
}

static void finish_dial(struct wire *wire)
{
	const struct address to = destination_of(wire);

	if (one_in(12)) {
		fail_dial(wire, one_in(2) ? ECONNREFUSED : one_in(2) ? EHOSTUNREACH : ETIMEDOUT);
	} else if (to.host == HOSTS) {
		wire->stage = WIRE_OPEN;
		wire->responder.holder = HELD_BY_STRANGER;
	} else if (ports[to.host][to.port]) {
		wire->stage = WIRE_QUEUED;
	} else {
		fail_dial(wire, ECONNREFUSED);
	}
}

static void deliver(struct side *to)
{
	const struct side *const from = to->other;

	if (to->error || (to->peer_fin && to->fin_acked))
		return;
	if (from->reset_sent && (to->arrived == to->coming || one_in(2))) {
		to->error = ECONNRESET;
	} else if (to->arrived < to->coming) {
		to->arrived =
			one_in(3) ? to->arrived + 1 + roll(to->coming - to->arrived) : to->coming;
	} else if (from->fin_sent && !to->peer_fin) {
		to->peer_fin = true;
		to->peer_first = !to->fin_sent;
	} else {
		to->fin_acked = from->peer_fin;
	}
}

/* The first from a random place on that is in use, or else any. */
static struct wire *some_wire(void)
{
	size_t at = roll(ARRAY_LEN(wires));

	for (size_t i = 0; i < ARRAY_LEN(wires) && wires[at].stage == WIRE_FREE; i++)
		at = roll(ARRAY_LEN(wires));
	return &wires[at];
}

void net_move(void)
{
	struct wire *const wire = some_wire();

	if (wire->stage == WIRE_DIALLING) {
		finish_dial(wire);
	} else if (wire->stage != WIRE_FREE && one_in(200)) {
		wire->initiator.error = wire->responder.error = ETIMEDOUT;
	} else if (wire->stage != WIRE_FREE) {
		deliver(&wire->initiator);
		deliver(&wire->responder);
	}
}

static void send_frame(struct side *side)
{
	static const uint8_t data[MPA_MAX_PRIVATE_DATA];
	struct mpa_frame frame = { .kind = side == &side->wire->initiator ? MPA_REQUEST : MPA_REPLY,
		                   .private_data = data };
	uint8_t wire[MPA_MAX_FRAME_LEN + 1] = { 0 };

	frame.revision = one_in(4) ? MPA_REVISION_1 : MPA_REVISION_2;
	frame.enhanced = frame.revision == MPA_REVISION_2;
	frame.markers = one_in(4);
	frame.crc = one_in(2);
	frame.rejected = one_in(3);
	frame.peer_to_peer = one_in(2);
	frame.rtr_set = roll(IWCM_RTR_ALL + 1);
	frame.ird = roll(4);
	frame.ord = one_in(8) ? MPA_DEPTH_UNSTATED : roll(4);
	frame.private_data_len = roll(mpa_private_data_limit(frame.enhanced) + 1);

	const size_t len = mpa_frame_encode(&frame, wire);
	if (one_in(8))
		wire[roll(MPA_FRAME_HEADER_LEN)] ^= 4;
	net_send(side, wire, one_in(8) ? 1 + roll(len + 1) : len);
}

void net_play_stranger(void)
{
	struct wire *const wire = some_wire();
	struct side *const side =
		wire->initiator.holder == HELD_BY_STRANGER ? &wire->initiator : &wire->responder;

	if (one_in(16)) {
		const struct address to = { roll(HOSTS), roll(PORTS) };

		net_dial((struct address){ HOSTS, roll(2) }, to, HELD_BY_STRANGER);
	} else if (side->holder != HELD_BY_STRANGER || wire->stage == WIRE_DIALLING) {
		return;
	} else if (side->error || (side->peer_fin && one_in(2)) || one_in(16)) {
		net_close(side);
	} else if (one_in(16)) {
		net_reset(side);
	} else if (one_in(16)) {
		net_send_fin(side);
	} else if (side->other->coming == 0 || one_in(8)) {
		send_frame(side);
	}
}
