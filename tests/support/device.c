/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/device.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"

struct end client;
struct end server;
struct rdma_cm_id *listener;
union iwcm_addr address;
size_t registered_len = LEN;

struct rdma_cm_event next_event(const struct end *end)
{
	static uint8_t data[UINT8_MAX];
	struct rdma_cm_event *event;

	require(poll(&(struct pollfd){ end->events->fd, POLLIN, 0 }, 1, PATIENCE_MS) == 1);
	require(rdma_get_cm_event(end->events, &event) == 0);

	struct rdma_cm_event copy = *event;
	if (copy.param.conn.private_data_len > 0)
		copy.param.conn.private_data = memcpy(data, copy.param.conn.private_data,
		                                      copy.param.conn.private_data_len);
	rdma_ack_cm_event(event);
	return copy;
}

struct rdma_cm_event expect(const struct end *end, enum rdma_cm_event_type type)
{
	const struct rdma_cm_event event = next_event(end);

	if (event.event != type)
		ck_abort_msg("%s, not %s", rdma_event_str(event.event), rdma_event_str(type));
	return event;
}

static void give_memory(struct end *end, struct ibv_pd *pd)
{
	end->memory = calloc(1, LEN);
	end->mr = ibv_reg_mr(pd, end->memory, registered_len, ALL_ACCESS);
	ck_assert_ptr_nonnull(end->mr);
}

void equip_on(struct end *end, struct ibv_comp_channel *channel)
{
	end->channel = channel;
	end->cq = ibv_create_cq(end->id->verbs, 4, end, end->channel, 0);

	struct ibv_qp_init_attr attr = { .send_cq = end->cq,
		                         .recv_cq = end->cq,
		                         .cap = { 8, 8, 1, 1, 16 },
		                         .qp_type = IBV_QPT_RC,
		                         .sq_sig_all = 1 };
	ck_assert_int_eq(rdma_create_qp(end->id, NULL, &attr), 0);
	end->qp = end->id->qp;
	give_memory(end, end->id->pd);
}

void equip(struct end *end)
{
	equip_on(end, ibv_create_comp_channel(end->id->verbs));
}

void dismantle(struct end *end)
{
	if (end->qp)
		ck_assert_int_eq(ibv_destroy_qp(end->qp), 0);
	ck_assert_int_eq(ibv_dereg_mr(end->mr), 0);
	ck_assert_int_eq(ibv_destroy_cq(end->cq), 0);
	if (end->channel)
		ck_assert_int_eq(ibv_destroy_comp_channel(end->channel), 0);
	free(end->memory);
	if (end->id)
		ck_assert_int_eq(rdma_destroy_id(end->id), 0);
}

void listen_at_address(void)
{
	server.events = rdma_create_event_channel();
	ck_assert_ptr_nonnull(server.events);
	ck_assert_int_eq(rdma_create_id(server.events, &listener, NULL, RDMA_PS_TCP), 0);
	ck_assert_int_eq(rdma_bind_addr(listener, &address.sa), 0);
	ck_assert_int_eq(rdma_listen(listener, 1), 0);
	addr_set_port(&address, ntohs(rdma_get_src_port(listener)));
}

void start_server(const char *const settings[])
{
	daemon_start(settings);
	address = loopback(AF_INET);
	listen_at_address();
}

void resolve(struct rdma_cm_id *id)
{
	ck_assert_int_eq(rdma_resolve_addr(id, NULL, &address.sa, 1000), 0);
	expect(&client, RDMA_CM_EVENT_ADDR_RESOLVED);
	ck_assert_int_eq(rdma_resolve_route(id, 1000), 0);
	expect(&client, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

void dial(struct rdma_conn_param *param)
{
	client.events = rdma_create_event_channel();
	ck_assert_int_eq(rdma_create_id(client.events, &client.id, NULL, RDMA_PS_TCP), 0);
	resolve(client.id);
	equip(&client);
	ck_assert_int_eq(rdma_connect(client.id, param), 0);
}

void accept_next(void)
{
	server.id = expect(&server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	equip(&server);
	ck_assert_int_eq(rdma_accept(server.id, NULL), 0);
	expect(&server, RDMA_CM_EVENT_ESTABLISHED);
}

void connect_pair(const char *const settings[])
{
	start_server(settings);
	dial(NULL);
	accept_next();
	expect(&client, RDMA_CM_EVENT_ESTABLISHED);
}

int connect_raw(const char *const settings[])
{
	start_server(settings);

	const int fd = raw_connect(&address);
	raw_send(fd, REQUEST_KEY "40 01 0000");
	accept_next();
	raw_expect(fd, REPLY_KEY "40 01 0000");
	return fd;
}

void post_receive(const struct end *end, uint32_t len)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, len, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	ck_assert_int_eq(ibv_post_recv(end->qp, &wr, &bad), 0);
}

int try_post(const struct end *end, struct ibv_send_wr wr, uint32_t len,
             const struct ibv_mr *remote)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, len, end->mr->lkey };
	struct ibv_send_wr *bad;

	if (!wr.sg_list) {
		wr.sg_list = &sge;
		wr.num_sge = 1;
	}
	if (remote &&
	    (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)) {
		wr.wr.atomic.remote_addr = (uintptr_t)remote->addr;
		wr.wr.atomic.rkey = remote->rkey;
	} else if (remote) {
		wr.wr.rdma.remote_addr = (uintptr_t)remote->addr;
		wr.wr.rdma.rkey = remote->rkey;
	}
	return ibv_post_send(end->qp, &wr, &bad);
}

