/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where a QP shows its work to the tools that explain, trace, check and break it. A QP without a
 * tap pays a test of one pointer at each of these places. The hooks run inside the core's calls, so
 * they may look at the QP and at its keys, but must not call the core.
 */
#ifndef CORE_TAP_H
#define CORE_TAP_H

#include <sys/queue.h>

#include "core/wq.h"

struct cq;
struct qp;
struct datagram;
struct frame;
struct origin;

/* A call that has been refused. */
struct refusal {
	int error;       /* an errno */
	const char *why; /* a clause */
	int missing;     /* enum ibv_qp_attr_mask: what a change of state has lacked */
};

/* How a request is made to fail. It is not if the status is IBV_WC_SUCCESS. */
struct doom {
	enum ibv_wc_status status;
	uint32_t placed; /* so many of its bytes take effect first */
};

enum stage {
	STAGE_DEPARTURE,
	STAGE_COMPLETION,
};

struct tap_hooks {
	/* These only watch. */

	void (*connected)(struct qp *qp);
	void (*posted)(struct qp *qp, const struct wqe *wqe);
	/* Also for work that is not signalled. The WQE has just left its queue. */
	void (*completed)(struct qp *qp, const struct wqe *wqe, enum ibv_wc_status status);
	/* Its send CQ has given the program something. Only after tap_watch_polls(). */
	void (*polled)(struct qp *qp);
	/* All that is in its queues is about to fail. It is still in the state that it had. */
	void (*failing)(struct qp *qp, bool has_got_terminate);
	/* Its work has been dropped without completions. */
	void (*discarded)(struct qp *qp);
	void (*deregistering)(struct qp *qp, uint32_t key);

	/* Before it takes effect. One that finds no receive may come again. */
	void (*arriving)(struct qp *qp, const struct packet *packet);
	void (*sent_frame)(struct qp *qp, const struct frame *frame);
	void (*got_frame)(struct qp *qp, struct iovec frame);

	/* A Send has found no receive: ours if it is here, and else the peer's. */
	void (*lacks_receive)(struct qp *qp, bool is_here);
	/* The same, once it has waited long. */
	void (*waits)(struct qp *qp, bool is_here);

	void (*refused_packet)(struct qp *qp, const struct packet *packet, enum qp_error error);
	void (*dropped_datagram)(struct qp *qp, const struct origin *origin,
	                         const struct datagram *datagram);

	void (*refused_send)(struct qp *qp, const struct ibv_send_wr *wr, struct refusal refusal);
	void (*refused_receive)(struct qp *qp, const struct ibv_recv_wr *wr,
	                        struct refusal refusal);
	void (*refused_change)(struct qp *qp, const struct ibv_qp_attr *attr,
	                       struct refusal refusal);

	/* These steer: see steering.c. */

	/* Whether to refuse a request, though the SQ may have a slot. */
	bool (*is_full)(struct qp *qp);
	/* Until when this request of the SQ is held back, which may be NEVER; or 0 if it is not. */
	uint64_t (*holds)(struct qp *qp, uint64_t index, enum stage stage);
	/* Asked once for each request as it starts to leave, and for each receive as it is taken.
	 */
	struct doom (*dooms)(struct qp *qp, const struct wqe *wqe);
	/* Whether nothing is to be taken from the peer for now. */
	bool (*is_stalled)(struct qp *qp);
};

/* Starts as zero, but for the first two. It may be given to a QP at any time, and then stays. */
struct qp_tap {
	const struct tap_hooks *hooks;
	uint64_t wake_ns; /* when to call qp_wake(); starts as NEVER */

	uint64_t offered;      /* the SQ's requests before this have been given to dooms */
	struct doom send_doom; /* of the last of those */
	struct doom receive_doom;
	bool lets_all_complete;

	struct qp *watcher; /* its QP, while it is in its send CQ's list */
	LIST_ENTRY(qp_tap) in_cq;
};

/* Starts or stops the calls of its polled hook. Any hook may call this. */
void tap_watch_polls(struct qp *qp, bool watches);

/* Calls that hook of each tap that watches this CQ. */
void taps_note_poll(struct cq *cq);

#define IS_TAPPED(qp) __builtin_expect((qp)->config.tap != NULL, false)

/* Calls a hook of a QP's tap, if it has one. */
#define TAP(qp, hook, ...)                                                                         \
	do {                                                                                       \
		if (IS_TAPPED(qp))                                                                 \
			(qp)->config.tap->hooks->hook(qp, ##__VA_ARGS__);                          \
	} while (0)

/* Whether it has one, and this hook says yes. */
#define TAP_SAYS(qp, hook) (IS_TAPPED(qp) && (qp)->config.tap->hooks->hook(qp))

#endif
