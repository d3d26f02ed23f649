/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/pair.h"

#include <string.h>

enum {
	ALL_BUT_THE_PEER = ((IBV_QP_DEST_QPN << 1) - 1) & ~IBV_QP_DEST_QPN,
};

struct region_table regions;
struct side initiator;
struct side responder;

static void note_event(struct qp *qp, enum ibv_event_type type)
{
	CONTAINER_OF(qp, struct side, qp)->events |= 1U << type;
}

static void note_signal(struct cq *cq, enum cq_signal signal)
{
	CONTAINER_OF(cq, struct side, cq)->signals[signal]++;
}

void make_side(struct side *side, uint32_t cq_len, struct srq *srq)
{
	const struct qp_config config = { .keys = { &regions, side },
		                          .send_cq = &side->cq,
		                          .recv_cq = &side->cq,
		                          .srq = srq,
		                          .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 4, 4, 32 },
		                          .raise = note_event };

	side->memory = side->guarded + GUARD_LEN;
	ck_assert(cq_init(&side->cq, cq_len, note_signal));
	ck_assert_int_eq(qp_init(&side->qp, &config), 0);
	side->qp.number = side == &initiator ? 1 : 2;
}

void add_region(uint32_t key, const void *pd, uint8_t *memory, unsigned int access)
{
	const struct region_spec spec = { pd, memory, BASE, MEMORY_LEN, access };

	ck_assert_int_eq(region_add(&regions, key, &spec), 0);
}

enum qp_action modify(struct side *side, struct ibv_qp_attr attr)
{
	enum qp_action action;

	attr.qp_access_flags = REGION_REMOTE_ACCESS;
	ck_assert_int_eq(qp_modify(&side->qp, &attr, ALL_BUT_THE_PEER, &action), 0);
	return action;
}

static void connect_by_hand(struct side *side)
{
	const struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	enum qp_action action;

	ck_assert_int_eq(qp_modify(&side->qp, &attr, ALL_BUT_THE_PEER | IBV_QP_DEST_QPN, &action),
	                 0);
	ck_assert_int_eq(action, ACTION_CONNECT);
	modify(side, (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS });
}

static void start_side(struct side *side, enum dialect dialect, enum iwcm_rtr rtr)
{
	if (!side->memory)
		make_side(side, 2 * QUEUE_DEPTH, NULL);
	if (dialect == NATIVE_INFINIBAND)
		connect_by_hand(side);
	else
		qp_expect_peer(&side->qp, dialect == NATIVE);
	ck_assert_int_eq(qp_start(&side->qp, READ_DEPTH, READ_DEPTH), 0);
	if (dialect == IWARP)
		iwarp_init(&side->iwarp, rtr, side == &initiator);
	else
		native_init(&side->provider, rtr, side == &initiator);
}

void start_with_rtr(enum dialect dialect, enum iwcm_rtr rtr)
{
	const unsigned int writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

	start_side(&initiator, dialect, rtr);
	start_side(&responder, dialect, rtr);
	for (size_t i = 0; i < MEMORY_LEN; i++)
		initiator.memory[i] = (uint8_t)(i % 251 + 1);
	add_region(KEY_INITIATOR, &initiator, initiator.memory, IBV_ACCESS_LOCAL_WRITE);
	add_region(KEY_ALL, &responder, responder.memory, writable | REGION_REMOTE_ACCESS);
	add_region(KEY_READ_ONLY, &responder, responder.memory, IBV_ACCESS_REMOTE_READ);
	add_region(KEY_WRITE_ONLY, &responder, responder.memory, writable);
	add_region(KEY_FOREIGN, NULL, responder.memory, writable | IBV_ACCESS_REMOTE_READ);
}

void start(enum dialect dialect)
{
	start_with_rtr(dialect, IWCM_RTR_NONE);
}

