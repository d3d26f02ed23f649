/* SPDX-License-Identifier: BSD-2-Clause */
/* What a work request can do and carry. Most tests run through rdma_cm, and then by hand. */
#include <errno.h>
#include <string.h>

#include "support/device.h"

static void connect_either_way(bool by_hand)
{
	(by_hand ? connect_pair_by_hand : connect_pair)(DEFAULTS);
}

static void post(const struct end *end, struct ibv_send_wr wr, uint32_t len,
                 const struct ibv_mr *remote)
{
	ck_assert_int_eq(try_post(end, wr, len, remote), 0);
}

START_TEST(a_write_brings_its_immediate_data)
{
	connect_either_way(_i);
	fill(client.memory, 1);
	post(&client,
	     (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .imm_data = htonl(7) },
	     LEN, server.mr);
	post_receive(&server, 0);

	const struct ibv_wc wc = expect_completion(&server, IBV_WC_SUCCESS);
	ck_assert(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wc_flags == IBV_WC_WITH_IMM);
	ck_assert(wc.imm_data == htonl(7) && wc.byte_len == LEN);
	ck_assert(memcmp(server.memory, client.memory, LEN) == 0);
	ck_assert_int_eq(expect_completion(&client, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
}

static const struct ibv_send_wr send_with_immediate = { .opcode = IBV_WR_SEND_WITH_IMM,
	                                                .imm_data = 0x01020304 };

static void expect_send_with_immediate(const struct end *end, uint32_t len)
{
	const struct ibv_wc wc = expect_completion(end, IBV_WC_SUCCESS);

	ck_assert(wc.opcode == IBV_WC_RECV && wc.wc_flags == IBV_WC_WITH_IMM);
	ck_assert(wc.imm_data == send_with_immediate.imm_data && wc.byte_len == len);
}

START_TEST(a_send_brings_immediate_data_to_our_own_kind)
{
	connect_either_way(_i);
	post_receive(&server, LEN);
	post(&client, send_with_immediate, LEN, NULL);
	expect_send_with_immediate(&server, LEN);
}

START_TEST(even_straight_after_the_accept)
{
	start_server(DEFAULTS);
	dial(NULL);
	post_receive(&client, 1);
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	post(&server, send_with_immediate, 1, NULL);
	expect_send_with_immediate(&client, 1);
}

START_TEST(but_not_to_a_stranger)
{
	connect_raw(DEFAULTS);
	ck_assert_int_eq(try_post(&server, send_with_immediate, 1, NULL), EOPNOTSUPP);
}

START_TEST(atomics_return_what_was_there)
{
	connect_either_way(_i);

	uint64_t *const word = (uint64_t *)server.memory;
	const uint64_t *const original = (uint64_t *)client.memory;
	*word = 40;
	post(&client,
	     (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                           .wr.atomic.compare_add = 2 },
	     8, server.mr);
	ck_assert_int_eq(expect_completion(&client, IBV_WC_SUCCESS).opcode, IBV_WC_FETCH_ADD);
	ck_assert(*original == 40 && *word == 42);
	for (uint64_t guess = 41; guess <= 42; guess++) {
		post(&client,
		     (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		                           .wr.atomic = { .compare_add = guess, .swap = 9 } },
		     8, server.mr);
		ck_assert_int_eq(expect_completion(&client, IBV_WC_SUCCESS).opcode,
		                 IBV_WC_COMP_SWAP);
		ck_assert(*original == 42 && *word == (guess == 42 ? 9 : 42));
	}
	ck_assert_int_eq(try_post(&client,
	                          (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP }, 4,
	                          server.mr),
	                 EINVAL);
}

START_TEST(atomics_lose_nothing_to_the_program_s_own)
{
	enum {
		ROUNDS = 2000
	};
	uint64_t own = 0;
	struct ibv_wc wc;

	connect_either_way(_i);
	for (int i = 0; i < ROUNDS; i++) {
		post(&client,
		     (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		                           .wr.atomic.compare_add = 1 },
		     8, server.mr);
		for (; ibv_poll_cq(client.cq, 1, &wc) == 0; own++)
			__atomic_fetch_add((uint64_t *)server.memory, 1, __ATOMIC_RELAXED);
	}
	ck_assert_uint_eq(*(uint64_t *)server.memory, ROUNDS + own);
}

START_TEST(a_misaligned_atomic_fails)
{
	connect_either_way(_i);

	struct ibv_mr odd = *server.mr;
	odd.addr = server.memory + 4;
	post(&client,
	     (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
	                           .wr.atomic.compare_add = 1 },
	     8, &odd);
	expect_completion(&client, IBV_WC_REM_INV_REQ_ERR);
	expect_async(server.qp->context, IBV_EVENT_QP_REQ_ERR, server.qp);
	assert_bytes(server.memory, 16, "Z*16");
}

START_TEST(a_send_invalidates_a_key_until_it_is_registered_again)
{
	connect_either_way(_i);

	const struct ibv_send_wr invalidate = { .opcode = IBV_WR_SEND_WITH_INV,
		                                .invalidate_rkey = server.mr->rkey };
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(ibv_rereg_mr(server.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
		                              ALL_ACCESS),
		                 0);
		post_receive(&server, 1);
		post(&client, invalidate, 1, NULL);
		expect_completion(&client, IBV_WC_SUCCESS);

		const struct ibv_wc wc = expect_completion(&server, IBV_WC_SUCCESS);
		ck_assert(wc.wc_flags == IBV_WC_WITH_INV && wc.invalidated_rkey == server.mr->rkey);
	}
	post_send(&client, IBV_WR_RDMA_READ, 1, server.mr);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	expect_async(server.qp->context, IBV_EVENT_QP_ACCESS_ERR, server.qp);
}

START_TEST(a_region_can_be_moved_and_a_bad_change_leaves_it_alone)
{
	connect_either_way(_i);
	memset(client.memory, 1, 8);
	ck_assert_int_eq(ibv_rereg_mr(server.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
	                              server.memory + 8, 4, 0),
	                 0);
	ck_assert_int_eq(ibv_rereg_mr(server.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
	                              IBV_ACCESS_REMOTE_WRITE),
	                 IBV_REREG_MR_ERR_INPUT);
	post_send(&client, IBV_WR_RDMA_WRITE, 4, server.mr);
	post_send(&client, IBV_WR_RDMA_READ, 4, server.mr);
	post_send(&client, IBV_WR_RDMA_READ, 5, server.mr);
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&client, IBV_WC_REM_ACCESS_ERR);
	assert_bytes(server.memory, 16, "Z*8 01010101 Z*4");
}

