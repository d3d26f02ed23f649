/* SPDX-License-Identifier: BSD-2-Clause */
/* DDP segments into packets, with the checks of RFC 5041 section 7.1 and RFC 5040 section 7.2. */
#include "provider/iwarp/iwarp.h"

#include "common/bytes.h"

enum form {
	UNKNOWN,
	TAGGED,
	UNTAGGED,
	OURS_ALONE, /* untagged */
};

/* clang-format off */
static const struct message {
	enum form form;
	enum packet_type type;
	enum ddp_queue queue;
	enum attachment with;
	bool solicited;
} messages[RDMAP_OPCODE_COUNT] = {
#define SEND(form, type, with, solicited) { form, type, DDP_QUEUE_SEND, with, solicited }
	[RDMAP_WRITE]                     = { TAGGED, .type = PACKET_WRITE },
	[RDMAP_READ_RESPONSE]             = { TAGGED, .type = PACKET_READ_RESPONSE },
	[RDMAP_READ_REQUEST]              = { UNTAGGED, PACKET_READ, .queue = DDP_QUEUE_READ },
	[RDMAP_ATOMIC_REQUEST]            = { UNTAGGED, PACKET_FETCH_ADD, .queue = DDP_QUEUE_READ },
	[RDMAP_TERMINATE]                 = { UNTAGGED, PACKET_TERMINATE, .queue = DDP_QUEUE_TERMINATE },
	[RDMAP_ATOMIC_RESPONSE]           = { UNTAGGED, PACKET_ATOMIC_RESPONSE,
					      .queue = DDP_QUEUE_ATOMIC_RESPONSE },
	[RDMAP_SEND]                      = SEND(UNTAGGED,   PACKET_SEND,      WITH_NOTHING,    false),
	[RDMAP_SEND_SOLICITED]            = SEND(UNTAGGED,   PACKET_SEND,      WITH_NOTHING,    true),
	[RDMAP_SEND_INVALIDATE]           = SEND(UNTAGGED,   PACKET_SEND,      WITH_INVALIDATE, false),
	[RDMAP_SEND_SOLICITED_INVALIDATE] = SEND(UNTAGGED,   PACKET_SEND,      WITH_INVALIDATE, true),
	[RDMAP_SEND_IMMEDIATE]            = SEND(OURS_ALONE, PACKET_SEND,      WITH_IMMEDIATE,  false),
	[RDMAP_SEND_IMMEDIATE_SOLICITED]  = SEND(OURS_ALONE, PACKET_SEND,      WITH_IMMEDIATE,  true),
	[RDMAP_IMMEDIATE]                 = SEND(UNTAGGED,   PACKET_IMMEDIATE, WITH_IMMEDIATE,  false),
	[RDMAP_IMMEDIATE_SOLICITED]       = SEND(UNTAGGED,   PACKET_IMMEDIATE, WITH_IMMEDIATE,  true),
#undef SEND
};
/* clang-format on */

static enum qp_error check_header(const struct iwarp *iwarp, const struct qp *qp,
                                  const struct ddp_header *header)
{
	const struct message *const message = &messages[header->opcode];

	if (!header->tagged && header->opcode == RDMAP_TERMINATE)
		return ERROR_NONE;
	if (!header->tagged && header->queue >= DDP_QUEUE_COUNT)
		return ERROR_QUEUE;
	if (message->form == UNKNOWN || (message->form == TAGGED) != header->tagged ||
	    (message->form == OURS_ALONE && !qp->peer_is_ours))
		return ERROR_OPCODE;
	if (header->tagged)
		return ERROR_NONE;
	if (header->queue != message->queue)
		return ERROR_QUEUE;
	return header->msn == iwarp->receive_msn[header->queue] ? ERROR_NONE : ERROR_MSN;
}

/* Of a message that has to be one segment of a known length. */
static enum qp_error check_whole(const struct packet *packet, uint32_t len)
{
	if (packet->offset != 0)
		return ERROR_OFFSET;
	return packet->len == len && packet->last ? ERROR_NONE : ERROR_INVALID_REQUEST;
}

static enum qp_error decode_immediate(struct packet *packet)
{
	const enum qp_error error = check_whole(packet, RDMAP_IMMEDIATE_LEN);

	if (error == ERROR_NONE)
		packet->value = get_be32(packet->bytes);
	return error;
}

static enum qp_error decode_read(struct packet *packet, uint32_t msn)
{
	const enum qp_error error = check_whole(packet, RDMAP_READ_REQUEST_LEN);

	if (error != ERROR_NONE)
		return error;

	const struct rdmap_read_request request = rdmap_read_request_decode(packet->bytes);
	packet->id = request.sink_stag;
	packet->offset = request.sink_offset;
	packet->key = request.source_stag;
	packet->address = request.source_offset;
	packet->len = request.len;
	packet->value = msn;
	return ERROR_NONE;
}

static enum qp_error decode_atomic(struct packet *packet)
{
	const enum qp_error error = check_whole(packet, RDMAP_ATOMIC_REQUEST_LEN);

