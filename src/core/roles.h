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
	struct payload_limits limits;
	struct packet *packet;
	struct payload *payload;
};

/* Returns false if it has made no packet: there is none to make yet, or the QP has just failed. */
typedef bool packet_maker(struct qp *qp, const struct outgoing *out);

/* Returns ERROR_NONE once the packet has been dealt with. */
typedef enum qp_error packet_taker(struct qp *qp, const struct packet *packet);

packet_maker requester_next;

/* Whether the work before the next WQE is through. */
bool requester_may_fail(const struct qp *qp, const struct wqe *wqe);

/* Fails the QP for that WQE, if it may. Returns false. */
bool requester_fail(struct qp *qp, struct wqe *wqe, enum ibv_wc_status status);

/* Does the binds and invalidations that come next. Returns whether a WQE to send follows them. */
bool requester_do_local_work(struct qp *qp);

static inline bool requester_may_go_on(const struct qp *qp)
{
	return qp_has_unsent_work(qp) && qp->requester.state == REQUESTER_SENDING;
}

static inline bool requester_is_fenced(const struct qp *qp, const struct wqe *wqe)
{
	return wqe->fenced && wqe->state == WQE_POSTED && qp->requester.reads_out > 0;
}

packet_maker responder_next_response, responder_next_control;
packet_taker responder_take_send, responder_take_write, responder_take_immediate,
	responder_take_read, responder_take_atomic, responder_take_retry;

packet_taker completer_take_read_response, completer_take_atomic_response, completer_take_ack,
	completer_take_rnr, completer_take_ready, completer_take_terminate;

/* For a UC QP, in place of all the others. */
packet_taker responder_take_unreliably;

/* The receive that the next message goes into, or NULL. */
struct wqe *responder_next_receive(struct qp *qp);

/* Whether a message for a UC or UD QP, which has found no receive, is not to be dropped yet. */
bool responder_waits_for_receive(struct qp *qp, bool may_wait);

static inline enum qp_rules qp_rules_by_hand(const struct qp *qp)
{
	return qp->config.service == SERVICE_UC ? RULES_UNRELIABLE : RULES_INFINIBAND;
}

/* Completes, in order, the sends that are through. */
void completer_retire(struct qp *qp);

/* The same, but it leaves an overflow or a drained SQ to its caller. */
void completer_take_finished(struct qp *qp);

/*
 * Takes the first WQE off a queue and adds its completion. Returns that, for a receive to add to,
 * or NULL if the CQ has overflowed.
 */
struct ibv_wc *qp_complete(struct qp *qp, struct wq *wq, enum ibv_wc_status status, bool solicited);

/* The same for a receive that has succeeded. */
struct ibv_wc *qp_complete_receive(struct qp *qp, bool solicited);

/* Goes to QP_ERROR unless it is there, and flushes all work. */
void qp_fail(struct qp *qp, enum qp_ending ending);

/* steering.c, for a QP that has a tap. Those that return false may have failed the QP. */

packet_maker steer_next_request; /* in place of requester_next() */
packet_taker steer_arrival; /* first, for each packet; it is taken unless this gives an error */

/* Whether the next datagram may be made, and whether one may be placed in this receive. */
bool steer_next_datagram(struct qp *qp);
bool steer_datagram_receive(struct qp *qp, struct wqe *wqe);

/* Whether the SQ's first WQE, which is through, may succeed now. */
bool steer_completion(struct qp *qp);

/* Work that has succeeded must not be blamed or flushed for being held back. It needs no tap. */
void steer_release_completions(struct qp *qp);

void steer_discard(struct qp *qp);

#endif
