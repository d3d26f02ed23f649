/* SPDX-License-Identifier: BSD-2-Clause */
/* Carries out the SQ's binds and invalidations, which send nothing. */
#include "core/roles.h"

static bool bind_window(struct qp *qp, const struct wqe *wqe)
{
	const enum bind_outcome outcome = window_bind(&qp->windows, wqe->rkey, &wqe->bind);

	/* The peer's answer to a later Send would also tell the program that this is done. */
	if (outcome == BIND_DONE_AFTER_QUIESCE) {
		cq_require_quiesce(qp->config.send_cq);
		cq_require_quiesce(qp->config.recv_cq);
	}
	return outcome != BIND_REFUSED;
}

/* Returns false if it has to wait, or has failed. */
static bool apply(struct qp *qp, struct wqe *wqe)
{
	if (requester_is_fenced(qp, wqe))
		return false;
	if (wqe->opcode == IBV_WC_BIND_MW ? !bind_window(qp, wqe)
	                                  : !window_invalidate(&qp->windows, wqe->rkey))
		return requester_fail(qp, wqe, IBV_WC_MW_BIND_ERR);
	wqe->state = WQE_APPLIED;
	return true;
}

SLOW_PATH bool requester_do_local_work(struct qp *qp)
{
	struct requester *const requester = &qp->requester;

	while (requester_may_go_on(qp)) {
		struct wqe *const wqe = wq_at(&qp->sq, requester->next);

		if (!wqe_is_local(wqe))
			return true;
		/* After an RNR it comes to those again that it has applied. */
		if (wqe->state != WQE_APPLIED && !apply(qp, wqe))
			return false;
		/* There may be no packet behind it, and so no word from the carrier. */
		requester->carried += requester->carried == requester->next;
		requester->next++;
		completer_retire(qp);
	}
	return false;
}
