/* SPDX-License-Identifier: BSD-2-Clause */
#include "fuzz/program.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <string.h>

#include "provider/native/native.h"

enum {
	BASE = 0x1000,
	REGION_LEN = 0x8000,
	GUARD_LEN = 256,
	FILLING = 0xa5,
	DEPTH = 8,
	CQ_LEN = 2 * DEPTH,
	SGES = 2,
	MAX_INLINE = 64,
	TURNS_TO_END = 10000,
	FOR_EVER_MS = 1000000,
};

enum key {
	KEY_OPEN = 1,
	KEY_READABLE,
	KEY_PRIVATE,
	KEY_FOREIGN,
	KEY_END,
};

enum terms_flags {
	TERMS_CRC = 1 << 0,
	TERMS_SEND_MARKERS = 1 << 1,
	TERMS_RECEIVE_MARKERS = 1 << 2,
	TERMS_EXTENSIONS = 1 << 3,
	TERMS_SENDS_WAIT = 1 << 4,
	TERMS_PEER_SPEAKS_FIRST = 1 << 5,
};

enum post_flags {
	POST_SOLICITED = 1 << 0,
	POST_FENCED = 1 << 1,
	POST_INLINE = 1 << 2,
	POST_IMMEDIATE = 1 << 3,
	POST_INVALIDATE = 1 << 4,
};

struct area {
	alignas(uint64_t) uint8_t before[GUARD_LEN];
	uint8_t memory[REGION_LEN];
	uint8_t after[GUARD_LEN];
};

struct queue {
	uint64_t posted;
	uint64_t completed;
	uint32_t lens[DEPTH];
};

static struct region_table regions;
static struct area areas[KEY_END];
static struct area untouched;
static struct cq cq;
static struct qp qp;
static struct conn conn;

static struct {
	struct queue sends;
	struct queue receives;
	bool registered[KEY_END];
	bool is_native;
	/* The bytes of KEY_PRIVATE that posted work may fill. */
	struct ibv_sge offered[1024];
	size_t offered_count;
} program;

struct iwcm_agreement take_terms(struct input *input)
{
	const uint8_t flags = take_u8(input);
	struct iwcm_agreement terms = {
		.crc = !!(flags & TERMS_CRC),
		.send_markers = !!(flags & TERMS_SEND_MARKERS),
		.receive_markers = !!(flags & TERMS_RECEIVE_MARKERS),
		.peer_extensions = !!(flags & TERMS_EXTENSIONS),
		.receive_wait_ms = flags & TERMS_SENDS_WAIT ? FOR_EVER_MS : 0,
		.first_send_wait_ms = flags & TERMS_PEER_SPEAKS_FIRST ? FOR_EVER_MS : 0,
	};

	terms.role = take_u8(input) % (IWCM_ROLE_BY_HAND + 1);
	terms.role = MAX(terms.role, IWCM_ROLE_ACTIVE);
	terms.rtr = take_u8(input) & IWCM_RTR_ALL;
	terms.rtr &= -terms.rtr; /* the daemon agrees on at most one */
	terms.ird = take_u8(input);
	terms.ord = take_u8(input);
	if (terms.role == IWCM_ROLE_BY_HAND)
		terms.rtr = IWCM_RTR_NONE;
	return terms;
}

bool is_well_formed(const uint8_t *frame, size_t len)
{
	struct ddp_header header;

	if (!program.is_native)
		return ddp_header_decode(frame, len, &header) == ERROR_NONE;
	return len > 0 && frame[0] % (1 << NATIVE_TYPE_SHIFT) == 0 &&
	       frame[0] >> NATIVE_TYPE_SHIFT <= NATIVE_HELLO;
}

static void check_completions(void)
{
	struct ibv_wc wc;

	while (cq_poll(&cq, 1, &wc) == 1) {
		struct queue *const queue =
			wc.opcode & IBV_WC_RECV ? &program.receives : &program.sends;
		const uint32_t len = queue->lens[wc.wr_id % DEPTH];

		require(wc.wr_id == queue->completed++);
		require(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM || wc.byte_len <= len);
		require(wc.status != IBV_WC_SUCCESS || queue == &program.receives ||
		        wc.byte_len == len);
	}
}

