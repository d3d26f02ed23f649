/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections made by the stock librdmacm: their data, their errors and their ends. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "support/device.h"

#define HELLO "00174143 00000000 00000000 00000001 00000000 68656c6c 6f000000"
#define HELLO_CRC "b990b10c"
#define TERMINATE "4147 00000000 00000002 00000001 00000000"

static const char *const profiles[] = {
	"mpa.rtr=read",   "mpa.rtr=write", "mpa.rtr=send",    "mpa.rtr=none",
	"mpa.revision=1", "mpa.crc=no",    "mpa.markers=yes",
};

static uint64_t *last_word(const struct end *end)
{
	return (uint64_t *)(end->memory + LEN) - 1;
}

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

	/* The target makes no call at all, and watches the last word. */
	fill(server.memory, 3);
	post_send(&server, IBV_WR_RDMA_WRITE, LEN, client.mr);
	while (__atomic_load_n(last_word(&client), __ATOMIC_ACQUIRE) != *last_word(&server))
		sched_yield();
	ck_assert(memcmp(server.memory, client.memory, LEN) == 0);
}

START_TEST(a_read_of_changing_memory_keeps_its_crc)
{
	struct ibv_wc wc;

	skip_under_tsan("it races on purpose");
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

START_TEST(options_still_take_effect_after_the_bind)
{
	struct rdma_cm_id *ids[2];
	int on = 1;

	daemon_start(DEFAULTS);
	address = loopback(AF_INET);
	for (size_t i = 0; i < 2; i++)
		rdma_create_id(NULL, &ids[i], NULL, RDMA_PS_TCP);
	rdma_set_option(ids[1], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on));
	ck_assert_int_eq(rdma_bind_addr(ids[0], &address.sa), 0);
	address.in = ids[0]->route.addr.src_sin;
	ck_assert(rdma_bind_addr(ids[1], &address.sa) == -1 && errno == EADDRINUSE);
	ck_assert_int_eq(
		rdma_set_option(ids[0], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)),
		0);
	ck_assert_int_eq(rdma_bind_addr(ids[1], &address.sa), 0);
}

START_TEST(a_close_is_no_news_before_its_last_message_is_polled)
{
	connect_pair(DEFAULTS);
	post_receive(&server, 1);
	post_send(&client, IBV_WR_SEND, 1, NULL);

	const uint64_t start_ns = clock_now_ns();
	rdma_disconnect(client.id);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_uint_ge(clock_now_ns() - start_ns, 100 * NS_PER_MS);
}

START_TEST(a_domain_keeps_its_regions)
{
	struct ibv_pd *const pd = open_domain();
	struct ibv_mr *const mr = ibv_reg_mr(pd, &address, 1, 0);

	ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);
	ck_assert(ibv_dereg_mr(mr) == 0 && ibv_dealloc_pd(pd) == 0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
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
	tcase_add_test(tests, a_close_first_finishes_what_was_posted);
	tcase_add_test(tests, a_destroyed_qp_leaves_the_close_to_the_daemon);
	tcase_add_test(tests, a_disconnect_cancels_a_connect);
	tcase_add_test(tests, memory_must_allow_the_access_asked_for);
	tcase_add_test(tests, options_still_take_effect_after_the_bind);
	tcase_add_test(tests, a_close_is_no_news_before_its_last_message_is_polled);
	tcase_add_test(tests, a_domain_keeps_its_regions);
	tcase_add_test(tests, notify_reaches_the_daemon);
	tcase_add_test(tests, a_qp_can_be_used_again_after_timewait_exit);
}
