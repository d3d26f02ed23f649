/* SPDX-License-Identifier: BSD-2-Clause */
/* A program that gives up its view of the file system, or that cannot reach the daemon. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/device.h"

enum {
	NOT_ALLOWED = 77,
};

static bool by_chroot(void)
{
	return chdir(rig_path("")) == 0 && chroot(".") == 0;
}

static bool cover_the_socket(void)
{
	return mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
	       mount("none", rig_path(""), "tmpfs", 0, NULL) == 0;
}

static bool by_unshare(void)
{
	return unshare(CLONE_NEWNS) == 0 && cover_the_socket();
}

static int confined_namespace;

static bool by_setns(void)
{
	return setns(confined_namespace, CLONE_NEWNS) == 0;
}

static bool (*const ways[])(void) = { by_chroot, by_unshare, by_setns };

/* Makes a namespace without the socket, and comes back. The device is not open yet. */
static bool prepare_namespace(void)
{
	if (unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
		return false;

	const int first = open("/proc/self/ns/mnt", O_RDONLY);
	if (!by_unshare())
		return false;
	confined_namespace = open("/proc/self/ns/mnt", O_RDONLY);
	return setns(first, CLONE_NEWNS) == 0;
}

/* The test's own process must stay free to clean up. */
static void run_in_child(void (*body)(bool (*confine)(void)), bool (*confine)(void))
{
	int status;

	skip_under_tsan("a process with threads cannot change its mount namespace");
	daemon_start(DEFAULTS);
	address = loopback(AF_INET);

	const pid_t child = check_fork();
	if (child == 0) {
		if (!prepare_namespace())
			_exit(NOT_ALLOWED);
		body(confine);
		_exit(0);
	}
	require(waitpid(child, &status, 0) == child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_ALLOWED)
		skip_test("no mount namespace can be made");
	if (status != 0)
		exit(EXIT_FAILURE); /* the child has told Check why */
}

static void connect_when_confined(bool (*confine)(void))
{
	ck_assert_ptr_nonnull(rdma_create_event_channel());
	ck_assert(confine());
	ck_assert_int_ne(access(rig_path("socket"), F_OK), 0);
	listen_at_address();
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_confined_program_listens_and_connects)
{
	run_in_child(connect_when_confined, ways[_i]);
}

static void connect_by_hand_when_confined(bool (*confine)(void))
{
	struct ibv_pd *const pd = open_domain();
	union ibv_gid before;
	union ibv_gid after;

	ck_assert_int_eq(ibv_query_gid(pd->context, 1, 0, &before), 0);
	ck_assert(confine());
	ck_assert_int_eq(ibv_query_gid(pd->context, 1, 0, &after), 0);
	ck_assert_mem_eq(&before, &after, sizeof(before));
	/* This fails once there is a thread. */
	ck_assert_int_eq(unshare(CLONE_THREAD), 0);
	equip_by_hand(&client, pd, NULL);
	equip_by_hand(&server, pd, NULL);
	aim_at_each_other(&client, &server);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
}

START_TEST(a_confined_program_keeps_its_gid_and_connects_by_hand)
{
	run_in_child(connect_by_hand_when_confined, ways[_i]);
}

/* Both calls that may be the first to need the daemon. */
static void expect_refusal(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_cq *cq, int error)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };

	require(rdma_bind_addr(id, &address.sa) == -1);
	ck_assert_int_eq(errno, error);
	require(!ibv_create_qp(pd, &attr));
	ck_assert_int_eq(errno, error);
}

START_TEST(a_failure_to_reach_the_daemon_has_its_own_errno)
{
	struct ibv_pd *const pd = open_domain();
	struct ibv_cq *const cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct rlimit limit;
	struct rdma_cm_id *id;

	address = loopback(AF_INET);
	ck_assert_int_eq(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP), 0);
	expect_refusal(id, pd, cq, ENOENT);
	write_file("socket", "");
	expect_refusal(id, pd, cq, ECONNREFUSED);
	unlink(rig_path("socket"));
	daemon_start(DEFAULTS);
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
	expect_refusal(id, pd, cq, EMFILE);
	setrlimit(RLIMIT_NOFILE, &limit);
	ck_assert_int_eq(rdma_bind_addr(id, &address.sa), 0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, a_confined_program_listens_and_connects, ways);
	add_table_test(tests, a_confined_program_keeps_its_gid_and_connects_by_hand, ways);
	tcase_add_test(tests, a_failure_to_reach_the_daemon_has_its_own_errno);
}
