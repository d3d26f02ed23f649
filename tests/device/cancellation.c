/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread that is cancelled asynchronously inside the device leaves no lock held. */
#include <errno.h>

#include "common/clock.h"
#include "device/pairs.h"
#include "device/repeater.h"

enum {
	MARKER = 1,
	MIN_ROUNDS = 20,
	RACE_MS = 300, /* a chance to go wrong */
};

static void poll_both(void)
{
	struct ibv_wc wc[2 * DEPTH];

	ibv_poll_cq(client.cq, ARRAY_LEN(wc), wc);
	ibv_poll_cq(server.cq, ARRAY_LEN(wc), wc);
}

/* The steps do not wait, and do not mind a full queue. */

static void write_and_poll(void)
{
	try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE }, 8, server.mr);
	poll_both();
}

static void send_and_poll(void)
{
	try_receive(&server, 0, 8);
	try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 8, NULL);
	poll_both();
}

static void arm(void)
{
	ibv_req_notify_cq(client.cq, false);
}

static void acknowledge(void)
{
	ibv_ack_cq_events(client.cq, 0);
}

static const struct victim {
	void (*step)(void);
	bool uses_srq;
	enum ibv_wc_status status; /* a QP in error completes the most work */
} victims[] = {
	{ write_and_poll, false, IBV_WC_SUCCESS },
	{ write_and_poll, false, IBV_WC_WR_FLUSH_ERR },
	{ send_and_poll, false, IBV_WC_SUCCESS },
	{ send_and_poll, true, IBV_WC_SUCCESS },
	{ arm, false, IBV_WC_SUCCESS },
	{ acknowledge, false, IBV_WC_SUCCESS },
};

/* Passes a marked Read through whatever the cancelled thread has left in the queues. */
static void expect_all_to_work(enum ibv_wc_status status)
{
	const struct ibv_send_wr marker = { .wr_id = MARKER, .opcode = IBV_WR_RDMA_READ };
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct ibv_wc wc = { 0 };
	int error = ENOMEM;

	arm();
	while (wc.wr_id != MARKER) {
		if (error == ENOMEM)
			error = try_post(&client, marker, 8, server.mr);
		try_receive(&server, 0, 8);
		require(ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 }) >= 0);

		const int count = ibv_poll_cq(client.cq, 1, &wc);
		require(count == 0 || (count == 1 && wc.status == status));
		require(clock_now_ns() < deadline);
	}
	take_cq_events(client.channel);
}

START_TEST(a_cancelled_thread_leaves_nothing_locked)
{
	const struct victim *const victim = &victims[_i / JOININGS];
	struct repeater thread = { .step = victim->step,
		                   .cancel_type = PTHREAD_CANCEL_ASYNCHRONOUS };

	skip_under_tsan("it does not follow an asynchronous cancel");
	start_pairs(ARGS("data.receive_wait=10min"));
	join(_i % JOININGS, &client, &(struct plan){ 0 }, &server,
	     &(struct plan){ .srq = victim->uses_srq ? make_srq() : NULL });
	if (victim->status != IBV_WC_SUCCESS)
		change_state(&client, IBV_QPS_ERR);

	const uint64_t end_ns = clock_after_ms(RACE_MS);
	for (int round = 0; round < MIN_ROUNDS || clock_now_ns() < end_ns; round++) {
		repeater_start(&thread);
		repeater_cancel(&thread);
		expect_all_to_work(victim->status);
	}
	dismantle(&client);
	dismantle(&server);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_cancelled_thread_leaves_nothing_locked, 0,
	                    JOININGS * ARRAY_LEN(victims));
}
