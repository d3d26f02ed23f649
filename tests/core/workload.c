/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Random work in both directions, checked against the device's model. Posting, carrying and polling
 * interleave at random, and TEST_SEED repeats a run exactly.
 */
#include "core/pair.h"
#include "device/model.h"
#include "support/dice.h"

enum {
	STEPS = 200000,
	STEPS_PER_PHASE = 500,
	BUFFER_LEN = 400, /* several frames */
	INLINE_LEN = 32,
	WIRE_LEN = 16,
	FIRST_KEY = 0x20,
};

struct memory {
	alignas(uint64_t) uint8_t source[BUFFER_LEN];
	uint8_t target[2 * BUFFER_LEN];
	uint8_t results[DEPTH][BUFFER_LEN];
	uint8_t receives[DEPTH][BUFFER_LEN];
};

struct player {
	struct side *side;
	struct player *other;
	struct memory *memory;
	uint32_t key;
	struct model_qp *qp;
	struct model_rq *rq;
	uint64_t posted;
	struct bytes wire[WIRE_LEN]; /* frames on their way to the other */
	uint64_t sent;
	uint64_t delivered;
};

static struct memory arena[2];
static struct player players[2];
static bool winding_down;

/* Cuts len bytes into pieces, some of them empty, and lays them out from back to front. */
static int cut(const struct player *player, uint8_t *buffer, uint32_t len, struct ibv_sge *sges)
{
	const int count = (int)roll(MAX_SGES) + 1;

	for (int i = 0; i < count; i++) {
		const uint32_t part = i == count - 1 ? len : roll(len + 1);

		len -= part;
		sges[i] = (struct ibv_sge){ (uintptr_t)buffer + len, part, player->key };
	}
	return count;
}

static enum ibv_wr_opcode roll_opcode(const struct player *player)
{
	const enum ibv_wr_opcode opcode = roll(IBV_WR_ATOMIC_FETCH_AND_ADD + 1);

	return opcode == IBV_WR_SEND_WITH_IMM && !player->side->qp.peer_is_ours ? IBV_WR_SEND
	                                                                        : opcode;
}

static void aim_at(const struct player *target, struct ibv_send_wr *wr)
{
	if (wr->opcode <= IBV_WR_RDMA_READ) {
		wr->wr.rdma.remote_addr = (uintptr_t)target->memory->target + roll(BUFFER_LEN);
		wr->wr.rdma.rkey = target->key;
		return;
	}

	const uint64_t *const word = (uint64_t *)target->memory->target + roll(4);
	wr->wr.atomic.remote_addr = (uintptr_t)word;
	wr->wr.atomic.rkey = target->key;
	wr->wr.atomic.compare_add = one_in(2) ? *word : roll_32();
	wr->wr.atomic.swap = roll_32();
}

static void post_work(struct player *player)
{
	const size_t outstanding = model_outstanding(player->qp);
	struct ibv_sge sges[MAX_SGES];
	struct ibv_send_wr wr = { .wr_id = player->posted, .sg_list = sges };

	if (outstanding == DEPTH ||
	    (winding_down && (outstanding == 0 || model_awaits_completion(player->qp))))
		return;
	wr.opcode = roll_opcode(player);
	wr.imm_data = roll_32();

	const uint32_t len =
		wr.opcode > IBV_WR_RDMA_READ ? ATOMIC_LEN : roll(one_in(2) ? 10 : BUFFER_LEN + 1);
	wr.num_sge = cut(player,
	                 wr.opcode >= IBV_WR_RDMA_READ ? player->memory->results[wr.wr_id % DEPTH]
	                                               : player->memory->source,
	                 len, sges);
	aim_at(player->other, &wr);
	if (winding_down || outstanding == DEPTH - 1 || one_in(2))
		wr.send_flags |= IBV_SEND_SIGNALED;
	if (model_needs_fence(player->qp, &wr) || one_in(16))
		wr.send_flags |= IBV_SEND_FENCE;
	if (len <= INLINE_LEN && one_in(2))
		wr.send_flags |= IBV_SEND_INLINE;
	model_post_send(player->qp, &wr);
	require(qp_post_all_or_none(&player->side->qp, &wr) == 0);
	player->posted++;
}

