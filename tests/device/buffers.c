/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_alloc_buf() and its kin, which the installed rdma-core may be too old to declare.
 * stock/newest.sh calls them through the real headers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "support/device.h"
#include "verbs/buffer.h"

#define FIND(ours, name) ((__typeof__(ours) *)find(name))

static void *find(const char *name)
{
	void *const function = dlsym(RTLD_DEFAULT, name);

	ck_assert_msg(function, "%s is missing", name);
	return function;
}

START_TEST(a_buffer_is_registered_and_read_into)
{
	struct buffer *buffer;

	connect_pair(DEFAULTS);
	fill(server.memory, 1);

	uint8_t *const start = FIND(buffer_alloc, "ibv_alloc_buf")(client.mr->pd, 5000, &buffer);
	ck_assert_ptr_nonnull(start);
	ck_assert_uint_eq((uintptr_t)start % (size_t)getpagesize(), 0);

	struct end part = client;
	part.memory = start + 1000;
	part.mr = FIND(buffer_register, "ibv_reg_buf_mr")(client.mr->pd, buffer, part.memory, 4000,
	                                                  ALL_ACCESS);
	ck_assert_ptr_nonnull(part.mr);
	post_send(&part, IBV_WR_RDMA_READ, 4000, server.mr);
	expect_completion(&part, IBV_WC_SUCCESS);
	ck_assert_mem_eq(part.memory, server.memory, 4000);
	require(FIND(buffer_export, "ibv_export_buf_dmabuf_fd")(buffer) == -1 && errno == ENODATA);
	ck_assert_int_eq(ibv_dereg_mr(part.mr), 0);
	FIND(buffer_free, "ibv_free_buf")(buffer);
	require(!ibv_reg_mr(client.mr->pd, start, 1, 0) && errno == EFAULT);
}

START_TEST(a_region_takes_the_iova_that_it_is_given)
{
	connect_pair(DEFAULTS);
	fill(server.memory, 2);

	const struct mr_attributes attributes = { .length = 64,
		                                  .access = ALL_ACCESS,
		                                  .mask = MR_ADDR | MR_IOVA,
		                                  .iova = 0x1000,
		                                  .addr = server.memory };
	const struct ibv_mr *const mr =
		FIND(mr_register, "ibv_reg_mr_ex")(server.mr->pd, &attributes);
	ck_assert_ptr_nonnull(mr);
	post_send(&client, IBV_WR_RDMA_READ, 64,
	          &(struct ibv_mr){ .addr = pointer_from(0x1000), .rkey = mr->rkey });
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_mem_eq(client.memory, server.memory, 64);
}

static const struct {
	uint64_t mask;
	ptrdiff_t offset;
	size_t length;
	bool in_another_domain;
	int error;
} refusals[] = {
	{ MR_ADDR | MR_BUFFER, -1, 1, false, EINVAL },
	{ MR_ADDR | MR_BUFFER, 1, 100, false, EINVAL },
	{ MR_ADDR | MR_BUFFER, 1, SIZE_MAX, false, EINVAL },
	{ MR_ADDR | MR_BUFFER, 0, 100, true, EINVAL },
	{ MR_BUFFER, 0, 100, false, EINVAL },
	{ 0, 0, 100, false, EINVAL },
	{ MR_ADDR | MR_FD, 0, 100, false, EINVAL },
	{ MR_FD | MR_FD_OFFSET | MR_IOVA, 0, 100, false, EOPNOTSUPP },
	{ MR_ADDR | MR_DMA_HANDLE, 0, 100, false, EOPNOTSUPP },
	{ MR_ADDR | 1 << 20, 0, 100, false, EOPNOTSUPP },
};

START_TEST(a_wrong_registration_is_refused)
{
	struct ibv_pd *const pd = open_domain();
	struct mr_attributes attributes = { .length = refusals[_i].length,
		                            .mask = refusals[_i].mask };
	uint8_t *const start = FIND(buffer_alloc, "ibv_alloc_buf")(pd, 100, &attributes.buffer);
	struct ibv_pd *const target = refusals[_i].in_another_domain ? open_domain() : pd;

	ck_assert_ptr_nonnull(start);
	attributes.addr = start + refusals[_i].offset;
	require(!FIND(mr_register, "ibv_reg_mr_ex")(target, &attributes));
	ck_assert_int_eq(errno, refusals[_i].error);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_test(tests, a_buffer_is_registered_and_read_into);
	tcase_add_test(tests, a_region_takes_the_iova_that_it_is_given);
	add_table_test(tests, a_wrong_registration_is_refused, refusals);
}