START_TEST(inline_data_is_taken_at_once_and_only_signalled_work_completes)
{
	char text[] = "abcd";
	struct ibv_sge pieces[] = { { (uintptr_t)text + 2, 2, 0 }, { (uintptr_t)text, 2, 0 } };

	daemon_start(DEFAULTS);
	client.signals_selectively = true;
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	aim(&client, server.qp->qp_num, 0);
	post(&client,
	     (struct ibv_send_wr){ .wr_id = 1,
	                           .opcode = IBV_WR_RDMA_WRITE,
	                           .send_flags = IBV_SEND_INLINE,
	                           .sg_list = pieces,
	                           .num_sge = 2 },
	     0, server.mr);
	post(&client,
	     (struct ibv_send_wr){
		     .wr_id = 2, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED },
	     0, server.mr);
	memset(text, 0, sizeof(text));
	aim(&server, client.qp->qp_num, 0);
	ck_assert_uint_eq(expect_completion(&client, IBV_WC_SUCCESS).wr_id, 2);
	ck_assert_str_eq((char *)server.memory, "cdab");
}

static struct ibv_qp_ex *build_write(char *text)
{
	struct ibv_qp_ex *const qp = ibv_qp_to_qp_ex(client.qp);

	ibv_wr_start(qp);
	qp->wr_id = (uint64_t)*text;
	ibv_wr_rdma_write(qp, server.mr->rkey, (uintptr_t)server.memory);
	ibv_wr_set_inline_data(qp, text, strlen(text));
	return qp;
}

