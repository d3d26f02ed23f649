/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queue pairs. Each has its own lock, which whoever moves its data holds: the poster, or the
 * progress thread. Locks are taken in this order: link, QP, SRQ, CQ channel, CQ.
 */
#ifndef VERBS_QP_H
#define VERBS_QP_H

#include "common/hash.h"
#include "datapath/conn.h"
#include "engine/progress.h"
#include "verbs/device.h"

/* Called, with no lock held, when a QP's news have changed. */
typedef void qp_observer(uint32_t cookie);

struct qp_claim {
	qp_observer *observer;
	uint32_t cookie;
	bool peer_extensions; /* if that is known before the start */
};

/* One connection of a QP. It outlives that until the progress thread has let go. */
struct qp_watch {
	struct watch watch;
	struct qp *qp;
};

struct withheld {
	struct rdmap_completion *completions;
	size_t count;
	size_t room;
};

/* What has been received since the program last took anything from the CQ. */
struct lead {
	uint64_t since_polled; /* cq_polled() then */
	uint64_t bytes;        /* since the last pause */
	unsigned int pauses;
};

struct qp {
	union {
		struct ibv_qp verbs;
		struct ibv_qp_ex extended;
	};
	atomic_uint references;
	struct ibv_qp_cap cap;
	bool signal_all;
	struct builder *builder; /* NULL unless it is extended */
	UT_hash_handle by_number;

	bool starved; /* it waits for its SRQ, whose lock is for these two */
	TAILQ_ENTRY(qp) starved_siblings;

	struct lock lock;        /* for all that follows */
	bool discarding;         /* work ends without a completion */
	bool by_hand;            /* from RTR until it is reset */
	struct ibv_qp_attr attr; /* what ibv_modify_qp() has set */
	struct conn conn;
	struct withheld withheld; /* receives, until the lock is released */
	struct lead lead;
	struct qp_watch *watch;
	struct qp_claim claim; /* with an observer while it is claimed */
	struct conn_news news;
	bool has_news;           /* that the observer is yet to hear */
	uint64_t last_receive;   /* the place in its CQ of the last that succeeded */
	uint64_t end_is_news_ns; /* once the peer has closed: by when at the latest; else 0 */

	/* While it is spun, sends after the first wait for the next turn, to share a system call.
	 */
	bool sent_this_turn;
	size_t held_back; /* in bytes, with a charge for each request */
	size_t sent_deaf; /* likewise: what posters have sent since the last turn to receive */

	/* For asynchronous events. */
	bool announced_peer;
	bool announced_end;
	bool wants_drained_event;
};

/* For the device's operations. */
struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* For connecting, under link_lock. None calls the observer: ask for the news afterwards. */

/* Reserves a QP for one connection. Returns 0, -EADDRINUSE while another has it, or -EINVAL. */
int qp_claim(uint32_t number, const struct qp_claim *claim, struct qp **claimed);

/* Ends the connection, if there is one, and gives the QP up. */
void qp_unclaim(struct qp *qp);

/* Has the progress thread keep its deadlines before the start. 0 or a negative errno. */
int qp_await_peer(struct qp *qp);

/* Takes over the descriptors in any case. Returns 0 or a negative errno. */
int qp_start(struct qp *qp, const struct conn_handoff *handoff);

/* Closes gracefully, or flushes at once. */
void qp_close(struct qp *qp);
void qp_abort(struct qp *qp);

struct conn_news qp_news(struct qp *qp);

/* Between the files that make up a QP. */

struct qp *qp_of(struct ibv_qp *verbs);
void qp_put(struct qp *qp);

/* Returns their total length. */
uint64_t qp_copy_sges(struct rdmap_sge *to, const struct ibv_sge *from, int count);

/* Returns 0 or an errno. */
int qp_post_all_or_none(struct qp *qp, const struct ibv_send_wr *wr);

/* Brings the watch up to date, releases the lock, and tells the observer of any news. */
void qp_leave(struct qp *qp);

/* These need the lock. */
int qp_reset(struct qp *qp); /* 0 or an errno */
void qp_close_locked(struct qp *qp);
void qp_abort_locked(struct qp *qp);
void qp_send_held_back(struct qp *qp);
void qp_drop_conn(struct qp *qp);
bool qp_complete(void *context, const struct rdmap_completion *completion);
void qp_release_completions(struct qp *qp);

#endif
