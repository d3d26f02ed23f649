/* SPDX-License-Identifier: BSD-2-Clause */
/* Serves the peer's Writes, Sends, Reads and atomics. */
#include "common/bytes.h"
#include "rdmap/inbound.h"

enum rdmap_fault take_write(struct rdmap_stream *stream, const struct inbound *in)
{
	struct target target = { .key = in->header.stag,
		                 .address = in->header.offset,
		                 .len = in->len,
		                 .right = REGION_REMOTE_WRITE };

	if (in->len > 0) {
		const enum rdmap_fault fault = target_pin(stream, &target);

		if (fault != FAULT_NONE)
			return fault;
		place_in_order(target.memory, in->payload, in->len);
		region_unpin(target.region);
	}
	stream->write_len = (stream->in_write ? stream->write_len : 0) + in->len;
	stream->in_write = !in->header.last;
	stream->delivered.messages += in->header.last;
	return FAULT_NONE;
}

/* The receive that the next message goes into, or NULL. */
static struct work *next_receive(struct rdmap_stream *stream)
{
	if (queue_is_empty(&stream->receives) && stream->config.refill)
		stream->config.refill(stream->config.context);
	if (queue_is_empty(&stream->receives))
		return NULL;
	return queue_at(&stream->receives, stream->receives.head);
}

static enum rdmap_fault complete_receive(struct rdmap_stream *stream)
{
	stream->receive_msn[DDP_QUEUE_SEND]++;
	stream->write_len = 0;
	work_complete(stream, &stream->receives, RDMAP_SUCCESS);
	if (stream->overflowed)
		return FAULT_LOCAL;
	stream->delivered.messages++;
	return FAULT_NONE;
}

static bool is_send_rtr(const struct rdmap_stream *stream, const struct inbound *in)
{
	return !stream->heard_peer && !stream->terms.initiator &&
	       stream->terms.rtr == RDMAP_WORK_SEND && in->len == 0 && in->header.last;
}

static enum rdmap_fault finish_send(struct rdmap_stream *stream, struct rdmap_request *request,
                                    const struct ddp_header *header)
{
	static const struct {
		enum rdmap_rider rider;
		bool solicited;
	} kinds[RDMAP_OPCODE_COUNT] = {
		[RDMAP_SEND_SOLICITED] = { RDMAP_RIDER_NONE, true },
		[RDMAP_SEND_INVALIDATE] = { RDMAP_RIDER_INVALIDATE, false },
		[RDMAP_SEND_SOLICITED_INVALIDATE] = { RDMAP_RIDER_INVALIDATE, true },
		[RDMAP_SEND_IMMEDIATE] = { RDMAP_RIDER_IMMEDIATE, false },
		[RDMAP_SEND_IMMEDIATE_SOLICITED] = { RDMAP_RIDER_IMMEDIATE, true },
	};

	request->solicited = kinds[header->opcode].solicited;
	request->rider = kinds[header->opcode].rider;
	request->tag = request->rider == RDMAP_RIDER_NONE ? 0 : header->stag;
	if (request->rider == RDMAP_RIDER_INVALIDATE &&
	    !region_invalidate(stream->config.regions, stream->config.domain, header->stag,
	                       stream->peer))
		return FAULT_CANNOT_INVALIDATE;
	return complete_receive(stream);
}

enum rdmap_fault take_send(struct rdmap_stream *stream, const struct inbound *in)
{
	if (is_send_rtr(stream, in)) {
		stream->receive_msn[DDP_QUEUE_SEND]++;
		return FAULT_NONE;
	}

	struct work *const work = next_receive(stream);
	if (!work)
		return FAULT_NO_BUFFER;
	if (in->header.offset != work->done)
		return FAULT_OFFSET;
	if (in->len > work->len - work->done) {
		work->failure = RDMAP_LOCAL_LENGTH;
		return FAULT_TOO_LONG;
	}
	/* A peer that waits for our word must be able to tell that this Send is what failed. */
	if (!work_scatter(stream, work, in->payload, in->len))
		return stream->terms.acknowledged ? FAULT_UNSPECIFIED : FAULT_LOCAL;
	return in->header.last ? finish_send(stream, &work->request, &in->header) : FAULT_NONE;
}

/* Of a message that has to be one segment of a known length. */
static enum rdmap_fault check_whole(const struct inbound *in, uint32_t len)
{
	if (in->header.offset != 0)
		return FAULT_OFFSET;
	return in->len == len && in->header.last ? FAULT_NONE : FAULT_STREAM;
}