void post_send(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
               const struct ibv_mr *remote)
{
	ck_assert_int_eq(try_post(end, (struct ibv_send_wr){ .opcode = opcode }, len, remote), 0);
}

struct ibv_wc next_completion(const struct end *end)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(end->cq, 1, &wc)) == 0 && clock_now_ns() < deadline)
		sched_yield();
	require(count == 1);
	return wc;
}

struct ibv_wc expect_completion(const struct end *end, enum ibv_wc_status status)
{
	const struct ibv_wc wc = next_completion(end);

	ck_assert_str_eq(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	return wc;
}

void listen_to_errors(void)
{
	dup2(fileno(tmpfile()), STDERR_FILENO);
}

void listen_to_explanations(void)
{
	setenv("IWCM_VERBOSE", "1", true);
	listen_to_errors();
}

static char said[8192];

int times_said(const char *text)
{
	int count = 0;

	require(pread(STDERR_FILENO, said, sizeof(said) - 1, 0) >= 0);
	for (const char *at = said; (at = strstr(at, text)); at++)
		count++;
	return count;
}

void await_explanation(const char *text)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);

	while (times_said(text) == 0 && clock_now_ns() < deadline)
		poll(NULL, 0, 2);
	ck_assert_msg(strstr(said, text), "no \"%s\" in: %.2000s", text, said);
}

struct iwcm_stats daemon_stats(void)
{
	struct iwcm_channel *const channel = iwcm_open(NULL, 0);
	struct iwcm_stats stats;

	require(channel && iwcm_get_stats(channel, &stats) == 0);
	iwcm_close(channel);
	return stats;
}

void await_count_at(size_t offset, uint64_t value)
{
	const uint64_t deadline = clock_after_ms(PATIENCE_MS);
	uint64_t count;

	for (;; poll(NULL, 0, 2)) {
		const struct iwcm_stats stats = daemon_stats();

		memcpy(&count, (const uint8_t *)&stats + offset, sizeof(count));
		if (count >= value || clock_now_ns() >= deadline)
			break;
	}
	ck_assert_uint_eq(count, value);
}

void fill(uint8_t *memory, unsigned int seed)
{
	const size_t period = 251;

	for (size_t i = 0; i < period; i++)
		memory[i] = (uint8_t)((i + seed) % period + 1);
	for (size_t done = period; done < LEN; done *= 2)
		memcpy(memory + done, memory, MIN(done, LEN - done));
}

struct ibv_pd *open_domain(void)
{
	struct ibv_pd *const pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));

	ck_assert_ptr_nonnull(pd);
	return pd;
}

void equip_by_hand(struct end *end, struct ibv_pd *pd, struct ibv_srq *srq)
{
	end->channel = ibv_create_comp_channel(pd->context);
	end->cq = end->cq ? end->cq : ibv_create_cq(pd->context, 64, end, end->channel, 0);

	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = srq,
		.cap = { 8, 8, 2, 2, 16 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = !end->signals_selectively,
		.pd = pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE
	};
	end->qp = ibv_create_qp_ex(pd->context, &attr);
	ck_assert_ptr_nonnull(end->qp);
	give_memory(end, pd);
}

void change_state(const struct end *end, enum ibv_qp_state state)
{
	ck_assert_int_eq(
		ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE),
		0);
}

enum ibv_qp_state state_of(const struct end *end)
{
	struct ibv_qp_attr attr;

	ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 });
	return attr.qp_state;
}

void aim(const struct end *end, uint32_t peer_qp_num, uint8_t timeout)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
		                    .port_num = 1,
		                    .qp_access_flags = ALL_ACCESS,
		                    .dest_qp_num = peer_qp_num,
		                    .timeout = timeout };

	ck_assert_int_eq(
		ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS), 0);
	attr.qp_state = IBV_QPS_RTR;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, TO_RTR), 0);
	attr.qp_state = IBV_QPS_RTS;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, TO_RTS), 0);
}

void aim_at_each_other(const struct end *one, const struct end *other)
{
	aim(one, other->qp->qp_num, 0);
	aim(other, one->qp->qp_num, 0);
}

void connect_pair_by_hand(const char *const settings[])
{
	daemon_start(settings);
	equip_by_hand(&client, open_domain(), NULL);
	equip_by_hand(&server, open_domain(), NULL);
	aim_at_each_other(&client, &server);
}

void expect_async(struct ibv_context *context, enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event;

	ck_assert_int_eq(poll(&(struct pollfd){ context->async_fd, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	ck_assert_int_eq(ibv_get_async_event(context, &event), 0);
	ck_assert_str_eq(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	ck_assert_ptr_eq(event.element.qp, object);
	ibv_ack_async_event(&event);
}

/* Most tests leave their objects to the exit, as verbs programs often do. See device/leaks.c. */
static void restart_preloaded(void)
{
	const char *const preload = getenv("TEST_PRELOAD");
	const char *const current = getenv("LD_PRELOAD");

	if (!preload || (current && strcmp(current, preload) == 0))
		return;
	setenv("LD_PRELOAD", preload, true);
	/* A cancelled thread leaves its stack poisoned, which trips the removal of that one. */
	setenv("ASAN_OPTIONS", "leak_check_at_exit=0:use_sigaltstack=0", true);
	setenv("TSAN_OPTIONS", "atexit_sleep_ms=0:die_after_fork=0:halt_on_error=1", false);
	execl("/proc/self/exe", program_invocation_name, NULL);
}

void use_device(TCase *tests)
{
	restart_preloaded();
	tcase_add_checked_fixture(tests, rig_setup, rig_teardown);
}
