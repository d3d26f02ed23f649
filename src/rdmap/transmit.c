/* SPDX-License-Identifier: BSD-2-Clause */
/* Cuts work and Responses into segments. Messages interleave only on an acknowledged stream: siw
 * cannot take that. */
#include "rdmap/work.h"

#include <string.h>

#include "common/bytes.h"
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

/* Returns where to put the extra bytes, which follow the header. */
static uint8_t *add_header_and(struct rdmap_batch *batch, const struct ddp_header *header,
                               size_t extra)
{
	struct rdmap_segment *const segment = begin_segment(batch);
	const size_t len = ddp_header_encode(header, segment->header);

	add_piece(batch, (struct iovec){ segment->header, len + extra });
	return segment->header + len;
}

static void add_header(struct rdmap_batch *batch, const struct ddp_header *header)
{
	add_header_and(batch, header, 0);
}

/* Of an untagged message in one segment. */
static struct ddp_header next_header(struct rdmap_stream *stream, enum rdmap_opcode opcode,
                                     enum ddp_queue queue)
{
	return (struct ddp_header){
		.last = true, .opcode = opcode, .queue = queue, .msn = stream->send_msn[queue]++
	};
}

static void add_read_request(const struct cutter *cutter, const struct rdmap_read_request *request)
{
	struct rdmap_segment *const segment = begin_segment(cutter->batch);

	rdmap_read_request_encode(request, cutter->stream->send_msn[DDP_QUEUE_READ]++,
	                          segment->header);
	add_piece(cutter->batch, (struct iovec){ segment->header, RDMAP_READ_SEGMENT_LEN });
	cutter->stream->reads_out++;
}

static uint32_t payload_room(const struct cutter *cutter, bool tagged)
{
	return (uint32_t)(cutter->max_segment - ddp_header_len(tagged));
}

/* The cut_ functions add one segment or end the stream, or else return false. */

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
	struct rdmap_stream *const stream = cutter->stream;

	if (!is_time_to_fail(cutter) ||
	    (stream->terms.acknowledged && stream->sends.head != stream->cut))
		return false;
	work->failure = status;
	rdmap_terminate(stream, FAULT_LOCAL, NULL, 0);
	return true;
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

	const struct ddp_header header = next_header(stream, RDMAP_SEND, DDP_QUEUE_SEND);
	add_header(cutter->batch, &header);
	return true;
}

/*
 * The sink STag is only a name for this request, and no key of ours. So the peer learns nothing
 * that it could write to, and a Read can scatter.
 */
static void add_read(const struct cutter *cutter, const struct work *work)
{
	add_read_request(cutter, &(struct rdmap_read_request){
					 .sink_stag = work->number,
					 .len = work->len,
					 .source_stag = work->request.remote_key,
					 .source_offset = work->request.remote_address });
}

static void add_atomic(const struct cutter *cutter, const struct work *work)
{
	const bool swaps = work->request.work == RDMAP_WORK_COMPARE_SWAP;
	const struct ddp_header header =
		next_header(cutter->stream, RDMAP_ATOMIC_REQUEST, DDP_QUEUE_READ);
	const struct rdmap_atomic_request request = {
		.op = swaps ? RDMAP_COMPARE_SWAP : RDMAP_FETCH_ADD,
		.id = work->number,
		.stag = work->request.remote_key,
		.offset = work->request.remote_address,
		.operand = work->request.operand,
		.operand_mask = swaps ? UINT64_MAX : 0,
		.compare = swaps ? work->request.compare : 0,
		.compare_mask = UINT64_MAX,
	};

	rdmap_atomic_request_encode(
		&request, add_header_and(cutter->batch, &header, RDMAP_ATOMIC_REQUEST_LEN));
	cutter->stream->reads_out++;
}

static bool cut_request(const struct cutter *cutter, struct work *work)
{
	struct rdmap_stream *const stream = cutter->stream;

	if (stream->terms.ord == 0)
		return fail_work(cutter, work, RDMAP_LOCAL_OPERATION);
	if (stream->reads_out >= stream->terms.ord)
		return false;
	work->number = MAX(stream->send_msn[DDP_QUEUE_READ], 1U);
	if (work_is_atomic(work))
		add_atomic(cutter, work);
	else
		add_read(cutter, work);
	stream->cut++;
	return true;
}

