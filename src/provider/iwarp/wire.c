/* SPDX-License-Identifier: BSD-2-Clause */
#include "provider/iwarp/wire.h"

#include <string.h>

#include "common/bytes.h"
#include "common/cause.h"

enum {
	DDP_TAGGED = 0x80,
	DDP_LAST = 0x40,
	DDP_VERSION_MASK = 0x03,
	DDP_VERSION = 0x01,
	RDMAP_VERSION_MASK = 0xc0,
	RDMAP_VERSION = 0x40,
	RDMAP_OPCODE_MASK = 0x0f,
};

enum {
	STAG_AT = 2,
	TO_AT = 6,
	QUEUE_AT = 6,
	MSN_AT = 10,
	MO_AT = 14,
};

enum {
	SINK_STAG_AT = 0,
	SINK_OFFSET_AT = 4,
	READ_LEN_AT = 12,
	SOURCE_STAG_AT = 16,
	SOURCE_OFFSET_AT = 20,
};

enum {
	ATOMIC_OP_AT = 0,
	ATOMIC_OP_MASK = 0x0f,
	ATOMIC_ID_AT = 4,
	ATOMIC_STAG_AT = 8,
	ATOMIC_OFFSET_AT = 12,
	OPERAND_AT = 20,
	OPERAND_MASK_AT = 28,
	COMPARE_AT = 36,
	COMPARE_MASK_AT = 44,
	RESPONSE_ID_AT = 0,
	ORIGINAL_AT = 4,
};

enum {
	QUOTE_FLAGS_AT = 2,
	QUOTES_LENGTH = 0x80,
	QUOTES_DDP = 0x40,
	QUOTES_RDMAP = 0x20,
	REVERSED_QUOTES = 0x07, /* reserved, but where siw has those three */
	LAYER_MASK = 0xf000,
	TYPE_MASK = 0x0f00,
	NIBBLE_BITS = 4,
};

size_t ddp_header_len(bool tagged)
{
	return tagged ? DDP_TAGGED_LEN : DDP_UNTAGGED_LEN;
}

size_t ddp_header_encode(const struct ddp_header *header, uint8_t *out)
{
	out[0] = (uint8_t)((header->tagged ? DDP_TAGGED : 0) | (header->last ? DDP_LAST : 0) |
	                   DDP_VERSION);
	out[1] = (uint8_t)(RDMAP_VERSION | header->opcode);
	put_be32(out + STAG_AT, header->stag);
	if (header->tagged) {
		put_be64(out + TO_AT, header->offset);
	} else {
		put_be32(out + QUEUE_AT, header->queue);
		put_be32(out + MSN_AT, header->msn);
		put_be32(out + MO_AT, (uint32_t)header->offset);
	}
	return ddp_header_len(header->tagged);
}

static bool holds_header(const uint8_t *segment, size_t len)
{
	return len > 0 && len >= ddp_header_len(segment[0] & DDP_TAGGED);
}

enum qp_error ddp_header_decode(const uint8_t *segment, size_t len, struct ddp_header *header)
{
	if (!holds_header(segment, len))
		return ERROR_FRAMING;
	*header = (struct ddp_header){
		.tagged = segment[0] & DDP_TAGGED,
		.last = segment[0] & DDP_LAST,
		.opcode = segment[1] & RDMAP_OPCODE_MASK,
		.stag = get_be32(segment + STAG_AT),
	};
	if (header->tagged) {
		header->offset = get_be64(segment + TO_AT);
	} else {
		header->queue = get_be32(segment + QUEUE_AT);
		header->msn = get_be32(segment + MSN_AT);
		header->offset = get_be32(segment + MO_AT);
	}
	if ((segment[0] & DDP_VERSION_MASK) != DDP_VERSION)
		return header->tagged ? ERROR_TAGGED_VERSION : ERROR_UNTAGGED_VERSION;
	return (segment[1] & RDMAP_VERSION_MASK) == RDMAP_VERSION ? ERROR_NONE : ERROR_VERSION;
}

void rdmap_read_request_encode(const struct rdmap_read_request *request, uint32_t msn, uint8_t *out)
{
	const struct ddp_header header = {
		.last = true, .opcode = RDMAP_READ_REQUEST, .queue = DDP_QUEUE_READ, .msn = msn
	};

	out += ddp_header_encode(&header, out);
	put_be32(out + SINK_STAG_AT, request->sink_stag);
	put_be64(out + SINK_OFFSET_AT, request->sink_offset);
	put_be32(out + READ_LEN_AT, request->len);
	put_be32(out + SOURCE_STAG_AT, request->source_stag);
	put_be64(out + SOURCE_OFFSET_AT, request->source_offset);
}

