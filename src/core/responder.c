/* SPDX-License-Identifier: BSD-2-Clause */
/* Serves the peer's requests: checks each, takes a receive, places, and completes or answers. */
#include "core/roles.h"

#include <arpa/inet.h>

static enum region_verdict map_key(const struct qp *qp, const struct ibv_sge *range,
                                   enum ibv_access_flags right, uint8_t **memory)
{
	const struct key_space *const keys = &qp->config.keys;
	const enum region_verdict verdict = region_map_for_peer(
		keys->regions, keys->pd, qp->responder.peer, range, right, memory);

	return verdict == REGION_BAD_KEY ? window_map(&qp->windows, range, right, memory) : verdict;
}

static enum qp_error map_target(const struct qp *qp, const struct ibv_sge *range,
                                enum ibv_access_flags right, uint8_t **memory)
{
	/* There is no code for a Write that lacks its right. */
	static const struct {
		enum qp_error of_write;
		enum qp_error of_read;
	} errors[] = {
		[REGION_GRANTED] = { ERROR_NONE, ERROR_NONE },
		[REGION_BAD_KEY] = { ERROR_TAGGED_BAD_KEY, ERROR_READ_BAD_KEY },
		[REGION_FOREIGN] = { ERROR_TAGGED_FOREIGN_KEY, ERROR_READ_FOREIGN_KEY },
		[REGION_NO_RIGHT] = { ERROR_TAGGED_BAD_KEY, ERROR_READ_RIGHTS },
		[REGION_WRAP] = { ERROR_TAGGED_WRAP, ERROR_READ_WRAP },
		[REGION_OUT_OF_BOUNDS] = { ERROR_TAGGED_BOUNDS, ERROR_READ_BOUNDS },
	};
	const enum region_verdict verdict =
		qp->rules != RULES_IWARP && !(qp->attr.qp_access_flags & right)
			? REGION_NO_RIGHT
			: map_key(qp, range, right, memory);

	return right == IBV_ACCESS_REMOTE_WRITE ? errors[verdict].of_write
	                                        : errors[verdict].of_read;
}

static struct ibv_sge range_of(const struct packet *packet, uint32_t len)
{
	return (struct ibv_sge){ packet->address, len, packet->key };
}

enum qp_error responder_take_write(struct qp *qp, const struct packet *packet)
{
	struct responder *const responder = &qp->responder;

	if (packet->len > 0) {
		const struct ibv_sge range = range_of(packet, packet->len);
		uint8_t *memory = NULL;
		const enum qp_error error =
			map_target(qp, &range, IBV_ACCESS_REMOTE_WRITE, &memory);

		if (error != ERROR_NONE)
			return error;
		buffers_place(memory, packet->bytes, packet->len);
	}
	responder->write_len = (responder->in_write ? responder->write_len : 0) + packet->len;
	responder->in_write = !packet->last;
	responder->delivered += packet->last;
	return ERROR_NONE;
}

struct wqe *responder_next_receive(struct qp *qp)
{
	if (wq_is_empty(&qp->rq) && !(qp->config.srq && srq_take(qp->config.srq, &qp->waiter)))
		return NULL;
	return wq_first(&qp->rq);
}

static enum qp_error lack_receive(struct qp *qp)
{
	TAP(qp, lacks_receive, true);
	if (qp->rules != RULES_INFINIBAND)
		return ERROR_NO_RECEIVE;
	qp->responder.state = RESPONDER_OWES_RNR;
	return ERROR_NONE;
}

struct ibv_wc *qp_complete_receive(struct qp *qp, bool solicited)
{
	struct ibv_wc *const wc = qp_complete(qp, &qp->rq, IBV_WC_SUCCESS, solicited);

	qp->last_receive = qp->config.recv_cq->polled + cq_count(qp->config.recv_cq);
	return wc;
}

static enum qp_error complete_receive(struct qp *qp, const struct packet *packet,
                                      enum attachment with)
{
	struct ibv_wc *const wc = qp_complete_receive(qp, packet->solicited);

