/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulation's TCP, on which each byte, FIN and reset takes any time, and its strangers. */
#ifndef TESTS_SIM_NET_H
#define TESTS_SIM_NET_H

#include "cm/cm.h"

enum {
	HOSTS = 2, /* that have a daemon. The next has only strangers. */
	PORTS = 2,
};

enum wire_stage {
	WIRE_FREE,
	WIRE_DIALLING,
	WIRE_QUEUED, /* TCP is up, and nobody has accepted it */
	WIRE_OPEN,
};

enum holder {
	HELD_BY_NOBODY,
	HELD_BY_ID,
	HELD_BY_STRANGER,
};

/* One end of a wire. All that it knows of the other has arrived. */
struct side {
	struct wire *wire;
	struct side *other;
	enum holder holder;
	bool fin_sent;
	bool fin_acked;
	bool peer_fin;
	bool peer_first;
	bool reset_sent;
	int error;
	size_t read, arrived, coming; /* ascending, in bytes[] */
	uint8_t bytes[2 * MPA_MAX_FRAME_LEN];
};

struct wire {
	enum wire_stage stage;
	struct cm_tuple tuple;
	struct side initiator;
	struct side responder;
};

struct address {
	uint32_t host;
	uint32_t port;
};

void net_clear(void);

/* Returns false if that is no change. Closing a port resets what waits there. */
bool net_set_listening(struct address at, bool listening);

/* Both return NULL if there is none. */
struct side *net_dial(struct address from, struct address to, enum holder holder);
struct side *net_accept(struct address at);

void net_send(struct side *side, const uint8_t *bytes, size_t len);
void net_send_fin(struct side *side);
void net_reset(struct side *side);
void net_close(struct side *side);

/* Lets one thing happen on some wire, or lets a stranger do one thing. */
void net_move(void);
void net_play_stranger(void);

#endif
