/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets into DDP segments. */
#include "provider/iwarp/iwarp.h"

#include <assert.h>
#include <string.h>

#include "common/bytes.h"

enum {
	RTR_STAG = 1,                /* never 0, which some cards refuse even in an empty message */
	MAX_SMALL_FRAME = 16 * 1024, /* more than any jumbo frame holds */
};

static_assert(DDP_UNTAGGED_LEN + RDMAP_MAX_TERMINATE_LEN <= FRAME_MAX_HEADER_LEN &&
                      (int)RDMAP_MAX_HEADER_LEN <= FRAME_MAX_HEADER_LEN,
              "a message without payload fits a frame's header");

/* Returns where to put the extra bytes, which follow the header. */
static uint8_t *put_header(struct frame *frame, const struct ddp_header *header, size_t extra)
{
	const size_t len = ddp_header_encode(header, frame->header);

	frame->header_len = (uint32_t)(len + extra);
	return frame->header + len;
}

/* The same for an untagged message in one segment. */
static uint8_t *put_message(struct iwarp *iwarp, struct frame *frame, enum rdmap_opcode opcode,
                            enum ddp_queue queue, size_t len)
{
	const struct ddp_header header = {
		.last = true, .opcode = opcode, .queue = queue, .msn = iwarp->send_msn[queue]++
	};

	return put_header(frame, &header, len);
}

static void put_tagged(struct frame *frame, enum rdmap_opcode opcode, uint32_t stag,
                       uint64_t offset, bool last)
{
	const struct ddp_header header = {
		.tagged = true, .last = last, .opcode = opcode, .stag = stag, .offset = offset
	};

	put_header(frame, &header, 0);
}

static void put_send(struct iwarp *iwarp, const struct packet *packet, struct frame *frame)
{
	static const enum rdmap_opcode opcodes[][2] = {
		[WITH_NOTHING] = { RDMAP_SEND, RDMAP_SEND_SOLICITED },
		[WITH_IMMEDIATE] = { RDMAP_SEND_IMMEDIATE, RDMAP_SEND_IMMEDIATE_SOLICITED },
		[WITH_INVALIDATE] = { RDMAP_SEND_INVALIDATE, RDMAP_SEND_SOLICITED_INVALIDATE },
	};
	const struct ddp_header header = { .last = packet->last,
		                           .opcode = opcodes[packet->with][packet->solicited],
		                           .stag = packet->with == WITH_NOTHING ? 0 : packet->value,
		                           .queue = DDP_QUEUE_SEND,
		                           .msn = iwarp->send_msn[DDP_QUEUE_SEND],
		                           .offset = packet->offset };

	put_header(frame, &header, 0);
	iwarp->send_msn[DDP_QUEUE_SEND] += packet->last;
}

/* Verbs has four bytes of it. They go first, and zeros follow. */
static void put_immediate(struct iwarp *iwarp, const struct packet *packet, struct frame *frame)
{
	uint8_t *const data = put_message(
		iwarp, frame, packet->solicited ? RDMAP_IMMEDIATE_SOLICITED : RDMAP_IMMEDIATE,
		DDP_QUEUE_SEND, RDMAP_IMMEDIATE_LEN);

	/* We read the first half, and irdma the second. */
	put_be32(data, packet->value);
	put_be32(data + sizeof(uint32_t), packet->value);
}

static void encode_read(const struct packet *packet, uint32_t msn, uint8_t *out)
{
	const struct rdmap_read_request request = { .sink_stag = packet->id,
		                                    .sink_offset = packet->offset,
		                                    .len = packet->len,
		                                    .source_stag = packet->key,
		                                    .source_offset = packet->address };

	rdmap_read_request_encode(&request, msn, out);
}

static void put_atomic(struct iwarp *iwarp, const struct packet *packet, struct frame *frame)
{
	const struct rdmap_atomic_request request = {
		.op = packet->type == PACKET_COMPARE_SWAP ? RDMAP_COMPARE_SWAP : RDMAP_FETCH_ADD,
		.id = packet->id,
		.stag = packet->key,
		.offset = packet->address,
		.operand = packet->atomic.operand,
		.operand_mask = packet->atomic.operand_mask,
		.compare = packet->atomic.compare,
		.compare_mask = packet->atomic.compare_mask,
	};

	rdmap_atomic_request_encode(&request,
	                            put_message(iwarp, frame, RDMAP_ATOMIC_REQUEST, DDP_QUEUE_READ,
	                                        RDMAP_ATOMIC_REQUEST_LEN));
}

static void quote(struct provider *provider, enum qp_error error, const uint8_t *bytes, size_t len)
{
	struct iwarp *const iwarp = CONTAINER_OF(provider, struct iwarp, base);

	iwarp->terminate_len = (uint8_t)rdmap_terminate_encode(error, bytes, len, iwarp->terminate);
}

