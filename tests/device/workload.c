/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Random work in both directions on several pairs of QPs, checked against model.c. TEST_SEED gives
 * each QP the same requests again, though not the same timing.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "device/copies.h"
#include "device/model.h"
#include "support/seccomp.h"

enum {
	RUN_MS = 1200,
	PAIRS = 5,
	SIDES = 2,
	MAX_LEN = 300 << 10, /* more than a ring holds */
	MAX_GAP = 64,
	SLOT_LEN = MAX_LEN + MAX_SGES * MAX_GAP,
	HOT_LEN = 256, /* the start of a target, where requests often meet */
	/* For each QP: a source, a target, and a slot for each send and receive. */
	ARENA_LEN = SIDES * PAIRS * (2 + 2 * DEPTH) * SLOT_LEN,
};

/* The queues of a side's QPs. Those with the same number share a CQ. */
static const struct layout {
	size_t send_cq;
	size_t receive_cq;
	bool uses_srq;
} layouts[PAIRS] = {
	{ 0, 0, false }, { 1, 2, false }, { 1, 2, true }, { 2, 2, true }, { 3, 3, true },
};

enum {
	CQS = 4
};

/* Each queue has its own, so that what it rolls does not depend on the others. */
struct dice {
	unsigned short state[3];
};

struct receive_queue {
	struct model_rq *model;
	const struct end *end;
	uint8_t *slots;
	struct dice dice;
};

struct requester {
	struct end end;
	struct model_qp *model;
	uint8_t *source;
	uint8_t *target; /* which only this QP touches */
	uint8_t *slots;
	struct dice dice;
	uint64_t posted;
	uint64_t last_swap;
	size_t unsignalled; /* in a row */
	bool has_finished;
};

static struct side {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cqs[CQS];
	struct ibv_srq *srq;
	struct receive_queue *shared_queue;
	struct receive_queue receive_queues[PAIRS];
	size_t receive_queue_count;
	struct requester requesters[PAIRS];
} sides[SIDES];

/* A thread, and the sides that it works for. */
struct driver {
	struct side *sides;
	size_t count;
	bool sleeps;
	struct dice dice;
};

static struct ibv_mr *arena;
static uint32_t seed;
static uint64_t end_ns;
static size_t most_outstanding; /* on one QP; with 1, requests can go direct */
static atomic_size_t finished_requesters;

static struct dice new_dice(void)
{
	static unsigned short made;

	return (struct dice){ { ++made, (unsigned short)seed, (unsigned short)(seed >> 16) } };
}

/* From 0 to count - 1. */
static uint32_t roll(struct dice *dice, uint32_t count)
{
	return (uint32_t)((uint64_t)nrand48(dice->state) * count >> 31);
}

static bool one_in(struct dice *dice, uint32_t count)
{
	return roll(dice, count) == 0;
}

static uint32_t roll_len(struct dice *dice)
{
	static const uint32_t limits[] = { 0,   8,    8,     MAX_INLINE, MAX_INLINE,
		                           300, 5000, 70000, MAX_LEN };

	if (one_in(dice, 8)) /* round a power of two, where buffers end */
		return (1U << roll(dice, 19)) - 1 + roll(dice, 3);
	return roll(dice, limits[roll(dice, ARRAY_LEN(limits))] + 1);
}

/* Spreads len bytes over a slot, with gaps. Returns the number of pieces. */
static int roll_sges(struct dice *dice, struct ibv_sge *sges, const uint8_t *slot, uint32_t len)
{
	const int count = len == 0 ? (int)roll(dice, 2) : 1 + (int)roll(dice, MAX_SGES);

	for (int i = 0; i < count; i++) {
		const uint32_t limit = one_in(dice, 2) ? len : MIN(len, 100U);
		const uint32_t part = i + 1 == count ? len : roll(dice, limit + 1);

		slot += roll(dice, MAX_GAP);
		sges[i] = (struct ibv_sge){ (uintptr_t)slot, part, arena->lkey };
		slot += part;
		len -= part;
	}
	return count;
}

static uint8_t *next_slot(const struct requester *requester)
{
	return requester->slots + requester->posted % DEPTH * SLOT_LEN;
}

