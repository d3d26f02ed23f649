/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/wq.h"

#include <assert.h>
#include <errno.h>

bool wq_init(struct wq *wq, uint32_t depth, uint32_t max_sge, uint32_t max_inline)
{
	assert(max_sge <= MAX_SGE);
	*wq = (struct wq){ .max_sge = max_sge, .pool = wq };
	return fifo_init(&wq->wqes, depth,
	                 sizeof(struct wqe) + MAX(max_sge * sizeof(struct ibv_sge), max_inline));
}

void wq_destroy(struct wq *wq)
{
	free(wq->wqes.entries);
}

int wq_post_receive(struct wq *wq, const struct ibv_recv_wr *wr)
{
	const uint64_t len = wq_measure(wq, wr->sg_list, wr->num_sge);

	if (len > UINT32_MAX)
		return EINVAL;

	struct wqe *const wqe = wq_append(wq, wr->wr_id, IBV_WC_RECV, (uint32_t)len);
	if (!wqe)
		return ENOMEM;
	for (int i = 0; i < wr->num_sge; i++)
		wqe->sges[i] = wr->sg_list[i];
	return 0;
}

void wq_discard(struct wq *wq)
{
	const uint32_t count = (uint32_t)(wq->wqes.tail - wq->wqes.head);

	assert(count <= wq->pool->used);
	wq->pool->used -= count;
	wq->failed += count;
	for (; !wq_is_empty(wq); wq->wqes.head++)
		wq_first(wq)->state = WQE_FAILED;
}