struct rdmap_read_request rdmap_read_request_decode(const uint8_t *payload)
{
	return (struct rdmap_read_request){
		.sink_stag = get_be32(payload + SINK_STAG_AT),
		.sink_offset = get_be64(payload + SINK_OFFSET_AT),
		.len = get_be32(payload + READ_LEN_AT),
		.source_stag = get_be32(payload + SOURCE_STAG_AT),
		.source_offset = get_be64(payload + SOURCE_OFFSET_AT),
	};
}

void rdmap_atomic_request_encode(const struct rdmap_atomic_request *request, uint8_t *out)
{
	put_be32(out + ATOMIC_OP_AT, request->op);
	put_be32(out + ATOMIC_ID_AT, request->id);
	put_be32(out + ATOMIC_STAG_AT, request->stag);
	put_be64(out + ATOMIC_OFFSET_AT, request->offset);
	put_be64(out + OPERAND_AT, request->operand);
	put_be64(out + OPERAND_MASK_AT, request->operand_mask);
	put_be64(out + COMPARE_AT, request->compare);
	put_be64(out + COMPARE_MASK_AT, request->compare_mask);
}

struct rdmap_atomic_request rdmap_atomic_request_decode(const uint8_t *payload)
{
	return (struct rdmap_atomic_request){
		.op = get_be32(payload + ATOMIC_OP_AT) & ATOMIC_OP_MASK,
		.id = get_be32(payload + ATOMIC_ID_AT),
		.stag = get_be32(payload + ATOMIC_STAG_AT),
		.offset = get_be64(payload + ATOMIC_OFFSET_AT),
		.operand = get_be64(payload + OPERAND_AT),
		.operand_mask = get_be64(payload + OPERAND_MASK_AT),
		.compare = get_be64(payload + COMPARE_AT),
		.compare_mask = get_be64(payload + COMPARE_MASK_AT),
	};
}

void rdmap_atomic_response_encode(const struct rdmap_atomic_response *response, uint8_t *out)
{
	put_be32(out + RESPONSE_ID_AT, response->id);
	put_be64(out + ORIGINAL_AT, response->original);
}

struct rdmap_atomic_response rdmap_atomic_response_decode(const uint8_t *payload)
{
	return (struct rdmap_atomic_response){ get_be32(payload + RESPONSE_ID_AT),
		                               get_be64(payload + ORIGINAL_AT) };
}

size_t rdmap_terminate_encode(enum qp_error error, const uint8_t *segment, size_t len,
                              uint8_t out[RDMAP_MAX_TERMINATE_LEN])
{
	memset(out, 0, RDMAP_TERMINATE_CONTROL_LEN);
	put_be16(out, (uint16_t)error);
	if (!segment || error == ERROR_LOCAL || !holds_header(segment, len))
		return RDMAP_TERMINATE_CONTROL_LEN;

	size_t quoted = ddp_header_len(segment[0] & DDP_TAGGED);
	out[QUOTE_FLAGS_AT] = QUOTES_LENGTH | QUOTES_DDP;
	if ((error & ERROR_CLASS_MASK) == ERROR_CLASS_PROTECTION && len == RDMAP_READ_SEGMENT_LEN &&
	    (segment[1] & RDMAP_OPCODE_MASK) == RDMAP_READ_REQUEST) {
		out[QUOTE_FLAGS_AT] |= QUOTES_RDMAP;
		quoted = RDMAP_READ_SEGMENT_LEN;
	}
	put_be16(out + RDMAP_TERMINATE_CONTROL_LEN, (uint16_t)len);
	memcpy(out + RDMAP_TERMINATE_CONTROL_LEN + sizeof(uint16_t), segment, quoted);
	return RDMAP_TERMINATE_CONTROL_LEN + sizeof(uint16_t) + quoted;
}

enum qp_error rdmap_terminate_decode(const uint8_t *payload, size_t len)
{
	if (len < sizeof(uint16_t))
		return ERROR_LOCAL;

	const uint16_t code = get_be16(payload);
	const uint16_t swapped = (uint16_t)((code & LAYER_MASK) >> NIBBLE_BITS |
	                                    (code & TYPE_MASK) << NIBBLE_BITS | (code & UINT8_MAX));
	const bool has_reversed_quotes =
		len > QUOTE_FLAGS_AT && (payload[QUOTE_FLAGS_AT] & REVERSED_QUOTES);

	return terminate_text(swapped) && (has_reversed_quotes || !terminate_text(code)) ? swapped
	                                                                                 : code;
}
