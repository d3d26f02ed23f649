/* SPDX-License-Identifier: BSD-2-Clause */
/* Receiver not ready (RNR): messages that find no receive on QPs that are connected by hand. */
#include <poll.h>
#include <string.h>

#include "common/clock.h"
#include "device/pairs.h"

enum {
	LONG_LEN = 2 << 20, /* more than a ring or a window holds */
	DEFAULT_RECEIVE_WAIT_MS = 5000,
	SHORTEST_TIMER = 1, /* InfiniBand's code for 0.01 ms */
};

enum responder {
	WITH_OWN_QUEUE,
	WITH_SRQ,
	ITSELF,
	RESPONDERS,
};

static const struct message {
	enum ibv_wr_opcode opcode;
	uint32_t len;
} messages[] = {
	{ IBV_WR_SEND, 8 },
	{ IBV_WR_SEND, LONG_LEN },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, 8 },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, LONG_LEN },
};

/* The ids of the requests round the one that waits, in the order of posting. */
enum request {
	ADD_BEFORE,
	MESSAGE,
	ADD_BEHIND,
	WRITE_BEHIND,
	READ_BEHIND,
	REQUESTS,
};

static struct words {
	uint64_t counter;
	uint64_t written;
	uint64_t source;
	uint64_t fetched[2];
	uint64_t read[2]; /* the first two */
} * words;

static struct ibv_mr *words_mr;
static struct end responder; /* its cq is that of its receives */

static void connect_to(enum responder kind, uint8_t rnr_retry, uint8_t timer)
{
	struct ibv_cq *const receive_cq = make_cq(DEPTH);
	struct plan requesting = { .len = LONG_LEN,
		                   .rnr_retry = rnr_retry,
		                   .min_rnr_timer = SHORTEST_TIMER };

	if (kind == ITSELF) {
		requesting.receive_cq = receive_cq;
		requesting.min_rnr_timer = timer;
		join_to_itself(&client, &requesting);
		responder.qp = client.qp;
	} else {
		join(BY_HAND, &client, &requesting, &responder,
		     &(struct plan){ .receive_cq = receive_cq,
		                     .srq = kind == WITH_SRQ ? make_srq() : NULL,
		                     .min_rnr_timer = timer });
	}
	responder.cq = receive_cq;
	responder.mr = make_region(LONG_LEN);
	responder.memory = responder.mr->addr;
	words_mr = make_region(sizeof(*words));
	words = words_mr->addr;
}

static void post_on_words(struct ibv_send_wr wr, void *local, uint32_t len, void *remote)
{
	wr.sg_list = &(struct ibv_sge){ (uintptr_t)local, len, words_mr->lkey };
	wr.num_sge = 1;
	ck_assert_int_eq(try_post(&client, wr, 0,
	                          &(struct ibv_mr){ .addr = remote, .rkey = words_mr->rkey }),
	                 0);
}

static void post_add(enum request id, uint64_t addend, uint64_t *fetched)
{
	post_on_words((struct ibv_send_wr){ .wr_id = id,
	                                    .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                                    .wr.atomic.compare_add = addend },
	              fetched, 8, &words->counter);
}

static void post_requests(const struct message *message)
{
	const struct ibv_send_wr wr = { .wr_id = MESSAGE, .opcode = message->opcode };

	*words = (struct words){ .counter = 100, .source = 7 };
	for (uint32_t i = 0; i < message->len; i++)
		client.memory[i] = (uint8_t)(i % 251 + 1);
	post_add(ADD_BEFORE, 1, &words->fetched[0]);
	ck_assert_int_eq(try_post(&client, wr, message->len, responder.mr), 0);
	post_add(ADD_BEHIND, 10, &words->fetched[1]);
	post_on_words((struct ibv_send_wr){ .wr_id = WRITE_BEHIND, .opcode = IBV_WR_RDMA_WRITE },
	              &words->source, 8, &words->written);
	post_on_words((struct ibv_send_wr){ .wr_id = READ_BEHIND, .opcode = IBV_WR_RDMA_READ },
	              words->read, 16, &words->counter);
	ck_assert_uint_eq(expect_completion(&client, IBV_WC_SUCCESS).wr_id, ADD_BEFORE);
}

static void expect_no_effect_from_behind(void)
{
	ck_assert_int_eq(ibv_poll_cq(client.cq, 1, &(struct ibv_wc){ 0 }), 0);
	ck_assert_uint_eq(words->counter, 101);
	ck_assert_uint_eq(words->written, 0);
}

