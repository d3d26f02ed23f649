/* SPDX-License-Identifier: BSD-2-Clause */
/* Between the files that make up a connection. */
#ifndef DATAPATH_INSIDE_H
#define DATAPATH_INSIDE_H

#include "datapath/conn.h"

/* Records a reason, unless a weightier one is on record. */
void conn_blame(struct conn *conn, enum iwcm_reason reason);

/* Flushes the QP for this reason, unless it has ended. */
void conn_stop(struct conn *conn, enum iwcm_reason reason);

/* Follows the QP, which has ended. It may be called again. */
void conn_note_end(struct conn *conn);

/* Gives up on the frame that has waited for a receive. */
void conn_end_stall(struct conn *conn);

/* NEVER stops it. */
void conn_set_timer(struct conn *conn, enum conn_timer timer, uint64_t due_ns);

/* Starts and stops the timers that follow from the QP's state. */
void conn_update_timers(struct conn *conn);

void conn_start_rtr_timer(struct conn *conn);
void conn_start_stall_timers(struct conn *conn);
void conn_start_rest_timer(struct conn *conn);
void conn_start_idle_timer(struct conn *conn);

/* The first frame always passes, since it may be the RTR. */
static inline bool conn_is_stalled_by_tap(const struct conn *conn)
{
	return IS_TAPPED(conn->qp) && conn->qp->heard_peer && TAP_SAYS(conn->qp, is_stalled);
}

/* A responder that waits for the RTR. */
static inline bool conn_awaits_rtr(const struct conn *conn)
{
	return conn->tx == TX_HELD && conn->provider.rtr != IWCM_RTR_NONE;
}

/* An initiator whose peer may have overlooked its RTR. Any sign of the peer shows that it has not.
 */
static inline bool conn_doubts_rtr(const struct conn *conn)
{
	return conn->rtr_nudges_left > 0 && !conn_has_ended(conn) &&
	       (conn->provider.rtr == IWCM_RTR_READ ? conn->provider.rtr_state == RTR_UNANSWERED
	                                            : !conn->qp->heard_peer);
}

#endif
