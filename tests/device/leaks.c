/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each story makes objects, uses them and destroys them. Told again and again, it must leave no
 * memory, descriptor or mapping behind, in this process or in the daemon.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/numbers.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* GCC 12 has the function, but not its header. */
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

enum {
	ROUNDS = 8, /* in a batch */
	MAX_BATCHES = 12,
	SMALL = 64,
	LARGE = 300000, /* it takes several segments */
};

/* By hand. */

static struct ibv_pd *open_device(void)
{
	struct ibv_device **const devices = ibv_get_device_list(NULL);
	struct ibv_pd *const pd = ibv_alloc_pd(ibv_open_device(devices[0]));

	require(pd);
	ibv_free_device_list(devices);
	return pd;
}

static void close_device(struct ibv_pd *pd)
{
	struct ibv_context *const context = pd->context;

	require(ibv_dealloc_pd(pd) == 0);
	require(ibv_close_device(context) == 0);
}

/* It keeps no pointer, which would hide a leak from LeakSanitizer. */
static void discard(struct end *end)
{
	dismantle(end);
	*end = (struct end){ .events = end->events };
}

static void transfer(enum ibv_wr_opcode opcode, uint32_t len)
{
	const bool takes_receive = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;

	if (takes_receive)
		post_receive(&server, len);
	post_send(&client, opcode, len, opcode == IBV_WR_SEND ? NULL : server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	if (takes_receive)
		expect_completion(&server, IBV_WC_SUCCESS);
}

/* The server's completion event is left unread. */
static void transfer_in_every_way(void)
{
	require(ibv_req_notify_cq(server.cq, 0) == 0);
	transfer(IBV_WR_SEND, SMALL);
	transfer(IBV_WR_SEND, LARGE);
	transfer(IBV_WR_RDMA_WRITE, LARGE);
	transfer(IBV_WR_RDMA_WRITE_WITH_IMM, SMALL);
	transfer(IBV_WR_RDMA_READ, LARGE);
	transfer(IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(uint64_t));
}

static void objects_that_never_connect(void)
{
	struct ibv_pd *const pd = open_device();
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	equip_by_hand(&client, pd, NULL);
	require(ibv_modify_qp(client.qp, &init, IBV_QP_STATE | IBV_QP_PORT) == 0);
	post_receive(&client, SMALL);
	require(ibv_resize_cq(client.cq, 1000) == 0);
	require(ibv_rereg_mr(client.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, client.memory, SMALL,
	                     0) == 0);
	require(ibv_dereg_mr(ibv_reg_mr_iova(pd, client.memory, SMALL, 0, 0)) == 0);
	discard(&client);
	close_device(pd);
}

static void objects_that_are_refused(void)
{
	struct ibv_pd *const pd = open_device();
	struct ibv_cq *const cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr too_deep = {
		.send_cq = cq, .recv_cq = cq, .cap = { INT32_MAX, 1, 1, 1 }, .qp_type = IBV_QPT_RC
	};

	require(!ibv_create_qp(pd, &too_deep));
	require(!ibv_create_cq(pd->context, INT32_MAX, NULL, NULL, 0));
	require(!ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { INT32_MAX, 1 } }));
	require(!ibv_reg_mr(pd, &too_deep, sizeof(too_deep), IBV_ACCESS_REMOTE_WRITE));
	require(ibv_destroy_cq(cq) == 0);
	close_device(pd);
}

static void a_pair_that_is_reset_and_used_again(void)
{
	struct ibv_pd *const pd = open_device();

	equip_by_hand(&client, pd, NULL);
	equip_by_hand(&server, pd, NULL);
	for (int i = 0; i < 2; i++) {
		change_state(&client, IBV_QPS_RESET);
		change_state(&server, IBV_QPS_RESET);
		aim_at_each_other(&client, &server);
		transfer_in_every_way();
	}
	discard(&client);
	discard(&server);
	close_device(pd);
}

/* One datagram arrives, and one is for nobody. */
static void datagrams(void)
{
	struct ibv_pd *const pd = open_device();

	make_end(&client, pd, IBV_QPT_UD, NULL);
	make_end(&server, pd, IBV_QPT_UD, NULL);
	get_ready(&client, card_of(&server));
	get_ready(&server, card_of(&client));
	post_receive(&server, GRH + SMALL);

	struct ibv_ah *const handle = handle_for(&client, card_of(&server));
	post_datagram(&client, handle, server.qp->qp_num ^ 0x80, QKEY, SMALL);
	post_datagram(&client, handle, server.qp->qp_num, QKEY, SMALL);
	expect_completion(&server, IBV_WC_SUCCESS);
	require(ibv_destroy_ah(handle) == 0);
	discard(&client);
	discard(&server);
	close_device(pd);
}

