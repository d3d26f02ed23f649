/* SPDX-License-Identifier: BSD-2-Clause */
/* A stream's life and its queues: posting, completing and flushing. */
#include "rdmap/work.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

static int queue_init(struct rdmap_queue *queue, uint32_t depth, size_t entry_len)
{
	*queue = (struct rdmap_queue){ .stride = roundup(entry_len, alignof(struct work)),
		                       .depth = depth };
	if (depth == 0)
		return 0;
	while (queue->mask < depth - 1)
		queue->mask = 2 * queue->mask + 1;
	queue->entries = calloc(queue->mask + 1, queue->stride);
	return queue->entries ? 0 : -ENOMEM;
}

int rdmap_init(struct rdmap_stream *stream, const struct rdmap_config *config)
{
	const size_t send_room =
		MAX(config->max_send_sge * sizeof(struct rdmap_sge), (size_t)config->max_inline);
	const size_t receive_room = config->max_receive_sge * sizeof(struct rdmap_sge);

	*stream = (struct rdmap_stream){ .config = *config,
		                         .peer_rights = REGION_REMOTE_ALL,
		                         .closed_at = UINT64_MAX,
		                         .responses_closed_at = UINT64_MAX };
	for (size_t i = 0; i < DDP_QUEUE_COUNT; i++)
		stream->send_msn[i] = stream->receive_msn[i] = DDP_FIRST_MSN;
	if (queue_init(&stream->sends, config->send_depth, sizeof(struct work) + send_room) == 0 &&
	    queue_init(&stream->receives, config->receive_depth,
	               sizeof(struct work) + receive_room) == 0)
		return 0;
	rdmap_destroy(stream);
	return -ENOMEM;
}

int rdmap_start(struct rdmap_stream *stream, const struct rdmap_terms *terms)
{
	stream->terms = *terms;
	stream->peer = region_new_peer();
	stream->rtr_due = terms->initiator && terms->rtr != RDMAP_WORK_NONE;
	/* One more than the IRD, because a peer need not count its Read RTR against it. */
	return queue_init(&stream->responses, terms->ird + 1, sizeof(struct response));
}

void rdmap_destroy(struct rdmap_stream *stream)
{
	free(stream->sends.entries);
	free(stream->receives.entries);
	free(stream->responses.entries);
}

static void copy_inline(struct work *work, const struct rdmap_sge *sges)
{
	uint8_t *to = (uint8_t *)work->sges;

	for (uint32_t i = 0; i < work->request.sge_count; i++) {
		if (sges[i].len > 0)
			to = mempcpy(to, pointer_from(sges[i].address), sges[i].len);
	}
}

int rdmap_post(struct rdmap_stream *stream, const struct rdmap_request *request,
               const struct rdmap_sge *sges)
{
	const struct rdmap_config *const config = &stream->config;
	const bool is_receive = request->work == RDMAP_WORK_RECEIVE;
	struct rdmap_queue *const queue = is_receive ? &stream->receives : &stream->sends;
	uint64_t len = 0;

	if (request->sge_count > (is_receive ? config->max_receive_sge : config->max_send_sge))
		return -EINVAL;
	for (uint32_t i = 0; i < request->sge_count; i++)
		len += sges[i].len;
	if (len > (request->is_inline ? config->max_inline : UINT32_MAX))
		return -EINVAL;
	if ((request->work == RDMAP_WORK_FETCH_ADD || request->work == RDMAP_WORK_COMPARE_SWAP) &&
	    len != RDMAP_ATOMIC_LEN)
		return -EINVAL;
	if (queue_is_full(queue))
		return -ENOMEM;

	struct work *const work = queue_at(queue, queue->tail++);
	*work = (struct work){ .request = *request,
		               .failure = RDMAP_FLUSHED,
		               .len = (uint32_t)len };
	if (request->is_inline)
		copy_inline(work, sges);
	else if (request->sge_count > 0)
		memcpy(work->sges, sges, request->sge_count * sizeof(*sges));
	if (stream->ending != RDMAP_RUNNING)
		work_flush(stream, stream->ending);
	return 0;
}

void rdmap_unpost(struct rdmap_stream *stream, size_t count)
{
	if (stream->ending == RDMAP_RUNNING)
		stream->sends.tail -= count;
}

void span_unpin(const struct span *span)
{
	for (size_t i = 0; i < span->count; i++)
		region_unpin(span->pins[i]);
}

bool work_pin(const struct rdmap_stream *stream, const struct work *work, uint32_t len,
              enum region_rights right, struct span *span)
{
	const struct rdmap_config *const config = &stream->config;
	const bool shared = config->refill && work->request.work == RDMAP_WORK_RECEIVE;
	uint32_t skip = work->done;

	span->count = 0;
	for (const struct rdmap_sge *sge = work->sges; len > 0; sge++) {
		if (skip >= sge->len) {
			skip -= sge->len;
			continue;
		}

		/* All of the entry is checked, so a bad one fails whatever the message's size. */
		const struct region_access access = {
			.domain = shared ? config->shared_domain : config->domain,
			.key = sge->key,
			.address = sge->address,
			.len = sge->len,
			.right = right,
		};
		const uint32_t run = MIN(len, sge->len - skip);
		uint8_t *memory;

		if (region_pin(config->regions, &access, &span->pins[span->count], &memory) !=
		    REGION_GRANTED) {
			span_unpin(span);
			return false;
		}
		span->pieces[span->count++] = (struct iovec){ memory + skip, run };
		len -= run;
		skip = 0;
	}
	return true;
}

