/* SPDX-License-Identifier: BSD-2-Clause */
/* A program that polls moves its own data, whatever else it does, and on little stack. */
#include <endian.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/pairs.h"

static void peek_at_completion_channel(void)
{
	struct ibv_cq *cq;
	void *context;

	require(ibv_get_cq_event(server.channel, &cq, &context) == -1 && errno == EAGAIN);
}

static void peek_at_rdma_cm_channel(void)
{
	struct rdma_cm_event *event;

	require(rdma_get_cm_event(server.events, &event) == -1 && errno == EAGAIN);
}

static void peek_at_async_events(void)
{
	struct ibv_async_event event;

	require(ibv_get_async_event(domain->context, &event) == -1 && errno == EAGAIN);
}

static void (*const peeks[])(void) = { peek_at_completion_channel, peek_at_rdma_cm_channel,
	                               peek_at_async_events };

static long sleeps_of_other_threads(void)
{
	struct rusage all;
	struct rusage own;

	require(getrusage(RUSAGE_SELF, &all) == 0 && getrusage(RUSAGE_THREAD, &own) == 0);
	return all.ru_nvcsw - own.ru_nvcsw;
}

/*
 * A thread of the device that receives for us goes to sleep after each message. It rightly does
 * that while a busy machine keeps us from polling, so one good batch is enough.
 */
START_TEST(peeking_at_an_empty_channel_leaves_polling_on)
{
	enum {
		BATCH = 1000
	};
	long sleeps;

	if (!memory_is_measurable())
		skip_test("under a sanitizer, calls are too slow to count as polling");
	start_pairs(DEFAULTS);
	join_plainly(BY_RDMA_CM, &client, &server);
	set_nonblocking(server.events->fd);
	set_nonblocking(domain->context->async_fd);

	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	do {
		const long before = sleeps_of_other_threads();

		for (int i = 0; i < BATCH; i++) {
			peeks[_i]();
			pass_message(&client, &server, 8);
		}
		sleeps = sleeps_of_other_threads() - before;
	} while (sleeps >= BATCH / 10 && clock_now_ns() < deadline);
	ck_assert_int_lt(sleeps, BATCH / 10);
}

/* From now on an epoll call that may sleep fails, in every thread of this process. */
static void fail_epoll_waits(void)
{
#ifdef SYS_epoll_wait
	const uint32_t plain_call = SYS_epoll_wait;
#else
	const uint32_t plain_call = SYS_epoll_pwait;
#endif
	const uint32_t timeout_offset =
		offsetof(struct seccomp_data, args[3]) + (BYTE_ORDER == BIG_ENDIAN ? 4 : 0);
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, plain_call, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_epoll_pwait, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, timeout_offset),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
	            &(struct sock_fprog){ ARRAY_LEN(filter), filter }) != 0)
		skip_test("no seccomp filters");
}

START_TEST(polling_moves_data_after_epoll_has_failed)
{
	start_pairs(DEFAULTS);
	join_plainly(_i, &client, &server);
	fail_epoll_waits();
	for (int round = 0; round < 5; round++) {
		post_send(&client, IBV_WR_RDMA_READ, 8, server.mr);
		poll(NULL, 0, 10); /* for the device's thread to take over, and to fail */
		/* No thread is left to serve the target, so its CQ is polled too. */
		for (const uint64_t deadline = clock_after_ms(PATIENCE_MS);;) {
			struct ibv_wc wc;

			require(ibv_poll_cq(server.cq, 1, &wc) == 0 && clock_now_ns() < deadline);
			if (ibv_poll_cq(client.cq, 1, &wc) == 0)
				continue;
			ck_assert_int_eq(wc.status, IBV_WC_SUCCESS);
			break;
		}
	}
}

enum {
	STACK_LEN = 256 << 10,
	STACK_ALLOWANCE = 3 << 10,
	PAINT = 0xa5,
	MESSAGE_LEN = 100 << 10,
};

static uint8_t stack[STACK_LEN] __attribute__((aligned(4096)));

__attribute__((noinline)) static void do_all_kinds_of_work(void)
{
	for (int round = 0; round < 100; round++) {
		const uint32_t len = round % 10 ? 8 : MESSAGE_LEN;

		pass_message(&client, &server, len);
		pass_message(&server, &client, len);
		perform(&client, IBV_WR_RDMA_WRITE, len, server.mr);
		perform(&client, IBV_WR_RDMA_READ, len, server.mr);
		perform(&client, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, server.mr);
	}
}

static void *measure_stack(void *used)
{
	volatile uint8_t *const top = __builtin_frame_address(0);
	volatile uint8_t *byte = stack;

	while (byte < top - 256) /* short of our own variables */
		*byte++ = PAINT;
	do_all_kinds_of_work();
	for (byte = stack; *byte == PAINT; byte++)
		continue;
	*(size_t *)used = (size_t)(top - byte);
	return NULL;
}

/* The dynamic linker needs much stack at a function's first call, so the best run counts. */
START_TEST(posting_and_polling_need_little_stack)
{
	size_t least = SIZE_MAX;
	pthread_attr_t attr;

	if (!memory_is_measurable())
		skip_test("a sanitizer makes frames larger");
	start_pairs(DEFAULTS);
	join(_i, &client, &(struct plan){ .len = MESSAGE_LEN }, &server,
	     &(struct plan){ .len = MESSAGE_LEN, .srq = make_srq() });
	pthread_attr_init(&attr);
	ck_assert_int_eq(pthread_attr_setstack(&attr, stack, sizeof(stack)), 0);
	for (int run = 0; run < 4 && least >= STACK_ALLOWANCE; run++) {
		pthread_t thread;
		size_t used;

		ck_assert_int_eq(pthread_create(&thread, &attr, measure_stack, &used), 0);
		pthread_join(thread, NULL);
		least = MIN(least, used);
	}
	ck_assert_uint_lt(least, STACK_ALLOWANCE);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, peeking_at_an_empty_channel_leaves_polling_on, peeks);
	tcase_add_loop_test(tests, polling_moves_data_after_epoll_has_failed, 0, JOININGS);
	tcase_add_loop_test(tests, posting_and_polling_need_little_stack, 0, JOININGS);
}
