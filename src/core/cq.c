/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/cq.h"

#include <assert.h>
#include <errno.h>

/* For what others only look at, where a locked instruction would be wasted. */
#define GET(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)
#define SET(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_relaxed)

static uint32_t place_of(const struct cq *cq, uint32_t index)
{
	return cq->head + index - (cq->head + index >= cq->capacity ? cq->capacity : 0);
}

static struct cqe *entry_at(const struct cq *cq, uint32_t index)
{
	return &cq->entries[place_of(cq, index)];
}

static struct stamp *stamp_at(const struct cq *cq, uint32_t index)
{
	return &cq->stamps[place_of(cq, index)];
}

bool cq_init(struct cq *cq, uint32_t capacity, void (*signal)(struct cq *, enum cq_signal))
{
	*cq = (struct cq){ .signal = signal };
	return cq_resize(cq, capacity) == 0;
}

void cq_destroy(struct cq *cq)
{
	free(cq->entries);
	free(cq->stamps);
}

bool cq_set_clock(struct cq *cq, struct stamp (*clock)(void))
{
	assert(!cq->clock && cq_count(cq) == 0);
	cq->stamps = lines_alloc(cq->capacity * sizeof(*cq->stamps));
	cq->clock = cq->stamps ? clock : NULL;
	return cq->stamps;
}

int cq_resize(struct cq *cq, uint32_t capacity)
{
	if (capacity < cq_count(cq))
		return EINVAL;

	struct cqe *const entries = lines_alloc(capacity * sizeof(*entries));
	struct stamp *const stamps = cq->stamps ? lines_alloc(capacity * sizeof(*stamps)) : NULL;
	if (!entries || (cq->stamps && !stamps)) {
		free(entries);
		free(stamps);
		return ENOMEM;
	}
	for (uint32_t i = 0; i < cq_count(cq); i++) {
		entries[i] = *entry_at(cq, i);
		if (stamps)
			stamps[i] = *stamp_at(cq, i);
	}
	cq_destroy(cq);
	cq->entries = entries;
	cq->stamps = stamps;
	cq->head = 0;
	cq->spare += (int64_t)capacity - cq->capacity;
	cq->capacity = capacity;
	return 0;
}

void cq_arm(struct cq *cq, bool solicited_only)
{
	if (GET(cq->arming) < CQ_ARMED)
		SET(cq->arming, solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED);
}

bool cq_take_event_for_rest(struct cq *cq)
{
	enum cq_arming expected = CQ_ARMED_WITH_REST;

	return atomic_compare_exchange_strong(&cq->arming, &expected, CQ_UNARMED);
}

/* Slots come back first, so that each completion that is polled lets one more be posted. */
static void release(struct cq *cq, struct wq *wq)
{
	if (wq && wq->held > 0) {
		wq->held--;
		wq->pool->used--;
		return;
	}
	if (wq)
		wq->borrowed--;
	cq->spare++;
}

int cq_poll(struct cq *cq, int count, struct ibv_wc *out)
{
	const uint32_t queued = cq_count(cq);
	const uint32_t taken = MIN(queued, (uint32_t)MAX(count, 0));

	if (queued == 0)
		return cq->overflowed ? -EOVERFLOW : 0;
	for (uint32_t i = 0; i < taken; i++) {
		const struct cqe *const cqe = entry_at(cq, i);

		out[i] = cqe->wc;
		release(cq, cqe->wq);
	}
	if (cq->stamps && taken > 0)
		cq->last_stamp = *stamp_at(cq, taken - 1);
	/* A queue that keeps running empty thus stays in one cache line. */
	cq->head = taken == queued ? 0 : place_of(cq, taken);
	cq->polled += taken;
	SET(cq->count, queued - taken);
	if (GET(cq->arming) >= CQ_ARMED)
		SET(cq->arming, queued > taken ? CQ_ARMED_WITH_REST : CQ_ARMED);
	return (int)taken;
}

void cq_attach(struct cq *cq, const struct wq *wq)
{
	cq->spare -= wq->pool->wqes.depth;
}

void cq_detach(struct cq *cq, struct wq *wq)
{
	for (uint32_t i = 0; wq->held + wq->borrowed > 0; i++) {
		assert(i < cq_count(cq));
		if (entry_at(cq, i)->wq != wq)
			continue;
		release(cq, wq);
		entry_at(cq, i)->wq = NULL;
		cq->spare--;
	}
	cq->spare += wq->pool->wqes.depth;
}

void cq_purge(struct cq *cq, struct wq *wq)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < cq_count(cq); i++) {
		if (entry_at(cq, i)->wq == wq) {
			release(cq, wq);
			continue;
		}
		if (cq->stamps)
			*stamp_at(cq, kept) = *stamp_at(cq, i);
		*entry_at(cq, kept++) = *entry_at(cq, i);
	}
	assert(wq->held == 0 && wq->borrowed == 0);
	cq->polled += cq_count(cq) - kept;
	SET(cq->count, kept);
	if (kept == 0 && GET(cq->arming) == CQ_ARMED_WITH_REST)
		SET(cq->arming, CQ_ARMED);
}

static void fire_if_armed(struct cq *cq, bool urgent)
{
	if (GET(cq->arming) < (urgent ? CQ_ARMED_SOLICITED : CQ_ARMED))
		return;
	SET(cq->arming, CQ_UNARMED);
	cq->signal(cq, CQ_SIGNAL_EVENT);
}

static SLOW_PATH void overflow(struct cq *cq, struct wq *wq)
{
	wq->pool->used--;
	if (!cq->overflowed)
		cq->signal(cq, CQ_SIGNAL_OVERFLOW);
	cq->overflowed = true;
	fire_if_armed(cq, true);
}

struct ibv_wc *cq_push(struct cq *cq, struct wq *wq, bool urgent)
{
	const uint32_t count = cq_count(cq);

	if (count == cq->capacity || cq->overflowed) {
		overflow(cq, wq);
		return NULL;
	}
	if (cq->spare > 0) {
		cq->spare--;
		wq->borrowed++;
		wq->pool->used--;
	} else {
		wq->held++;
	}

	struct cqe *const cqe = entry_at(cq, count);
	cqe->wq = wq;
	if (cq->stamps)
		*stamp_at(cq, count) = cq->clock();
	SET(cq->count, count + 1);
	fire_if_armed(cq, urgent);
	return &cqe->wc;
}
