/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queue pairs. Each has its own lock, which whoever moves its data holds: the poster, or the
 * progress thread. Locks are taken in this order: connection manager, QP, CQ, CQ channel.
 */
#ifndef VERBS_QP_H
#define VERBS_QP_H

#include "common/hash.h"
#include "datapath/conn.h"
#include "verbs/device.h"
#include "verbs/progress.h"

/* Called, with no lock held, when a QP's news have changed. */
typedef void qp_observer(uint32_t cookie);

/* One connection of a QP. It outlives that until the progress thread has let go. */
struct qp_watch {
	struct watch watch;
	struct qp *qp;
};

struct qp {
	struct ibv_qp verbs;
	atomic_uint references;
	struct ibv_qp_cap cap;
	bool signal_all;
	UT_hash_handle by_number;

	struct lock lock;        /* for all that follows */
	bool discarding;         /* work ends without a completion */
	struct ibv_qp_attr attr; /* what ibv_modify_qp() has set */
	struct conn conn;
	struct qp_watch *watch;
	struct conn_news news;
	bool has_news;         /* that the observer is yet to hear */
	qp_observer *observer; /* set while an rdma_cm id has claimed it */
	uint32_t cookie;
};

/* For the table of QP numbers. Moving data does not take it. */
extern struct lock qp_table_lock;

/* For the device's operations. */
struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* For the connection manager. None of these calls the observer: ask for the news afterwards. */

/* Reserves a QP for one connection. Returns 0, -EADDRINUSE while another has it, or -EINVAL. */
int qp_claim(uint32_t number, qp_observer *observer, uint32_t cookie, struct qp **claimed);

/* Ends the connection, if there is one, and gives the QP up. */
void qp_unclaim(struct qp *qp);

/* Takes over fd in any case. Returns 0 or a negative errno. */
int qp_start(struct qp *qp, int fd, const struct iwcm_agreement *agreement);

/* Closes gracefully, or flushes at once. */
void qp_close(struct qp *qp);
void qp_abort(struct qp *qp);

struct conn_news qp_news(struct qp *qp);

/* Between qp.c, qp_conn.c and post.c. */

struct qp *qp_of(struct ibv_qp *verbs);

/* qp_find() returns a reference, or NULL. */
struct qp *qp_find(uint32_t number);
void qp_put(struct qp *qp);

/* Brings the watch up to date, releases the lock, and tells the observer of any news. */
void qp_leave(struct qp *qp);

/* These need the lock. */
void qp_close_locked(struct qp *qp);
void qp_drop_conn(struct qp *qp);
bool qp_complete(void *context, const struct rdmap_completion *completion);

#endif
