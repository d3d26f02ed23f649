/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/translate.h"

#include <string.h>

#include "common/bytes.h"
#include "provider/iwarp/wire.h"
#include "provider/native/native.h"

static void append(struct bytes *frame, uint64_t value, size_t len)
{
	for (; len > 0; len--, value >>= 8)
		frame->data[frame->len++] = (uint8_t)value;
}

static void begin(struct bytes *frame, enum packet_type type, unsigned int flags, uint16_t code,
                  uint32_t name, uint32_t extent)
{
	frame->len = 0;
	append(frame, type << NATIVE_TYPE_SHIFT, 1);
	append(frame, flags, 1);
	append(frame, code, sizeof(code));
	append(frame, name, sizeof(name));
	append(frame, extent, sizeof(extent));
}

static bool translate_data(const struct ddp_header *header, struct bytes *frame)
{
	const enum rdmap_opcode opcode = header->opcode;
	unsigned int flags = header->last ? NATIVE_LAST : 0;

	if (opcode == RDMAP_WRITE) {
		begin(frame, PACKET_WRITE, flags, 0, header->stag, 0);
		append(frame, header->offset, sizeof(uint64_t));
		return header->tagged;
	}
	if (opcode == RDMAP_READ_RESPONSE) {
		begin(frame, PACKET_READ_RESPONSE, flags, 0, header->stag, header->offset);
		return header->tagged;
	}
	if (opcode == RDMAP_SEND_INVALIDATE || opcode == RDMAP_SEND_SOLICITED_INVALIDATE)
		flags |= NATIVE_WITH_INVALIDATE;
	if (opcode >= RDMAP_SEND_SOLICITED)
		flags |= NATIVE_SOLICITED;
	begin(frame, PACKET_SEND, flags, 0, header->stag, header->offset);
	return !header->tagged && header->queue == DDP_QUEUE_SEND && opcode >= RDMAP_SEND &&
	       opcode <= RDMAP_SEND_SOLICITED_INVALIDATE;
}

static bool translate_read(struct rdmap_read_request read, struct bytes *frame)
{
	begin(frame, PACKET_READ, 0, 0, read.source_stag, read.len);
	append(frame, read.source_offset, sizeof(uint64_t));
	append(frame, read.sink_stag, sizeof(uint64_t));
	return true;
}

static bool translate_atomic(struct rdmap_atomic_request atomic, struct bytes *frame)
{
	const bool adds = atomic.op == RDMAP_FETCH_ADD;

	begin(frame, adds ? PACKET_FETCH_ADD : PACKET_COMPARE_SWAP, 0, 0, atomic.stag, atomic.id);
	append(frame, atomic.offset, sizeof(uint64_t));
	append(frame, atomic.operand, sizeof(uint64_t));
	append(frame, atomic.compare, sizeof(uint64_t));
	return adds || atomic.op == RDMAP_COMPARE_SWAP;
}

static bool translate_result(struct rdmap_atomic_response response, struct bytes *frame)
{
	begin(frame, PACKET_ATOMIC_RESPONSE, 0, 0, response.id, 0);
	append(frame, response.original, sizeof(uint64_t));
	return true;
}

bool translate(const uint8_t *segment, size_t len, struct bytes *frame)
{
	struct ddp_header header;

	if (ddp_header_decode(segment, len, &header) != ERROR_NONE)
		return false;

	const uint8_t *const rest = segment + ddp_header_len(header.tagged);
	len -= ddp_header_len(header.tagged);
	if (header.opcode == RDMAP_READ_REQUEST && len == RDMAP_READ_REQUEST_LEN)
		return translate_read(rdmap_read_request_decode(rest), frame);
	if (header.opcode == RDMAP_ATOMIC_REQUEST && len == RDMAP_ATOMIC_REQUEST_LEN)
		return translate_atomic(rdmap_atomic_request_decode(rest), frame);
	if (header.opcode == RDMAP_ATOMIC_RESPONSE && len == RDMAP_ATOMIC_RESPONSE_LEN)
		return translate_result(rdmap_atomic_response_decode(rest), frame);
	if (header.opcode == RDMAP_TERMINATE)
		begin(frame, PACKET_TERMINATE, 0, len < sizeof(uint16_t) ? 0 : get_be16(rest), 0,
		      0);
	else if (!translate_data(&header, frame))
		return false;
	if (len > sizeof(frame->data) - frame->len)
		return false;
	memcpy(frame->data + frame->len, rest, len);
	frame->len += len;
	return true;
}
