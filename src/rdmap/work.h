/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside a stream: the entries of its queues. */
#ifndef RDMAP_WORK_H
#define RDMAP_WORK_H

#include "rdmap/stream.h"

struct work {
	struct rdmap_request request;
	enum rdmap_status failure; /* what it completes with if the stream ends first */
	uint32_t len;
	uint32_t done;           /* bytes cut into segments, or placed */
	uint32_t sink_stag;      /* of a Read that was sent */
	bool started;            /* a segment for it has come */
	bool answered;           /* a Read has all of its Response */
	struct rdmap_sge sges[]; /* or the inline bytes */
};

struct response {
	struct rdmap_read_request request; /* advanced past what has been sent */
	uint32_t msn;
};

/* Some bytes of a work request's buffers, pinned. */
struct span {
	size_t count;
	struct iovec pieces[RDMAP_MAX_SGE];
	struct region *pins[RDMAP_MAX_SGE];
};

static inline void *queue_at(const struct rdmap_queue *queue, uint64_t index)
{
	return queue->entries + index % queue->depth * queue->stride;
}

static inline bool queue_is_empty(const struct rdmap_queue *queue)
{
	return queue->head == queue->tail;
}

static inline bool queue_is_full(const struct rdmap_queue *queue)
{
	return queue->tail - queue->head == queue->depth;
}

/* Pins the next len bytes of the work's buffers. Returns false, with none pinned, if refused. */
bool work_pin(const struct rdmap_stream *stream, const struct work *work, uint32_t len,
              enum region_rights right, struct span *span);
void span_unpin(const struct span *span);

/* Pins the next len bytes of a Read's source. */
enum rdmap_fault response_pin(const struct rdmap_stream *stream,
                              const struct rdmap_read_request *request, uint32_t len,
                              struct region **region, uint8_t **memory);

/* Completes the work at the head of a queue, and takes it off. */
void work_complete(struct rdmap_stream *stream, struct rdmap_queue *queue,
                   enum rdmap_status status);

/* Completes, in order, the sends that are through. */
void work_reap(struct rdmap_stream *stream);

/* Marks the end, if it is the first, and flushes all work. */
void work_flush(struct rdmap_stream *stream, enum rdmap_ending ending);

#endif
