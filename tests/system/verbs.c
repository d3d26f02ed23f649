/* SPDX-License-Identifier: BSD-2-Clause */
/* The device, through the stock libibverbs and librdmacm, with the preload that iwcmctl run sets.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "support/rig.h"

enum {
	LEN = 8 << 20, /* more than the sockets can hold */
	ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

#define HELLO "00174143 00000000 00000000 00000001 00000000 68656c6c 6f000000"
#define HELLO_CRC "b990b10c"
#define TERMINATE "4147 00000000 00000002 00000001 00000000"

struct end {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t *memory;
};

static struct end client;
static struct end server;
static struct rdma_cm_id *listener;
static union iwcm_addr address;

/* Returns a copy, whose private data lasts until the next call. */
static struct rdma_cm_event expect(const struct end *end, enum rdma_cm_event_type type)
{
	static uint8_t data[UINT8_MAX];
	struct rdma_cm_event *event;

	ck_assert_int_eq(poll(&(struct pollfd){ end->events->fd, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	ck_assert_int_eq(rdma_get_cm_event(end->events, &event), 0);
	ck_assert_str_eq(rdma_event_str(event->event), rdma_event_str(type));

	struct rdma_cm_event copy = *event;
	if (copy.param.conn.private_data_len > 0)
		copy.param.conn.private_data = memcpy(data, copy.param.conn.private_data,
		                                      copy.param.conn.private_data_len);
	rdma_ack_cm_event(event);
	return copy;
}

static void equip(struct end *end)
{
	end->channel = ibv_create_comp_channel(end->id->verbs);
	end->cq = ibv_create_cq(end->id->verbs, 4, end, end->channel, 0);

	struct ibv_qp_init_attr attr = { .send_cq = end->cq,
		                         .recv_cq = end->cq,
		                         .cap = { 8, 8, 1, 1, 16 },
		                         .qp_type = IBV_QPT_RC,
		                         .sq_sig_all = 1 };
	ck_assert_int_eq(rdma_create_qp(end->id, NULL, &attr), 0);
	end->memory = calloc(1, LEN);
	end->mr = ibv_reg_mr(end->id->pd, end->memory, LEN, ALL_ACCESS);
	ck_assert_ptr_nonnull(end->mr);
}

static void start_server(const char *const settings[])
{
	daemon_start(settings);
	address = loopback(AF_INET);
	server.events = rdma_create_event_channel();
	ck_assert_ptr_nonnull(server.events);
	ck_assert_int_eq(rdma_create_id(server.events, &listener, NULL, RDMA_PS_TCP), 0);
	ck_assert_int_eq(rdma_bind_addr(listener, &address.sa), 0);
	ck_assert_int_eq(rdma_listen(listener, 1), 0);
	addr_set_port(&address, ntohs(rdma_get_src_port(listener)));
}

static void dial(struct rdma_conn_param *param)
{
	client.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP), 0);
	ck_assert_int_eq(rdma_resolve_addr(client.id, NULL, &address.sa, 1000), 0);
	expect(&client, RDMA_CM_EVENT_ADDR_RESOLVED);
	ck_assert_int_eq(rdma_resolve_route(client.id, 1000), 0);
	expect(&client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	equip(&client);
	ck_assert_int_eq(rdma_connect(client.id, param), 0);
}

static void accept_next(void)
{
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
}

static void connect_pair(const char *const settings[])
{
	start_server(settings);
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

/* A bare initiator of revision 1 with CRC, so there is no RTR. */
static int connect_raw(const char *const settings[])
{
	start_server(settings);

	const int fd = raw_connect(&address);
	raw_send(fd, REQUEST_KEY "40 01 0000");
	accept_next();
	raw_expect(fd, REPLY_KEY "40 01 0000");
	return fd;
}

static void post_receive(const struct end *end, uint32_t len)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, len, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	ck_assert_int_eq(ibv_post_recv(end->id->qp, &wr, &bad), 0);
}

static void post_send(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
                      const struct ibv_mr *remote)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, len, end->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = opcode };
	struct ibv_send_wr *bad;

	if (remote) {
		wr.wr.rdma.remote_addr = (uintptr_t)remote->addr;
		wr.wr.rdma.rkey = remote->rkey;
	}
	ck_assert_int_eq(ibv_post_send(end->id->qp, &wr, &bad), 0);
}

