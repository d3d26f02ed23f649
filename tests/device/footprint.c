/* SPDX-License-Identifier: BSD-2-Clause */
/* What QPs cost their process, in large numbers and after traffic. */
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/device.h"
#include "support/usage.h"

enum {
	MAX_QPS = 8000,
	LIMIT_KIB = 64, /* for each; its queues here take under 1 KiB, which we do not add */
};

enum way {
	BY_MEMORY,
	BY_TCP,
	BY_HAND,
	WAY_COUNT,
};

static const char *const way_names[] = { "shm", "tcp", "by hand" };

/* Each even one is connected to the next. All share the client's CQ and memory. */
static struct end ends[MAX_QPS];

static void start(enum way way)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < MAX_QPS + 2000)
		skip_test("there cannot be enough descriptors");
	start_server(ARGS(way == BY_TCP ? "loopback.data=tcp" : "loopback.data=shm"));
	client.events = rdma_create_event_channel();
	client.cq = ibv_create_cq(listener->verbs, MAX_QPS, NULL, NULL, 0);
	equip_by_hand(&client, listener->pd, NULL);
	memset(ends, 1, sizeof(ends));
}

static void add_qp(struct end *end, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .send_cq = client.cq,
		                         .recv_cq = client.cq,
		                         .cap = { 2, 1, 1, 1, 0 },
		                         .qp_type = IBV_QPT_RC,
		                         .sq_sig_all = 1 };

	*end = client;
	end->id = id;
	require(!id || rdma_create_qp(id, listener->pd, &attr) == 0);
	end->qp = id ? id->qp : ibv_create_qp(listener->pd, &attr);
	require(end->qp);
}

static void add_pair(enum way way, struct end pair[2])
{
	struct rdma_cm_id *id;

	if (way == BY_HAND) {
		add_qp(&pair[0], NULL);
		add_qp(&pair[1], NULL);
		aim_at_each_other(&pair[0], &pair[1]);
		return;
	}
	require(rdma_create_id(client.events, &id, NULL, RDMA_PS_TCP) == 0);
	resolve(id);
	add_qp(&pair[0], id);
	require(rdma_connect(id, NULL) == 0);
	add_qp(&pair[1], expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id);
	require(rdma_accept(pair[1].id, NULL) == 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

static void add_qps(enum way way, size_t count)
{
	for (size_t i = 0; i < count; i += 2)
		add_pair(way, &ends[i]);
}

/* It sleeps meanwhile, so that the processor time is that of the work alone. */
static void await_completions(size_t count)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct ibv_wc wc;

	while (count > 0) {
		if (ibv_poll_cq(client.cq, 1, &wc) == 0) {
			require(clock_now_ns() < deadline);
			poll(NULL, 0, 5);
		} else {
			require(wc.status == IBV_WC_SUCCESS);
			count--;
		}
	}
}

static void read_on_all(size_t count, uint32_t len)
{
	struct ibv_mr source = *client.mr;

	source.addr = client.memory + LEN / 2;
	for (size_t i = 0; i < count; i++)
		post_send(&ends[i], IBV_WR_RDMA_READ, len, &source);
	await_completions(count);
}

static long kib_each(struct usage before, size_t count)
{
	return (usage_of(getpid()).kib - before.kib) / (long)count;
}

START_TEST(a_qp_that_has_gone_idle_gives_its_memory_back)
{
	enum {
		COUNT = 32,
		TRAFFIC_LEN = 1 << 20,
	};

	if (!memory_is_measurable())
		skip_test("a sanitizer hides what memory is used");
	start(_i);

	const struct usage before = usage_of(getpid());
	add_qps(_i, COUNT);
	read_on_all(COUNT, TRAFFIC_LEN);

	const long busy_kib = kib_each(before, COUNT);
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	while (kib_each(before, COUNT) > LIMIT_KIB && clock_now_ns() < deadline)
		poll(NULL, 0, 50);
	fprintf(stderr, "# %s: %ld KiB for each QP after traffic, then %ld\n", way_names[_i],
	        busy_kib, kib_each(before, COUNT));
	ck_assert_int_le(kib_each(before, COUNT), LIMIT_KIB);
	fill(client.memory, 1);
	read_on_all(COUNT, TRAFFIC_LEN);
	ck_assert(memcmp(client.memory, client.memory + LEN / 2, TRAFFIC_LEN) == 0);
}

/* The worst case: each has met with an error, and nobody has read the events about that. */
static void fail_and_destroy_qps(enum way way, size_t count)
{
	for (size_t i = 0; i < count; i += 2)
		post_send(&ends[i], IBV_WR_RDMA_READ, 1, &(struct ibv_mr){ 0 });
	for (size_t i = 0; i < count; i++) {
		while (state_of(&ends[i]) != IBV_QPS_ERR)
			poll(NULL, 0, 5);
	}
	for (size_t i = count; i-- > 0;) {
		require(ibv_destroy_qp(ends[i].qp) == 0);
		require(!ends[i].id || rdma_destroy_id(ends[i].id) == 0);
	}
	while (ibv_poll_cq(client.cq, 1, &(struct ibv_wc){ 0 }) > 0)
		continue;
}

struct cost {
	long kib;
	long us;
};

static struct cost cost_of_each(enum way way, size_t count)
{
	const struct usage before = usage_of(getpid());
	const uint64_t before_ns = processor_ns(0);
	struct cost cost;

	add_qps(way, count);
	read_on_all(count, 64);
	cost.kib = kib_each(before, count);
	fail_and_destroy_qps(way, count);
	cost.us = (long)((processor_ns(0) - before_ns) / NS_PER_US / count);
	fprintf(stderr, "# %s: each of %zu QPs takes %ld KiB and %ld us\n", way_names[way], count,
	        cost.kib, cost.us);
	return cost;
}

/* A cost that grew with the square of the number would be ten times as much for each. */
START_TEST(ten_times_the_qps_cost_ten_times_as_much)
{
	if (!memory_is_measurable())
		skip_test("a sanitizer hides what memory is used");
	start(_i);

	const struct cost few = cost_of_each(_i, MAX_QPS / 10);
	const struct cost many = cost_of_each(_i, MAX_QPS);
	ck_assert_int_le(many.kib, MIN(few.kib + 2, LIMIT_KIB));
	ck_assert_int_le(many.us, 4 * few.us);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_qp_that_has_gone_idle_gives_its_memory_back, 0, WAY_COUNT);
	tcase_add_loop_test(tests, ten_times_the_qps_cost_ten_times_as_much, 0, WAY_COUNT);
}
