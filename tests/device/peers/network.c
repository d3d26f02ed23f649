/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loss, partitions and vanished peers between two hosts. Each case shortens one time-out and leaves
 * the others far beyond the test's patience, so an event that comes at all has come by that one.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/peers/cable.h"
#include "support/peer.h"

static uint64_t cut_ns;
static unsigned int losses_at_cut;

static void start_hosts(const char *setting)
{
	cable_lay();
	write_file("iwcmd.conf",
	           "[timeouts]\nrequest=10min\nreply=10min\nclose=10min\nkeepalive=10min");
	daemon_start(ARGS(setting));
	address = enter_host(FAR);
	listen_at_address();
	enter_host(NEAR);
}

static void connect_hosts(void)
{
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

/* While an acknowledgement is still owed, it would do the work of a probe. */
static void connect_and_go_idle(void)
{
	connect_hosts();
	poll(NULL, 0, 300);
}

static void cut(void)
{
	losses_at_cut = cable_losses();
	cable_lose(100);
	cut_ns = clock_now_ns();
}

/* ms is the time that was set, which may have begun up to early_ms before the cut. */
static int expect_about(uint64_t ms, uint64_t early_ms, const struct end *end,
                        enum rdma_cm_event_type type)
{
	const int status = expect(end, type).status;
	const uint64_t taken_ms = (clock_now_ns() - cut_ns) / NS_PER_MS;

	fprintf(stderr, "# %s after %lu ms\n", rdma_event_str(type), (unsigned long)taken_ms);
	ck_assert_uint_ge(taken_ms + early_ms, ms * 9 / 10); /* timers may go by a coarser clock */
	ck_assert_uint_le(taken_ms, ms + (getenv("TEST_IDLE_MACHINE") ? 600 : 5000));
	return status;
}

static void transfer(enum ibv_wr_opcode opcode, uint32_t len)
{
	fill(opcode == IBV_WR_RDMA_READ ? server.memory : client.memory, opcode);
	post_receive(&server, len);
	post_send(&client, opcode, len, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	if (opcode != IBV_WR_SEND) {
		post_send(&client, IBV_WR_SEND, 0, NULL);
		expect_completion(&client, IBV_WC_SUCCESS);
	}
	expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert(memcmp(client.memory, server.memory, len) == 0);
}

START_TEST(loss_changes_no_byte_and_no_event)
{
	start_hosts("log.level=info");
	cable_lose(3);
	connect_hosts();
	transfer(IBV_WR_SEND, 256 * 1024);
	transfer(IBV_WR_RDMA_WRITE, 256 * 1024);
	transfer(IBV_WR_RDMA_READ, 256 * 1024);
	ck_assert_uint_ge(cable_losses(), 10);
	rdma_disconnect(client.id);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	await_reason(&client, IWCM_REASON_LOCAL_CLOSE);
	await_reason(&server, IWCM_REASON_PEER_CLOSED);
}

static void heal_after_a_loss(void)
{
	while (cable_losses() == losses_at_cut)
		poll(NULL, 0, 1);
	cable_lose(0);
}

START_TEST(nor_does_a_partition_that_heals_in_time)
{
	start_hosts("log.level=info");
	dial(NULL);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	cut();
	rdma_accept(server.id, NULL);
	heal_after_a_loss();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
	cut();
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	heal_after_a_loss();
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_host_that_is_cut_off_is_unreachable)
{
	start_hosts("timeouts.reply=200ms");
	cut();
	dial(NULL);
	ck_assert_int_eq(expect_about(200, 0, &client, RDMA_CM_EVENT_UNREACHABLE), -ETIMEDOUT);
	await_reason(&client, IWCM_REASON_TCP_TIMEOUT);
}

/* The Request has to get through first, whatever the load. */
START_TEST(a_partition_in_the_handshake_fails_the_accept)
{
	start_hosts("log.level=info");
	dial(NULL);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	post_receive(&server, 1);
	write_file("iwcmd.conf", "[timeouts]\nrequest=200ms\n");
	daemon_reload("reloaded");
	cut();
	rdma_accept(server.id, NULL);
	ck_assert_int_eq(expect_about(200, 0, &server, RDMA_CM_EVENT_CONNECT_ERROR), -ETIMEDOUT);
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);
	await_reason(&server, IWCM_REASON_RTR_TIMEOUT);
}

START_TEST(a_close_across_a_partition_ends_with_its_time_out)
{
	start_hosts("timeouts.close=200ms");
	connect_hosts();
	post_receive(&client, 1);
	cut();
	rdma_disconnect(client.id);
	expect_about(200, 0, &client, RDMA_CM_EVENT_DISCONNECTED);
	expect_completion(&client, IBV_WC_WR_FLUSH_ERR);
	expect(&client, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	await_reason(&client, IWCM_REASON_CLOSE_TIMEOUT);
}

/* The client has a Read out, and the server is idle. */
START_TEST(a_peer_that_vanishes_is_missed_by_a_busy_end_and_an_idle_one)
{
	start_hosts("timeouts.keepalive=2s");
	connect_and_go_idle();
	post_receive(&server, 1);
	cut();
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_about(2000, 2000, &server, RDMA_CM_EVENT_DISCONNECTED);
	expect_about(2000, 1000, &client, RDMA_CM_EVENT_DISCONNECTED);
	for (size_t i = 0; i < 2; i++) {
		const struct end *const end = i ? &client : &server;

		expect_completion(end, IBV_WC_WR_FLUSH_ERR);
		expect(end, RDMA_CM_EVENT_TIMEWAIT_EXIT);
		ck_assert_int_eq(await_reason(end, IWCM_REASON_TCP_TIMEOUT).status, -ETIMEDOUT);
	}
}

START_TEST(so_is_a_peer_that_keeps_its_window_shut)
{
	const int fd = connect_raw(ARGS("timeouts.keepalive=2s", "data.first_send_wait=0"));

	post_send(&server, IBV_WR_SEND, LEN, NULL);
	cut_ns = clock_now_ns();
	expect_about(2000, 1000, &server, RDMA_CM_EVENT_DISCONNECTED);
	await_reason(&server, IWCM_REASON_TCP_TIMEOUT);
	close(fd);
}

/* As after a reboot: the first probe is answered with a reset. */
START_TEST(a_peer_that_has_forgotten_us_is_found_by_a_probe)
{
	start_hosts("timeouts.keepalive=6s");
	connect_and_go_idle();

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_id_info ids[3];
	ck_assert_int_eq(iwcm_list_ids(channel, 0, ids, 3), 3);
	ck_assert_uint_eq(ids[2].qp_num, server.qp->qp_num);
	cut();
	iwcm_end_id(channel, ids[2].number, IWCM_CLOSE_RESET);
	heal_after_a_loss();
	expect_about(6000, 6000, &client, RDMA_CM_EVENT_DISCONNECTED);
	await_reason(&client, IWCM_REASON_RESET);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, loss_changes_no_byte_and_no_event);
	tcase_add_test(tests, nor_does_a_partition_that_heals_in_time);
	tcase_add_test(tests, a_host_that_is_cut_off_is_unreachable);
	tcase_add_test(tests, a_partition_in_the_handshake_fails_the_accept);
	tcase_add_test(tests, a_close_across_a_partition_ends_with_its_time_out);
	tcase_add_test(tests, a_peer_that_vanishes_is_missed_by_a_busy_end_and_an_idle_one);
	tcase_add_test(tests, so_is_a_peer_that_keeps_its_window_shut);
	tcase_add_test(tests, a_peer_that_has_forgotten_us_is_found_by_a_probe);
}