static struct ibv_wc expect_completion(const struct end *end, enum ibv_wc_status status)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(end->cq, 1, &wc)) == 0 && clock_now_ns() < deadline)
		sched_yield();
	ck_assert_int_eq(count, 1);
	ck_assert_str_eq(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	return wc;
}

static void fill(uint8_t *memory, unsigned int seed)
{
	for (size_t i = 0; i < LEN; i++)
		memory[i] = (uint8_t)((i + seed) % 251 + 1);
}

static const char *const profiles[] = {
	"mpa.rtr=read",   "mpa.rtr=write", "mpa.rtr=send",    "mpa.rtr=none",
	"mpa.revision=1", "mpa.crc=no",    "mpa.markers=yes",
};

START_TEST(large_messages_arrive_whole)
{
	connect_pair(ARGS(profiles[_i]));
	fill(client.memory, 1);
	post_receive(&server, LEN);
	post_send(&client, IBV_WR_SEND, LEN - 3, NULL);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect_completion(&server, IBV_WC_SUCCESS).byte_len, LEN - 3);
	ck_assert(memcmp(server.memory, client.memory, LEN - 3) == 0);

	fill(client.memory, 2);
	post_send(&server, IBV_WR_RDMA_READ, LEN, client.mr);
	expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert(memcmp(server.memory, client.memory, LEN) == 0);

	/* The target makes no call at all, and watches the last byte. */
	fill(server.memory, 3);
	post_send(&server, IBV_WR_RDMA_WRITE, LEN, client.mr);
	while (__atomic_load_n(&client.memory[LEN - 1], __ATOMIC_ACQUIRE) != server.memory[LEN - 1])
		sched_yield();
	ck_assert(memcmp(server.memory, client.memory, LEN) == 0);
}

START_TEST(a_read_of_changing_memory_keeps_its_crc)
{
	struct ibv_wc wc;

	connect_pair(DEFAULTS);
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	for (int value = 0; ibv_poll_cq(client.cq, 1, &wc) == 0; value++) {
		for (size_t i = 0; i < LEN; i += 4096)
			__atomic_store_n(&server.memory[i], value, __ATOMIC_RELAXED);
	}
	ck_assert_int_eq(wc.status, IBV_WC_SUCCESS);
}

START_TEST(private_data_and_depths_cross_over)
{
	start_server(DEFAULTS);
	dial(&(struct rdma_conn_param){ "ab", 2, .responder_resources = 3, .initiator_depth = 5 });

	struct rdma_cm_event event = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST);
	assert_bytes(event.param.conn.private_data, event.param.conn.private_data_len, "6162");
	ck_assert(event.param.conn.responder_resources == 5 &&
	          event.param.conn.initiator_depth == 3);
	ck_assert_int_eq(rdma_reject(event.id, "no", 2), 0);
	event = expect(&client, RDMA_CM_EVENT_REJECTED);
	ck_assert_int_eq(event.status, -ECONNREFUSED);
	assert_bytes(event.param.conn.private_data, event.param.conn.private_data_len, "6e6f");
}

START_TEST(a_close_delivers_the_data_and_then_flushes)
{
	struct ibv_wc wc[2];

	connect_pair(DEFAULTS);
	post_receive(&client, 1);
	post_receive(&server, LEN);
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, LEN, NULL);
	ck_assert_int_eq(rdma_disconnect(client.id), 0);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(ibv_poll_cq(server.cq, 2, wc), 2);
	ck_assert(wc[0].status == IBV_WC_SUCCESS && wc[1].status == IBV_WC_WR_FLUSH_ERR);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	expect(&client, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	await_id_count(1);
}

enum misuse {
	WRONG_KEY,
	DEREGISTERED,
	TOO_SHORT,
	NO_RIGHTS,
	OTHER_DOMAIN,
	MISUSE_COUNT,
};

