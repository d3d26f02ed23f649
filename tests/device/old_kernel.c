/* SPDX-License-Identifier: BSD-2-Clause */
/* The device and the daemon where a system call is missing. A seccomp filter takes it away. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/addr.h"
#include "support/device.h"
#include "support/seccomp.h"

enum {
	POPULATE_READ = 22,
	POPULATE_WRITE = 23,
};

static void take_away_populate(int error)
{
	take_away(SYS_madvise, POPULATE_READ, error);
	take_away(SYS_madvise, POPULATE_WRITE, error);
}

/* An old kernel, a sandbox, and qemu-user, which ignores the advice. */
static const int populate_errors[] = { EINVAL, EPERM, 0 };

static bool can_register(struct ibv_pd *pd, void *addr, size_t len, int access)
{
	struct ibv_mr *const mr = ibv_reg_mr(pd, addr, len, access);

	require(mr ? ibv_dereg_mr(mr) == 0 : errno == EFAULT);
	return mr;
}

START_TEST(memory_is_checked_without_madv_populate)
{
	const size_t page = (size_t)getpagesize();
	uint8_t *const pages =
		mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	take_away_populate(populate_errors[_i]);

	struct ibv_pd *const pd = open_domain();
	pages[page] = 0x5a;
	require(mprotect(pages + 2 * page, page, PROT_READ) == 0);
	require(mprotect(pages + 3 * page, page, PROT_NONE) == 0);
	ck_assert(can_register(pd, pages + 1, 2 * page - 1, IBV_ACCESS_LOCAL_WRITE));
	ck_assert(!can_register(pd, pages + 1, 2 * page, IBV_ACCESS_LOCAL_WRITE));
	ck_assert(can_register(pd, pages + 1, 3 * page - 1, 0));
	ck_assert(!can_register(pd, pages + 1, 3 * page, 0));
	ck_assert(!can_register(pd, NULL, 1, 0));
	ck_assert_uint_eq(pages[page], 0x5a);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

static const int preadv2_errors[] = { ENOSYS, EOPNOTSUPP };

START_TEST(a_drained_channel_is_quiet_without_preadv2)
{
	struct ibv_cq *cq;
	void *context;

	take_away(SYS_preadv2, ALWAYS, preadv2_errors[_i]);
	connect_pair(DEFAULTS);
	ck_assert(!is_readable(client.events->fd) && !is_readable(server.events->fd));
	ibv_req_notify_cq(client.cq, false);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(ibv_get_cq_event(client.channel, &cq, &context), 0);
	ck_assert(!is_readable(client.channel->fd));
}

/* Each thread raises an event and takes one, which may be another's. */
static void *resolve_many(void *channel)
{
	for (int i = 0; i < 3000; i++) {
		struct rdma_cm_event *event;
		struct rdma_cm_id *id;

		require(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
		require(rdma_resolve_addr(id, NULL, &address.sa, 1000) == 0);
		require(rdma_get_cm_event(channel, &event) == 0);
		require(event->event == RDMA_CM_EVENT_ADDR_RESOLVED);
		rdma_ack_cm_event(event);
	}
	return NULL;
}

START_TEST(threads_share_a_channel_without_preadv2)
{
	pthread_t threads[3];

	take_away(SYS_preadv2, ALWAYS, ENOSYS);
	address = loopback(AF_INET);

	struct rdma_event_channel *const channel = rdma_create_event_channel();
	for (size_t i = 0; i < ARRAY_LEN(threads); i++)
		require(pthread_create(&threads[i], NULL, resolve_many, channel) == 0);
	for (size_t i = 0; i < ARRAY_LEN(threads); i++)
		pthread_join(threads[i], NULL);
}

static const struct {
	int call;
	int third_argument;
	int error;
} gaps[] = {
	{ SYS_getsockopt, SO_PEERNAME, ENOPROTOOPT },
	{ SYS_getsockopt, SO_COOKIE, ENOPROTOOPT },
	{ SYS_getsockopt, SO_NETNS_COOKIE, ENOPROTOOPT },
	{ SYS_setsockopt, IP_BIND_ADDRESS_NO_PORT, ENOPROTOOPT },
	{ SYS_madvise, POPULATE_WRITE, EINVAL },
	{ SYS_close_range, ALWAYS, ENOSYS },
};

START_TEST(a_connection_lives_its_whole_life)
{
	take_away(gaps[_i].call, gaps[_i].third_argument, gaps[_i].error);
	connect_pair(DEFAULTS);
	ck_assert(addr_equal((union iwcm_addr *)rdma_get_peer_addr(client.id), &address));
	ck_assert_uint_eq(rdma_get_src_port(client.id), rdma_get_dst_port(server.id));
	daemon_kill();
	daemon_start(DEFAULTS);
	await_id_count(3);
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_int_eq(rdma_disconnect(client.id), 0);
	expect(&server, RDMA_CM_EVENT_DISCONNECTED);
	expect(&client, RDMA_CM_EVENT_DISCONNECTED);
}

/* libiwcm goes by this to close a socket for its owner while there is no daemon. */
START_TEST(sockets_are_told_apart_without_so_cookie)
{
	const int one = socket(AF_INET, SOCK_STREAM, 0);
	const int other = socket(AF_INET, SOCK_STREAM, 0);
	int pipe_ends[2];

	take_away(SYS_getsockopt, SO_COOKIE, ENOPROTOOPT);
	require(pipe(pipe_ends) == 0);
	ck_assert_uint_eq(socket_cookie(one), socket_cookie(dup(one)));
	ck_assert_uint_ne(socket_cookie(one), socket_cookie(other));
	ck_assert_uint_eq(socket_cookie(pipe_ends[0]), 0);
}

/* A program falls back on close() then, and must find its channel as it was. */
START_TEST(a_close_range_that_is_missing_closes_nothing)
{
	struct rdma_event_channel *const channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	take_away(SYS_close_range, ALWAYS, ENOSYS);
	require(close_range((unsigned int)channel->fd, ~0U, 0) == -1 && errno == ENOSYS);
	ck_assert_int_eq(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), 0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, memory_is_checked_without_madv_populate, populate_errors);
	add_table_test(tests, a_drained_channel_is_quiet_without_preadv2, preadv2_errors);
	tcase_add_test(tests, threads_share_a_channel_without_preadv2);
	add_table_test(tests, a_connection_lives_its_whole_life, gaps);
	tcase_add_test(tests, sockets_are_told_apart_without_so_cookie);
	tcase_add_test(tests, a_close_range_that_is_missing_closes_nothing);
}
