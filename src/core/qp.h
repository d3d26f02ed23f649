/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue pair: work requests and the peer's packets in, packets and completions out. It does
 * no I/O, reads no clock and takes no lock, and allocates only in qp_init() and qp_start(). Calls
 * must be serialised with those on its CQs and its SRQ. Unless noted, they return 0 or an errno.
 */
#ifndef CORE_QP_H
#define CORE_QP_H

#include <iwcm/types.h>

#include "core/buffers.h"
#include "core/cq.h"
#include "core/srq.h"
#include "core/tap.h"

enum {
	QP_MAX_READS = 128, /* the IRD and the ORD */
	PSN_MASK = 0xffffff,
};

enum qp_service {
	SERVICE_RC,
	SERVICE_UC,
	SERVICE_UD,
	SERVICE_COUNT,
};

enum qp_state {
	QP_RESET,
	QP_INIT,
	QP_RTR,
	QP_RTS,
	QP_SQD,
	QP_CLOSING, /* iWARP's: it finishes what was posted, and receives until the peer closes */
	QP_ERROR,
	QP_STATE_COUNT,
};

/* How it is connected decides which rules it keeps, whatever carries its packets. */
enum qp_rules {
	RULES_UNCONNECTED,
	/* Work completes once it has left. A Send that finds no receive holds up all behind it. */
	RULES_IWARP,
	/* Work completes on the peer's ACK. A Send that finds no receive gets an RNR. */
	RULES_INFINIBAND,
	/* In these two, work completes once it has left, and what cannot be placed is dropped. */
	RULES_UNRELIABLE,
	RULES_DATAGRAM,
	RULES_COUNT,
};

/* How it came to QP_ERROR. */
enum qp_ending {
	ENDING_NONE,
	ENDING_FLUSHED,
	ENDING_SENT_TERMINATE, /* or will, with its last packet */
	ENDING_GOT_TERMINATE,
};

struct qp;

struct qp_config {
	enum qp_service service;
	/* Unlike an RNIC's, it starts in RESET, takes no short cut to RTS, and sends only there. */
	bool is_roce;
	struct key_space keys;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct srq *srq; /* may be NULL */
	struct ibv_qp_cap cap;
	bool signal_all;
	bool is_strict;     /* a Send waits for a receive no longer than it would on a card */
	struct qp_tap *tap; /* may be NULL */
	/* Raises an asynchronous event. It must not call the core. */
	void (*raise)(struct qp *qp, enum ibv_event_type type);
};

enum requester_state {
	REQUESTER_SENDING,
	REQUESTER_AWAITS_READY, /* it has had an RNR, and has gone back to that WQE */
	REQUESTER_OWES_RETRY,
	REQUESTER_OUT_OF_SEQUENCE, /* the peer expects another PSN, so it would take nothing */
};

/* Its indexes are into the SQ. */
struct requester {
	enum requester_state state;
	uint64_t next;        /* to send */
	uint64_t carried;     /* the carrier has all before this */
	uint64_t limit;       /* from here on nothing is sent */
	uint64_t oldest_read; /* no Read or atomic before this awaits its response */
	uint32_t ord;
	uint32_t reads_out;
	uint32_t last_read_id;
	uint32_t sent; /* messages, as an ACK counts them; this wraps */
	uint32_t acked;
	uint32_t expected_psn;   /* by the peer; beyond PSN_MASK while that is not known */
	uint8_t rnr_timer;       /* of the last RNR */
	bool has_needed_receive; /* it has sent a Send, or immediate data */
	bool goes_next;          /* a response has just ended */
};

enum responder_state {
	RESPONDER_READY,
	/* In these it drops requests. */
	RESPONDER_OWES_RNR,
	RESPONDER_AWAITS_RECEIVE,
	RESPONDER_AWAITS_RETRY,
	RESPONDER_DROPS_MESSAGE,   /* UC: up to its last packet */
	RESPONDER_DROPS_IMMEDIATE, /* UC: if that follows the Write which it has dropped */
};

/* A Read or an atomic of the peer's. A Read is advanced past what has been sent. */
struct response {
	bool is_atomic;
	uint32_t id;
	uint32_t value;
	uint64_t offset; /* of an atomic: what was there */
	struct ibv_sge source;
};

struct responder {
	enum responder_state state;
	struct fifo responses;
	uint64_t limit; /* those from here on are not sent */
	uint64_t peer;  /* from region_new_peer() */
	uint32_t ird;
	uint32_t delivered;
	uint32_t acked;
	uint32_t write_len; /* of the latest message if that is a Write, for its immediate data */
	bool in_write;
	bool is_impatient;       /* UC and UD: see qp_lose_patience() */
	uint32_t dropped;        /* messages, until its user takes the count */
	struct response refused; /* the Read that our Terminate is about, if it has a length */
};