START_TEST(a_bad_remote_access_ends_the_connection)
{
	const enum misuse misuse = _i % MISUSE_COUNT;
	const bool is_read = _i >= MISUSE_COUNT;

	connect_pair(DEFAULTS);
	memset(client.memory, 1, 64);

	struct ibv_mr *const mr = ibv_reg_mr_iova2(
		misuse == OTHER_DOMAIN ? ibv_alloc_pd(server.id->verbs) : server.id->pd,
		server.memory, misuse == TOO_SHORT ? 63 : 64, (uintptr_t)server.memory,
		misuse == NO_RIGHTS ? IBV_ACCESS_LOCAL_WRITE : ALL_ACCESS);
	struct ibv_mr remote = *mr;
	remote.rkey += misuse == WRONG_KEY;
	if (misuse == DEREGISTERED)
		ibv_dereg_mr(mr);
	post_send(&client, is_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 64, &remote);
	expect_completion(&client, is_read ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	assert_bytes(server.memory, 64, "Z*64");
	assert_bytes(client.memory, 2, "0101");
	if (misuse != DEREGISTERED)
		ibv_dereg_mr(mr);
}

START_TEST(keys_vary_in_every_bit)
{
	uint32_t varied = 0;

	connect_pair(DEFAULTS);
	for (int i = 0; i < 64; i++) {
		struct ibv_mr *const mr = ibv_reg_mr(server.id->pd, server.memory, 1, ALL_ACCESS);

		varied |= mr->rkey ^ server.mr->rkey;
		ibv_dereg_mr(mr);
	}
	ck_assert_uint_eq(varied, UINT32_MAX);
}

START_TEST(a_responder_holds_its_send_until_the_first_fpdu)
{
	const int fd = connect_raw(ARGS("data.first_send_wait=10min"));

	memcpy(server.memory, "hello", 6);
	post_send(&server, IBV_WR_SEND, 5, NULL);
	ck_assert_int_eq(ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 }), 0);
	ck_assert_int_eq(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0), 0);
	raw_send(fd, "000ec140 00000001 Z*8 ebd34c5f");
	raw_expect(fd, HELLO HELLO_CRC);
}

START_TEST(or_until_its_wait_is_over)
{
	const int fd = connect_raw(ARGS("data.first_send_wait=200ms"));

	memcpy(server.memory, "hello", 6);
	post_send(&server, IBV_WR_SEND, 5, NULL);
	raw_expect(fd, HELLO HELLO_CRC);
}

START_TEST(a_bad_crc_places_nothing)
{
	const int fd = connect_raw(DEFAULTS);

	post_receive(&server, 5);
	raw_send(fd, HELLO "00000000");
	raw_expect(fd, "0016" TERMINATE "20020000");
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	assert_bytes(server.memory, 5, "Z*5");
}

START_TEST(a_send_waits_for_its_receive)
{
	const int fd = connect_raw(DEFAULTS);

	raw_send(fd, HELLO HELLO_CRC);
	shutdown(fd, SHUT_WR);
	await_state(IWCM_STATE_CLOSE_WAIT);
	post_receive(&server, 5);
	expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert_str_eq((char *)server.memory, "hello");
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
}

START_TEST(but_not_for_ever)
{
	const int fd = connect_raw(ARGS(_i ? "data.receive_wait=20ms" : "data.receive_wait=0"));

	raw_send(fd, HELLO HELLO_CRC);
	raw_expect(fd, "002a" TERMINATE "1202c000 00174143 Z*8 00000001 00000000 9b27256c");
	raw_expect_fin(fd);
}

START_TEST(a_channel_wakes_once_per_request)
{
	struct ibv_cq *cq;
	void *context;

	connect_pair(DEFAULTS);
	ibv_req_notify_cq(server.cq, 0);
	for (int i = 0; i < 2; i++) {
		post_receive(&server, 1);
		post_send(&client, IBV_WR_SEND, 1, NULL);
		expect_completion(&server, IBV_WC_SUCCESS);
	}
	ck_assert_int_eq(ibv_get_cq_event(server.channel, &cq, &context), 0);
	ck_assert(cq == server.cq && context == &server);
	ck_assert_int_eq(poll(&(struct pollfd){ server.channel->fd, POLLIN, 0 }, 1, 0), 0);
	fcntl(server.channel->fd, F_SETFL, O_NONBLOCK);
	ck_assert(ibv_get_cq_event(server.channel, &cq, &context) == -1 && errno == EAGAIN);
}

