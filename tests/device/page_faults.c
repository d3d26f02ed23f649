/* SPDX-License-Identifier: BSD-2-Clause */
/* A fault in registered memory goes to the program's own handler, on the device's thread too. */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "device/pairs.h"

enum loss {
	UNMAPPED,
	PROTECTED,
	TRUNCATED, /* the file behind it, which gives SIGBUS */
	LOSSES,
};

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_SEND, IBV_WR_RDMA_READ,
	                                      IBV_WR_ATOMIC_FETCH_AND_ADD };

static uint8_t *page;
static size_t page_len;
static int file;
static atomic_int caught;

static void *map_page(void *where, int flags)
{
	return mmap(where, page_len, PROT_READ | PROT_WRITE, MAP_SHARED | flags, file, 0);
}

static void restore_page(int number, siginfo_t *info, void *context)
{
	if ((uintptr_t)info->si_addr - (uintptr_t)page >= page_len ||
	    ftruncate(file, (off_t)page_len) != 0 || map_page(page, MAP_FIXED) != page)
		_exit(1);
	caught = number;
}

static struct ibv_mr *register_page(void)
{
	page_len = (size_t)getpagesize();
	file = memfd_create("page", MFD_CLOEXEC);
	ck_assert_int_eq(ftruncate(file, (off_t)page_len), 0);
	page = map_page(NULL, 0);
	ck_assert_ptr_ne(page, MAP_FAILED);
	return ibv_reg_mr(domain, page, page_len, ALL_ACCESS);
}

static void lose_page(enum loss loss)
{
	const struct sigaction action = { .sa_sigaction = restore_page, .sa_flags = SA_SIGINFO };

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	if (loss == UNMAPPED)
		require(munmap(page, page_len) == 0);
	else if (loss == PROTECTED)
		require(mprotect(page, page_len, PROT_NONE) == 0);
	else
		require(ftruncate(file, 0) == 0);
}

START_TEST(a_handler_that_restores_the_page_lets_the_request_go_on)
{
	const enum loss loss = _i / JOININGS % LOSSES;
	const enum ibv_wr_opcode opcode = opcodes[_i / JOININGS / LOSSES];
	const uint64_t value = 0x0102030405060708;
	const struct ibv_send_wr wr = { .opcode = opcode, .wr.atomic.compare_add = value };

	skip_under_tsan("it takes the new mapping for a race");
	start_pairs(DEFAULTS);
	join(_i % JOININGS, &client, &(struct plan){ 0 }, &server,
	     &(struct plan){ .mr = register_page() });
	memcpy(client.memory, &value, sizeof(value));
	post_receive(&server, sizeof(value));
	ibv_req_notify_cq(server.cq, false); /* we are going to sleep */
	lose_page(loss);
	ck_assert_int_eq(try_post(&client, wr, sizeof(value), server.mr), 0);
	for (const uint64_t deadline = clock_after_ms(PATIENCE_MS); !caught; poll(NULL, 0, 1))
		require(clock_now_ns() < deadline);
	ck_assert_int_eq(caught, loss == TRUNCATED ? SIGBUS : SIGSEGV);
	expect_completion(&client, IBV_WC_SUCCESS);
	perform(&client, IBV_WR_RDMA_READ, sizeof(value), server.mr);
	ck_assert_uint_eq(*(uint64_t *)client.memory, opcode == IBV_WR_RDMA_READ ? 0 : value);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_handler_that_restores_the_page_lets_the_request_go_on, 0,
	                    JOININGS * LOSSES * ARRAY_LEN(opcodes));
}