static void ignore_signal(struct cq *signalled, enum cq_signal signal)
{
}

static void ignore_event(struct qp *affected, enum ibv_event_type type)
{
}

static void add_region(enum key key, unsigned int rights)
{
	const struct region_spec spec = { key == KEY_FOREIGN ? NULL : &program, areas[key].memory,
		                          BASE, REGION_LEN, rights };

	areas[key] = untouched;
	ASAN_POISON_MEMORY_REGION(areas[key].before, GUARD_LEN);
	ASAN_POISON_MEMORY_REGION(areas[key].after, GUARD_LEN);
	require(region_add(&regions, key, &spec) == 0);
	program.registered[key] = true;
}

/* Puts back what was allowed to change, so that from now on nothing may differ. */
static void remove_region(enum key key)
{
	if (key >= KEY_END || !program.registered[key])
		return;
	region_remove(&regions, key);
	program.registered[key] = false;
	if (key == KEY_OPEN)
		memset(areas[key].memory, FILLING, REGION_LEN);
	for (size_t i = 0; key == KEY_PRIVATE && i < program.offered_count; i++)
		memset(areas[key].memory + (program.offered[i].addr - BASE), FILLING,
		       program.offered[i].length);
}

static void connect_by_hand(void)
{
	const int all_but_the_peer = IBV_QP_DEST_QPN - 1;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
		                    .qp_access_flags = REGION_REMOTE_ACCESS };
	enum qp_action action;

	require(qp_modify(&qp, &attr, all_but_the_peer | IBV_QP_DEST_QPN, &action) == 0);
	attr.qp_state = IBV_QPS_RTS;
	require(qp_modify(&qp, &attr, all_but_the_peer, &action) == 0);
}

void program_start(const struct conn_handoff *handoff)
{
	const struct qp_config config = { .keys = { &regions, &program },
		                          .send_cq = &cq,
		                          .recv_cq = &cq,
		                          .cap = { DEPTH, DEPTH, SGES, SGES, MAX_INLINE },
		                          .signal_all = true,
		                          .raise = ignore_event };
	const bool by_hand = handoff->agreement.role == IWCM_ROLE_BY_HAND;

	memset(&program, 0, sizeof(program));
	memset(&untouched, FILLING, sizeof(untouched));
	add_region(KEY_OPEN, IBV_ACCESS_LOCAL_WRITE | REGION_REMOTE_ACCESS);
	add_region(KEY_READABLE, IBV_ACCESS_REMOTE_READ);
	add_region(KEY_PRIVATE, IBV_ACCESS_LOCAL_WRITE);
	add_region(KEY_FOREIGN, IBV_ACCESS_LOCAL_WRITE | REGION_REMOTE_ACCESS);
	program.is_native = by_hand || handoff->memory_fd >= 0;
	require(cq_init(&cq, CQ_LEN, ignore_signal) && qp_init(&qp, &config) == 0);
	if (by_hand)
		connect_by_hand();
	else
		qp_expect_peer(&qp, false);
	conn_init(&conn, &qp);
	require(conn_start(&conn, handoff) == 0);
}

static enum ibv_wr_opcode opcode_of(enum work work, uint8_t flags)
{
	switch (work) {
	case WORK_SEND:
		if (flags & POST_IMMEDIATE)
			return IBV_WR_SEND_WITH_IMM;
		return flags & POST_INVALIDATE ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND;
	case WORK_WRITE:
		return flags & POST_IMMEDIATE ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	case WORK_READ:
		return IBV_WR_RDMA_READ;
	default:
		return work == WORK_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD
		                              : IBV_WR_ATOMIC_CMP_AND_SWP;
	}
}

static struct ibv_sge take_buffer(struct input *input, enum work work, uint8_t flags)
{
	struct ibv_sge sge = { .lkey = take_u8(input) };

	sge.addr = BASE + take_u16(input);
	sge.length = take_u16(input);
	if (work < WORK_READ && (flags & POST_INLINE))
		sge.addr = (uintptr_t)untouched.memory;
	else if (work >= WORK_READ && sge.lkey == KEY_PRIVATE &&
	         sge.addr + sge.length <= BASE + REGION_LEN)
		program.offered[program.offered_count++] = sge;
	return sge;
}