bool take_frame(struct side *from, struct bytes *bytes)
{
	struct provider *const provider = &from->provider;
	struct frame frame;

	if (!provider_has_output(provider, &from->qp) ||
	    !provider->ops->produce(provider, &from->qp, FRAME_LEN, &frame))
		return false;

	uint8_t *end = mempcpy(bytes->data, frame.header, frame.header_len);
	for (uint32_t i = 0; i < frame.payload.count; i++)
		end = mempcpy(end, frame.payload.pieces[i].iov_base,
		              frame.payload.pieces[i].iov_len);
	bytes->len = (size_t)(end - bytes->data);
	if (bytes->len != frame.header_len + frame.payload.len || bytes->len > FRAME_LEN)
		ck_abort_msg("a frame has %zu bytes", bytes->len);
	qp_carried(&from->qp);
	return true;
}

enum qp_error give_frame(struct side *to, const struct bytes *frame)
{
	struct provider *const provider = &to->provider;
	const enum qp_error error =
		provider->ops->consume(provider, &to->qp, frame->data, frame->len);

	if (error == ERROR_NONE || error == ERROR_NO_RECEIVE)
		return error;
	qp_terminate(&to->qp, error);
	if (provider->ops->quote)
		provider->ops->quote(provider, error, frame->data, frame->len);
	return error;
}

enum qp_error inject(struct side *to, const char *frame)
{
	const struct bytes bytes = hex(frame);

	return give_frame(to, &bytes);
}

size_t carry(struct side *from, struct side *to)
{
	size_t count = 0;

	for (; take_frame(from, &from->last_sent); count++)
		ck_assert(!to || give_frame(to, &from->last_sent) != ERROR_NO_RECEIVE);
	return count;
}

void settle(void)
{
	size_t count;

	do {
		count = carry(&initiator, &responder);
		count += carry(&responder, &initiator);
	} while (count > 0);
}

static struct ibv_sge buffer_of(const struct side *side, uint32_t at, uint32_t len)
{
	return (struct ibv_sge){ BASE + at, len, side == &initiator ? KEY_INITIATOR : KEY_ALL };
}

int post_wr(struct side *side, struct ibv_send_wr wr, uint32_t at, uint32_t len)
{
	struct ibv_sge sge = buffer_of(side, at, len);
	struct ibv_send_wr *bad;
	const bool is_atomic =
		wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
	uint32_t *const rkey = is_atomic ? &wr.wr.atomic.rkey : &wr.wr.rdma.rkey;

	wr.wr_id = at;
	wr.send_flags |= IBV_SEND_SIGNALED;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.wr.rdma.remote_addr = BASE + at; /* an atomic has it in the same place */
	*rkey = *rkey ? *rkey : KEY_ALL;
	return qp_post_send(&side->qp, &wr, &bad);
}

int post(struct side *side, enum ibv_wr_opcode opcode, uint32_t at, uint32_t len)
{
	return post_wr(side, (struct ibv_send_wr){ .opcode = opcode }, at, len);
}

int post_recv(struct side *side, uint32_t at, uint32_t len)
{
	struct ibv_sge sge = buffer_of(side, at, len);
	struct ibv_recv_wr wr = { .wr_id = at, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	return side->qp.config.srq ? wq_post_receive(&side->qp.config.srq->wq, &wr)
	                           : qp_post_receive(&side->qp, &wr, &bad);
}

size_t count_done(struct side *side)
{
	const int count = cq_poll(&side->cq, (int)(ARRAY_LEN(side->done) - side->done_count),
	                          side->done + side->done_count);

	ck_assert_int_ge(count, 0);
	side->done_count += (size_t)count;
	return side->done_count;
}

void assert_done(struct side *side, size_t index, enum ibv_wc_opcode opcode,
                 enum ibv_wc_status status)
{
	ck_assert_uint_gt(count_done(side), index);
	ck_assert_int_eq(side->done[index].opcode, opcode);
	ck_assert_int_eq(side->done[index].status, status);
}
