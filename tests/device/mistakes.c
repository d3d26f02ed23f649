/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl run -v says of the mistakes that programs make, and what --trace writes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/device.h"

enum {
	SIZE = 4000,
	WR_ID = 42,
};

static struct ibv_mr *target;
static struct ibv_sge source;
static struct ibv_send_wr wr;

static void retarget(struct ibv_pd *pd, int access)
{
	target = ibv_reg_mr(pd, server.memory + SIZE, SIZE, access);
	ck_assert_ptr_nonnull(target);
	wr.wr.rdma.remote_addr = (uintptr_t)target->addr;
	wr.wr.rdma.rkey = target->rkey;
}

/* Leaves in wr a Write that would succeed. */
static void begin(bool by_hand)
{
	listen_to_explanations();
	(by_hand ? connect_pair_by_hand : connect_pair)(ARGS("data.receive_wait=10min"));
	source = (struct ibv_sge){ (uintptr_t)client.memory, SIZE, client.mr->lkey };
	wr = (struct ibv_send_wr){
		.wr_id = WR_ID, .sg_list = &source, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE
	};
	retarget(server.qp->pd, ALL_ACCESS);
}

static int post(void)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(client.qp, &wr, &bad);
}

static void swap_key(void)
{
	/* One key in 65536 reads the same both ways. */
	while (target->rkey == htonl(target->rkey))
		retarget(server.qp->pd, ALL_ACCESS);
	wr.wr.rdma.rkey = __builtin_bswap32(target->rkey);
}

static void deregister(void)
{
	ck_assert_int_eq(ibv_dereg_mr(target), 0);
}

static void withhold_right(void)
{
	retarget(server.qp->pd, IBV_ACCESS_LOCAL_WRITE);
}

static void use_other_domain(void)
{
	retarget(ibv_alloc_pd(server.qp->context), ALL_ACCESS);
}

static void overrun(void)
{
	source.length += 96;
}

static void read_too_early(void)
{
	wr.opcode = IBV_WR_RDMA_READ;
	wr.wr.rdma.remote_addr -= 7;
}

static void give_offset(void)
{
	wr.wr.rdma.remote_addr = 16;
}

static void forget_lkey(void)
{
	source.lkey = 0;
}

static void read_into_unwritable(void)
{
	wr.opcode = IBV_WR_RDMA_READ;
	source.lkey = ibv_reg_mr(client.qp->pd, client.memory, SIZE, 0)->lkey;
}

static void misalign_atomic(void)
{
	wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
	source.length = 8;
	wr.wr.atomic.remote_addr = (uintptr_t)target->addr + 1;
	wr.wr.atomic.rkey = target->rkey;
}

static void receive_too_little(void)
{
	wr.opcode = IBV_WR_SEND;
	post_receive(&server, 100);
}

static void receive_nothing(void)
{
	wr.opcode = IBV_WR_SEND;
}

static void bind_without_right(void)
{
	wr.opcode = IBV_WR_BIND_MW;
	wr.bind_mw.mw = ibv_alloc_mw(client.qp->pd, IBV_MW_TYPE_2);
	wr.bind_mw.bind_info = (struct ibv_mw_bind_info){ client.mr, (uintptr_t)client.memory, SIZE,
		                                          IBV_ACCESS_REMOTE_READ };
}

static const struct {
	void (*make)(void);
	const char *said;
	const char *said_by_hand; /* as well, since there the sender hears of it */
} mistakes[] = {
	{ swap_key, "has its key's bytes swapped: the region has 0x", "fails with rem_access_err" },
	{ deregister, "has the key of a region that has been deregistered",
	  "wr_id 42: Write of 4000 bytes at 0x" },
	{ withhold_right, "needs IBV_ACCESS_REMOTE_WRITE, which its region was registered without",
	  "run -v there tells more" },
	{ use_other_domain, "has the key of a region in another protection domain",
	  "fails with rem_access_err" },
	{ overrun, "ends 96 bytes past its region of 4000",
	  "the peer's Write of 4096 bytes at 0x" },
	{ read_too_early, "starts 7 bytes before its region", "wr_id 42: Read of 4000 bytes" },
	{ give_offset, "has an offset in place of an address", "at 0x10 with key" },
	{ forget_lkey, "with lkey 0x0, has a key that was never set", "fails with loc_prot_err" },
	{ read_into_unwritable, "needs IBV_ACCESS_LOCAL_WRITE", "sg_list[0], 4000 bytes at 0x" },
	{ misalign_atomic, "is not aligned to 8 bytes", "fails with rem_inv_req_err" },
	{ receive_too_little, "the peer's Send of 4000 bytes does not fit the receive of 100",
	  "receive of up to 100 bytes fails with loc_len_err" },
	{ receive_nothing, "has waited 1 s for", "wr_id 42: Send of 4000 bytes has waited" },
	{ bind_without_right, "fails with mw_bind_err: it needs IBV_ACCESS_MW_BIND",
	  "wr_id 42: bind of key 0x" },
};