static void receive_and_expect_each_effect_once(const struct message *message)
{
	ck_assert_int_eq(try_receive(&responder, 0, LONG_LEN), 0);
	for (uint64_t id = MESSAGE; id < REQUESTS; id++)
		ck_assert_uint_eq(expect_completion(&client, IBV_WC_SUCCESS).wr_id, id);
	ck_assert_uint_eq(expect_completion(&responder, IBV_WC_SUCCESS).byte_len, message->len);
	ck_assert(memcmp(responder.memory, client.memory, message->len) == 0);
	ck_assert(words->fetched[0] == 100 && words->fetched[1] == 101 && words->counter == 111);
	ck_assert(words->read[0] == 111 && words->read[1] == 7);
}

START_TEST(a_count_of_7_waits_for_ever)
{
	const struct message *const message = &messages[_i / RESPONDERS];

	start_pairs(ARGS("data.receive_wait=10ms"));
	connect_to(_i % RESPONDERS, RNR_FOR_EVER, SHORTEST_TIMER);
	for (int round = 0; round < 2; round++) {
		post_requests(message);
		poll(NULL, 0, 60); /* a chance to go wrong */
		expect_no_effect_from_behind();
		receive_and_expect_each_effect_once(message);
	}
}

START_TEST(a_count_of_0_still_waits_for_receive_wait)
{
	start_pairs(ARGS("data.receive_wait=10min"));
	connect_to(_i, 0, SHORTEST_TIMER);
	post_requests(messages);
	poll(NULL, 0, 60); /* a chance to go wrong */
	expect_no_effect_from_behind();
	receive_and_expect_each_effect_once(messages);
}

static const struct limit {
	const char *setting;
	uint8_t rnr_retry;
	uint8_t timer;
	uint64_t at_least_ms;
	const struct message *message;
} limits[] = {
	{ "data.receive_wait=0", 0, SHORTEST_TIMER, 0, &messages[0] },
	{ "data.receive_wait=80ms", 0, SHORTEST_TIMER, 80, &messages[1] },
	{ "data.receive_wait=80ms", 6, SHORTEST_TIMER, 80, &messages[2] },
	{ "data.receive_wait=10ms", 3, 24 /* 40.96 ms */, 122, &messages[3] },
	{ "data.receive_wait=0", 6, 22 /* 20.48 ms */, 122, &messages[0] },
	{ "data.receive_wait=10ms", 1, 0 /* 655.36 ms */, 655, &messages[0] },
};

START_TEST(a_lower_count_fails_only_the_requester_and_not_too_soon)
{
	const struct limit *const limit = &limits[_i / RESPONDERS];
	const enum responder kind = _i % RESPONDERS;

	start_pairs(ARGS(limit->setting));
	connect_to(kind, limit->rnr_retry, limit->timer);

	const uint64_t start_ns = clock_now_ns();
	post_requests(limit->message);
	ck_assert_uint_eq(expect_completion(&client, IBV_WC_RNR_RETRY_EXC_ERR).wr_id, MESSAGE);

	const uint64_t waited_ms = (clock_now_ns() - start_ns) / NS_PER_MS;
	ck_assert_uint_ge(waited_ms, limit->at_least_ms);
	ck_assert_msg(waited_ms < DEFAULT_RECEIVE_WAIT_MS, "the setting was ignored");
	for (uint64_t id = ADD_BEHIND; id < REQUESTS; id++)
		ck_assert_uint_eq(expect_completion(&client, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	ck_assert_int_eq(state_of(&client), IBV_QPS_ERR);
	if (kind == ITSELF)
		return;

	/* The message has failed, so a receive that comes now must not bring it back. */
	ck_assert_int_eq(try_receive(&responder, 0, LONG_LEN), 0);
	poll(NULL, 0, 10); /* a chance to go wrong */
	ck_assert_int_eq(state_of(&responder), IBV_QPS_RTS);
	ck_assert_int_eq(ibv_poll_cq(responder.cq, 1, &(struct ibv_wc){ 0 }), 0);
	expect_no_effect_from_behind();
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_count_of_7_waits_for_ever, 0,
	                    RESPONDERS * ARRAY_LEN(messages));
	tcase_add_loop_test(tests, a_count_of_0_still_waits_for_receive_wait, 0, RESPONDERS);
	tcase_add_loop_test(tests, a_lower_count_fails_only_the_requester_and_not_too_soon, 0,
	                    RESPONDERS * ARRAY_LEN(limits));
}
