/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the peer's segments and places them: RFC 5041 section 7.1 and RFC 5040 section 7.2. */
#include "rdmap/work.h"

#include <string.h>

#include "common/bytes.h"
#include "common/util.h"

struct inbound {
	struct ddp_header header;
	const uint8_t *payload;
	uint32_t len;
};

/* Programs spin on a Write's last byte or word, so that lands last and in one piece. */
static void place_in_order(uint8_t *to, const uint8_t *from, size_t len)
{
	uint64_t word;

	if (len >= sizeof(word) && (uintptr_t)(to + len) % sizeof(word) == 0) {
		len -= sizeof(word);
		memcpy(to, from, len);
		memcpy(&word, from + len, sizeof(word));
		__atomic_store_n((uint64_t *)(void *)(to + len), word, __ATOMIC_RELEASE);
	} else {
		memcpy(to, from, len - 1);
		__atomic_store_n(to + len - 1, from[len - 1], __ATOMIC_RELEASE);
	}
}

static enum rdmap_fault take_write(struct rdmap_stream *stream, const struct inbound *in)
{
	/* DDP has no code for missing rights. */
	static const enum rdmap_fault faults[] = {
		[REGION_BAD_KEY] = FAULT_TAGGED_BAD_STAG,
		[REGION_FOREIGN] = FAULT_TAGGED_FOREIGN_STAG,
		[REGION_NO_RIGHT] = FAULT_TAGGED_BAD_STAG,
		[REGION_WRAP] = FAULT_TAGGED_WRAP,
		[REGION_OUT_OF_BOUNDS] = FAULT_TAGGED_BOUNDS,
	};
	const struct region_access access = { stream->config.domain, in->header.stag,
		                              in->header.offset, in->len, REGION_REMOTE_WRITE };
	struct region *region;
	uint8_t *target;

	stream->in_write = !in->header.last;
	if (in->len == 0)
		return FAULT_NONE;

	const enum region_verdict verdict =
		region_pin(stream->config.regions, &access, &region, &target);
	if (verdict != REGION_GRANTED)
		return faults[verdict];
	place_in_order(target, in->payload, in->len);
	region_unpin(region);
	return FAULT_NONE;
}

static enum rdmap_fault scatter(const struct rdmap_stream *stream, struct work *work,
                                const struct inbound *in)
{
	const uint8_t *from = in->payload;
	struct span span;

	if (!work_pin(stream, work, in->len, REGION_LOCAL_WRITE, &span)) {
		work->failure = RDMAP_LOCAL_PROTECTION;
		return FAULT_LOCAL;
	}
	for (size_t i = 0; i < span.count; i++) {
		place_in_order(span.pieces[i].iov_base, from, span.pieces[i].iov_len);
		from += span.pieces[i].iov_len;
	}
	span_unpin(&span);
	work->done += in->len;
	work->started = true;
	return FAULT_NONE;
}

/* The Read that the next Response must be for, or NULL. */
static struct work *oldest_read(struct rdmap_stream *stream)
{
	stream->oldest_read = MAX(stream->oldest_read, stream->sends.head);
	for (; stream->oldest_read < stream->cut; stream->oldest_read++) {
		struct work *const work = queue_at(&stream->sends, stream->oldest_read);

		if (work->request.work == RDMAP_WORK_READ && !work->answered)
			return work;
	}
	return NULL;
}

static enum rdmap_fault check_response(const struct work *work, const struct inbound *in)
{
	const uint32_t missing = work->len - work->done;

	if (in->len > 0 && in->header.stag != work->sink_stag)
		return FAULT_TAGGED_BAD_STAG;
	if ((in->len > 0 && in->header.offset != work->done) || in->len > missing ||
	    (in->header.last && in->len != missing))
		return FAULT_TAGGED_BOUNDS;
	return FAULT_NONE;
}

static enum rdmap_fault take_rtr_response(struct rdmap_stream *stream, const struct inbound *in)
{
	if (in->len > 0 || !in->header.last)
		return FAULT_TAGGED_BOUNDS;
	stream->rtr_read_out = false;
	stream->reads_out--;
	return FAULT_NONE;
}

static enum rdmap_fault take_response(struct rdmap_stream *stream, const struct inbound *in)
{
	if (stream->rtr_read_out)
		return take_rtr_response(stream, in);

	struct work *const work = oldest_read(stream);
	if (!work)
		return FAULT_TAGGED_BAD_STAG;

	enum rdmap_fault fault = check_response(work, in);
	if (fault != FAULT_NONE) {
		work->failure = RDMAP_BAD_RESPONSE;
		return fault;
	}
	fault = scatter(stream, work, in);
	if (fault == FAULT_NONE && in->header.last) {
		work->answered = true;
		stream->reads_out--;
		work_reap(stream);
	}
	return fault;
}

static bool is_send_rtr(const struct rdmap_stream *stream, const struct inbound *in)
{
	return !stream->heard_peer && !stream->terms.initiator &&
	       stream->terms.rtr == RDMAP_WORK_SEND && in->len == 0 && in->header.last;
}

static enum rdmap_fault take_send(struct rdmap_stream *stream, const struct inbound *in)
{
	if (is_send_rtr(stream, in)) {
		stream->receive_msn[DDP_QUEUE_SEND]++;
		return FAULT_NONE;
	}
	if (queue_is_empty(&stream->receives))
		return FAULT_NO_BUFFER;