START_TEST(built_work_goes_all_together_or_not_at_all)
{
	char text[] = "y";

	connect_pair_by_hand(DEFAULTS);
	ibv_wr_abort(build_write("no"));

	struct ibv_qp_ex *qp = build_write("no");
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, client.memory, 1000);
	ck_assert_int_eq(ibv_wr_complete(qp), ENOMEM);
	qp = build_write("no");
	ibv_wr_atomic_fetch_add(qp, server.mr->rkey, (uintptr_t)server.memory, 1);
	ck_assert_int_eq(ibv_wr_complete(qp), EINVAL);
	qp = build_write(text);
	*text = 'n';
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
	ck_assert_uint_eq(expect_completion(&client, IBV_WC_SUCCESS).wr_id, 'y');
	ck_assert_str_eq((char *)server.memory, "y");
}

START_TEST(what_we_lack_is_refused)
{
	connect_pair_by_hand(DEFAULTS);

	struct ibv_qp_init_attr_ex attr = { .send_cq = client.cq,
		                            .recv_cq = client.cq,
		                            .pd = client.qp->pd,
		                            .qp_type = IBV_QPT_RC,
		                            .comp_mask = IBV_QP_INIT_ATTR_PD |
		                                         IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		                            .send_ops_flags = IBV_QP_EX_WITH_TSO };
	ck_assert(!ibv_create_qp_ex(client.qp->context, &attr) && errno == EOPNOTSUPP);
	attr.send_ops_flags = 0;
	listen_to_explanations();
	attr.qp_type = IBV_QPT_RAW_PACKET;
	ck_assert(!ibv_create_qp_ex(client.qp->context, &attr) && errno == EOPNOTSUPP);
	await_explanation("no raw packet QPs");
	ck_assert(!ibv_open_xrcd(client.qp->context, &(struct ibv_xrcd_init_attr){ 0 }) &&
	          errno == EOPNOTSUPP);
	await_explanation("no XRC");
	ck_assert(!ibv_reg_mr(attr.pd, client.memory, 1, IBV_ACCESS_ON_DEMAND) &&
	          errno == EOPNOTSUPP);
	await_explanation("no on-demand paging");
	ck_assert_int_eq(ibv_attach_mcast(client.qp, &(union ibv_gid){ .raw = { 0xff } }, 0),
	                 EOPNOTSUPP);
	await_explanation("no multicast");
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_TSO }, 0, NULL),
	                 EOPNOTSUPP);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_write_brings_its_immediate_data, false, true + 1);
	tcase_add_loop_test(tests, a_send_brings_immediate_data_to_our_own_kind, false, true + 1);
	tcase_add_test(tests, even_straight_after_the_accept);
	tcase_add_test(tests, but_not_to_a_stranger);
	tcase_add_loop_test(tests, atomics_return_what_was_there, false, true + 1);
	tcase_add_loop_test(tests, atomics_lose_nothing_to_the_program_s_own, false, true + 1);
	tcase_add_loop_test(tests, a_misaligned_atomic_fails, false, true + 1);
	tcase_add_loop_test(tests, a_send_invalidates_a_key_until_it_is_registered_again, false,
	                    true + 1);
	tcase_add_loop_test(tests, a_region_can_be_moved_and_a_bad_change_leaves_it_alone, false,
	                    true + 1);
	tcase_add_test(tests, inline_data_is_taken_at_once_and_only_signalled_work_completes);
	tcase_add_test(tests, built_work_goes_all_together_or_not_at_all);
	tcase_add_test(tests, what_we_lack_is_refused);
}
