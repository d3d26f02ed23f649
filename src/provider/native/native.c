/* SPDX-License-Identifier: BSD-2-Clause */
#include "provider/native/native.h"

#include <endian.h>
#include <string.h>

struct __attribute__((packed, may_alias)) header {
	uint8_t type;
	uint8_t flags;
	uint16_t code;
	uint32_t name;
	uint32_t extent;
	uint64_t address;
	uint64_t operand;
	uint64_t compare;
};

enum {
	SHORT_LEN = offsetof(struct header, address),
	ADDRESSED_LEN = offsetof(struct header, operand),
	READ_LEN = offsetof(struct header, compare),
	FULL_LEN = sizeof(struct header),
};

static const uint8_t header_lens[NATIVE_HELLO + 1] = {
	[PACKET_SEND] = SHORT_LEN,          [PACKET_WRITE] = ADDRESSED_LEN,
	[PACKET_IMMEDIATE] = SHORT_LEN,     [PACKET_READ] = READ_LEN,
	[PACKET_FETCH_ADD] = FULL_LEN,      [PACKET_COMPARE_SWAP] = FULL_LEN,
	[PACKET_READ_RESPONSE] = SHORT_LEN, [PACKET_ATOMIC_RESPONSE] = ADDRESSED_LEN,
	[PACKET_TERMINATE] = SHORT_LEN,     [PACKET_ACK] = SHORT_LEN,
	[PACKET_RNR] = SHORT_LEN,           [PACKET_READY] = SHORT_LEN,
	[PACKET_RETRY] = SHORT_LEN,         [NATIVE_HELLO] = SHORT_LEN,
};

static uint8_t flags_of_send(const struct packet *packet)
{
	return (uint8_t)((packet->last ? NATIVE_LAST : 0) |
	                 (packet->solicited ? NATIVE_SOLICITED : 0) |
	                 (packet->with == WITH_IMMEDIATE ? NATIVE_WITH_IMMEDIATE : 0) |
	                 (packet->with == WITH_INVALIDATE ? NATIVE_WITH_INVALIDATE : 0));
}

static void encode_target(const struct packet *packet, struct header *header)
{
	header->name = htole32(packet->key);
	header->address = htole64(packet->address);
}

static void encode(const struct packet *packet, struct header *header)
{
	switch (packet->type) {
	case PACKET_SEND:
		header->flags = flags_of_send(packet);
		header->name = htole32(packet->with == WITH_NOTHING ? 0 : packet->value);
		header->extent = htole32((uint32_t)packet->offset);
		break;
	case PACKET_WRITE:
		header->flags = packet->last ? NATIVE_LAST : 0;
		encode_target(packet, header);
		break;
	case PACKET_IMMEDIATE:
		header->flags = packet->solicited ? NATIVE_SOLICITED : 0;
		header->name = htole32(packet->value);
		break;
	case PACKET_READ:
		encode_target(packet, header);
		header->extent = htole32(packet->len);
		header->operand = htole64(packet->id);
		break;
	case PACKET_FETCH_ADD:
	case PACKET_COMPARE_SWAP:
		encode_target(packet, header);
		header->extent = htole32(packet->id);
		header->operand = htole64(packet->atomic.operand);
		header->compare = htole64(packet->atomic.compare);
		break;
	case PACKET_READ_RESPONSE:
		header->flags = packet->last ? NATIVE_LAST : 0;
		header->name = htole32(packet->id);
		header->extent = htole32((uint32_t)packet->offset);
		break;
	case PACKET_ATOMIC_RESPONSE:
		header->name = htole32(packet->id);
		header->address = htole64(packet->atomic.operand);
		break;
	case PACKET_TERMINATE:
		header->code = htole16((uint16_t)packet->error);
		break;
	case PACKET_RNR:
		header->code = htole16(packet->rnr_timer);
		header->name = htole32(packet->value);
		break;
	case PACKET_ACK:
		header->name = htole32(packet->value);
		break;
	default:
		break;
	}
}