static void put_terminate(struct iwarp *iwarp, const struct packet *packet, struct frame *frame)
{
	uint8_t read[RDMAP_READ_SEGMENT_LEN];

	if (packet->len > 0) {
		encode_read(packet, packet->value, read);
		quote(&iwarp->base, packet->error, read, sizeof(read));
	} else if (iwarp->terminate_len == 0) {
		quote(&iwarp->base, packet->error, NULL, 0);
	}
	memcpy(put_message(iwarp, frame, RDMAP_TERMINATE, DDP_QUEUE_TERMINATE,
	                   iwarp->terminate_len),
	       iwarp->terminate, iwarp->terminate_len);
}

void iwarp_encode(struct iwarp *iwarp, const struct packet *packet, struct frame *frame)
{
	switch (packet->type) {
	case PACKET_SEND:
		put_send(iwarp, packet, frame);
		break;
	case PACKET_WRITE:
		put_tagged(frame, RDMAP_WRITE, packet->key, packet->address, packet->last);
		break;
	case PACKET_IMMEDIATE:
		put_immediate(iwarp, packet, frame);
		break;
	case PACKET_READ:
		encode_read(packet, iwarp->send_msn[DDP_QUEUE_READ]++, frame->header);
		frame->header_len = RDMAP_READ_SEGMENT_LEN;
		break;
	case PACKET_FETCH_ADD:
	case PACKET_COMPARE_SWAP:
		put_atomic(iwarp, packet, frame);
		break;
	case PACKET_READ_RESPONSE:
		put_tagged(frame, RDMAP_READ_RESPONSE, packet->id, packet->offset, packet->last);
		break;
	case PACKET_ATOMIC_RESPONSE:
		rdmap_atomic_response_encode(
			&(struct rdmap_atomic_response){ packet->id, packet->atomic.operand },
			put_message(iwarp, frame, RDMAP_ATOMIC_RESPONSE, DDP_QUEUE_ATOMIC_RESPONSE,
		                    RDMAP_ATOMIC_RESPONSE_LEN));
		break;
	default:
		assert(packet->type == PACKET_TERMINATE);
		put_terminate(iwarp, packet, frame);
	}
}

static void make_empty_message(enum iwcm_rtr type, struct packet *packet, struct frame *frame)
{
	static const enum packet_type types[] = { [IWCM_RTR_SEND] = PACKET_SEND,
		                                  [IWCM_RTR_WRITE] = PACKET_WRITE,
		                                  [IWCM_RTR_READ] = PACKET_READ };

	*packet = (struct packet){
		.type = types[type], .last = true, .id = RTR_STAG, .key = RTR_STAG
	};
	payload_clear(&frame->payload);
}

/* A loopback partner is known to be ours already. */
static void make_rtr(struct provider *provider, struct qp *qp, struct packet *packet,
                     struct frame *frame)
{
	make_empty_message(provider->rtr, packet, frame);
	provider->rtr_state = provider->rtr == IWCM_RTR_READ ? RTR_UNANSWERED : RTR_DONE;
	if (provider->rtr_state != RTR_UNANSWERED)
		return;
	packet->address = qp->peer_is_ours ? 0 : IWARP_MARK;
	qp_count_read(qp, true);
}

/* Small frames are filled to the byte, so that they can line up with TCP's segments. */
static struct payload_limits limits_for(uint32_t max_len)
{
	if (max_len > MAX_SMALL_FRAME)
		return provider_limits(max_len, DDP_UNTAGGED_LEN);
	return (struct payload_limits){ max_len - DDP_UNTAGGED_LEN, max_len - DDP_TAGGED_LEN };
}

bool iwarp_produce(struct provider *provider, struct qp *qp, uint32_t max_len, struct frame *frame)
{
	struct iwarp *const iwarp = CONTAINER_OF(provider, struct iwarp, base);
	struct packet packet;

	if (provider->rtr_state == RTR_TO_SEND && qp->state != QP_ERROR) {
		make_rtr(provider, qp, &packet, frame);
	} else if (iwarp->owes_greeting && qp->state != QP_ERROR) {
		make_empty_message(IWCM_RTR_WRITE, &packet, frame);
		packet.address = IWARP_MARK;
		iwarp->owes_greeting = false;
	} else if (provider_takes_nudge(provider, qp)) {
		make_empty_message(IWCM_RTR_WRITE, &packet, frame);
	} else if ((provider->holds_work && !qp->heard_peer && qp->state != QP_ERROR) ||
	           !qp_next_packet(qp, limits_for(max_len), &packet, &frame->payload)) {
		return false;
	}
	iwarp_encode(iwarp, &packet, frame);
	return true;
}

void iwarp_init(struct iwarp *iwarp, enum iwcm_rtr rtr, bool initiator)
{
	static const struct provider_ops ops = { iwarp_produce, iwarp_consume, quote };

	*iwarp = (struct iwarp){ .base = provider_of(&ops, rtr, initiator) };
	for (size_t i = 0; i < DDP_QUEUE_COUNT; i++)
		iwarp->send_msn[i] = iwarp->receive_msn[i] = DDP_FIRST_MSN;
}
