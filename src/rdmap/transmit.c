/* SPDX-License-Identifier: BSD-2-Clause */
/* Cuts work and Read Responses into segments. Messages never interleave: siw cannot take that. */
#include "rdmap/work.h"

#include "common/util.h"

enum {
	RTR_STAG = 1, /* never 0, which some cards refuse even in an empty message */
};

struct cutter {
	struct rdmap_stream *stream;
	struct rdmap_batch *batch;
	size_t max_segment;
};

static struct rdmap_segment *begin_segment(struct rdmap_batch *batch)
{
	struct rdmap_segment *const segment = &batch->segments[batch->segment_count++];

	segment->pieces = &batch->pieces[batch->piece_count];
	segment->piece_count = 0;
	segment->len = 0;
	return segment;
}

static void add_piece(struct rdmap_batch *batch, struct iovec piece)
{
	struct rdmap_segment *const segment = &batch->segments[batch->segment_count - 1];

	batch->pieces[batch->piece_count++] = piece;
	batch->len += piece.iov_len;
	segment->piece_count++;
	segment->len += piece.iov_len;
}

static void add_header(struct rdmap_batch *batch, const struct ddp_header *header)
{
	struct rdmap_segment *const segment = begin_segment(batch);

	add_piece(batch,
	          (struct iovec){ segment->header, ddp_header_encode(header, segment->header) });
}

static void add_read_request(const struct cutter *cutter, const struct rdmap_read_request *request)
{
	struct rdmap_segment *const segment = begin_segment(cutter->batch);

	rdmap_read_request_encode(request, cutter->stream->send_msn[DDP_QUEUE_READ]++,
	                          segment->header);
	add_piece(cutter->batch, (struct iovec){ segment->header, RDMAP_MAX_HEADER_LEN });
	cutter->stream->reads_out++;
}

static uint32_t payload_room(const struct cutter *cutter, bool tagged)
{
	return (uint32_t)(cutter->max_segment - ddp_header_len(tagged));
}

/* The cut_ functions add one segment, or return false if none can go now. */

static bool cut_terminate(const struct cutter *cutter)
{
	struct rdmap_stream *const stream = cutter->stream;

	if (stream->terminate_len == 0)
		return false;
	add_header(cutter->batch, &(struct ddp_header){ .last = true,
	                                                .opcode = RDMAP_TERMINATE,
	                                                .queue = DDP_QUEUE_TERMINATE,
	                                                .msn = DDP_FIRST_MSN });
	add_piece(cutter->batch, (struct iovec){ stream->terminate, stream->terminate_len });
	stream->terminate_len = 0;
	return true;
}

/* The segments before a fault go out first, so that their work still completes. */
static bool is_time_to_fail(const struct cutter *cutter)
{
	return cutter->batch->segment_count == 0;
}

static bool fail_work(const struct cutter *cutter, struct work *work, enum rdmap_status status)
{
	if (!is_time_to_fail(cutter))
		return false;
	work->failure = status;
	rdmap_terminate(cutter->stream, FAULT_LOCAL, NULL, 0);
	return cut_terminate(cutter);
}

static bool cut_empty_write(const struct cutter *cutter)
{
	const struct ddp_header header = {
		.tagged = true, .last = true, .opcode = RDMAP_WRITE, .stag = RTR_STAG
	};

	cutter->stream->nudge_due = false;
	add_header(cutter->batch, &header);
	return true;
}

static bool cut_rtr(const struct cutter *cutter)
{
	struct rdmap_stream *const stream = cutter->stream;

	stream->rtr_due = false;
	if (stream->terms.rtr == RDMAP_WORK_WRITE)
		return cut_empty_write(cutter);
	if (stream->terms.rtr == RDMAP_WORK_READ) {
		add_read_request(cutter, &(struct rdmap_read_request){ .sink_stag = RTR_STAG,
		                                                       .source_stag = RTR_STAG });
		stream->rtr_read_out = true;
		return true;
	}
	add_header(cutter->batch,
	           &(struct ddp_header){ .last = true,
	                                 .opcode = RDMAP_SEND,
	                                 .msn = stream->send_msn[DDP_QUEUE_SEND]++ });
	return true;
}

/*
 * The sink STag is only a name for this request, and no key of ours. So the peer learns nothing
 * that it could write to, and a Read can scatter.
 */
static bool cut_read(const struct cutter *cutter, struct work *work)
{
	struct rdmap_stream *const stream = cutter->stream;

	if (stream->terms.ord == 0)
		return fail_work(cutter, work, RDMAP_LOCAL_OPERATION);
	if (stream->reads_out >= stream->terms.ord)
		return false;
	work->sink_stag = MAX(stream->send_msn[DDP_QUEUE_READ], 1U);
	add_read_request(cutter, &(struct rdmap_read_request){
					 .sink_stag = work->sink_stag,
					 .len = work->len,
					 .source_stag = work->request.remote_key,
					 .source_offset = work->request.remote_address });
	stream->cut++;
	return true;
}

static struct ddp_header data_header(const struct rdmap_stream *stream, const struct work *work)
{
	const struct rdmap_request *const request = &work->request;