static struct ddp_header data_header(const struct rdmap_stream *stream, const struct work *work)
{
	static const enum rdmap_opcode sends[][2] = {
		[RDMAP_RIDER_NONE] = { RDMAP_SEND, RDMAP_SEND_SOLICITED },
		[RDMAP_RIDER_IMMEDIATE] = { RDMAP_SEND_IMMEDIATE, RDMAP_SEND_IMMEDIATE_SOLICITED },
		[RDMAP_RIDER_INVALIDATE] = { RDMAP_SEND_INVALIDATE,
		                             RDMAP_SEND_SOLICITED_INVALIDATE },
	};
	const struct rdmap_request *const request = &work->request;

	if (request->work == RDMAP_WORK_WRITE)
		return (struct ddp_header){ .tagged = true,
			                    .opcode = RDMAP_WRITE,
			                    .stag = request->remote_key,
			                    .offset = request->remote_address + work->done };
	return (struct ddp_header){ .opcode = sends[request->rider][request->solicited],
		                    .stag = request->rider == RDMAP_RIDER_NONE ? 0 : request->tag,
		                    .queue = DDP_QUEUE_SEND,
		                    .msn = stream->send_msn[DDP_QUEUE_SEND],
		                    .offset = work->done };
}

static void finish_data(struct rdmap_stream *stream, struct work *work)
{
	work->number = ++stream->cut_so_far.messages;
	if (work->request.work == RDMAP_WORK_WRITE &&
	    work->request.rider == RDMAP_RIDER_IMMEDIATE && !work->written)
		work->written = true;
	else
		stream->cut++;
}

/* Verbs has four bytes of it. They go first, and zeros follow. */
static bool cut_immediate(const struct cutter *cutter, struct work *work)
{
	const struct ddp_header header =
		next_header(cutter->stream,
	                    work->request.solicited ? RDMAP_IMMEDIATE_SOLICITED : RDMAP_IMMEDIATE,
	                    DDP_QUEUE_SEND);
	uint8_t *const data = add_header_and(cutter->batch, &header, RDMAP_IMMEDIATE_LEN);

	memset(data, 0, RDMAP_IMMEDIATE_LEN);
	put_be32(data, work->request.tag);
	finish_data(cutter->stream, work);
	return true;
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
	work->started = true;
	if (header.last) {
		stream->send_msn[DDP_QUEUE_SEND] += !header.tagged;
		finish_data(stream, work);
	}
	return true;
}

/* The source was good when the request came, but may have been deregistered since. */
static bool fail_response(const struct cutter *cutter, const struct response *response,
                          enum rdmap_fault fault)
{
	uint8_t quoted[RDMAP_READ_SEGMENT_LEN];

	if (!is_time_to_fail(cutter))
		return false;
	rdmap_read_request_encode(&response->read, response->msn, quoted);
	rdmap_terminate(cutter->stream, fault, quoted, sizeof(quoted));
	cutter->stream->responses.head = cutter->stream->responses.tail;
	return true;
}

static bool cut_read_response(const struct cutter *cutter, struct response *response)
{
	struct rdmap_stream *const stream = cutter->stream;
	struct rdmap_batch *const batch = cutter->batch;
	struct rdmap_read_request *const request = &response->read;
	const uint32_t len = MIN(request->len, payload_room(cutter, true));
	struct target source = { .key = request->source_stag,
		                 .address = request->source_offset,
		                 .len = len,
		                 .right = REGION_REMOTE_READ };

	if (len > 0) {
		const enum rdmap_fault fault = target_pin(stream, &source);

		if (fault != FAULT_NONE)
			return fail_response(cutter, response, fault);
		batch->pins[batch->pin_count++] = source.region;
		batch->may_change = true;
	}
	add_header(batch, &(struct ddp_header){ .tagged = true,
	                                        .last = len == request->len,
	                                        .opcode = RDMAP_READ_RESPONSE,
	                                        .stag = request->sink_stag,
	                                        .offset = request->sink_offset });
	if (len > 0)
		add_piece(batch, (struct iovec){ source.memory, len });
	request->len -= len;
	request->sink_offset += len;
	request->source_offset += len;
	stream->work_goes_next = request->len == 0;
	if (request->len == 0)
		stream->responses.head++;
	return true;
}

