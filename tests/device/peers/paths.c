/* SPDX-License-Identifier: BSD-2-Clause */
/* Two hosts with two links between them: the loss of one link, with MPTCP and without. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "support/network.h"
#include "support/output.h"
#include "support/peer.h"

static int near;
static int far;

static void on_host(int host, const char *commands)
{
	ck_assert_int_eq(setns(host, CLONE_NEWNET), 0);
	network_configure(commands);
}

#define AWAIT_LINKS                                                                                \
	"for i in one two; do until ip link show dev $i | grep -q 'state UP'; do sleep 0.01; "     \
	"done; done"

static void make_hosts(void)
{
	char commands[256];

	far = network_new();
	near = network_new();
	snprintf(commands, sizeof(commands),
	         "for i in one two; do ip link add name $i type veth peer name $i netns "
	         "/proc/%d/fd/%d; ip link set dev $i up; done; add 10.0.1.1 one; add 10.0.2.1 two",
	         getpid(), far);
	on_host(near, commands);
	on_host(far, "add 10.0.1.2 one; add 10.0.2.2 two; ip link set dev one up;"
	             "ip link set dev two up;" AWAIT_LINKS);
	on_host(near, AWAIT_LINKS);
}

static void connect_hosts(const char *host)
{
	setns(far, CLONE_NEWNET);
	address = address_of(strchr(host, ':') ? "::" : "0.0.0.0", 0);
	listen_at_address();
	address = address_of(host, addr_port(&address));
	setns(near, CLONE_NEWNET);
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

static struct iwcm_id_info info_of(const struct end *end)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_id_info id = { 0 };

	while (iwcm_list_ids(channel, id.number, &id, 1) == 1 && id.qp_num != end->qp->qp_num)
		continue;
	iwcm_close(channel);
	return id.qp_num == end->qp->qp_num ? id : (struct iwcm_id_info){ 0 };
}

static void await_working_paths(const struct end *end, int wanted)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_path paths[IWCM_MAX_PATHS];

	for (int working = 0; working != wanted; poll(NULL, 0, 5)) {
		const ssize_t count = iwcm_list_paths(channel, info_of(end).number, paths);

		require(clock_now_ns() < deadline);
		working = 0;
		for (ssize_t i = 0; i < count; i++)
			working += paths[i].state == IWCM_PATH_WORKING;
	}
	iwcm_close(channel);
}

static void start_with_two_paths(const char *setting)
{
	if (access("/proc/sys/net/mptcp/enabled", F_OK) != 0)
		skip_test("the kernel has no MPTCP");
	make_hosts();
	on_host(far, "ip mptcp limits set subflow 2; ip mptcp endpoint add 10.0.2.2 signal");
	on_host(near, "ip mptcp limits set subflow 2 add_addr_accepted 2");
	write_file("iwcmd.conf", "[tcp]\nmultipath = yes\n");
	daemon_start(ARGS(setting));
	connect_hosts("10.0.1.2");
	await_working_paths(&client, 2);
	await_working_paths(&server, 2);
}

/* No carrier is lost, and no error comes back. */
static void lose_packets_on(char link)
{
	for (int host = 1; host <= 2; host++) {
		char command[128];

		snprintf(command, sizeof(command),
		         "ip neigh replace 10.0.%c.%d lladdr 2:0:0:0:0:9 dev %s", link, host,
		         link == '1' ? "one" : "two");
		on_host(host == 1 ? far : near, command);
	}
}

static void start_transfer(unsigned int seed)
{
	fill(client.memory, seed);
	post_receive(&server, LEN);
	post_send(&client, IBV_WR_SEND, LEN, NULL);
}

static void finish_transfer(void)
{
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert(memcmp(client.memory, server.memory, LEN) == 0);
}

/* The port's events go by the namespace in which the device happened to be opened. */
static void expect_migration_at_each_end(void)
{
	bool has_migrated[] = { false, false };
	struct ibv_async_event event;

	while (!has_migrated[0] || !has_migrated[1]) {
		require(poll(&(struct pollfd){ client.qp->context->async_fd, POLLIN, 0 }, 1,
		             PATIENCE_MS) == 1);
		require(ibv_get_async_event(client.qp->context, &event) == 0);
		if (event.event_type != IBV_EVENT_GID_CHANGE) {
			ck_assert_int_eq(event.event_type, IBV_EVENT_PATH_MIG);
			ck_assert(!has_migrated[event.element.qp == server.qp]);
			has_migrated[event.element.qp == server.qp] = true;
		}
		ibv_ack_async_event(&event);
	}
}

static void close_in_good_order(void)
{
	rdma_disconnect(client.id);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&client, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	ck_assert_int_eq(await_reason(&client, IWCM_REASON_LOCAL_CLOSE).status, 0);
	ck_assert_int_eq(await_reason(&server, IWCM_REASON_PEER_CLOSED).status, 0);
}

enum loss {
	LINK_GOES_DOWN,
	PACKETS_VANISH,
	AFTER_A_RESTART,
	LOSS_COUNT,
};