enum rdmap_fault target_pin(const struct rdmap_stream *stream, struct target *target)
{
	/* A Write's target is DDP's to check, which has no code for missing rights. */
	static const struct {
		enum rdmap_fault of_write;
		enum rdmap_fault of_request;
	} faults[] = {
		[REGION_GRANTED] = { FAULT_NONE, FAULT_NONE },
		[REGION_BAD_KEY] = { FAULT_TAGGED_BAD_STAG, FAULT_READ_BAD_STAG },
		[REGION_FOREIGN] = { FAULT_TAGGED_FOREIGN_STAG, FAULT_READ_FOREIGN_STAG },
		[REGION_NO_RIGHT] = { FAULT_TAGGED_BAD_STAG, FAULT_READ_RIGHTS },
		[REGION_WRAP] = { FAULT_TAGGED_WRAP, FAULT_READ_WRAP },
		[REGION_OUT_OF_BOUNDS] = { FAULT_TAGGED_BOUNDS, FAULT_READ_BOUNDS },
	};
	const struct region_access access = { stream->config.domain, target->key,   target->address,
		                              target->len,           target->right, stream->peer };
	const enum region_verdict verdict = stream->peer_rights & target->right
	                                            ? region_pin(stream->config.regions, &access,
	                                                         &target->region, &target->memory)
	                                            : REGION_NO_RIGHT;

	return target->right == REGION_REMOTE_WRITE ? faults[verdict].of_write
	                                            : faults[verdict].of_request;
}

void work_complete(struct rdmap_stream *stream, struct rdmap_queue *queue, enum rdmap_status status)
{
	const struct work *const work = queue_at(queue, queue->head++);
	const struct rdmap_request *const request = &work->request;
	const bool received = queue == &stream->receives && status == RDMAP_SUCCESS;
	const struct rdmap_completion completion = {
		.id = request->id,
		.work = request->work,
		.status = status,
		.len = work->done,
		.solicited = received && request->solicited,
		.rider = received ? request->rider : RDMAP_RIDER_NONE,
		.tag = received ? request->tag : 0,
	};

	if ((request->signalled || status != RDMAP_SUCCESS) &&
	    !stream->config.complete(stream->config.context, &completion))
		stream->overflowed = true;
}

static bool oldest_is_through(const struct rdmap_stream *stream)
{
	const struct work *const work = queue_at(&stream->sends, stream->sends.head);

	if (work_wants_response(work))
		return work->answered;
	if (stream->terms.acknowledged)
		return (int32_t)(stream->acknowledged.messages - work->number) >= 0;
	return stream->sends.head < stream->taken;
}

void work_reap(struct rdmap_stream *stream)
{
	while (stream->sends.head < stream->cut && oldest_is_through(stream))
		work_complete(stream, &stream->sends, RDMAP_SUCCESS);
	if (stream->overflowed)
		rdmap_terminate(stream, FAULT_LOCAL, NULL, 0);
}

static void flush_queue(struct rdmap_stream *stream, struct rdmap_queue *queue)
{
	while (!queue_is_empty(queue)) {
		const struct work *const work = queue_at(queue, queue->head);

		work_complete(stream, queue, work->failure);
	}
}

void work_flush(struct rdmap_stream *stream, enum rdmap_ending ending)
{
	if (stream->ending == RDMAP_RUNNING)
		stream->ending = ending;
	flush_queue(stream, &stream->sends);
	flush_queue(stream, &stream->receives);
	stream->taken = stream->cut = stream->sends.tail;
	/* The peer blames its oldest request for such a Terminate, so those before are answered. */
	if (stream->ending != RDMAP_SENT_TERMINATE ||
	    !(stream->terms.acknowledged || fault_is_about_access(stream->fault)))
		stream->responses.head = stream->responses.tail;
	stream->reads_out = 0;
	stream->rtr_due = stream->rtr_read_out = stream->nudge_due = false;
}

void rdmap_blame_oldest(struct rdmap_stream *stream, enum rdmap_status status)
{
	if (!queue_is_empty(&stream->sends))
		((struct work *)queue_at(&stream->sends, stream->sends.head))->failure = status;
}

void rdmap_stop(struct rdmap_stream *stream)
{
	work_flush(stream, RDMAP_STOPPED);
}

void rdmap_terminate(struct rdmap_stream *stream, enum rdmap_fault fault, const uint8_t *segment,
                     size_t len)
{
	if (stream->ending != RDMAP_RUNNING)
		return;
	stream->fault = fault;
	stream->terminate_len =
		(uint8_t)rdmap_terminate_encode(fault, segment, len, stream->terminate);
	work_flush(stream, RDMAP_SENT_TERMINATE);
}

void rdmap_close_sends(struct rdmap_stream *stream)
{
	stream->closed_at = MIN(stream->closed_at, stream->sends.tail);
}

void rdmap_open_sends(struct rdmap_stream *stream)
{
	stream->closed_at = UINT64_MAX;
}

void rdmap_close_responses(struct rdmap_stream *stream)
{
	stream->responses_closed_at = MIN(stream->responses_closed_at, stream->responses.tail);
}

bool rdmap_has_sends(const struct rdmap_stream *stream)
{
	return stream->sends.head < MIN(stream->sends.tail, stream->closed_at);
}