static bool cut_response(const struct cutter *cutter)
{
	struct rdmap_stream *const stream = cutter->stream;
	struct response *const response = queue_at(&stream->responses, stream->responses.head);

	if (!response->is_atomic)
		return cut_read_response(cutter, response);

	const struct ddp_header header =
		next_header(stream, RDMAP_ATOMIC_RESPONSE, DDP_QUEUE_ATOMIC_RESPONSE);
	rdmap_atomic_response_encode(&response->atomic, add_header_and(cutter->batch, &header,
	                                                               RDMAP_ATOMIC_RESPONSE_LEN));
	stream->work_goes_next = true;
	stream->responses.head++;
	return true;
}

static bool owes_response(const struct rdmap_stream *stream)
{
	return !queue_is_empty(&stream->responses) &&
	       stream->responses.head < stream->responses_closed_at;
}

static bool owes_acknowledgement(const struct rdmap_stream *stream)
{
	return stream->terms.acknowledged &&
	       (stream->reported.messages != stream->delivered.messages ||
	        stream->delivered.bytes - stream->reported.bytes >= RDMAP_WINDOW / 4);
}

static bool cut_acknowledgement(const struct cutter *cutter)
{
	struct rdmap_stream *const stream = cutter->stream;
	struct ddp_header header =
		next_header(stream, RDMAP_ACKNOWLEDGE, DDP_QUEUE_ATOMIC_RESPONSE);

	stream->reported = stream->delivered;
	header.stag = stream->reported.messages;
	header.offset = stream->reported.bytes;
	add_header(cutter->batch, &header);
	return true;
}

static bool cut_last_words(const struct cutter *cutter)
{
	return owes_response(cutter->stream) ? cut_response(cutter) : cut_terminate(cutter);
}

static struct work *next_work(const struct rdmap_stream *stream)
{
	if (stream->cut >= MIN(stream->sends.tail, stream->closed_at))
		return NULL;
	return queue_at(&stream->sends, stream->cut);
}

static bool cut_work(const struct cutter *cutter, struct work *work)
{
	const size_t before = cutter->batch->len;
	bool done;

	if (work->written)
		done = cut_immediate(cutter, work);
	else
		done = work_wants_response(work) ? cut_request(cutter, work)
		                                 : cut_data(cutter, work);
	if (cutter->batch->len > before)
		cutter->stream->cut_so_far.bytes +=
			(uint32_t)(cutter->batch->len - before) + RDMAP_SEGMENT_CHARGE;
	return done;
}

static bool window_is_open(const struct rdmap_stream *stream)
{
	return !stream->terms.acknowledged ||
	       stream->cut_so_far.bytes - stream->acknowledged.bytes < RDMAP_WINDOW;
}

static bool start_work(const struct cutter *cutter, struct work *work)
{
	return work && !(work->request.fenced && cutter->stream->reads_out > 0) &&
	       cut_work(cutter, work);
}

/* Responses take turns with our own messages, since a peer can always have another Read out. */
static bool cut_in_turn(const struct cutter *cutter, struct work *work)
{
	const bool work_goes_next = cutter->stream->work_goes_next;

	cutter->stream->work_goes_next = false;
	return (work_goes_next && start_work(cutter, work)) || cut_response(cutter);
}

static bool cut_segment(const struct cutter *cutter)
{
	const struct rdmap_stream *const stream = cutter->stream;
	struct work *const work = window_is_open(stream) ? next_work(stream) : NULL;

	if (owes_acknowledgement(stream))
		return cut_acknowledgement(cutter);
	if (stream->ending != RDMAP_RUNNING)
		return cut_last_words(cutter);
	if (stream->rtr_due)
		return cut_rtr(cutter);
	if (work && work->started)
		return cut_work(cutter, work);
	if (owes_response(stream))
		return cut_in_turn(cutter, work);
	if (stream->nudge_due)
		return cut_empty_write(cutter);
	return start_work(cutter, work);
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
	return stream->terminate_len > 0 || stream->rtr_due || stream->nudge_due ||
	       next_work(stream) || owes_acknowledgement(stream) || owes_response(stream);
}
