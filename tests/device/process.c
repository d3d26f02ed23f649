/* SPDX-License-Identifier: BSD-2-Clause */
/* The device among the rest of a process: its children, descriptors, threads and libraries. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/device.h"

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

	skip_under_tsan("it takes the child's close for ours");
	start_server(DEFAULTS);
	ck_assert_int_gt(
		clone(close_channel, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL),
		0);
	dial(NULL);
	accept_next();
}

static void read_across(void)
{
	fill(server.memory, 1);
	post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert(memcmp(client.memory, server.memory, LEN) == 0);
}

START_TEST(a_program_that_is_run_inherits_nothing)
{
	struct process before;
	struct process after;

	daemon_start(DEFAULTS);
	process_run(&before, ARGS("ls", "/proc/self/fd"));
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	aim_at_each_other(&client, &server);
	read_across();
	process_run(&after, ARGS("ls", "/proc/self/fd"));
	ck_assert_str_eq(after.line, before.line);
	read_across();
}

/* Check's own descriptors come before the first of these. */
START_TEST(closing_and_reusing_every_descriptor_harms_neither_side)
{
	struct stat status;

	skip_under_tsan("it sees the calls before we refuse them");
	daemon_start(DEFAULTS);

	const int file = fileno(tmpfile());
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	aim_at_each_other(&client, &server);
	read_across();
	if (_i == 0)
		ck_assert_int_eq(close_range((unsigned int)file + 1, ~0U, 0), 0);
	if (_i == 1)
		closefrom(file + 1);
	for (int fd = file + 1; fd < 1100; fd++) {
		if (_i == 2)
			close(fd);
		ck_assert(dup2(file, fd) == fd || errno == EBUSY || errno == EBADF);
	}
	closefrom(100);
	ck_assert_int_eq(fcntl(1099, F_GETFD), -1);
	ibv_req_notify_cq(client.cq, false);
	read_across();
	ck_assert(fstat(file, &status) == 0 && status.st_size == 0);
}

static _Noreturn void tear_down(void)
{
	for (int i = 0; i < 2; i++) {
		const struct end *const end = i ? &client : &server;

		if (ibv_destroy_qp(end->qp) != 0 || ibv_dereg_mr(end->mr) != 0 ||
		    ibv_destroy_cq(end->cq) != 0)
			_exit(1);
	}
	_exit(0);
}

START_TEST(a_child_can_tear_down_what_it_inherited_under_traffic)
{
	int status;

	connect_pair_by_hand(DEFAULTS);
	ibv_req_notify_cq(client.cq, false);
	read_across();
	for (int round = 0; round < 40; round++) {
		post_send(&client, IBV_WR_RDMA_READ, LEN, server.mr);
		if (check_fork() == 0)
			tear_down();
		ck_assert(wait(&status) > 0 && status == 0);
		expect_completion(&client, IBV_WC_SUCCESS);
	}
	ck_assert_int_eq(poll(&(struct pollfd){ client.channel->fd, POLLIN, 0 }, 1, 0), 1);
}

static void *close_all_of_its_own(void *first)
{
	close_range(*(unsigned int *)first, ~0U, CLOSE_RANGE_UNSHARE);
	return NULL;
}

START_TEST(a_thread_that_unshares_closes_only_its_own_descriptors)
{
	int fd = open("/dev/null", O_RDONLY);
	pthread_t thread;

	open_domain();
	pthread_create(&thread, NULL, close_all_of_its_own, &fd);
	pthread_join(thread, NULL);
	ck_assert_int_eq(fcntl(fd, F_GETFD), 0);
}

static size_t thread_count(void)
{
	struct dirent **entries;

	return (size_t)scandir("/proc/self/task", &entries, NULL, NULL) - 2;
}

START_TEST(only_the_port_has_a_thread_before_the_first_qp_and_none_takes_a_signal)
{
	sigset_t one;

	skip_under_tsan("it has a thread of its own");
	daemon_start(DEFAULTS);

	struct ibv_pd *const pd = open_domain();
	rdma_create_event_channel();
	ck_assert_uint_eq(thread_count(), 2);
	equip_by_hand(&client, pd, NULL);
	ck_assert_uint_eq(thread_count(), 3);
	sigemptyset(&one);
	sigaddset(&one, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &one, NULL);
	kill(getpid(), SIGUSR1);
	ck_assert_int_eq(sigwaitinfo(&one, NULL), SIGUSR1);
}

static const char *const library_names[] = { "libibverbs.so.1", "libibverbs.so" };

START_TEST(a_handle_on_libibverbs_leads_to_us)
{
	void *const handle = dlopen(library_names[_i], RTLD_NOW);
	__typeof__(ibv_get_device_list) *const versioned =
		dlvsym(handle, "ibv_get_device_list", "IBVERBS_1.1");
	__typeof__(ibv_wc_status_str) *const stock =
		dlvsym(handle, "ibv_wc_status_str", "IBVERBS_1.1");

	ck_assert_ptr_eq(dlsym(handle, "ibv_get_device_list"), versioned);
	ck_assert_ptr_eq(dlvsym(RTLD_DEFAULT, "ibv_get_device_list", "IBVERBS_1.1"), versioned);
	ck_assert_str_eq(versioned(NULL)[0]->name, "iwcm0");
	ck_assert_str_eq(stock(IBV_WC_SUCCESS), "success");
	ck_assert(!dlsym(handle, "ibv_no_such_call") && dlerror());
	ck_assert_int_eq(dlclose(handle), 0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, a_forked_child_connects_by_itself);
	tcase_add_loop_test(tests, a_reused_descriptor_is_no_channel, 0, 4);
	tcase_add_test(tests, a_child_that_shares_our_memory_closes_only_its_descriptor);
	tcase_add_test(tests, a_program_that_is_run_inherits_nothing);
	tcase_add_loop_test(tests, closing_and_reusing_every_descriptor_harms_neither_side, 0, 4);
	tcase_add_test(tests,
	               only_the_port_has_a_thread_before_the_first_qp_and_none_takes_a_signal);
	tcase_add_test(tests, a_child_can_tear_down_what_it_inherited_under_traffic);
	tcase_add_test(tests, a_thread_that_unshares_closes_only_its_own_descriptors);
	add_table_test(tests, a_handle_on_libibverbs_leads_to_us, library_names);
}
