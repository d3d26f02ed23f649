/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. A QP takes one WQE at a time into its own RQ, when it needs one. */
#ifndef CORE_SRQ_H
#define CORE_SRQ_H

#include <sys/queue.h>

#include "core/wq.h"

/* A QP's place in the line of those that wait for a receive. */
struct srq_waiter {
	struct wq *rq;
	bool waits;
	TAILQ_ENTRY(srq_waiter) siblings;
};

struct srq {
	struct wq wq; /* post with wq_post_receive(), and then call srq_serve_waiter() */
	const void *pd;
	uint32_t limit; /* 0 while it is not armed */
	TAILQ_HEAD(, srq_waiter) waiters;
	void (*limit_reached)(struct srq *srq); /* must not call the core */
};

/* Returns false if memory has run out. wq_destroy() destroys it. */
bool srq_init(struct srq *srq, const void *pd, const struct ibv_srq_attr *attr,
              void (*limit_reached)(struct srq *));

/* Moves a WQE to the waiter's empty RQ. If there is none, it returns false and the waiter waits. */
bool srq_take(struct srq *srq, struct srq_waiter *waiter);

void srq_stop_waiting(struct srq *srq, struct srq_waiter *waiter);

/* Gives a WQE to the first that waits, and returns it. NULL if either is lacking. */
struct srq_waiter *srq_serve_waiter(struct srq *srq);

#endif