	if (!wc)
		return ERROR_LOCAL;
	if (with == WITH_IMMEDIATE) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = htonl(packet->value);
	} else if (with == WITH_INVALIDATE) {
		wc->wc_flags = IBV_WC_WITH_INV;
		wc->invalidated_rkey = packet->value;
	}
	qp->responder.write_len = 0;
	qp->responder.delivered++;
	return ERROR_NONE;
}

static bool invalidate(struct qp *qp, uint32_t key)
{
	const struct key_space *const keys = &qp->config.keys;

	return window_invalidate_for_peer(&qp->windows, key) ||
	       region_invalidate(keys->regions, keys->pd, qp->responder.peer, key);
}

enum qp_error responder_take_send(struct qp *qp, const struct packet *packet)
{
	struct wqe *const wqe = responder_next_receive(qp);

	if (!wqe)
		return lack_receive(qp);
	if (packet->offset != wqe->done)
		return ERROR_OFFSET;
	if (packet->len > wqe->len - wqe->done) {
		wqe->failure = IBV_WC_LOC_LEN_ERR;
		return ERROR_TOO_LONG;
	}
	if (!buffers_scatter(&qp->receive_keys, wqe, packet->bytes, packet->len)) {
		wqe->failure = IBV_WC_LOC_PROT_ERR;
		/* A peer that waits for an ACK must be able to tell that this Send has failed. */
		return qp->rules == RULES_INFINIBAND ? ERROR_UNSPECIFIED : ERROR_LOCAL;
	}
	wqe->state = WQE_STARTED;
	if (!packet->last)
		return ERROR_NONE;
	if (packet->with == WITH_INVALIDATE && !invalidate(qp, packet->value))
		return ERROR_CANNOT_INVALIDATE;
	return complete_receive(qp, packet, packet->with);
}

/* It uses up a receive and leaves its buffer alone. */
enum qp_error responder_take_immediate(struct qp *qp, const struct packet *packet)
{
	struct wqe *const wqe = responder_next_receive(qp);

	if (!wqe)
		return lack_receive(qp);
	if (wqe->state != WQE_POSTED)
		return ERROR_OFFSET;
	wqe->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	wqe->done = qp->responder.write_len;
	return complete_receive(qp, packet, WITH_IMMEDIATE);
}

static void queue_response(struct qp *qp, struct response response)
{
	struct fifo *const responses = &qp->responder.responses;

	*(struct response *)fifo_at(responses, responses->tail++) = response;
}

enum qp_error responder_take_read(struct qp *qp, const struct packet *packet)
{
	const struct ibv_sge source = range_of(packet, packet->len);
	uint8_t *memory;

	if (fifo_is_full(&qp->responder.responses))
		return ERROR_INVALID_REQUEST;

	const enum qp_error error =
		packet->len > 0 ? map_target(qp, &source, IBV_ACCESS_REMOTE_READ, &memory)
				: ERROR_NONE;
	if (error == ERROR_NONE)
		queue_response(qp, (struct response){ false, packet->id, packet->value,
		                                      packet->offset, source });
	return error;
}

static uint64_t atomic_result(const struct packet *packet, uint64_t original)
{
	const struct atomic_operands *const atomic = &packet->atomic;
	const uint64_t mask = atomic->operand_mask;

	/* The carry out of each bit in the mask is dropped. */
	if (packet->type == PACKET_FETCH_ADD)
		return ((original & ~mask) + (atomic->operand & ~mask)) ^
		       ((original ^ atomic->operand) & mask);
	if ((original ^ atomic->compare) & atomic->compare_mask)
		return original;
	return (original & ~mask) | (atomic->operand & mask);
}

/* With the processor's own instruction, so it is atomic against the program's atomics too. */
static uint64_t apply_atomic(const struct packet *packet, _Atomic uint64_t *word)
{
	uint64_t original = *word;

	while (!atomic_compare_exchange_weak(word, &original, atomic_result(packet, original)))
		continue;
	return original;
}

