/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the peer's segments and sorts them: RFC 5041 section 7.1 and RFC 5040 section 7.2. */
#include <string.h>

#include "common/copy.h"
#include "common/util.h"
#include "rdmap/inbound.h"

/* clang-format off */
static const struct message {
	inbound_taker *take;
	bool tagged;
	enum ddp_queue queue;
	bool is_answer;
} messages[RDMAP_OPCODE_COUNT] = {
	[RDMAP_WRITE]                     = { take_write, .tagged = true },
	[RDMAP_READ_REQUEST]              = { take_read_request, .queue = DDP_QUEUE_READ },
	[RDMAP_READ_RESPONSE]             = { take_read_response, .tagged = true, .is_answer = true },
	[RDMAP_SEND]                      = { take_send, .queue = DDP_QUEUE_SEND },
	[RDMAP_SEND_INVALIDATE]           = { take_send, .queue = DDP_QUEUE_SEND },
	[RDMAP_SEND_SOLICITED]            = { take_send, .queue = DDP_QUEUE_SEND },
	[RDMAP_SEND_SOLICITED_INVALIDATE] = { take_send, .queue = DDP_QUEUE_SEND },
	[RDMAP_TERMINATE]                 = { take_terminate, .is_answer = true },
	[RDMAP_IMMEDIATE]                 = { take_immediate, .queue = DDP_QUEUE_SEND },
	[RDMAP_IMMEDIATE_SOLICITED]       = { take_immediate, .queue = DDP_QUEUE_SEND },
	[RDMAP_ATOMIC_REQUEST]            = { take_atomic_request, .queue = DDP_QUEUE_READ },
	[RDMAP_ATOMIC_RESPONSE]           = { take_atomic_response,
					      .queue = DDP_QUEUE_ATOMIC_RESPONSE, .is_answer = true },
	[RDMAP_SEND_IMMEDIATE]            = { take_send, .queue = DDP_QUEUE_SEND },
	[RDMAP_SEND_IMMEDIATE_SOLICITED]  = { take_send, .queue = DDP_QUEUE_SEND },
	[RDMAP_ACKNOWLEDGE]               = { take_acknowledgement,
					      .queue = DDP_QUEUE_ATOMIC_RESPONSE, .is_answer = true },
};
/* clang-format on */

void place_in_order(uint8_t *to, const uint8_t *from, size_t len)
{
	uint64_t word;

	if (len >= sizeof(word) && (uintptr_t)(to + len) % sizeof(word) == 0) {
		len -= sizeof(word);
		copy_payload(to, from, len);
		memcpy(&word, from + len, sizeof(word));
		__atomic_store_n((uint64_t *)(void *)(to + len), word, __ATOMIC_RELEASE);
	} else {
		copy_payload(to, from, len - 1);
		__atomic_store_n(to + len - 1, from[len - 1], __ATOMIC_RELEASE);
	}
}

bool work_scatter(const struct rdmap_stream *stream, struct work *work, const uint8_t *from,
                  uint32_t len)
{
	struct span span;

	if (!work_pin(stream, work, len, REGION_LOCAL_WRITE, &span)) {
		work->failure = RDMAP_LOCAL_PROTECTION;
		return false;
	}
	for (size_t i = 0; i < span.count; i++) {
		place_in_order(span.pieces[i].iov_base, from, span.pieces[i].iov_len);
		from += span.pieces[i].iov_len;
	}
	span_unpin(&span);
	work->done += len;
	work->started = true;
	return true;
}

static enum rdmap_fault check_header(const struct rdmap_stream *stream,
                                     const struct ddp_header *header)
{
	const struct message *const message = &messages[header->opcode];

	if (!header->tagged && header->opcode == RDMAP_TERMINATE)
		return FAULT_NONE;
	if (!header->tagged && header->queue >= DDP_QUEUE_COUNT)
		return FAULT_QUEUE;
	if (!message->take || message->tagged != header->tagged ||
	    (header->opcode >= RDMAP_SEND_IMMEDIATE && !stream->terms.extensions))
		return FAULT_OPCODE;
	if (header->tagged)
		return FAULT_NONE;
	if (header->queue != message->queue)
		return FAULT_QUEUE;
	return header->msn == stream->receive_msn[header->queue] ? FAULT_NONE : FAULT_MSN;
}

bool rdmap_receive(struct rdmap_stream *stream, const uint8_t *segment, size_t len, bool may_wait)
{
	uint8_t front[RDMAP_MAX_HEADER_LEN];
	struct inbound in;

	if (stream->ending != RDMAP_RUNNING)
		return true;

	/* In shared memory the peer can change a segment while we read it. */
	if (len > 0)
		memcpy(front, segment, MIN(len, sizeof(front)));

	enum rdmap_fault fault = ddp_header_decode(front, len, &in.header);
	if (fault == FAULT_NONE)
		fault = check_header(stream, &in.header);
	if (fault == FAULT_NONE) {
		in.payload =
			(len <= sizeof(front) ? front : segment) + ddp_header_len(in.header.tagged);
		in.len = (uint32_t)(len - ddp_header_len(in.header.tagged));
		fault = messages[in.header.opcode].take(stream, &in);
	}
	if (fault == FAULT_NONE && !messages[in.header.opcode].is_answer)
		stream->delivered.bytes += (uint32_t)len + RDMAP_SEGMENT_CHARGE;
	if (fault == FAULT_NONE || (fault == FAULT_NO_BUFFER && may_wait)) {
		stream->heard_peer |= in.header.opcode != RDMAP_TERMINATE;
		return fault == FAULT_NONE;
	}
	rdmap_terminate(stream, fault, front, len);
	return true;
}

bool rdmap_is_answer(const uint8_t *segment, size_t len)
{
	struct ddp_header header;

	return ddp_header_decode(segment, len, &header) == FAULT_NONE &&
	       messages[header.opcode].is_answer;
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

		if (work_wants_response(work) && work->started && !work->answered)
			return true;
	}
	return false;
}