/* Often on the first word, and comparing with what was last swapped in, so that some succeed. */
static void roll_atomic(struct requester *requester, struct ibv_send_wr *wr)
{
	struct dice *const dice = &requester->dice;
	const size_t word = one_in(dice, 2) ? 0 : roll(dice, HOT_LEN / 8);

	wr->num_sge = 1;
	*wr->sg_list = (struct ibv_sge){ (uintptr_t)next_slot(requester), 8, arena->lkey };
	wr->wr.atomic.remote_addr = (uintptr_t)requester->target + 8 * word;
	wr->wr.atomic.rkey = arena->rkey;
	wr->wr.atomic.compare_add = requester->last_swap;
	wr->wr.atomic.swap = (uint64_t)roll(dice, INT32_MAX) << 33 | roll(dice, INT32_MAX);
	requester->last_swap = wr->wr.atomic.swap;
}

static void roll_transfer(struct requester *requester, struct ibv_send_wr *wr)
{
	struct dice *const dice = &requester->dice;
	const bool reads = wr->opcode == IBV_WR_RDMA_READ;
	const uint32_t len = roll_len(dice);
	const uint32_t room = MAX_LEN - len + 1;
	const uint8_t *const local =
		reads ? next_slot(requester) : requester->source + roll(dice, room);
	const uint32_t offset = roll(dice, one_in(dice, 2) ? room : MIN(room, (uint32_t)HOT_LEN));

	wr->num_sge = roll_sges(dice, wr->sg_list, local, len);
	wr->wr.rdma.remote_addr = (uintptr_t)requester->target + offset;
	wr->wr.rdma.rkey = arena->rkey;
	wr->imm_data = roll(dice, INT32_MAX);
	if (!reads && len <= MAX_INLINE && one_in(dice, 2))
		wr->send_flags |= IBV_SEND_INLINE;
}

static void roll_request(struct requester *requester, struct ibv_send_wr *wr)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	struct dice *const dice = &requester->dice;

	wr->opcode = opcodes[roll(dice, ARRAY_LEN(opcodes))];
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		roll_atomic(requester, wr);
	else
		roll_transfer(requester, wr);
	if (one_in(dice, 2) || requester->unsignalled == most_outstanding - 1)
		wr->send_flags |= IBV_SEND_SIGNALED;
	if (one_in(dice, 16) || model_needs_fence(requester->model, wr))
		wr->send_flags |= IBV_SEND_FENCE;
	if (one_in(dice, 8))
		wr->send_flags |= IBV_SEND_SOLICITED;
}

/* A request, and what it points to. */
struct draft {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGES];
	uint8_t inline_data[MAX_INLINE];
};

/* Inline data needs no key, and its buffer is free as soon as the post returns. */
static void move_inline_data(struct draft *draft)
{
	uint8_t *to = draft->inline_data;

	for (int i = 0; i < draft->wr.num_sge; to += draft->sges[i++].length) {
		memcpy(to, pointer_from(draft->sges[i].addr), draft->sges[i].length);
		draft->sges[i].addr = (uintptr_t)to;
		draft->sges[i].lkey = 0;
	}
}

/* The last request is a Read, whose completion shows that all before it has been placed. */
static void draft_request(struct requester *requester, struct draft *draft)
{
	struct ibv_send_wr *const wr = &draft->wr;

	*wr = (struct ibv_send_wr){ .wr_id = requester->posted, .sg_list = draft->sges };
	requester->has_finished = requester->posted >= 10 * DEPTH && clock_now_ns() >= end_ns;
	if (requester->has_finished) {
		wr->opcode = IBV_WR_RDMA_READ;
		wr->send_flags = IBV_SEND_SIGNALED;
		wr->wr.rdma.remote_addr = (uintptr_t)requester->target;
		wr->wr.rdma.rkey = arena->rkey;
	} else {
		roll_request(requester, wr);
	}
	model_post_send(requester->model, wr);
	if (wr->send_flags & IBV_SEND_INLINE)
		move_inline_data(draft);
	requester->posted++;
	requester->unsignalled =
		wr->send_flags & IBV_SEND_SIGNALED ? 0 : requester->unsignalled + 1;
	finished_requesters += requester->has_finished;
}

static void post_requests(struct requester *requester, size_t most)
{
	struct draft drafts[DEPTH];
	struct ibv_send_wr *bad;
	size_t count = 0;

	while (count < most && !requester->has_finished &&
	       model_outstanding(requester->model) < most_outstanding) {
		draft_request(requester, &drafts[count]);
		if (count > 0)
			drafts[count - 1].wr.next = &drafts[count].wr;
		count++;
	}
	require(count == 0 || ibv_post_send(requester->end.qp, &drafts->wr, &bad) == 0);
	explicit_bzero(drafts, sizeof(drafts));
}

