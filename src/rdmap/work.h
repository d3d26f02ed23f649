/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside a stream: the entries of its queues. */
#ifndef RDMAP_WORK_H
#define RDMAP_WORK_H

#include "rdmap/stream.h"

struct work {
	struct rdmap_request request;
	enum rdmap_status failure; /* what it completes with if the stream ends first */
	uint32_t len;
	uint32_t done; /* bytes cut into segments, or placed */
	/* Once it is cut: a Read's sink STag, an atomic's id, or else cut_so_far.messages. */
	uint32_t number;
	bool started;            /* a segment has been cut from it, or has come for it */
	bool written;            /* a Write has only its immediate data left to cut */
	bool answered;           /* a Read or an atomic has all of its Response */
	struct rdmap_sge sges[]; /* or the inline bytes */
};

struct response {
	bool is_atomic;
	uint32_t msn;
	union {
		struct rdmap_read_request read; /* advanced past what has been sent */
		struct rdmap_atomic_response atomic;
	};
};

/* Some bytes of a work request's buffers, pinned. */
struct span {
	size_t count;
	struct iovec pieces[RDMAP_MAX_SGE];
	struct region *pins[RDMAP_MAX_SGE];
};

static inline void *queue_at(const struct rdmap_queue *queue, uint64_t index)
{
	return queue->entries + (index & queue->mask) * queue->stride;
}

static inline bool queue_is_empty(const struct rdmap_queue *queue)
{
	return queue->head == queue->tail;
}

static inline bool queue_is_full(const struct rdmap_queue *queue)
{
	return queue->tail - queue->head == queue->depth;
}

static inline bool work_is_atomic(const struct work *work)
{
	return work->request.work == RDMAP_WORK_FETCH_ADD ||
	       work->request.work == RDMAP_WORK_COMPARE_SWAP;
}

static inline bool work_wants_response(const struct work *work)
{
	return work->request.work == RDMAP_WORK_READ || work_is_atomic(work);
}

/* Pins the next len bytes of the work's buffers. Returns false, with none pinned, if refused. */
bool work_pin(const struct rdmap_stream *stream, const struct work *work, uint32_t len,
              enum region_rights right, struct span *span);
void span_unpin(const struct span *span);

/* Some bytes that the peer has named. */
struct target {
	uint32_t key;
	uint64_t address;
	uint32_t len;
	enum region_rights right;
	struct region *region; /* both are set by target_pin() */
	uint8_t *memory;
};

enum rdmap_fault target_pin(const struct rdmap_stream *stream, struct target *target);

/* Completes the work at the head of a queue, and takes it off. */
void work_complete(struct rdmap_stream *stream, struct rdmap_queue *queue,
                   enum rdmap_status status);

/* Completes, in order, the sends that are through. */
void work_reap(struct rdmap_stream *stream);

/* Ends a running stream, and flushes all work. */
void work_flush(struct rdmap_stream *stream, enum rdmap_ending ending);

#endif