START_TEST(a_mistake_in_a_request_is_named)
{
	const bool by_hand = _i % 2;

	begin(by_hand);
	mistakes[_i / 2].make();
	ck_assert_int_eq(post(), 0);
	await_explanation(mistakes[_i / 2].said);
	if (by_hand)
		await_explanation(mistakes[_i / 2].said_by_hand);
}

START_TEST(a_line_names_the_process_the_id_and_the_qp)
{
	char expected[128];

	begin(false);
	post_receive(&client, 1);
	forget_lkey();
	ck_assert_int_eq(post(), 0);
	snprintf(expected, sizeof(expected), "Z pid %d id 2 QP %u wr_id 42: Write", getpid(),
	         client.qp->qp_num);
	await_explanation(expected);
	await_explanation(
		"wr_flush_err for 0 in the send queue and 1 in the receive queue: that fail");
	ck_assert_int_eq(post(), 0);
	await_explanation("the QP is in ERR");
}

START_TEST(qp_access_flags_are_not_blamed_on_the_key)
{
	begin(true);
	ck_assert_int_eq(ibv_modify_qp(server.qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_ACCESS_FLAGS),
	                 0);
	ck_assert_int_eq(post(), 0);
	await_explanation("needs IBV_ACCESS_REMOTE_WRITE in this QP's qp_access_flags");
}

START_TEST(a_refused_change_of_state_names_what_it_lacks)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR, .ah_attr.port_num = 1, .port_num = 2 };

	listen_to_explanations();
	daemon_start(DEFAULTS);
	equip_by_hand(&client, open_domain(), NULL);
	attr.dest_qp_num = client.qp->qp_num;
	ck_assert_int_eq(
		ibv_modify_qp(client.qp, &attr, TO_RTR & ~IBV_QP_MIN_RNR_TIMER & ~IBV_QP_RQ_PSN),
		EINVAL);
	await_explanation(
		"from INIT to RTR: attr_mask lacks IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER (EI");
	ck_assert_int_eq(try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 1, NULL),
	                 EINVAL);
	await_explanation("ibv_post_send in INIT: the QP has to be connected and in RTS first");
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, IBV_QP_PORT), EINVAL);
	await_explanation("ibv_modify_qp: port_num is 2, and must be from 1 to 1");
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, TO_RTR), 0);
	attr.qp_state = IBV_QPS_RTS;
	ck_assert_int_eq(ibv_modify_qp(client.qp, &attr, TO_RTS & ~IBV_QP_SQ_PSN), EINVAL);
	await_explanation("from RTR to RTS: attr_mask lacks IBV_QP_SQ_PSN");
}

