/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Inside a QP. The requester sends our work, the responder serves the peer's, and the completer
 * finishes ours by what the peer says of it.
 */
#ifndef CORE_ROLES_H
#define CORE_ROLES_H

#include "core/qp.h"

/* A packet in the making. */
struct outgoing {
	uint32_t max_payload;
	struct packet *packet;
	struct payload *payload;
};

/* Returns false if it has made no packet: there is none to make yet, or the QP has just failed. */
typedef bool packet_maker(struct qp *qp, const struct outgoing *out);

/* Returns ERROR_NONE once the packet has been dealt with. */
typedef enum qp_error packet_taker(struct qp *qp, const struct packet *packet);

packet_maker requester_next;

packet_maker responder_next_response, responder_next_control;
packet_taker responder_take_send, responder_take_write, responder_take_immediate,
	responder_take_read, responder_take_atomic, responder_take_retry;

packet_taker completer_take_read_response, completer_take_atomic_response, completer_take_ack,
	completer_take_rnr, completer_take_ready, completer_take_terminate;

/* Completes, in order, the sends that are through. */
void completer_retire(struct qp *qp);

/*
 * Takes the first WQE off a queue and adds its completion. Returns that, for a receive to add to,
 * or NULL if the CQ has overflowed.
 */
struct ibv_wc *qp_complete(struct qp *qp, struct wq *wq, enum ibv_wc_status status, bool solicited);

/* Goes to QP_ERROR unless it is there, and flushes all work. */
void qp_fail(struct qp *qp, enum qp_ending ending);

#endif