static void offer_receive(struct player *player)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .wr_id = roll(DEPTH), .sg_list = sges };
	struct ibv_recv_wr *bad;

	if (!model_slot_is_free(player->rq, wr.wr_id))
		return;
	wr.num_sge = cut(player, player->memory->receives[wr.wr_id], BUFFER_LEN, sges);
	model_post_receive(player->rq, &wr);
	require(qp_post_receive(&player->side->qp, &wr, &bad) == 0);
}

static void transmit(struct player *player)
{
	player->side->provider.nudge_due |= one_in(64);
	if (player->sent - player->delivered < WIRE_LEN)
		player->sent += take_frame(player->side, &player->wire[player->sent % WIRE_LEN]);
}

static void deliver(struct player *player)
{
	if (player->delivered == player->sent)
		return;

	const enum qp_error error =
		give_frame(player->other->side, &player->wire[player->delivered % WIRE_LEN]);
	require(error == ERROR_NONE || error == ERROR_NO_RECEIVE);
	player->delivered += error == ERROR_NONE;
}

static void poll_some(struct player *player)
{
	struct ibv_wc wcs[3];
	const int count = cq_poll(&player->side->cq, (int)roll(ARRAY_LEN(wcs)) + 1, wcs);

	require(count >= 0);
	for (int i = 0; i < count; i++)
		model_complete(&wcs[i]);
}

static void (*const moves[])(struct player *) = { post_work, offer_receive, transmit, deliver,
	                                          poll_some };

/* In each phase some moves are rare, so that every queue gets to be full, and to be empty. */
static void play_phase(void)
{
	uint32_t rarity[ARRAY_LEN(players)][ARRAY_LEN(moves)];

	for (size_t who = 0; who < ARRAY_LEN(players); who++) {
		for (size_t move = 0; move < ARRAY_LEN(moves); move++)
			rarity[who][move] = one_in(4) ? 16 : 1;
	}
	for (int i = 0; i < STEPS_PER_PHASE; i++) {
		const uint32_t who = roll(ARRAY_LEN(players));
		const uint32_t move = roll(ARRAY_LEN(moves));

		if (one_in(rarity[who][move]))
			moves[move](&players[who]);
	}
}

static void seat(size_t index, struct side *side)
{
	struct player *const player = &players[index];
	const struct region_spec spec = { side, (uint8_t *)&arena[index], (uintptr_t)&arena[index],
		                          sizeof(*arena),
		                          IBV_ACCESS_LOCAL_WRITE | REGION_REMOTE_ACCESS };

	player->side = side;
	player->other = &players[!index];
	player->memory = &arena[index];
	player->key = FIRST_KEY + index;
	player->rq = model_new_rq(false);
	player->qp = model_new_qp(side->qp.number, player->rq);
	require(region_add(&regions, player->key, &spec) == 0);
}

START_TEST(every_completion_and_byte_is_as_the_model_says)
{
	const char *const seed = getenv("TEST_SEED");

	dice_seed(seed ? strtoul(seed, NULL, 10) : 1);
	roll_bytes(arena, sizeof(arena));
	model_start((uint8_t *)arena, sizeof(arena));
	start(_i);
	seat(0, &initiator);
	seat(1, &responder);
	model_connect(players[0].qp, players[1].qp);
	for (int i = 0; i < STEPS / STEPS_PER_PHASE; i++)
		play_phase();
	winding_down = true;
	for (int i = 0; !model_is_settled(); i++) {
		require(i < STEPS / STEPS_PER_PHASE);
		play_phase();
	}
	model_check_memory();
	ck_assert_uint_gt(MIN(players[0].posted, players[1].posted), STEPS / 1000);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_completion_and_byte_is_as_the_model_says, 0, DIALECTS);
}