	if (error != ERROR_NONE)
		return error;

	const struct rdmap_atomic_request request = rdmap_atomic_request_decode(packet->bytes);
	if (request.op != RDMAP_FETCH_ADD && request.op != RDMAP_COMPARE_SWAP)
		return ERROR_OPCODE;
	packet->type = request.op == RDMAP_FETCH_ADD ? PACKET_FETCH_ADD : PACKET_COMPARE_SWAP;
	packet->id = request.id;
	packet->key = request.stag;
	packet->address = request.offset;
	packet->atomic = (struct atomic_operands){ request.operand, request.operand_mask,
		                                   request.compare, request.compare_mask };
	return ERROR_NONE;
}

/* A malformed one goes to the core with no value, so that the atomic is blamed for it. */
static void decode_atomic_response(struct packet *packet)
{
	const bool is_whole = check_whole(packet, RDMAP_ATOMIC_RESPONSE_LEN) == ERROR_NONE;

	packet->len = is_whole ? ATOMIC_LEN : 0;
	if (!is_whole)
		return;

	const struct rdmap_atomic_response response = rdmap_atomic_response_decode(packet->bytes);
	packet->id = response.id;
	packet->atomic.operand = response.original;
}

static enum qp_error decode(const struct ddp_header *header, const uint8_t *bytes, size_t len,
                            struct packet *packet)
{
	const struct message *const message = &messages[header->opcode];

	packet->type = message->type;
	packet->with = message->with;
	packet->solicited = message->solicited;
	packet->last = header->last;
	packet->key = packet->id = packet->value = header->stag;
	packet->address = packet->offset = header->offset;
	packet->bytes = bytes + ddp_header_len(header->tagged);
	packet->len = (uint32_t)(len - ddp_header_len(header->tagged));
	switch (packet->type) {
	case PACKET_IMMEDIATE:
		return decode_immediate(packet);
	case PACKET_READ:
		return decode_read(packet, header->msn);
	case PACKET_FETCH_ADD:
		return decode_atomic(packet);
	case PACKET_ATOMIC_RESPONSE:
		decode_atomic_response(packet);
		return ERROR_NONE;
	case PACKET_TERMINATE:
		packet->error = rdmap_terminate_decode(packet->bytes, packet->len);
		return ERROR_NONE;
	default:
		return ERROR_NONE;
	}
}

static enum qp_error take_rtr_response(struct provider *provider, struct qp *qp,
                                       const struct packet *packet)
{
	if (packet->type == PACKET_ATOMIC_RESPONSE)
		return ERROR_OPCODE;
	if (packet->len > 0 || !packet->last)
		return ERROR_TAGGED_BOUNDS;
	provider->rtr_state = RTR_DONE;
	qp_count_read(qp, false);
	qp_hear_peer(qp);
	return ERROR_NONE;
}

static bool is_marked(const struct packet *packet, enum packet_type type)
{
	return packet->type == type && packet->len == 0 &&
	       (packet->address & IWARP_MARK_MASK) == IWARP_MARK;
}

/* To the core an empty Write or Read is like any other. An empty Send would use up a receive. */
static enum qp_error deliver(struct provider *provider, struct qp *qp, const struct packet *packet)
{
	if (provider->rtr_state == RTR_UNANSWERED &&
	    (packet->type == PACKET_READ_RESPONSE || packet->type == PACKET_ATOMIC_RESPONSE))
		return take_rtr_response(provider, qp, packet);
	if (provider->rtr_state == RTR_UNANSWERED && is_marked(packet, PACKET_WRITE))
		qp->peer_is_ours = true;
	if (provider->rtr_state == RTR_EXPECTED) {
		provider->rtr_state = RTR_DONE;
		if (is_marked(packet, PACKET_READ))
			CONTAINER_OF(provider, struct iwarp, base)->owes_greeting =
				qp->peer_is_ours = true;
		if (provider->rtr == IWCM_RTR_SEND && packet->type == PACKET_SEND &&
		    packet->len == 0 && packet->last) {
			qp_hear_peer(qp);
			return ERROR_NONE;
		}
	}
	return qp_receive(qp, packet);
}

enum qp_error iwarp_consume(struct provider *provider, struct qp *qp, const uint8_t *bytes,
                            size_t len)
{
	struct iwarp *const iwarp = CONTAINER_OF(provider, struct iwarp, base);
	struct ddp_header header;
	struct packet packet;

	if (qp->state == QP_ERROR)
		return ERROR_NONE;

	enum qp_error error = ddp_header_decode(bytes, len, &header);
	if (error == ERROR_NONE)
		error = check_header(iwarp, qp, &header);
	if (error == ERROR_NONE)
		error = decode(&header, bytes, len, &packet);
	if (error == ERROR_NONE)
		error = deliver(provider, qp, &packet);
	if (error == ERROR_NONE && !header.tagged && header.last)
		iwarp->receive_msn[messages[header.opcode].queue]++;
	return error;
}
