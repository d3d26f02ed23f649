/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where a QP shows its work to whoever explains or traces it. A QP without a tap pays one test of a
 * pointer for each request and each completion. The hooks run inside the core's calls, so they may
 * look at the QP and at its keys, but must not call the core.
 */
#ifndef CORE_TAP_H
#define CORE_TAP_H

#include "core/wq.h"

struct qp;
struct datagram;
struct origin;

/* A call that has been refused. */
struct refusal {
	int error;       /* an errno */
	const char *why; /* a clause */
	int missing;     /* enum ibv_qp_attr_mask: what a change of state has lacked */
};

struct qp_tap {
	void (*posted)(struct qp *qp, const struct wqe *wqe);
	/* Also for work that is not signalled. */
	void (*completed)(struct qp *qp, const struct wqe *wqe, enum ibv_wc_status status);
	/* All that is in its queues is about to fail. It is still in the state that it had. */
	void (*failing)(struct qp *qp, bool has_got_terminate);
	/* A Send has waited long for a receive: ours if it is here, and else the peer's. */
	void (*waits)(struct qp *qp, bool is_here);

	void (*refused_packet)(struct qp *qp, const struct packet *packet, enum qp_error error);
	void (*dropped_datagram)(struct qp *qp, const struct origin *origin,
	                         const struct datagram *datagram);

	void (*refused_send)(struct qp *qp, const struct ibv_send_wr *wr, struct refusal refusal);
	void (*refused_receive)(struct qp *qp, const struct ibv_recv_wr *wr,
	                        struct refusal refusal);
	void (*refused_change)(struct qp *qp, const struct ibv_qp_attr *attr,
	                       struct refusal refusal);
};

/* Calls a hook of a QP's tap, if it has one. */
#define TAP(qp, hook, ...)                                                                         \
	do {                                                                                       \
		if (__builtin_expect((qp)->config.tap != NULL, false))                             \
			(qp)->config.tap->hook(qp, __VA_ARGS__);                                   \
	} while (0)

#endif
