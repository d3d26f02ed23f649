/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/srq.h"

#include <assert.h>
#include <string.h>

bool srq_init(struct srq *srq, const void *pd, const struct ibv_srq_attr *attr,
              void (*limit_reached)(struct srq *))
{
	*srq = (struct srq){ .pd = pd, .limit_reached = limit_reached };
	TAILQ_INIT(&srq->waiters);
	return wq_init(&srq->wq, attr->max_wr, attr->max_sge, 0);
}

void srq_stop_waiting(struct srq *srq, struct srq_waiter *waiter)
{
	if (waiter->waits)
		TAILQ_REMOVE(&srq->waiters, waiter, siblings);
	waiter->waits = false;
}

bool srq_take(struct srq *srq, struct srq_waiter *waiter)
{
	struct fifo *const shared = &srq->wq.wqes;
	struct fifo *const own = &waiter->rq->wqes;

	assert(fifo_is_empty(own) && own->stride == shared->stride);
	if (fifo_is_empty(shared)) {
		if (!waiter->waits)
			TAILQ_INSERT_TAIL(&srq->waiters, waiter, siblings);
		waiter->waits = true;
		return false;
	}
	srq_stop_waiting(srq, waiter);
	memcpy(fifo_at(own, own->tail++), fifo_at(shared, shared->head++), shared->stride);
	if (shared->tail - shared->head < srq->limit) {
		srq->limit = 0;
		srq->limit_reached(srq);
	}
	return true;
}

struct srq_waiter *srq_serve_waiter(struct srq *srq)
{
	struct srq_waiter *const waiter = TAILQ_FIRST(&srq->waiters);

	return waiter && srq_take(srq, waiter) ? waiter : NULL;
}