/* It is done at once, so that whatever the peer sent behind it finds it done. */
enum qp_error responder_take_atomic(struct qp *qp, const struct packet *packet)
{
	const struct ibv_sge target = range_of(packet, ATOMIC_LEN);
	uint8_t *memory = NULL;

	if (fifo_is_full(&qp->responder.responses) || packet->address % ATOMIC_LEN != 0)
		return ERROR_INVALID_REQUEST;

	const enum qp_error error = map_target(qp, &target, IBV_ACCESS_REMOTE_ATOMIC, &memory);
	if (error != ERROR_NONE)
		return error;
	/* A region's addresses need not be aligned like its memory. */
	if ((uintptr_t)memory % ATOMIC_LEN != 0)
		return ERROR_INVALID_REQUEST;
	queue_response(qp, (struct response){ .is_atomic = true,
	                                      .id = packet->id,
	                                      .offset = apply_atomic(packet, (void *)memory) });
	return ERROR_NONE;
}

enum qp_error responder_take_retry(struct qp *qp, const struct packet *packet)
{
	if (qp->responder.state != RESPONDER_AWAITS_RETRY)
		return ERROR_INVALID_REQUEST;
	qp->responder.state = RESPONDER_READY;
	return ERROR_NONE;
}

/* The source was good when the request came, but its key has been taken away since. */
static SLOW_PATH bool refuse_read(struct qp *qp, const struct response *response,
                                  enum qp_error error)
{
	struct responder *const responder = &qp->responder;

	/* Work that is already in this batch has to reach the carrier first, and so succeed. */
	if (qp->rules == RULES_IWARP && qp->requester.carried != qp->requester.next)
		return false;
	if (qp->state != QP_ERROR) {
		responder->refused = *response;
		TAP(qp, refused_packet,
		    (&(struct packet){ .type = PACKET_READ,
		                       .key = response->source.lkey,
		                       .address = response->source.addr,
		                       .len = response->source.length }),
		    error);
	}
	qp_terminate(qp, error);
	responder->responses.head = responder->responses.tail;
	return false;
}

static bool make_read_response(struct qp *qp, struct response *response, const struct outgoing *out)
{
	struct packet *const packet = out->packet;
	struct ibv_sge range = response->source;

	range.length = MIN(range.length, out->limits.placed);
	if (range.length > 0) {
		uint8_t *memory = NULL;
		const enum qp_error error = map_target(qp, &range, IBV_ACCESS_REMOTE_READ, &memory);

		if (error != ERROR_NONE)
			return refuse_read(qp, response, error);
		buffers_offer(out->payload, memory, range.length);
		out->payload->is_response = true;
	}
	packet->type = PACKET_READ_RESPONSE;
	packet->offset = response->offset;
	packet->len = range.length;
	packet->last = range.length == response->source.length;
	response->offset += range.length;
	response->source.addr += range.length;
	response->source.length -= range.length;
	return true;
}

bool responder_next_response(struct qp *qp, const struct outgoing *out)
{
	struct fifo *const responses = &qp->responder.responses;
	struct response *const response = fifo_at(responses, responses->head);
	struct packet *const packet = out->packet;

	packet->id = response->id;
	if (response->is_atomic) {
		packet->type = PACKET_ATOMIC_RESPONSE;
		packet->atomic.operand = response->offset;
		packet->last = true;
	} else if (!make_read_response(qp, response, out)) {
		return false;
	}
	responses->head += packet->last;
	qp->requester.goes_next = packet->last;
	return true;
}

bool responder_next_control(struct qp *qp, const struct outgoing *out)
{
	struct responder *const responder = &qp->responder;
	struct packet *const packet = out->packet;

	if (responder->state == RESPONDER_OWES_RNR) {
		packet->type = PACKET_RNR;
		packet->rnr_timer = qp->attr.min_rnr_timer;
		responder->state = RESPONDER_AWAITS_RECEIVE;
	} else if (responder->acked != responder->delivered) {
		packet->type = PACKET_ACK;
	} else {
		packet->type = PACKET_READY;
		responder->state = RESPONDER_AWAITS_RETRY;
	}
	packet->value = responder->acked = responder->delivered;
	return true;
}