static int post_send(enum work work, uint8_t flags, struct ibv_sge *sges)
{
	struct ibv_send_wr wr = { .wr_id = program.sends.posted,
		                  .sg_list = sges,
		                  .num_sge = SGES,
		                  .opcode = opcode_of(work, flags) };
	struct ibv_send_wr *bad;

	wr.send_flags = (flags & POST_SOLICITED ? IBV_SEND_SOLICITED : 0) |
	                (flags & POST_FENCED ? IBV_SEND_FENCE : 0) |
	                (flags & POST_INLINE ? IBV_SEND_INLINE : 0);

	const int error = qp_post_send(&qp, &wr, &bad);
	conn_send(&conn);
	return error;
}

static int post_receive(struct ibv_sge *sges)
{
	struct ibv_recv_wr wr = { .wr_id = program.receives.posted,
		                  .sg_list = sges,
		                  .num_sge = SGES };
	struct ibv_recv_wr *bad;
	const int error = qp_post_receive(&qp, &wr, &bad);

	conn_resume(&conn);
	return error;
}

static void post(struct input *input)
{
	const enum work taken = take_u8(input) % (WORK_RECEIVE + 1);
	const enum work work = taken < WORK_SEND ? WORK_RECEIVE : taken;
	const uint8_t flags = take_u8(input);
	struct queue *const queue = work == WORK_RECEIVE ? &program.receives : &program.sends;
	struct ibv_sge sges[SGES];

	if (program.offered_count + SGES > ARRAY_LEN(program.offered))
		return;
	for (size_t i = 0; i < SGES; i++)
		sges[i] = take_buffer(input, work, flags);
	if (queue->posted - queue->completed < DEPTH)
		queue->lens[queue->posted % DEPTH] = sges[0].length + sges[1].length;
	queue->posted +=
		(work == WORK_RECEIVE ? post_receive(sges) : post_send(work, flags, sges)) == 0;
}

void program_progress(void)
{
	conn_progress(&conn);
	conn_poll_events(&conn, false);
	check_completions();
}

/* Only iWARP's rules have a graceful close. */
static void end(uint8_t how)
{
	if (how > 1)
		cq.overflowed = true;
	else if (how == 0 && qp.rules == RULES_IWARP)
		conn_close(&conn);
	else
		conn_abort(&conn);
}

void program_step(enum step step, struct input *input)
{
	if (step == STEP_POST)
		post(input);
	else if (step == STEP_DEREGISTER)
		remove_region(take_u8(input));
	else if (step == STEP_END)
		end(take_u8(input));
	else
		program_progress();
	check_completions();
}

/* With the peer gone, nothing but a deadline may be left to wait for. */
static void run_to_the_end(void)
{
	for (int turns = 0; conn.rx == RX_OPEN; turns++) {
		require(turns < TURNS_TO_END && conn_poll_events(&conn, false) != 0);
		conn_progress(&conn);
	}
	require(conn_has_ended(&conn) || (qp.rules == RULES_INFINIBAND && !qp_has_sends(&qp)) ||
	        conn.timers[conn.rx == RX_STALLED ? TIMER_STALL : TIMER_MISSING] != NEVER);
}

void program_finish(void)
{
	run_to_the_end();
	if (!conn_has_ended(&conn))
		conn_abort(&conn);
	check_completions();
	require(wq_is_empty(&qp.sq) && wq_is_empty(&qp.rq));
	require(cq.overflowed || program.sends.completed == program.sends.posted);
	require(cq.overflowed || program.receives.completed == program.receives.posted);
	conn_destroy(&conn);
	qp_destroy(&qp);
	cq_destroy(&cq);
	for (enum key key = KEY_OPEN; key < KEY_END; key++) {
		remove_region(key);
		ASAN_UNPOISON_MEMORY_REGION(&areas[key], sizeof(areas[key]));
		require(memcmp(&areas[key], &untouched, sizeof(untouched)) == 0);
	}
}