START_TEST(an_overflow_is_reported)
{
	struct ibv_wc wc[8];

	connect_pair(DEFAULTS);
	for (int i = 0; i < 5; i++)
		post_send(&client, IBV_WR_RDMA_WRITE, 1, server.mr);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(ibv_poll_cq(client.cq, 8, wc), 4);
	ck_assert_int_lt(ibv_poll_cq(client.cq, 8, wc), 0);
}

START_TEST(objects_go_in_order_even_under_traffic)
{
	connect_pair(DEFAULTS);
	post_send(&client, IBV_WR_RDMA_WRITE, LEN, server.mr);
	ck_assert_int_eq(ibv_destroy_cq(server.cq), EBUSY);
	ck_assert_int_eq(ibv_destroy_comp_channel(server.channel), EBUSY);
	ck_assert_int_eq(ibv_dealloc_pd(server.id->pd), EBUSY);
	ck_assert_int_eq(ibv_destroy_qp(server.id->qp), 0);
	server.id->qp = NULL;
	ck_assert_int_eq(ibv_dereg_mr(server.mr), 0);
	free(server.memory);
	ck_assert_int_eq(ibv_destroy_cq(server.cq), 0);
	ck_assert_int_eq(ibv_destroy_comp_channel(server.channel), 0);
	ck_assert_int_eq(rdma_destroy_id(server.id), 0);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
}

START_TEST(a_connection_outlives_the_daemon)
{
	connect_pair(DEFAULTS);
	daemon_kill();
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	rdma_disconnect(client.id);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
}