static void post_receives(struct receive_queue *queue)
{
	struct ibv_qp *const qp = queue->end->qp;

	for (size_t slot = 0; slot < DEPTH; slot++) {
		struct ibv_sge sges[MAX_SGES];
		struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = sges };
		struct ibv_recv_wr *bad;

		if (!model_slot_is_free(queue->model, slot))
			continue;
		wr.num_sge = roll_sges(&queue->dice, sges, queue->slots + slot * SLOT_LEN, MAX_LEN);
		model_post_receive(queue->model, &wr);
		require((qp->srq ? ibv_post_srq_recv(qp->srq, &wr, &bad)
		                 : ibv_post_recv(qp, &wr, &bad)) == 0);
	}
}

static int take_completions(struct ibv_cq *cq, int most)
{
	struct ibv_wc wc[DEPTH];
	const int count = ibv_poll_cq(cq, most, wc);

	require(count >= 0 && count <= most);
	for (int i = 0; i < count; i++)
		model_complete(&wc[i]);
	return count;
}

/* Receives are posted seldom enough for many messages to come first. Returns the completions. */
static int take_step(struct side *side, struct dice *dice)
{
	post_requests(&side->requesters[roll(dice, PAIRS)], 1 + roll(dice, DEPTH));
	if (one_in(dice, 4))
		post_receives(&side->receive_queues[roll(dice, side->receive_queue_count)]);
	return take_completions(side->cqs[roll(dice, CQS)], 1 + (int)roll(dice, DEPTH));
}

/* Arms every CQ, and returns how many completions had come before that. */
static int prepare_to_sleep(struct side *side)
{
	int count = 0;

	for (size_t i = 0; i < side->receive_queue_count; i++)
		post_receives(&side->receive_queues[i]);
	for (size_t i = 0; i < CQS; i++) {
		require(ibv_req_notify_cq(side->cqs[i], false) == 0);
		count += take_completions(side->cqs[i], DEPTH);
	}
	return count;
}

static bool awaits_completion(const struct side *side)
{
	for (size_t i = 0; i < PAIRS; i++) {
		if (model_awaits_completion(side->requesters[i].model))
			return true;
	}
	return false;
}

/* It sleeps only if the model promises a completion, so a time-out is a lost wake-up. */
static void sleep_if_idle(const struct driver *driver)
{
	struct pollfd channels[SIDES];
	bool is_promised = false;

	for (size_t i = 0; i < driver->count; i++) {
		if (prepare_to_sleep(&driver->sides[i]) > 0)
			return;
		is_promised |= awaits_completion(&driver->sides[i]);
		channels[i] = (struct pollfd){ driver->sides[i].channel->fd, POLLIN, 0 };
	}
	require(!is_promised || poll(channels, driver->count, PATIENCE_MS) > 0);
	for (size_t i = 0; i < driver->count; i++)
		take_cq_events(driver->sides[i].channel);
}

static void *drive(void *argument)
{
	struct driver *const driver = argument;
	struct dice *const dice = &driver->dice;

	while (finished_requesters < SIDES * PAIRS || !model_is_settled()) {
		require(clock_now_ns() < end_ns + PATIENCE_MS * NS_PER_MS);
		if (take_step(&driver->sides[roll(dice, driver->count)], dice) > 0 ||
		    !one_in(dice, 4))
			continue;
		if (driver->sleeps)
			sleep_if_idle(driver);
		else
			sched_yield();
	}
	return NULL;
}

static uint8_t *allot(size_t slots)
{
	static size_t used;
	uint8_t *const start = (uint8_t *)arena->addr + used;

	used += slots * SLOT_LEN;
	require(used <= ARENA_LEN);
	return start;
}

/* Each CQ is just as large as the queues that complete on it. */
static int entries_for(size_t cq)
{
	bool serves_srq = false;
	int queues = 0;

	for (const struct layout *layout = layouts; layout < layouts + PAIRS; layout++) {
		queues += (layout->send_cq == cq) + (layout->receive_cq == cq && !layout->uses_srq);
		serves_srq |= layout->receive_cq == cq && layout->uses_srq;
	}
	return (queues + serves_srq) * DEPTH;
}