static void send_by_builder(void)
{
	struct ibv_qp_ex *const qp = ibv_qp_to_qp_ex(client.qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, client.memory, 8);
	require(ibv_wr_complete(qp) == 0);
	expect_completion(&client, IBV_WC_SUCCESS);
}

/* One receive stays in the SRQ, and its limit event is left unread. */
static void a_shared_queue_and_extended_objects(void)
{
	struct ibv_pd *const pd = open_device();
	struct ibv_srq *const srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1 } });
	struct ibv_cq_init_attr_ex attr = { .cqe = 4, .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct ibv_recv_wr *bad;

	server.cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(pd->context, &attr));
	equip_by_hand(&server, pd, srq);
	equip_by_hand(&client, pd, NULL);
	aim_at_each_other(&client, &server);

	struct ibv_sge sge = { (uintptr_t)server.memory, SMALL, server.mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 };
	for (int i = 0; i < 2; i++)
		require(ibv_post_srq_recv(srq, &receive, &bad) == 0);
	require(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 2 }, IBV_SRQ_LIMIT) == 0);
	send_by_builder();
	expect_completion(&server, IBV_WC_SUCCESS);
	discard(&client);
	discard(&server);
	require(ibv_destroy_srq(srq) == 0);
	close_device(pd);
}

