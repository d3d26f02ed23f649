/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection's data path: an RDMAP stream on a transport, from the hand-off to the end of both
 * directions. It has no thread and no lock. Its user serialises the calls, and after each one polls
 * for conn_poll_events() until conn_deadline(), and passes conn_report() on to the daemon.
 */
#ifndef DATAPATH_CONN_H
#define DATAPATH_CONN_H

#include <iwcm/iwcm.h>

#include "datapath/backlog.h"
#include "datapath/transport.h"

struct conn {
	struct rdmap_stream stream;  /* post work here, then call conn_send() or conn_resume() */
	struct transport *transport; /* NULL until the start */
	struct iwcm_cause cause;     /* why it is closing, if it is */

	bool held; /* a responder that may not speak yet */
	uint64_t held_until_ns;
	uint64_t nudge_ns; /* while an initiator waits for the answer to its Read RTR; else NEVER */
	uint32_t nudge_interval_ms;
	unsigned int nudges;
	bool blocked; /* the transport has no room */
	bool more_to_send;
	bool spinning; /* its user calls conn_spin() without waiting for events, and sets this */
	size_t effort; /* grows with the bytes and segments moved */

	/* Traffic makes the transport take memory, which it gives back once that has stopped. */
	bool busy;        /* since the last look */
	uint64_t rest_ns; /* of the next look; or NEVER */

	/* While a Send waits for a receive, reading stops: at once, or when the backlog is full. */
	struct backlog backlog; /* used only by hand, so that answers to our own work get past */
	struct iovec stalled;   /* the segment at which reading has stopped */
	uint64_t stalled_until_ns;
	uint64_t receive_wait_ns;

	/* By hand, a peer is missed only once there is work for it. */
	uint64_t patience_ns; /* for one that is not there, or NEVER; its user sets this */
	uint64_t give_up_ns;
	bool peer_lost;

	bool closing;
	bool sent_all;
	bool received_all;
};

/* What the connection manager needs to know of a connection. Starts as zero. */
struct conn_news {
	bool heard_peer;
	bool ended; /* so all work that will complete has completed */
	bool gone;  /* it has ended and has no socket, which leaves the close to the daemon */
	struct iwcm_cause cause;
};

/* What the daemon hands over. */
struct conn_handoff {
	int fd;
	int memory_fd; /* -1 if the data goes through fd */
	struct iwcm_agreement agreement;
};

/* Both return 0 or -ENOMEM. conn_start() takes over the descriptors in any case. */
int conn_init(struct conn *conn, const struct rdmap_config *config);
int conn_start(struct conn *conn, const struct conn_handoff *handoff);
void conn_refuse(const struct conn_handoff *handoff); /* closes them */
void conn_destroy(struct conn *conn);

/* In a forked child: lets go of what is the parent's, and never touches it again. */
void conn_disown(struct conn *conn);

/* Does a bounded amount of whatever can be done. */
void conn_progress(struct conn *conn);

/* The same when its descriptor has had no event. */
void conn_spin(struct conn *conn);

/* Sends what has been posted, as far as it goes without waiting. */
void conn_send(struct conn *conn);

/* Goes on after a receive was posted. Returns false if nothing was waiting for that. */
bool conn_resume(struct conn *conn);

/* Finishes what has been posted, sends the FIN, and receives until the peer's. May precede the
 * start. */
void conn_close(struct conn *conn);

/* Flushes all work now, and closes at the next FPDU boundary. */
void conn_abort(struct conn *conn);

/* Terminates it, for a completion that found no room after all. */
void conn_overflow(struct conn *conn);

/* POLLIN and POLLOUT for conn->transport->fd; with neither, do not poll it at all. */
short conn_poll_events(const struct conn *conn);

/* When conn_progress() is due even without an event; or NEVER. */
uint64_t conn_deadline(const struct conn *conn);

/* Whether the end has come, and so all work that will complete has completed. */
bool conn_has_ended(const struct conn *conn);

struct conn_news conn_news(const struct conn *conn);

/* Tells the daemon what is new since *reported, and brings that up to date. */
void conn_report(const struct conn_news *news, struct conn_news *reported,
                 struct iwcm_channel *channel, iwcm_id id);

#endif
