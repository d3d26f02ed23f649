/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP's connection: a provider on a carrier, from the hand-off to the end of both directions. It
 * has no thread and no lock. Its user serialises the calls with those on the QP. After each one it
 * polls for conn_poll_events(), calls conn_expire() by deadline_ns, and passes conn_status() on to
 * the daemon.
 */
#ifndef DATAPATH_CONN_H
#define DATAPATH_CONN_H

#include <iwcm/iwcm.h>
#include <iwcm/records.h>

#include "datapath/carrier.h"
#include "provider/iwarp/iwarp.h"

/*
 * Each direction has its state. Whether the connection is closing, or has ended, is the QP's: see
 * QP_CLOSING and QP_ERROR.
 */
enum tx_state {
	TX_UNSTARTED,
	TX_HELD,    /* a responder that may not speak yet */
	TX_IDLE,    /* it has sent all that it can */
	TX_BUSY,    /* it has stopped, to be fair to others */
	TX_BLOCKED, /* the carrier has no room */
	TX_CLOSED,
};

enum rx_state {
	RX_UNSTARTED,
	RX_OPEN,
	RX_STALLED, /* reading has stopped at a Send that waits for a receive, or for the tap */
	RX_CLOSED,
};

enum conn_timer {
	TIMER_HOLD,  /* TX_HELD ends, if no RTR was agreed */
	TIMER_STALL, /* RX_STALLED ends in a Terminate, or a drop */
	TIMER_NUDGE,
	TIMER_RNR,       /* by hand: the peer has had no receive for too long */
	TIMER_MISSING,   /* by hand: there has been work for a peer that has gone */
	TIMER_CLOSE,     /* a close looks whether it makes headway */
	TIMER_REST,      /* an idle carrier gives its memory back */
	TIMER_IDLE,      /* between UD QPs: an idle connection is closed */
	TIMER_LONG_WAIT, /* the QP's tap hears of a Send that still waits for a receive */
	TIMER_TAP,       /* that tap has held something back */
	TIMER_COUNT,
};

/* Whether the program posts in answer to a message, so that the ACK can share its TCP segment. */
enum answering {
	ANSWERING_NOT,
	ANSWERING_MAYBE,  /* the last turn has sent an ACK alone */
	ANSWERING_LIKELY, /* and a post has come before the next */
};

/* What has become of a bulk request that was offered to a connection's user. */
enum bypass {
	BYPASS_DECLINED,
	BYPASS_SOON, /* send nothing now, and offer it again */
	BYPASS_DONE,
};

struct conn {
	struct qp *qp;
	struct carrier *carrier; /* NULL until the start */
	enum tx_state tx;
	enum rx_state rx;
	uint64_t effort;      /* grows with the bytes and frames moved */
	uint64_t deadline_ns; /* the earliest timer */
	uint64_t timers[TIMER_COUNT];
	struct iwcm_traffic traffic; /* since its user last took this */
	union {
		struct provider provider; /* its user may set this before the start */
		struct iwarp iwarp;
	};
	struct iwcm_cause cause; /* why it is closing, if it is */

	/* With a peer_pid, its user may set this after the start, to do bulk requests by itself. */
	enum bypass (*bypass)(struct conn *conn);
	pid_t peer_pid; /* as in the hand-off */
	enum answering answering;
	struct iovec stalled; /* the frame of RX_STALLED */
	uint64_t receive_wait_ns;
	uint64_t rnr_since_ns; /* or NEVER */
	uint32_t rtr_nudge_ms;
	unsigned int rtr_nudges_left; /* or, with rtr_nudge_ms 0, silent waits */
	uint64_t effort_at_rest_check;
	uint64_t effort_at_idle_check;
	uint16_t idle_s;
	struct {
		uint64_t effort;
		size_t backlog;
		unsigned int idle_checks;
		bool has_given_up;
	} close_check;
};

/* What the connection manager needs to know of a connection. Starts as zero. */
struct conn_status {
	bool wants_peer;    /* it has something to send, and has not been started */
	bool awaits_answer; /* to its Read RTR, from a peer that it knows nothing of */
	bool heard_peer;
	bool peer_left;   /* nothing more will come, though the QP may not have ended */
	bool ended;       /* so all work that will complete has completed */
	bool peer_silent; /* it has ended because a close got no answer */
	bool gone;        /* it has ended and has no socket, which leaves the close to the daemon */
	struct iwcm_cause cause;
};