START_TEST(a_forked_child_connects_by_itself)
{
	int status;

	connect_pair(DEFAULTS);

	const struct end first = server;
	const pid_t child = check_fork();
	if (child == 0) {
		dial(NULL);
		expect(&client, RDMA_CM_EVENT_ESTABLISHED);
		_exit(0);
	}
	accept_next();
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	post_send(&client, IBV_WR_RDMA_READ, 1, first.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	server = first;
}

START_TEST(a_close_first_finishes_what_was_posted)
{
	start_server(DEFAULTS);
	dial(NULL);
	post_receive(&client, 1);
	fill(client.memory, 1);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	post_send(&server, IBV_WR_RDMA_READ, LEN, client.mr);
	post_send(&server, IBV_WR_SEND, 0, NULL);
	ck_assert_int_eq(rdma_disconnect(server.id), 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect_completion(&server, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert(memcmp(server.memory, client.memory, LEN) == 0);
}

START_TEST(a_destroyed_qp_leaves_the_close_to_the_daemon)
{
	const int fd = connect_raw(ARGS("timeouts.close=10min", "data.first_send_wait=0"));
	static uint8_t sink[1 << 16];

	post_send(&server, IBV_WR_SEND, LEN, NULL);
	post_send(&server, IBV_WR_SEND, LEN, NULL);
	rdma_destroy_qp(server.id);
	ck_assert_int_eq(send(fd, server.memory, LEN, 0), LEN);
	while (recv(fd, sink, sizeof(sink), 0) > 0)
		continue;
	raw_expect_fin(fd);
	close(fd);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

START_TEST(a_disconnect_cancels_a_connect)
{
	daemon_start(ARGS("timeouts.reply=10min"));
	raw_listen(&address);
	dial(NULL);
	ck_assert_int_eq(rdma_disconnect(client.id), 0);
	ck_assert_int_eq(expect(&client, RDMA_CM_EVENT_CONNECT_ERROR).status, -ECONNABORTED);
}

START_TEST(a_reused_descriptor_is_no_channel)
{
	const int null = open("/dev/null", O_WRONLY);
	const int fd = rdma_create_event_channel()->fd;

	if (_i == 0)
		dup2(null, fd);
	else if (_i == 1)
		dup3(null, fd, 0);
	else if (_i == 2)
		close_range((unsigned int)fd, (unsigned int)fd, 0);
	else
		closefrom(fd);
	if (_i >= 2)
		ck_assert_int_eq(fcntl(null, F_DUPFD, fd), fd);
	ck_assert_int_eq(write(fd, "x", 1), 1);
}

static int close_channel(void *unused)
{
	return close(server.events->fd);
}

START_TEST(a_child_that_shares_our_memory_closes_only_its_descriptor)
{
	static char stack[1 << 16] __attribute__((aligned(16)));

	start_server(DEFAULTS);
	ck_assert_int_gt(
		clone(close_channel, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL),
		0);
	dial(NULL);
	accept_next();
}

START_TEST(memory_must_allow_the_access_asked_for)
{
	struct ibv_pd *const pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	void *const page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert(!ibv_reg_mr(pd, page, 4096, ALL_ACCESS) && errno == EFAULT);
	ck_assert_ptr_nonnull(ibv_reg_mr(pd, page, 4096, IBV_ACCESS_REMOTE_READ));
	munmap(page, 4096);
	ck_assert(!ibv_reg_mr(pd, page, 4096, 0) && errno == EFAULT);
}

START_TEST(notify_reaches_the_daemon)
{
	connect_pair(DEFAULTS);
	ck_assert(rdma_notify(server.id, IBV_EVENT_COMM_EST) == -1 && errno == EISCONN);
	ck_assert(rdma_notify(server.id, IBV_EVENT_QP_FATAL) == -1 && errno == EINVAL);
	ck_assert_int_eq(rdma_notify(server.id, IBV_EVENT_PATH_MIG), 0);
	ck_assert_int_eq(await_state(IWCM_STATE_TSA).path_migrations, 1);
}

START_TEST(a_qp_can_be_used_again_after_timewait_exit)
{
	struct rdma_conn_param param = { 0 };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };

	connect_pair(DEFAULTS);

	const struct end first = client;
	dial(NULL);

	struct rdma_cm_id *const second = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	param.qp_num = server.id->qp->qp_num;
	ck_assert(rdma_accept(second, &param) == -1 && errno == EADDRINUSE);
	rdma_disconnect(first.id);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	ck_assert_int_eq(ibv_modify_qp(server.id->qp, &attr, IBV_QP_STATE), 0);
	ck_assert_int_eq(rdma_accept(second, &param), 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

/* These tests leave their objects to the exit, as verbs programs often do. */
static void restart_preloaded(void)
{
	const char *const preload = getenv("TEST_PRELOAD");
	const char *const current = getenv("LD_PRELOAD");

	if (!preload || (current && strcmp(current, preload) == 0))
		return;
	setenv("LD_PRELOAD", preload, true);
	setenv("ASAN_OPTIONS", "detect_leaks=0", true);
	execl("/proc/self/exe", "verbs.test", NULL);
}

void add_tests(TCase *tests)
{
	restart_preloaded();
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
	add_table_test(tests, large_messages_arrive_whole, profiles);
	tcase_add_test(tests, a_read_of_changing_memory_keeps_its_crc);
	tcase_add_test(tests, private_data_and_depths_cross_over);
	tcase_add_test(tests, a_close_delivers_the_data_and_then_flushes);
	tcase_add_loop_test(tests, a_bad_remote_access_ends_the_connection, 0, 2 * MISUSE_COUNT);
	tcase_add_test(tests, keys_vary_in_every_bit);
	tcase_add_test(tests, a_responder_holds_its_send_until_the_first_fpdu);
	tcase_add_test(tests, or_until_its_wait_is_over);
	tcase_add_test(tests, a_bad_crc_places_nothing);
	tcase_add_test(tests, a_send_waits_for_its_receive);
	tcase_add_loop_test(tests, but_not_for_ever, false, true + 1);
	tcase_add_test(tests, a_channel_wakes_once_per_request);
	tcase_add_test(tests, an_overflow_is_reported);
	tcase_add_test(tests, objects_go_in_order_even_under_traffic);
	tcase_add_test(tests, a_connection_outlives_the_daemon);
	tcase_add_test(tests, a_forked_child_connects_by_itself);
	tcase_add_test(tests, a_close_first_finishes_what_was_posted);
	tcase_add_test(tests, a_destroyed_qp_leaves_the_close_to_the_daemon);
	tcase_add_test(tests, a_disconnect_cancels_a_connect);
	tcase_add_loop_test(tests, a_reused_descriptor_is_no_channel, 0, 4);
	tcase_add_test(tests, a_child_that_shares_our_memory_closes_only_its_descriptor);
	tcase_add_test(tests, memory_must_allow_the_access_asked_for);
	tcase_add_test(tests, notify_reaches_the_daemon);
	tcase_add_test(tests, a_qp_can_be_used_again_after_timewait_exit);
}