/* It uses up a receive and leaves its buffer alone, as verbs has it. */
enum rdmap_fault take_immediate(struct rdmap_stream *stream, const struct inbound *in)
{
	const enum rdmap_fault fault = check_whole(in, RDMAP_IMMEDIATE_LEN);

	if (fault != FAULT_NONE)
		return fault;

	struct work *const work = next_receive(stream);
	if (!work)
		return FAULT_NO_BUFFER;
	if (work->started)
		return FAULT_OFFSET;
	work->request.work = RDMAP_WORK_WRITTEN;
	work->request.solicited = in->header.opcode == RDMAP_IMMEDIATE_SOLICITED;
	work->request.rider = RDMAP_RIDER_IMMEDIATE;
	work->request.tag = get_be32(in->payload);
	work->done = stream->write_len;
	return complete_receive(stream);
}

static enum rdmap_fault check_request(const struct rdmap_stream *stream, const struct inbound *in,
                                      uint32_t len)
{
	const enum rdmap_fault fault = check_whole(in, len);

	return fault == FAULT_NONE && queue_is_full(&stream->responses) ? FAULT_STREAM : fault;
}

static void queue_response(struct rdmap_stream *stream, struct response response)
{
	response.msn = stream->receive_msn[DDP_QUEUE_READ]++;
	*(struct response *)queue_at(&stream->responses, stream->responses.tail++) = response;
}

enum rdmap_fault take_read_request(struct rdmap_stream *stream, const struct inbound *in)
{
	enum rdmap_fault fault = check_request(stream, in, RDMAP_READ_REQUEST_LEN);

	if (fault != FAULT_NONE)
		return fault;

	const struct rdmap_read_request request = rdmap_read_request_decode(in->payload);
	struct target source = { .key = request.source_stag,
		                 .address = request.source_offset,
		                 .len = request.len,
		                 .right = REGION_REMOTE_READ };
	if (request.len > 0) {
		fault = target_pin(stream, &source);
		if (fault != FAULT_NONE)
			return fault;
		region_unpin(source.region);
	}
	queue_response(stream, (struct response){ .read = request });
	return FAULT_NONE;
}

static uint64_t atomic_result(const struct rdmap_atomic_request *request, uint64_t original)
{
	const uint64_t mask = request->operand_mask;

	/* The carry out of each bit in the mask is dropped. */
	if (request->op == RDMAP_FETCH_ADD)
		return ((original & ~mask) + (request->operand & ~mask)) ^
		       ((original ^ request->operand) & mask);
	if ((original ^ request->compare) & request->compare_mask)
		return original;
	return (original & ~mask) | (request->operand & mask);
}

/* With the processor's own instruction, so it is atomic against the program's atomics too. */
static uint64_t apply_atomic(const struct rdmap_atomic_request *request, _Atomic uint64_t *word)
{
	uint64_t original = *word;

	while (!atomic_compare_exchange_weak(word, &original, atomic_result(request, original)))
		continue;
	return original;
}

/* It is done at once, so that whatever the peer sent behind it finds it done. */
enum rdmap_fault take_atomic_request(struct rdmap_stream *stream, const struct inbound *in)
{
	enum rdmap_fault fault = check_request(stream, in, RDMAP_ATOMIC_REQUEST_LEN);

	if (fault != FAULT_NONE)
		return fault;

	const struct rdmap_atomic_request request = rdmap_atomic_request_decode(in->payload);
	struct target target = { .key = request.stag,
		                 .address = request.offset,
		                 .len = RDMAP_ATOMIC_LEN,
		                 .right = REGION_REMOTE_ATOMIC };
	if (request.op != RDMAP_FETCH_ADD && request.op != RDMAP_COMPARE_SWAP)
		return FAULT_OPCODE;
	if (request.offset % RDMAP_ATOMIC_LEN != 0)
		return FAULT_STREAM;
	fault = target_pin(stream, &target);
	if (fault != FAULT_NONE)
		return fault;
	/* A region's addresses need not be aligned like its memory. */
	if ((uintptr_t)target.memory % RDMAP_ATOMIC_LEN == 0) {
		const uint64_t original = apply_atomic(&request, (void *)target.memory);

		queue_response(stream, (struct response){ .is_atomic = true,
		                                          .atomic = { request.id, original } });
	} else {
		fault = FAULT_STREAM;
	}
	region_unpin(target.region);
	return fault;
}