/* What the connection manager calls a QP's connection. Only the tools use it. */
struct qp_label {
	uint64_t id_number; /* the daemon's; or 0 */
	uint64_t handle;    /* of that id on our link */
	union iwcm_addr local;
	union iwcm_addr remote;
	uint16_t listeners_port; /* as the programs know it */
	bool is_passive;
	bool is_standard; /* its frames are iWARP's */
};

struct qp {
	enum qp_state state;
	enum qp_rules rules;
	uint32_t number;
	bool heard_peer;    /* a valid packet has come */
	bool peer_is_ours;  /* so it takes a Send with immediate data */
	bool overflowed;    /* a completion has found no room */
	bool tells_drained; /* it raises IBV_EVENT_SQ_DRAINED */
	struct qp_config config;
	struct wq sq;
	struct wq rq;
	struct requester requester;
	struct responder responder;
	struct key_space receive_keys;
	struct window_user windows;
	struct srq_waiter waiter;
	uint64_t last_receive; /* how far recv_cq must be polled to get the latest message */

	enum qp_ending ending;
	enum qp_error error; /* of the Terminate */
	bool owes_terminate;
	struct ibv_qp_attr attr; /* what ibv_modify_qp() has set, but for the state */
	struct qp_label label;
};

/* qp.c: its life. A QP must not be moved. */

int qp_init(struct qp *qp, const struct qp_config *config);
void qp_destroy(struct qp *qp);

/*
 * rdma_cm has begun to connect it, which gives it the rules of its kind of card unless it has some;
 * or has failed to, before the start.
 */
void qp_expect_peer(struct qp *qp, bool peer_is_ours);
void qp_expect_nobody(struct qp *qp);

/* Its peer is there, and each may have so many Reads and atomics out. It must have its rules. */
int qp_start(struct qp *qp, uint32_t ird, uint32_t ord);

/* Its peer was given this rq_psn. If the QP's sq_psn differs, now or later, it sends nothing. */
void qp_expect_psn(struct qp *qp, uint32_t psn);

/* Drops all work and its completions, and goes to QP_RESET. */
void qp_reset(struct qp *qp);

/* Goes to QP_CLOSING: work posted from now on is not sent. */
void qp_close(struct qp *qp);

/* Each takes a QP to QP_ERROR, unless it is there. The first two flush its work. */
void qp_flush(struct qp *qp);
void qp_terminate(struct qp *qp, enum qp_error error);
void qp_discard(struct qp *qp);

/* The same as qp_flush(), for a peer that is missing, or has had no receive for too long. */
void qp_give_up(struct qp *qp, enum ibv_wc_status status);

/* qp_state.c: ibv_modify_qp() and ibv_query_qp(). */

/* What is left for the caller of qp_modify() to do, which has the connection. */
enum qp_action {
	ACTION_NONE,
	ACTION_CONNECT, /* by hand, or a UD QP to all; if that fails, call qp_cancel_connect() */
	ACTION_CLOSE,
	ACTION_FLUSH,
	ACTION_RESET,
};

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask, enum qp_action *action);
void qp_cancel_connect(struct qp *qp);
enum ibv_qp_state qp_verbs_state(const struct qp *qp);
void qp_query(const struct qp *qp, struct ibv_qp_attr *attr);

/* How long to wait for a missing peer, and for a receive after an RNR. Either may be NEVER. */
uint64_t qp_retry_time_ns(const struct qp *qp);
uint64_t qp_rnr_time_ns(const struct qp *qp);

/* post.c. ENOMEM means that the queue is full. In QP_ERROR the work is flushed at once. */

/*
 * Both stop at the first that fails, and return it in *bad. A bind or an invalidation with no
 * unsent work before it is carried out at once, so it needs no connection, and may fail the QP.
 */