static void a_qp_that_is_connected_to_itself(void)
{
	struct ibv_pd *const pd = open_device();

	equip_by_hand(&client, pd, NULL);
	aim(&client, client.qp->qp_num, 0);
	post_send(&client, IBV_WR_RDMA_WRITE, SMALL, client.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	discard(&client);
	close_device(pd);
}

static void a_qp_whose_peer_never_comes(void)
{
	struct ibv_pd *const pd = open_device();

	equip_by_hand(&client, pd, NULL);
	equip_by_hand(&server, pd, NULL);
	aim(&client, server.qp->qp_num, 0);
	post_send(&client, IBV_WR_SEND, SMALL, NULL);
	discard(&client);
	discard(&server);
	close_device(pd);
}

/* With rdma_cm. */

static void start_listening(void)
{
	address = loopback(AF_INET);
	listen_at_address();
}

static void stop_listening(void)
{
	require(rdma_destroy_id(listener) == 0);
	rdma_destroy_event_channel(server.events);
	listener = NULL;
	server.events = NULL;
}

static void discard_client(void)
{
	discard(&client);
	rdma_destroy_event_channel(client.events);
	client.events = NULL;
}

static void establish(void)
{
	start_listening();
	dial(&(struct rdma_conn_param){ "hello", 5, .responder_resources = 1,
	                                .initiator_depth = 1 });
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

static void discard_both(void)
{
	discard_client();
	discard(&server);
	stop_listening();
}

static void a_connection_that_ends_in_order(void)
{
	establish();
	transfer_in_every_way();
	require(rdma_disconnect(client.id) == 0);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	discard_both();
}

/* The Send finds no receive, and is more than the transport holds. */
static void a_connection_that_is_destroyed_at_work(void)
{
	establish();
	post_receive(&client, SMALL);
	post_send(&client, IBV_WR_SEND, LEN, NULL);
	post_send(&client, IBV_WR_RDMA_READ, LARGE, server.mr);
	discard_both();
}

static void a_connection_that_is_terminated(void)
{
	establish();

	struct ibv_mr wrong = *server.mr;
	wrong.rkey++;
	post_send(&client, IBV_WR_RDMA_READ, SMALL, &wrong);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	discard_both();
}

static void a_connect_that_is_rejected(void)
{
	start_listening();
	dial(NULL);

	struct rdma_cm_id *const id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	require(rdma_reject(id, "sorry", 5) == 0);
	expect(&client, RDMA_CM_EVENT_REJECTED);
	require(rdma_destroy_id(id) == 0);
	discard_client();
	stop_listening();
}

static void a_connect_that_finds_nobody(void)
{
	static union iwcm_addr refusing;

	if (refusing.sa.sa_family == AF_UNSPEC)
		refusing = raw_refusing();
	address = refusing;
	dial(NULL);
	expect(&client, RDMA_CM_EVENT_REJECTED);
	discard_client();
}

static void a_connect_that_is_given_up(void)
{
	const int silent = raw_listen(&address);

	dial(NULL);
	await_state(IWCM_STATE_MPAREQ_SENT);
	discard_client();
	close(silent);
}

static void a_request_that_is_never_read(void)
{
	start_listening();
	dial(NULL);
	await_state(IWCM_STATE_MPAREQ_RCVD);
	stop_listening();
	require(next_event(&client).status != 0);
	discard_client();
}

static void a_synchronous_id_that_migrates(void)
{
	struct rdma_event_channel *const events = rdma_create_event_channel();
	struct rdma_cm_id *id;

	address = loopback(AF_INET);
	require(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
	require(rdma_resolve_addr(id, NULL, &address.sa, 1000) == 0);
	require(rdma_migrate_id(id, events) == 0);
	require(rdma_resolve_route(id, 1000) == 0);
	require(rdma_destroy_id(id) == 0);
	rdma_destroy_event_channel(events);
}

#define STORY(tell)                                                                                \
	{                                                                                          \
#tell, tell                                                                        \
	}

static const struct story {
	const char *name;
	void (*tell)(void);
} stories[] = {
	STORY(objects_that_never_connect),
	STORY(objects_that_are_refused),
	STORY(a_pair_that_is_reset_and_used_again),
	STORY(a_shared_queue_and_extended_objects),
	STORY(a_qp_that_is_connected_to_itself),
	STORY(a_qp_whose_peer_never_comes),
	STORY(a_connection_that_ends_in_order),
	STORY(a_connection_that_is_destroyed_at_work),
	STORY(a_connection_that_is_terminated),
	STORY(a_connect_that_is_rejected),
	STORY(a_connect_that_finds_nobody),
	STORY(a_connect_that_is_given_up),
	STORY(datagrams),
	STORY(a_request_that_is_never_read),
	STORY(a_synchronous_id_that_migrates),
};

/* What is held. */

enum resource {
	DESCRIPTORS,
	DAEMON_DESCRIPTORS,
	SHARED_MAPPINGS,
	MAPPED_BYTES, /* only without a sanitizer */
	HEAP_BYTES,   /* only with AddressSanitizer. It has what is lost but still in some table */
	RESOURCE_COUNT,
};

static const char *const resource_names[] = { "descriptors", "descriptors in the daemon",
	                                      "shared mappings", "mapped bytes", "bytes of heap" };

struct holdings {
	long of[RESOURCE_COUNT];
};

static void count_mappings(struct holdings *held)
{
	FILE *const maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX + 128];

	require(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		const unsigned long start = strtoul(line, &rest, 16);
		const unsigned long end = strtoul(rest + 1, &rest, 16);

		held->of[SHARED_MAPPINGS] += rest[strlen(" rwx")] == 's';
		if (memory_is_measurable())
			held->of[MAPPED_BYTES] += (long)(end - start);
	}
	fclose(maps);
}

static struct holdings after_a_round_of(const struct story *story)
{
	struct holdings held = { 0 };

	story->tell();
	await_id_count(0);
	held.of[DESCRIPTORS] = descriptors_of(getpid());
	held.of[DAEMON_DESCRIPTORS] = descriptors_of(daemon_pid());
	count_mappings(&held);
#ifdef __SANITIZE_ADDRESS__
	held.of[HEAP_BYTES] = (long)__sanitizer_get_current_allocated_bytes();
#endif
	return held;
}

/* Other threads and the daemon may still be letting go, so the least of each is what counts. */
static struct holdings least_in_a_batch_of(const struct story *story)
{
	struct holdings least = after_a_round_of(story);

	for (int round = 1; round < ROUNDS; round++) {
		const struct holdings held = after_a_round_of(story);

		for (enum resource each = 0; each < RESOURCE_COUNT; each++)
			least.of[each] = MIN(least.of[each], held.of[each]);
	}
	return least;
}

/*
 * Threads, tables and free lists are made on first use and then stay, so the first batches may add
 * something. A leak adds something in every batch.
 */
static void expect_growth_to_stop(const struct story *story)
{
	struct holdings before = least_in_a_batch_of(story);
	bool has_stopped[RESOURCE_COUNT] = { false };

	for (int batch = 1, growing = RESOURCE_COUNT; growing > 0; batch++) {
		const struct holdings after = least_in_a_batch_of(story);

		growing = 0;
		for (enum resource each = 0; each < RESOURCE_COUNT; each++) {
			const long growth = after.of[each] - before.of[each];

			has_stopped[each] |= growth <= 0;
			growing += !has_stopped[each];
			ck_assert_msg(has_stopped[each] || batch < MAX_BATCHES,
			              "%s: %ld more %s after %d more rounds", story->name, growth,
			              resource_names[each], ROUNDS);
		}
		before = after;
	}
}

static void expect_no_leak(const struct story *story, const char *transport)
{
	daemon_start(ARGS(transport, "timeouts.timewait=0ms"));
	expect_growth_to_stop(story);
#ifdef __SANITIZE_ADDRESS__
	ck_assert_msg(!__lsan_do_recoverable_leak_check(), "%s: memory was lost", story->name);
#endif
}

START_TEST(nothing_leaks_over_shared_memory)
{
	expect_no_leak(&stories[_i], "loopback.data=shm");
}

START_TEST(nothing_leaks_over_sockets)
{
	expect_no_leak(&stories[_i], "loopback.data=tcp");
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, nothing_leaks_over_shared_memory, stories);
	add_table_test(tests, nothing_leaks_over_sockets, stories);
}
