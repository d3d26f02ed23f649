/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues. The calls on a CQ, its QPs and their SRQs must all be serialised. */
#ifndef CORE_CQ_H
#define CORE_CQ_H

#include <sys/queue.h>

#include "core/wq.h"

enum cq_arming {
	CQ_UNARMED,
	CQ_ARMED_SOLICITED,
	CQ_ARMED,
	CQ_ARMED_WITH_REST, /* and since then polled in part */
};

enum cq_signal {
	CQ_SIGNAL_EVENT, /* what it was armed for has come */
	CQ_SIGNAL_OVERFLOW,
};

struct cqe {
	struct ibv_wc wc;
	struct wq *wq; /* NULL once its QP is gone */
};

/* When a completion was made. */
struct stamp {
	uint64_t monotonic_ns;
	uint64_t wall_ns;
};

struct cq {
	struct cqe *entries;
	uint32_t capacity;
	uint32_t head;
	_Atomic uint32_t count; /* any thread may look */
	bool overflowed;
	_Atomic enum cq_arming arming;
	int64_t spare;   /* the room beyond its queues' depths that is unused; may be negative */
	uint64_t polled; /* how many have ever been taken out */
	void (*signal)(struct cq *cq, enum cq_signal signal); /* must not call the core */

	/* The latest call for a quiesce, and the latest that has been met. Any thread may look. */
	_Atomic uint32_t quiesce_required;
	_Atomic uint32_t quiesce_done;

	LIST_HEAD(, qp_tap) taps; /* those that want to hear of polls */

	struct stamp *stamps; /* one beside each entry; NULL unless it has a clock */
	struct stamp (*clock)(void);
	struct stamp last_stamp; /* of the last completion that was polled */
};

/* Returns false if memory has run out. */
bool cq_init(struct cq *cq, uint32_t capacity, void (*signal)(struct cq *, enum cq_signal));
void cq_destroy(struct cq *cq);

/* Has a new CQ stamp its completions. Returns false if memory has run out. */
bool cq_set_clock(struct cq *cq, struct stamp (*clock)(void));

/* A new CQ never uses its spare room, so every slot is held until its completion is polled. */
static inline void cq_hold_all_slots(struct cq *cq)
{
	cq->spare = INT64_MIN / 2;
}

/* Returns 0, ENOMEM, or EINVAL if it holds more than that. */
int cq_resize(struct cq *cq, uint32_t capacity);

void cq_arm(struct cq *cq, bool solicited_only);

/* Returns how many it has taken; or -EOVERFLOW from a queue that has overflowed and is empty. */
int cq_poll(struct cq *cq, int count, struct ibv_wc *out);

/*
 * A program that polls only some completions for each event would sleep on the rest. The common
 * cards wake it, since arming a queue that is not empty raises an event there. This uses up the
 * arming, and returns true, if the queue has such a rest. It needs no serialising.
 */
bool cq_take_event_for_rest(struct cq *cq);

/*
 * Call it between a poll and telling the program of what that has taken, with no lock held. A QP
 * that rebinds a window cannot wait for the threads that still use the old binding, so this does.
 */
static inline void cq_quiesce_if_required(struct cq *cq, key_quiesce *quiesce)
{
	const uint32_t required = cq->quiesce_required;

	if (required == cq->quiesce_done)
		return;
	quiesce();
	cq->quiesce_done = required;
}

static inline uint32_t cq_count(const struct cq *cq)
{
	return atomic_load_explicit(&cq->count, memory_order_relaxed);
}

static inline bool cq_is_armed(const struct cq *cq)
{
	return atomic_load_explicit(&cq->arming, memory_order_relaxed) != CQ_UNARMED;
}

/* For QPs. */

/* A work queue starts and stops completing here. Its completions stay. */
void cq_attach(struct cq *cq, const struct wq *wq);
void cq_detach(struct cq *cq, struct wq *wq);

/* No completion from now on may reach the program before a quiesce. */
static inline void cq_require_quiesce(struct cq *cq)
{
	cq->quiesce_required++;
}

/* Takes a work queue's completions out. */
void cq_purge(struct cq *cq, struct wq *wq);

/*
 * Adds a completion for a WQE that has left wq, and returns it for the caller to fill in. Or NULL,
 * if the queue has overflowed. An urgent one is solicited or has failed.
 */
struct ibv_wc *cq_push(struct cq *cq, struct wq *wq, bool urgent);

#endif