START_TEST(a_connection_outlives_its_first_path)
{
	struct process show;
	char number[32];

	start_with_two_paths("log.level=info");
	if (_i == AFTER_A_RESTART) {
		daemon_kill();
		daemon_start(DEFAULTS);
		await_working_paths(&client, 2);
		await_working_paths(&server, 2);
	}
	start_transfer(1);
	if (_i == PACKETS_VANISH)
		lose_packets_on('1');
	else
		on_host(near, "ip link set dev one down");
	finish_transfer();
	start_transfer(2);
	finish_transfer();
	expect_migration_at_each_end();

	ck_assert_int_eq(rdma_notify(client.id, IBV_EVENT_PATH_MIG), 0);
	ck_assert(info_of(&client).path_migrations == 1 && info_of(&server).path_migrations == 1);
	snprintf(number, sizeof(number), "%ju", (uintmax_t)info_of(&client).number);
	ck_assert_int_eq(process_run(&show, ARGS("iwcmctl", "show", number)), 0);
	assert_says(show, "path       10.0.1.1:");
	assert_says(show, ", lost, ");
	assert_says(show, ", working, ");
	close_in_good_order();
}

START_TEST(a_peer_that_vanishes_is_no_migration)
{
	start_with_two_paths("timeouts.keepalive=3s");
	/* One command, so that neither path outlasts the other by much. */
	on_host(far, "echo 'address flush dev one\naddress flush dev two' | ip -batch -");
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(await_reason(&client, IWCM_REASON_TCP_TIMEOUT).status, -ETIMEDOUT);
	ck_assert_uint_eq(daemon_stats().path_migrations, 0);
}

START_TEST(a_path_that_was_left_behind_is_not_blamed)
{
	start_with_two_paths("timeouts.keepalive=3s");
	on_host(near, "ip link set dev one down");
	expect_migration_at_each_end();
	on_host(far, "ip address flush dev two");
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	await_reason(&client, IWCM_REASON_TCP_TIMEOUT);
}

/* The daemon and the program race to see it, so it is tried several times. */
START_TEST(a_reset_is_not_taken_for_a_close)
{
	struct process far_end;
	struct process tool;

	if (access("/proc/sys/net/mptcp/enabled", F_OK) != 0)
		skip_test("the kernel has no MPTCP");
	make_hosts();
	daemon_start(ARGS("tcp.multipath=yes"));
	setns(far, CLONE_NEWNET);
	process_start(&far_end, ARGS("iwcmctl", "--json", "listen", "10.0.1.2:7000", "--count=10"));
	expect_line(&far_end, "LISTENING");
	setns(near, CLONE_NEWNET);

	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	for (int i = 0; i < 10; i++) {
		process_start(&tool, ARGS("iwcmctl", "connect", "10.0.1.2:7000", "--hold=1h"));
		do
			ck_assert_ptr_nonnull(process_line(&far_end));
		while (!strstr(far_end.line, "\"event\":\"ESTABLISHED\""));

		json_t *const event = json_loads(far_end.line, 0, NULL);
		ck_assert(json_is_true(json_object_get(event, "multipath")));
		ck_assert_int_eq(iwcm_end_id(channel, number_of(event, "id"), IWCM_CLOSE_RESET), 0);
		json_decref(event);
		ck_assert_int_eq(process_finish(&tool), 1);
		assert_says(tool, "(reset, ");
	}
	iwcm_close(channel);
	process_finish(&far_end);
}

START_TEST(a_peer_without_mptcp_gets_plain_tcp)
{
	if (access("/proc/sys/net/mptcp/enabled", F_OK) != 0)
		skip_test("the kernel has no MPTCP");
	make_hosts();
	on_host(_i ? far : near, "echo 0 >/proc/sys/net/mptcp/enabled");
	daemon_start(ARGS("tcp.multipath=yes"));
	connect_hosts("10.0.1.2");
	ck_assert(!info_of(&client).multipath && !info_of(&server).multipath);
	start_transfer(1);
	finish_transfer();
	close_in_good_order();
}

/* One end is taken down, so the other loses its carrier. */
START_TEST(without_it_each_end_blames_its_own_link)
{
	make_hosts();
	if (_i) {
		on_host(far, "add fd00::2 one");
		on_host(near, "add fd00::1 one");
	}
	daemon_start(ARGS("timeouts.keepalive=2s"));
	connect_hosts(_i ? "fd00::2" : "10.0.1.2");
	ck_assert(!info_of(&client).multipath);
	listen_to_explanations();
	on_host(near, "ip link set dev one down");
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	await_explanation("our own network link went down (link_down");
	ck_assert_int_eq(await_reason(&client, IWCM_REASON_LINK_DOWN).status, -ETIMEDOUT);
	await_reason(&server, IWCM_REASON_LINK_DOWN);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_connection_outlives_its_first_path, 0, LOSS_COUNT);
	tcase_add_test(tests, a_peer_that_vanishes_is_no_migration);
	tcase_add_test(tests, a_path_that_was_left_behind_is_not_blamed);
	tcase_add_test(tests, a_reset_is_not_taken_for_a_close);
	tcase_add_loop_test(tests, a_peer_without_mptcp_gets_plain_tcp, false, true + 1);
	tcase_add_loop_test(tests, without_it_each_end_blames_its_own_link, false, true + 1);
}
