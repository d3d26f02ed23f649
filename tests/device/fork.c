/* SPDX-License-Identifier: BSD-2-Clause */
/* A child can use and destroy the objects that another thread was using when it was forked. */
#include <pthread.h>
#include <unistd.h>

#include "device/pairs.h"
#include "device/repeater.h"

static struct ibv_cq_ex *extended; /* the client's CQ */
static struct ibv_srq *srq;        /* the server's */
static struct end spare;           /* on that SRQ too, and never connected */

static void make_objects(void)
{
	start_pairs(DEFAULTS);
	set_nonblocking(domain->context->async_fd);

	struct ibv_cq_init_attr_ex attr = { .cqe = 4 * DEPTH,
		                            .channel = ibv_create_comp_channel(domain->context) };
	extended = ibv_create_cq_ex(domain->context, &attr);
	ck_assert_ptr_nonnull(extended);
	set_nonblocking(attr.channel->fd);
	srq = make_srq();
	join(BY_HAND, &client, &(struct plan){ .cq = ibv_cq_ex_to_cq(extended) }, &server,
	     &(struct plan){ .srq = srq });
	make_qp(&spare, &(struct plan){ .srq = srq });
}

/* The connection stays the parent's, so these calls need not succeed. They have to return. */
static void use_objects(void)
{
	struct ibv_qp_ex *const builder = ibv_qp_to_qp_ex(client.qp);
	struct ibv_async_event event;

	ibv_wr_start(builder);
	ibv_wr_abort(builder);
	try_post(&client, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ }, 0, server.mr);
	try_receive(&server, 0, 8);
	require(ibv_query_srq(srq, &(struct ibv_srq_attr){ 0 }) == 0);
	if (ibv_start_poll(extended, &(struct ibv_poll_cq_attr){ 0 }) == 0)
		ibv_end_poll(extended);
	ibv_poll_cq(server.cq, 1, &(struct ibv_wc){ 0 });
	require(ibv_req_notify_cq(client.cq, false) == 0);
	take_cq_events(client.channel);
	while (ibv_get_async_event(domain->context, &event) == 0)
		ibv_ack_async_event(&event);
}

static void destroy_objects(void)
{
	const struct end *const ends[] = { &client, &server, &spare };

	for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
		require(ibv_destroy_qp(ends[i]->qp) == 0);
		require(ibv_dereg_mr(ends[i]->mr) == 0);
		require(ibv_destroy_cq(ends[i]->cq) == 0);
		require(ibv_destroy_comp_channel(ends[i]->channel) == 0);
	}
	require(ibv_destroy_srq(srq) == 0);
}

static void fork_a_user(void)
{
	const pid_t child = check_fork();

	if (child == 0) {
		use_objects();
		destroy_objects();
		_exit(0);
	}
	expect_child_to_succeed(child);
}

/* Each of these calls meanwhile() at a point where it has something to give back. */

static void hold_cursor(void (*meanwhile)(void))
{
	int error;

	require(try_post(&client, (struct ibv_send_wr){ 0 }, 0, server.mr) == 0);
	while ((error = ibv_start_poll(extended, &(struct ibv_poll_cq_attr){ 0 })) == ENOENT)
		continue;
	require(error == 0 && extended->status == IBV_WC_SUCCESS);
	meanwhile();
	ibv_end_poll(extended);
}

static void hold_builder(void (*meanwhile)(void))
{
	struct ibv_qp_ex *const builder = ibv_qp_to_qp_ex(client.qp);

	ibv_wr_start(builder);
	ibv_wr_rdma_write(builder, server.mr->rkey, (uintptr_t)server.memory);
	meanwhile();
	ibv_wr_set_sge(builder, client.mr->lkey, (uintptr_t)client.memory, 8);
	require(ibv_wr_complete(builder) == 0);
	require(next_completion(&client).status == IBV_WC_SUCCESS);
}

static void hold_cq_event(void (*meanwhile)(void))
{
	struct ibv_cq *cq;
	void *context;

	require(ibv_req_notify_cq(client.cq, false) == 0);
	perform(&client, IBV_WR_RDMA_WRITE, 8, server.mr);
	while (ibv_get_cq_event(client.channel, &cq, &context) != 0)
		require(becomes_readable(client.channel->fd, PATIENCE_MS));
	meanwhile();
	ibv_ack_cq_events(cq, 1);
}

static void hold_async_event(void (*meanwhile)(void))
{
	struct ibv_async_event event;

	require(try_receive(&server, 0, 8) == 0);
	require(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT) == 0);
	perform(&client, IBV_WR_SEND, 8, NULL);
	require(next_completion(&server).status == IBV_WC_SUCCESS);
	while (ibv_get_async_event(domain->context, &event) != 0)
		require(becomes_readable(domain->context->async_fd, PATIENCE_MS));
	meanwhile();
	ibv_ack_async_event(&event);
}

static void (*const holds[])(void (*meanwhile)(void)) = { hold_cursor, hold_builder, hold_cq_event,
	                                                  hold_async_event };

static void *fork_in_thread(void *unused)
{
	fork_a_user();
	return NULL;
}

static void have_another_thread_fork(void)
{
	pthread_t thread;

	ck_assert_int_eq(pthread_create(&thread, NULL, fork_in_thread, NULL), 0);
	pthread_join(thread, NULL);
}

START_TEST(a_child_does_not_wait_for_what_another_thread_held)
{
	make_objects();
	holds[_i](have_another_thread_fork);
	pass_message(&client, &server, 8);
	destroy_objects();
}

static void do_nothing(void)
{
}

static void use_everything(void)
{
	for (size_t i = 0; i < ARRAY_LEN(holds); i++)
		holds[i](do_nothing);
}

static void use_connection(void)
{
	pass_message(&client, &server, 8);
}

static void use_cq(void)
{
	ibv_req_notify_cq(client.cq, false);
	ibv_ack_cq_events(client.cq, 0);
}

static void use_channel(void)
{
	take_cq_events(client.channel);
}

static void use_srq(void)
{
	ibv_query_srq(srq, &(struct ibv_srq_attr){ 0 });
	try_receive(&server, 0, 8);
}

static void (*const uses[])(void) = { use_everything, use_connection, use_cq, use_channel,
	                              use_srq };

START_TEST(a_child_finds_nothing_locked_by_a_busy_thread)
{
	struct repeater user = { .step = uses[_i] };

	if (!memory_is_measurable())
		skip_test("a sanitizer's own locks are not safe from fork()");
	make_objects();
	repeater_start(&user);
	for (int round = 0; round < 50; round++) {
		fork_a_user();
		repeater_await_step(&user);
	}
	repeater_stop(&user);
}

void add_tests(TCase *tests)
{
	use_device(tests);
	add_table_test(tests, a_child_does_not_wait_for_what_another_thread_held, holds);
	add_table_test(tests, a_child_finds_nothing_locked_by_a_busy_thread, uses);
}
