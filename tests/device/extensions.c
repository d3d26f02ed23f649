/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomic Writes, parent and thread domains, and the timestamps of completions. */
#include <errno.h>

#include "common/clock.h"
#include "device/pairs.h"

static const uint64_t word = 0x0102030405060708;

START_TEST(an_atomic_write_takes_its_word_at_once_or_from_a_buffer)
{
	start_pairs(DEFAULTS);
	join_plainly(_i, &client, &server);

	struct ibv_qp_ex *const qp = ibv_qp_to_qp_ex(client.qp);
	const uint64_t *const words = (uint64_t *)server.memory;
	uint64_t source = word;
	ibv_wr_start(qp);
	ibv_wr_atomic_write(qp, server.mr->rkey, (uintptr_t)&words[1], &source);
	source = 0;
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
	ck_assert_int_eq(expect_completion(&client, IBV_WC_SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
	*(uint64_t *)client.memory = ~word;
	perform(&client, IBV_WR_ATOMIC_WRITE, sizeof(word), server.mr);
	pass_message(&client, &server, 0);
	ck_assert(words[0] == ~word && words[1] == word && words[2] == 0);
}

START_TEST(a_qp_may_ask_to_build_atomic_writes_binds_and_invalidations)
{
	start_pairs(DEFAULTS);

	struct ibv_cq *const cq = make_cq(DEPTH);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = IBV_QPT_RC,
		.pd = domain,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_BIND_MW |
		                  IBV_QP_EX_WITH_LOCAL_INV,
	};
	ck_assert(ibv_create_qp_ex(domain->context, &attr));
}

static struct ibv_pd *make_parent_domain(struct ibv_pd *pd, struct ibv_td *td)
{
	struct ibv_pd *const parent = ibv_alloc_parent_domain(
		pd->context, &(struct ibv_parent_domain_init_attr){ .pd = pd, .td = td });

	require(parent);
	return parent;
}

START_TEST(a_parent_domain_shares_the_keys_of_its_protection_domain)
{
	start_pairs(DEFAULTS);

	struct ibv_mr *const plain = make_region(sizeof(word));
	domain = make_parent_domain(domain, NULL);

	struct ibv_mr *const of_parent = make_region(sizeof(word));
	domain = make_parent_domain(domain, NULL);
	join(_i, &client, &(struct plan){ .mr = plain }, &server,
	     &(struct plan){ .mr = of_parent, .srq = make_srq() });
	*(uint64_t *)client.memory = word;
	pass_message(&client, &server, sizeof(word));
	ck_assert_uint_eq(*(uint64_t *)server.memory, word);
	perform(&client, IBV_WR_RDMA_READ, sizeof(word), of_parent);
	domain = make_parent_domain(ibv_alloc_pd(domain->context), NULL);
	post_send(&client, IBV_WR_RDMA_READ, sizeof(word), make_region(sizeof(word)));
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
}

START_TEST(domains_go_only_after_what_is_made_of_them)
{
	struct ibv_pd *const pd = open_domain();
	struct ibv_td *const td = ibv_alloc_td(pd->context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_pd *const parent = make_parent_domain(pd, td);
	struct ibv_cq_init_attr_ex attr = { .cqe = 1,
		                            .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
		                            .parent_domain = pd };

	ck_assert(!ibv_create_cq_ex(pd->context, &attr) && errno == EINVAL);
	attr.parent_domain = parent;

	struct ibv_cq_ex *const cq = ibv_create_cq_ex(pd->context, &attr);
	ck_assert_int_eq(ibv_dealloc_pd(parent), EBUSY);
	ck_assert_int_eq(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
	ck_assert(ibv_dealloc_td(td) == EBUSY && ibv_dealloc_pd(pd) == EBUSY);
	ck_assert_int_eq(ibv_dealloc_pd(parent), 0);
	ck_assert(ibv_dealloc_td(td) == 0 && ibv_dealloc_pd(pd) == 0);
}

START_TEST(a_domain_with_bad_attributes_is_refused)
{
	struct ibv_pd *const pd = open_domain();
	struct ibv_parent_domain_init_attr attr = { 0 };

	ck_assert(!ibv_alloc_parent_domain(pd->context, &attr) && errno == EINVAL);
	attr = (struct ibv_parent_domain_init_attr){ .pd = pd, .comp_mask = UINT32_MAX };
	ck_assert(!ibv_alloc_parent_domain(pd->context, &attr) && errno == EINVAL);
	ck_assert(!ibv_alloc_td(pd->context, &(struct ibv_td_init_attr){ 1 }) && errno == EINVAL);
}

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	require(ibv_query_rt_values_ex(domain->context, &values) == 0);
	return (uint64_t)values.raw_clock.tv_nsec;
}

static uint64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

START_TEST(a_timestamp_tells_when_a_completion_was_made_and_not_when_it_was_polled)
{
	start_pairs(DEFAULTS);

	struct ibv_cq_init_attr_ex attr = { .cqe = DEPTH,
		                            .channel = ibv_create_comp_channel(domain->context),
		                            .wc_flags =
		                                    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
		                                    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK };
	struct ibv_cq_ex *const cq = ibv_create_cq_ex(domain->context, &attr);
	join(_i, &client, &(struct plan){ .cq = ibv_cq_ex_to_cq(cq) }, &server,
	     &(struct plan){ 0 });

	const uint64_t before = clock_now_ns();
	const uint64_t wall_before = wall_clock();
	ibv_req_notify_cq(client.cq, false);
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	ck_assert(becomes_readable(attr.channel->fd, PATIENCE_MS));

	const uint64_t after = device_clock();
	const uint64_t wall_after = wall_clock();
	ck_assert_uint_le(after, clock_now_ns());
	ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), 0);

	const uint64_t stamp = ibv_wc_read_completion_ts(cq);
	const uint64_t wall_stamp = ibv_wc_read_completion_wallclock_ns(cq);
	ibv_end_poll(cq);
	ck_assert(before <= stamp && stamp <= after);
	ck_assert(wall_before <= wall_stamp && wall_stamp <= wall_after);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, an_atomic_write_takes_its_word_at_once_or_from_a_buffer, 0,
	                    JOININGS);
	tcase_add_test(tests, a_qp_may_ask_to_build_atomic_writes_binds_and_invalidations);
	tcase_add_loop_test(tests, a_parent_domain_shares_the_keys_of_its_protection_domain, 0,
	                    JOININGS);
	tcase_add_test(tests, domains_go_only_after_what_is_made_of_them);
	tcase_add_test(tests, a_domain_with_bad_attributes_is_refused);
	tcase_add_loop_test(tests,
	                    a_timestamp_tells_when_a_completion_was_made_and_not_when_it_was_polled,
	                    0, JOININGS);
}
