/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a UD QP sends and receives. It has many peers and no connection, so its messages come and go
 * whole, and not as packets. The calls are serialised like those of core/qp.h.
 */
#ifndef CORE_DATAGRAM_H
#define CORE_DATAGRAM_H

#include "core/qp.h"

enum {
	DATAGRAM_MAX_LEN = 4096,
	GRH_LEN = sizeof(struct ibv_grh),
};

/* What each struct ibv_ah that is posted must be a part of. */
struct address_handle {
	struct ibv_ah verbs;
	struct destination destination; /* but for the QP number */
};

struct datagram {
	uint32_t qkey;
	uint32_t immediate; /* in host order */
	bool has_immediate;
	bool solicited;
	uint8_t traffic_class;
	uint8_t hop_limit;
	uint32_t len;
	const uint8_t *bytes; /* of one that has arrived */
};

/* Who has sent a datagram, and to which of our GIDs. */
struct origin {
	struct in6_addr source;
	struct in6_addr destination;
	uint32_t qp_num;
};

enum datagram_fate {
	DATAGRAM_PLACED,
	DATAGRAM_DROPPED,
	DATAGRAM_WAITS, /* nothing has changed; offer it again once a receive is posted */
};

/* Where the next datagram is to go, or NULL if there is none. */
const struct destination *qp_next_destination(const struct qp *qp);

/*
 * Makes that datagram, or returns false if the QP has failed instead. Copy the payload, and then
 * call qp_carried().
 */
bool qp_next_datagram(struct qp *qp, struct datagram *datagram, struct payload *payload);

/* may_wait is false in place of qp_lose_patience(), since each peer has its own. */
enum datagram_fate qp_receive_datagram(struct qp *qp, const struct origin *origin,
                                       const struct datagram *datagram, bool may_wait);

/* Reads the GRH of a received datagram, but for qp_num. Returns false if it is none. */
bool grh_decode(const struct ibv_grh *grh, struct origin *origin, uint8_t *traffic_class);

#endif