/* What the daemon hands over. */
struct conn_handoff {
	int fd;
	int memory_fd; /* -1 if the data goes through fd */
	struct iwcm_agreement agreement;
	struct qp_label label;
	pid_t peer_pid; /* 0 unless the two may try direct access */
};

/* conn.c */

struct conn_handoff conn_handoff_of(const struct iwcm_event *event);

void conn_init(struct conn *conn, struct qp *qp);

/* The QP must have its rules. Returns 0 or -ENOMEM, and takes over the descriptors in any case. */
int conn_start(struct conn *conn, const struct conn_handoff *handoff);
void conn_refuse(const struct conn_handoff *handoff); /* closes them */

/* Tells the peer that its Reply had more private data than we can take. It does not wait. */
void conn_terminate_reply(const struct conn_handoff *handoff);

/* Closes the carrier, and leaves it as conn_init() does. */
void conn_destroy(struct conn *conn);

/* In a forked child: closes our copy of the socket, and never touches the carrier again. */
void conn_disown(struct conn *conn);

/*
 * Finishes what has been posted, sends the FIN, and receives until the peer's. If the peer gives no
 * sign of life for 0.7 s, or for longer if it may be waiting for a receive, it flushes instead. It
 * may precede the start.
 */
void conn_close(struct conn *conn);

/* Flushes all work now, and closes at the next frame boundary. */
void conn_abort(struct conn *conn);

/* The same, but the work ends without completions. */
void conn_discard(struct conn *conn);

/* There is no peer to be had. RC work fails as on a card, and UC work is dropped. */
void conn_miss_peer(struct conn *conn, const struct iwcm_cause *cause);

/*
 * POLLIN and POLLOUT for conn->carrier->fd; with neither, do not poll it at all. A user that is
 * spinning calls conn_spin() over and over, and needs fewer events.
 */
short conn_poll_events(const struct conn *conn, bool spinning);

struct conn_status conn_status(const struct conn *conn);

/* Tells the daemon what is new since *reported, and brings that up to date. */
void conn_report(const struct conn_status *status, struct conn_status *reported,
                 struct iwcm_channel *channel, iwcm_id id);

/* flow.c. Each does a bounded amount of work, and none reads a clock while data flows. */

/* Sends what has been posted, as far as it goes without waiting. */
void conn_send(struct conn *conn);

/* Receives and sends. The first is for when its descriptor has had an event. */
void conn_progress(struct conn *conn);
void conn_spin(struct conn *conn);

/*
 * The same for a user that is sure to call one of these two again soon. An ACK may wait in the
 * kernel meanwhile, and so still leaves if the program dies or stops.
 */
void conn_keep_spinning(struct conn *conn);
void conn_stop_spinning(struct conn *conn);

/* Call it when the program has posted to the SQ. */
static inline void conn_note_post(struct conn *conn)
{
	if (conn->answering == ANSWERING_MAYBE)
		conn->answering = ANSWERING_LIKELY;
}

/* Counts data that has gone past the carrier. */
void conn_count_direct(struct conn *conn, uint32_t sent, uint32_t received);

/* Goes on after a receive was posted. */
void conn_resume(struct conn *conn);

/* Goes on after the QP's tap has changed its mind. */
void conn_wake(struct conn *conn);

/* timers.c */

/* Acts on the timers that are due. */
void conn_expire(struct conn *conn, uint64_t now_ns);

static inline bool conn_has_ended(const struct conn *conn)
{
	return conn->qp->state == QP_ERROR;
}

static inline bool conn_awaits_receive(const struct conn *conn)
{
	return conn->rx == RX_STALLED || conn->qp->responder.state == RESPONDER_AWAITS_RECEIVE;
}

/* Whether it is up, and nothing holds either direction up. */
static inline bool conn_is_steady(const struct conn *conn)
{
	return conn->tx == TX_IDLE && conn->rx == RX_OPEN && conn->qp->state == QP_RTS;
}

/* Whether conn_spin() is sure to find nothing to do. This is far cheaper. */
static inline bool conn_is_quiet(const struct conn *conn)
{
	const _Atomic uint32_t *const arrival = conn->carrier->arrival;

	if (!arrival)
		return false;
	/* A small frame has a second line, which is then on its way together with the first. */
	__builtin_prefetch((const uint8_t *)arrival + CACHE_LINE);
	return atomic_load_explicit(arrival, memory_order_relaxed) == 0 && conn->tx == TX_IDLE;
}

#endif