	if (request->work == RDMAP_WORK_WRITE)
		return (struct ddp_header){ .tagged = true,
			                    .opcode = RDMAP_WRITE,
			                    .stag = request->remote_key,
			                    .offset = request->remote_address + work->done };
	return (struct ddp_header){ .opcode =
		                            request->solicited ? RDMAP_SEND_SOLICITED : RDMAP_SEND,
		                    .queue = DDP_QUEUE_SEND,
		                    .msn = stream->send_msn[DDP_QUEUE_SEND],
		                    .offset = work->done };
}

static bool cut_data(const struct cutter *cutter, struct work *work)
{
	struct rdmap_stream *const stream = cutter->stream;
	struct rdmap_batch *const batch = cutter->batch;
	struct ddp_header header = data_header(stream, work);
	const uint32_t len = MIN(work->len - work->done, payload_room(cutter, header.tagged));
	struct span span;

	if (!work_pin(stream, work, work->request.is_inline ? 0 : len, REGION_LOCAL_READ, &span))
		return fail_work(cutter, work, RDMAP_LOCAL_PROTECTION);
	header.last = work->done + len == work->len;
	add_header(batch, &header);
	if (work->request.is_inline)
		add_piece(batch, (struct iovec){ (uint8_t *)work->sges + work->done, len });
	for (size_t i = 0; i < span.count; i++) {
		add_piece(batch, span.pieces[i]);
		batch->pins[batch->pin_count++] = span.pins[i];
	}
	work->done += len;
	if (header.last) {
		stream->send_msn[DDP_QUEUE_SEND] += !header.tagged;
		stream->cut++;
	}
	return true;
}

/* The source was good when the request came, but may have been deregistered since. */
static bool fail_response(const struct cutter *cutter, const struct response *response,
                          enum rdmap_fault fault)
{
	uint8_t quoted[RDMAP_MAX_HEADER_LEN];

	if (!is_time_to_fail(cutter))
		return false;
	rdmap_read_request_encode(&response->request, response->msn, quoted);
	rdmap_terminate(cutter->stream, fault, quoted, sizeof(quoted));
	return cut_terminate(cutter);
}

static bool cut_response(const struct cutter *cutter)
{
	struct rdmap_stream *const stream = cutter->stream;
	struct rdmap_batch *const batch = cutter->batch;
	struct response *const response = queue_at(&stream->responses, stream->responses.head);
	struct rdmap_read_request *const request = &response->request;
	const uint32_t len = MIN(request->len, payload_room(cutter, true));
	uint8_t *source = NULL;

	if (len > 0) {
		const enum rdmap_fault fault =
			response_pin(stream, request, len, &batch->pins[batch->pin_count], &source);

		if (fault != FAULT_NONE)
			return fail_response(cutter, response, fault);
		batch->pin_count++;
		batch->may_change = true;
	}
	add_header(batch, &(struct ddp_header){ .tagged = true,
	                                        .last = len == request->len,
	                                        .opcode = RDMAP_READ_RESPONSE,
	                                        .stag = request->sink_stag,
	                                        .offset = request->sink_offset });
	if (len > 0)
		add_piece(batch, (struct iovec){ source, len });
	request->len -= len;
	request->sink_offset += len;
	request->source_offset += len;
	if (request->len == 0)
		stream->responses.head++;
	return true;
}

static struct work *next_work(const struct rdmap_stream *stream)
{
	if (stream->cut >= MIN(stream->sends.tail, stream->closed_at))
		return NULL;
	return queue_at(&stream->sends, stream->cut);
}

/* Between messages the peer's Reads come first. Its ORD bounds how long they can go on doing so. */
static bool cut_segment(const struct cutter *cutter)
{
	const struct rdmap_stream *const stream = cutter->stream;
	struct work *const work = next_work(stream);

	if (stream->ending != RDMAP_RUNNING)
		return cut_terminate(cutter);
	if (stream->rtr_due)
		return cut_rtr(cutter);
	if (work && work->done > 0)
		return cut_data(cutter, work);
	if (!queue_is_empty(&stream->responses))
		return cut_response(cutter);
	if (stream->nudge_due)
		return cut_empty_write(cutter);
	if (!work || (work->request.fenced && stream->reads_out > 0))
		return false;
	return work->request.work == RDMAP_WORK_READ ? cut_read(cutter, work)
	                                             : cut_data(cutter, work);
}

bool rdmap_fill(struct rdmap_stream *stream, struct rdmap_batch *batch, size_t max_segment,
                size_t max_len)
{
	const struct cutter cutter = { stream, batch, max_segment };

	batch->segment_count = batch->piece_count = batch->pin_count = batch->len = 0;
	batch->may_change = false;
	while (batch->len < max_len && batch->segment_count < RDMAP_BATCH_SEGMENTS &&
	       batch->piece_count + 1 + RDMAP_MAX_SGE <= RDMAP_BATCH_PIECES && cut_segment(&cutter))
		continue;
	return batch->segment_count > 0;
}

void rdmap_batch_release(struct rdmap_batch *batch)
{
	while (batch->pin_count > 0)
		region_unpin(batch->pins[--batch->pin_count]);
}

void rdmap_nudge(struct rdmap_stream *stream)
{
	stream->nudge_due = true;
}

void rdmap_taken(struct rdmap_stream *stream)
{
	stream->taken = stream->cut;
	work_reap(stream);
}

bool rdmap_has_output(const struct rdmap_stream *stream)
{
	return stream->terminate_len > 0 || stream->rtr_due || next_work(stream) ||
	       !queue_is_empty(&stream->responses);
}