START_TEST(a_refused_call_is_explained)
{
	begin(false);

	struct ibv_pd *const pd = client.qp->pd;
	void *const read_only = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ck_assert(!ibv_reg_mr(pd, client.memory, SIZE, IBV_ACCESS_REMOTE_WRITE) && errno == EINVAL);
	await_explanation("ibv_reg_mr: remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
	ck_assert(!ibv_reg_mr(pd, read_only, SIZE, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
	await_explanation("are not mapped, or are read-only (EFAULT)");
	ck_assert(!ibv_create_cq(pd->context, 0, NULL, NULL, 0) && errno == EINVAL);
	await_explanation("ibv_create_cq: cqe is 0, and must be from 1 to");
	ck_assert_int_eq(ibv_destroy_cq(client.cq), EBUSY);
	await_explanation("ibv_destroy_cq: a QP still uses the CQ (EBUSY)");
	ck_assert_int_eq(rdma_listen(client.id, 1), -1);
	await_explanation("rdma_listen: refused for an id that is connected (EINVAL)");
	wr.send_flags = IBV_SEND_INLINE;
	ck_assert_int_eq(post(), EINVAL);
	await_explanation("longer than the QP's max_inline_data");
	wr.num_sge = 17;
	ck_assert_int_eq(post(), EINVAL);
	await_explanation("num_sge is above the QP's max_send_sge");
}

static size_t count_in(int fd, const char *text)
{
	char all[16384] = "";
	size_t count = 0;

	ck_assert_int_ge(pread(fd, all, sizeof(all) - 1, 0), 0);
	for (const char *at = all; (at = strstr(at, text)); at++)
		count++;
	return count;
}

START_TEST(a_full_queue_is_explained_ever_more_rarely)
{
	struct ibv_recv_wr receive = { 0 };
	struct ibv_recv_wr *bad;

	begin(false);
	for (int refused = 0; refused < 500;)
		refused += ibv_post_recv(server.qp, &receive, &bad) == ENOMEM;
	ck_assert_uint_eq(count_in(STDERR_FILENO, "the receive queue is full"), 3);
	await_explanation("has now happened 100 times");
}

START_TEST(nothing_is_said_of_work_that_succeeds)
{
	begin(_i);
	ck_assert_int_eq(post(), 0);
	expect_completion(&client, IBV_WC_SUCCESS);
	ck_assert_uint_eq(count_in(STDERR_FILENO, "iwcm"), 0);
}

START_TEST(a_listener_tells_of_a_peer_that_speaks_tls)
{
	listen_to_explanations();
	start_server(DEFAULTS);
	raw_send(raw_connect(&address), "16 0301 0200 01");
	await_explanation("and was dropped: the peer speaks TLS");
	dial(NULL);
	accept_next();
}

START_TEST(the_trace_has_each_request_and_completion_and_says_nothing)
{
	write_file("trace", "");
	setenv("IWCM_TRACE", rig_path("trace"), true);
	dup2(fileno(tmpfile()), STDERR_FILENO);
	connect_pair(DEFAULTS);
	post_receive(&server, 100);
	ck_assert_int_eq(try_post(&client,
	                          (struct ibv_send_wr){ .wr_id = WR_ID,
	                                                .opcode = IBV_WR_SEND_WITH_IMM,
	                                                .imm_data = htonl(0xabc) },
	                          7, NULL),
	                 0);
	expect_completion(&client, IBV_WC_SUCCESS);
	expect_completion(&server, IBV_WC_SUCCESS);
	post_receive(&server, 5);
	change_state(&server, IBV_QPS_ERR);
	expect_completion(&server, IBV_WC_WR_FLUSH_ERR);

	const int fd = fileno(fopen(rig_path("trace"), "re"));
	ck_assert_uint_eq(count_in(fd, "\n"), 6);
	ck_assert_uint_eq(count_in(fd, ": post receive of up to 100 bytes\n"), 1);
	ck_assert_uint_eq(count_in(fd, "wr_id 42: post Send of 7 bytes, immediate 0xabc\n"), 1);
	ck_assert_uint_eq(count_in(fd, "wr_id 42: done success: Send of 7 bytes"), 1);
	ck_assert_uint_eq(count_in(fd, ": done success: receive of 7 bytes\n"), 1);
	ck_assert_uint_eq(count_in(fd, ": done wr_flush_err: receive of up to 5 bytes\n"), 1);
	ck_assert_uint_eq(count_in(STDERR_FILENO, "iwcm"), 0);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	tcase_add_loop_test(tests, a_mistake_in_a_request_is_named, 0, 2 * ARRAY_LEN(mistakes));
	tcase_add_test(tests, a_line_names_the_process_the_id_and_the_qp);
	tcase_add_test(tests, qp_access_flags_are_not_blamed_on_the_key);
	tcase_add_test(tests, a_refused_change_of_state_names_what_it_lacks);
	tcase_add_test(tests, a_refused_call_is_explained);
	tcase_add_test(tests, a_full_queue_is_explained_ever_more_rarely);
	tcase_add_loop_test(tests, nothing_is_said_of_work_that_succeeds, false, true + 1);
	tcase_add_test(tests, a_listener_tells_of_a_peer_that_speaks_tls);
	tcase_add_test(tests, the_trace_has_each_request_and_completion_and_says_nothing);
}