int qp_post_send(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int qp_post_receive(struct qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

int qp_post_all_or_none(struct qp *qp, struct ibv_send_wr *wr);

/* direct.c: for a connection whose ends can reach into each other's memory. */

enum {
	QP_BULK_LEN = 32 * 1024, /* from here on, a second copy costs more than a system call */
};

/* The next request to send, if that is a plain Write or Read that has not begun; else NULL. */
const struct wqe *qp_next_access(const struct qp *qp);

/* Whether it starts a run of bulk ones with the same key that have len bytes together. */
bool qp_has_bulk_run(const struct qp *qp, uint64_t len);

/*
 * For such a request, once all before it have completed. The first finds its local memory, or
 * returns false. If that or the copy fails, send it in the usual way.
 */
bool qp_map_access(struct qp *qp, struct payload *payload);
void qp_finish_access(struct qp *qp);

/* Whether the peer may be left to check keys by itself, and what it may then do with this one. */
bool qp_may_grant(const struct qp *qp);
bool qp_describe_grant(const struct qp *qp, uint32_t key, struct region_spec *spec);

/* packets.c: the connection's side. */

/* The most that one packet may carry. Multiples of 8 keep words from being split. */
struct payload_limits {
	uint32_t send;
	uint32_t placed; /* a Write or a Read Response */
};

/*
 * Makes the next packet, or returns false if there is none for now. The payload is good until the
 * next call that is not this one.
 */
bool qp_next_packet(struct qp *qp, struct payload_limits limits, struct packet *packet,
                    struct payload *payload);

/* The carrier has taken every packet so far. */
void qp_carried(struct qp *qp);

/*
 * Takes a packet, unless it is in QP_ERROR. Pass any error to qp_terminate(). But after
 * ERROR_NO_RECEIVE nothing has changed, and the packet may be offered again.
 */
enum qp_error qp_receive(struct qp *qp, const struct packet *packet);

/*
 * A card drops a message for a UC or UD QP that has no receive. We deliver in bursts, so such a
 * message waits, with ERROR_NO_RECEIVE, while the program has earlier ones to poll. After this call
 * they are dropped instead, until one finds a receive again.
 */
void qp_lose_patience(struct qp *qp);

/* UC: the work that has been posted completes as if it had left, since there is no peer. */
void qp_drop_sends(struct qp *qp);

/* UC: the same, and a receive that is half filled starts again, for a new connection. */
void qp_drop_partial_messages(struct qp *qp);

/* The peer has shown that it is there, by something that is no packet. */
void qp_hear_peer(struct qp *qp);

/* Counts a Read that is not the program's against the ORD, and stops counting it. */
void qp_count_read(struct qp *qp, bool is_out);

/* The peer is gone. A receive of the SRQ would be wasted on it. */
void qp_lose_peer(struct qp *qp);

/* The peer's requests that come from now on get no response. */
void qp_close_responses(struct qp *qp);

/* For a QP with a tap: tries again to complete what that has held back. */
void qp_wake(struct qp *qp);

/* Whether either end is in the middle of a message. */
bool qp_is_sending_message(const struct qp *qp);
bool qp_is_receiving_message(const struct qp *qp);

/* Whether it has one peer, which it misses only when there is work for that. */
static inline bool qp_outlasts_peer(const struct qp *qp)
{
	return qp->rules == RULES_INFINIBAND || qp->rules == RULES_UNRELIABLE;
}

static inline bool qp_may_drop(const struct qp *qp)
{
	return qp->rules >= RULES_UNRELIABLE;
}

/* Whether any work that may be sent has yet to complete. */
static inline bool qp_has_sends(const struct qp *qp)
{
	return qp->sq.wqes.head < MIN(qp->sq.wqes.tail, qp->requester.limit);
}

static inline bool qp_has_unsent_work(const struct qp *qp)
{
	return qp->requester.next < MIN(qp->sq.wqes.tail, qp->requester.limit);
}

static inline bool qp_has_bulk_next(const struct qp *qp)
{
	return qp_has_unsent_work(qp) && wq_at(&qp->sq, qp->requester.next)->len >= QP_BULK_LEN;
}

static inline bool qp_owes_response(const struct qp *qp)
{
	const struct responder *const responder = &qp->responder;

	return responder->responses.head < MIN(responder->responses.tail, responder->limit);
}

/* An ACK, RNR, READY or RETRY. */
static inline bool qp_owes_control(const struct qp *qp)
{
	const struct responder *const responder = &qp->responder;

	return qp->rules == RULES_INFINIBAND &&
	       (responder->acked != responder->delivered ||
	        responder->state == RESPONDER_OWES_RNR ||
	        (responder->state == RESPONDER_AWAITS_RECEIVE && !wq_is_empty(&qp->rq)) ||
	        qp->requester.state == REQUESTER_OWES_RETRY);
}

/* Whether there is anything to send, now or once the peer has answered. */
static inline bool qp_has_output(const struct qp *qp)
{
	return qp_has_unsent_work(qp) || qp_owes_response(qp) || qp_owes_control(qp) ||
	       qp->owes_terminate;
}

/* Whether the program has yet to poll the last message that came. */
static inline bool qp_has_unpolled_receive(const struct qp *qp)
{
	return qp->config.recv_cq->polled < qp->last_receive;
}

#endif