static void make_queues(struct side *side)
{
	side->channel = ibv_create_comp_channel(domain->context);
	set_nonblocking(side->channel->fd);
	side->srq = make_srq();
	for (size_t i = 0; i < CQS; i++) {
		side->cqs[i] =
			ibv_create_cq(domain->context, entries_for(i), NULL, side->channel, 0);
		ck_assert_ptr_nonnull(side->cqs[i]);
	}
}

static struct plan plan_of(const struct side *side, const struct layout *layout)
{
	return (struct plan){ .cq = side->cqs[layout->send_cq],
		              .receive_cq = side->cqs[layout->receive_cq],
		              .srq = layout->uses_srq ? side->srq : NULL,
		              .mr = arena,
		              .signals_selectively = true,
		              .rnr_retry = RNR_FOR_EVER,
		              .min_rnr_timer = 1 };
}

static struct receive_queue *receive_queue_of(struct side *side, const struct end *end)
{
	const bool shared = end->qp->srq;

	if (shared && side->shared_queue)
		return side->shared_queue;

	struct receive_queue *const queue = &side->receive_queues[side->receive_queue_count++];
	*queue = (struct receive_queue){ model_new_rq(shared), end, allot(DEPTH), new_dice() };
	if (shared)
		side->shared_queue = queue;
	return queue;
}

static struct model_qp *prepare_requester(struct side *side, size_t pair)
{
	struct requester *const requester = &side->requesters[pair];

	requester->source = allot(1);
	requester->target = allot(1);
	requester->slots = allot(DEPTH);
	requester->dice = new_dice();
	for (size_t i = 0; i < SLOT_LEN; i++)
		requester->source[i] = (uint8_t)roll(&requester->dice, UINT8_MAX + 1);
	requester->model = model_new_qp(requester->end.qp->qp_num,
	                                receive_queue_of(side, &requester->end)->model);
	return requester->model;
}

/* The pairs are joined in each way by turns. */
static void set_up(enum joining first)
{
	start_pairs(ARGS("data.receive_wait=10min"));
	arena = make_region(ARENA_LEN);
	for (size_t i = 0; i < SIDES; i++)
		make_queues(&sides[i]);
	for (size_t pair = 0; pair < PAIRS; pair++) {
		const struct plan plans[] = { plan_of(&sides[0], &layouts[pair]),
			                      plan_of(&sides[1], &layouts[pair]) };

		join((first + pair) % JOININGS, &sides[0].requesters[pair].end, &plans[0],
		     &sides[1].requesters[pair].end, &plans[1]);

		struct model_qp *const one = prepare_requester(&sides[0], pair);
		model_connect(one, prepare_requester(&sides[1], pair));
	}
	model_start(arena->addr, ARENA_LEN);
}

static const struct style {
	size_t threads;
	bool sleeps;
	enum joining first;
	size_t most_outstanding;
	bool forbids_copies;
} styles[] = {
	{ 1, false, BY_RDMA_CM, DEPTH, false }, { 1, true, BY_HAND, DEPTH, false },
	{ 2, false, BY_HAND, DEPTH, false },    { 2, true, BY_RDMA_CM, DEPTH, false },
	{ 2, true, BY_HAND, 1, false },         { 1, true, BY_RDMA_CM, 1, true },
};

START_TEST(every_completion_and_byte_is_as_the_model_predicts)
{
	const struct style *const style = &styles[_i];
	const char *const chosen = getenv("TEST_SEED");
	struct driver drivers[SIDES];
	pthread_t threads[SIDES];

	seed = (chosen ? (uint32_t)strtoul(chosen, NULL, 10) : 1) * ARRAY_LEN(styles) + _i;
	most_outstanding = style->most_outstanding;
	if (style->forbids_copies)
		take_away(SYS_process_vm_writev, ALWAYS, EPERM);
	set_up(style->first);
	end_ns = clock_after_ms(RUN_MS);
	for (size_t i = 0; i < style->threads; i++) {
		drivers[i] = (struct driver){ &sides[i], SIDES / style->threads, style->sleeps,
			                      new_dice() };
		ck_assert_int_eq(pthread_create(&threads[i], NULL, drive, &drivers[i]), 0);
	}
	for (size_t i = 0; i < style->threads; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < SIDES * CQS; i++)
		ck_assert_int_eq(take_completions(sides[i / CQS].cqs[i % CQS], 1), 0);
	model_check_memory();
	if (most_outstanding == 1 && !style->forbids_copies && copies_are_possible())
		ck_assert_uint_gt(copy_count, 0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, every_completion_and_byte_is_as_the_model_predicts, styles);
}