static struct header *start_header(struct frame *frame, unsigned int type)
{
	memset(frame->header, 0, SHORT_LEN);
	frame->header[0] = (uint8_t)(type << NATIVE_TYPE_SHIFT);
	frame->header_len = header_lens[type];
	return (struct header *)frame->header;
}

bool native_produce(struct provider *provider, struct qp *qp, uint32_t max_len, struct frame *frame)
{
	struct packet packet;

	if ((provider->rtr_state == RTR_TO_SEND && qp->state != QP_ERROR) ||
	    provider_takes_nudge(provider, qp)) {
		provider->rtr_state = RTR_DONE;
		payload_clear(&frame->payload);
		start_header(frame, NATIVE_HELLO);
		return true;
	}
	if (!qp_next_packet(qp, provider_limits(max_len, ADDRESSED_LEN), &packet, &frame->payload))
		return false;
	encode(&packet, start_header(frame, packet.type));
	return true;
}

static enum attachment attachment_of(uint8_t flags)
{
	if (flags & NATIVE_WITH_IMMEDIATE)
		return WITH_IMMEDIATE;
	return flags & NATIVE_WITH_INVALIDATE ? WITH_INVALIDATE : WITH_NOTHING;
}

/* In shared memory the peer can change a frame under us, so each field is read just once. */
static void decode(const volatile struct header *header, struct packet *packet)
{
	const uint8_t flags = header->flags;
	const uint32_t extent = le32toh(header->extent);

	packet->last = flags & NATIVE_LAST;
	packet->solicited = flags & NATIVE_SOLICITED;
	packet->with = attachment_of(flags);
	packet->key = packet->id = packet->value = le32toh(header->name);
	packet->offset = extent;
	switch (packet->type) {
	case PACKET_WRITE:
		packet->address = le64toh(header->address);
		break;
	case PACKET_READ:
		packet->address = le64toh(header->address);
		packet->id = (uint32_t)le64toh(header->operand);
		packet->len = extent;
		packet->offset = 0;
		break;
	case PACKET_FETCH_ADD:
	case PACKET_COMPARE_SWAP:
		packet->address = le64toh(header->address);
		packet->id = extent;
		packet->atomic =
			(struct atomic_operands){ le64toh(header->operand),
			                          packet->type == PACKET_FETCH_ADD ? 0 : UINT64_MAX,
			                          le64toh(header->compare), UINT64_MAX };
		break;
	case PACKET_ATOMIC_RESPONSE:
		packet->atomic.operand = le64toh(header->address);
		packet->len = ATOMIC_LEN;
		break;
	case PACKET_TERMINATE:
		packet->error = le16toh(header->code);
		break;
	case PACKET_RNR:
		packet->rnr_timer = (uint8_t)le16toh(header->code);
		break;
	default:
		break;
	}
}

enum qp_error native_decode(const uint8_t *bytes, size_t len, struct packet *packet)
{
	const volatile struct header *const header = (const void *)bytes;

	if (len < SHORT_LEN)
		return ERROR_FRAMING;

	const uint8_t first = header->type;
	const unsigned int type = first >> NATIVE_TYPE_SHIFT;
	if (first != type << NATIVE_TYPE_SHIFT)
		return ERROR_VERSION;
	if (type > NATIVE_HELLO)
		return ERROR_OPCODE;
	if (len < header_lens[type])
		return ERROR_FRAMING;
	packet->type = type;
	packet->bytes = bytes + header_lens[type];
	packet->len = (uint32_t)len - header_lens[type];
	decode(header, packet);
	return ERROR_NONE;
}

enum qp_error native_consume(struct provider *provider, struct qp *qp, const uint8_t *bytes,
                             size_t len)
{
	struct packet packet;
	const enum qp_error error = native_decode(bytes, len, &packet);

	if (error != ERROR_NONE)
		return error;
	if ((int)packet.type != NATIVE_HELLO)
		return qp_receive(qp, &packet);
	qp_hear_peer(qp);
	return ERROR_NONE;
}

void native_init(struct provider *provider, enum iwcm_rtr rtr, bool initiator)
{
	static const struct provider_ops ops = { native_produce, native_consume, NULL };

	*provider = provider_of(&ops, rtr, initiator);
}