	struct work *const work = queue_at(&stream->receives, stream->receives.head);
	if (in->header.offset != work->done)
		return FAULT_OFFSET;
	if (in->len > work->len - work->done) {
		work->failure = RDMAP_LOCAL_LENGTH;
		return FAULT_TOO_LONG;
	}

	const enum rdmap_fault fault = scatter(stream, work, in);
	if (fault != FAULT_NONE || !in->header.last)
		return fault;
	work->request.solicited = in->header.opcode == RDMAP_SEND_SOLICITED;
	stream->receive_msn[DDP_QUEUE_SEND]++;
	work_complete(stream, &stream->receives, RDMAP_SUCCESS);
	return stream->overflowed ? FAULT_LOCAL : FAULT_NONE;
}

static enum rdmap_fault take_read_request(struct rdmap_stream *stream, const struct inbound *in)
{
	if (in->header.offset != 0)
		return FAULT_OFFSET;
	if (in->len != RDMAP_READ_REQUEST_LEN || !in->header.last ||
	    queue_is_full(&stream->responses))
		return FAULT_STREAM;

	const struct rdmap_read_request request = rdmap_read_request_decode(in->payload);
	if (request.len > 0) {
		struct region *region;
		uint8_t *source;
		const enum rdmap_fault fault =
			response_pin(stream, &request, request.len, &region, &source);

		if (fault != FAULT_NONE)
			return fault;
		region_unpin(region);
	}
	*(struct response *)queue_at(&stream->responses, stream->responses.tail++) =
		(struct response){ request, stream->receive_msn[DDP_QUEUE_READ]++ };
	return FAULT_NONE;
}

/* However odd a Terminate is, it is never answered with another. */
static void take_terminate(struct rdmap_stream *stream, const struct inbound *in)
{
	struct work *const read = oldest_read(stream);

	stream->fault = in->len >= sizeof(uint16_t) ? get_be16(in->payload) : FAULT_LOCAL;
	if (read && (stream->fault & FAULT_CLASS_MASK) == FAULT_CLASS_PROTECTION)
		read->failure = RDMAP_REMOTE_ACCESS;
	work_flush(stream, RDMAP_GOT_TERMINATE);
}

static enum rdmap_fault take_untagged(struct rdmap_stream *stream, const struct inbound *in)
{
	const struct ddp_header *const header = &in->header;

	if (header->queue >= DDP_QUEUE_COUNT)
		return FAULT_QUEUE;
	if (header->opcode < RDMAP_READ_REQUEST || header->opcode == RDMAP_READ_RESPONSE ||
	    header->opcode > RDMAP_TERMINATE)
		return FAULT_OPCODE;
	if (header->queue !=
	    (header->opcode == RDMAP_READ_REQUEST ? DDP_QUEUE_READ : DDP_QUEUE_SEND))
		return FAULT_QUEUE;
	if (header->msn != stream->receive_msn[header->queue])
		return FAULT_MSN;
	if (header->opcode == RDMAP_READ_REQUEST)
		return take_read_request(stream, in);
	if (header->opcode == RDMAP_SEND || header->opcode == RDMAP_SEND_SOLICITED)
		return take_send(stream, in);
	return FAULT_CANNOT_INVALIDATE; /* none of our keys belongs to one stream alone */
}

static enum rdmap_fault take_tagged(struct rdmap_stream *stream, const struct inbound *in)
{
	if (in->header.opcode == RDMAP_WRITE)
		return take_write(stream, in);
	return in->header.opcode == RDMAP_READ_RESPONSE ? take_response(stream, in) : FAULT_OPCODE;
}

bool rdmap_receive(struct rdmap_stream *stream, const uint8_t *segment, size_t len, bool may_wait)
{
	struct inbound in;

	if (stream->ending != RDMAP_RUNNING)
		return true;

	enum rdmap_fault fault = ddp_header_decode(segment, len, &in.header);
	if (fault == FAULT_NONE) {
		in.payload = segment + ddp_header_len(in.header.tagged);
		in.len = (uint32_t)(len - ddp_header_len(in.header.tagged));
		if (!in.header.tagged && in.header.opcode == RDMAP_TERMINATE) {
			take_terminate(stream, &in);
			return true;
		}
		fault = in.header.tagged ? take_tagged(stream, &in) : take_untagged(stream, &in);
	}
	if (fault == FAULT_NONE || (fault == FAULT_NO_BUFFER && may_wait)) {
		stream->heard_peer = true;
		return fault == FAULT_NONE;
	}
	rdmap_terminate(stream, fault, segment, len);
	return true;
}

bool rdmap_mid_message(const struct rdmap_stream *stream)
{
	const struct rdmap_queue *const receives = &stream->receives;

	if (stream->in_write)
		return true;
	if (!queue_is_empty(receives) &&
	    ((const struct work *)queue_at(receives, receives->head))->started)
		return true;
	for (uint64_t i = stream->sends.head; i < stream->cut; i++) {
		const struct work *const work = queue_at(&stream->sends, i);

		if (work->started && !work->answered)
			return true;
	}
	return false;
}
