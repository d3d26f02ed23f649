/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/pairs.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>

enum {
	ROOMY = 16 * DEPTH,
	DEFAULT_LEN = 4096,
};

struct ibv_pd *domain;

void open_pairs(void)
{
	address = loopback(AF_INET);
	listen_at_address();
	client.events = rdma_create_event_channel();
	domain = ibv_alloc_pd(listener->verbs);
	require(client.events && domain);
}

void start_pairs(const char *const settings[])
{
	daemon_start(settings);
	open_pairs();
}

void set_nonblocking(int fd)
{
	require(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
}

struct ibv_cq *make_cq(int entries)
{
	struct ibv_comp_channel *const channel = ibv_create_comp_channel(domain->context);

	require(channel);
	set_nonblocking(channel->fd);

	struct ibv_cq *const cq = ibv_create_cq(domain->context, entries, NULL, channel, 0);
	require(cq && cq->cqe == entries);
	return cq;
}

struct ibv_srq *make_srq(void)
{
	struct ibv_srq *const srq = ibv_create_srq(
		domain, &(struct ibv_srq_init_attr){ .attr = { DEPTH, MAX_SGES, 0 } });

	require(srq);
	return srq;
}

struct ibv_mr *make_region(size_t len)
{
	struct ibv_mr *const mr = ibv_reg_mr(domain, calloc(1, len), len, ALL_ACCESS);

	require(mr);
	return mr;
}

void make_qp(struct end *end, const struct plan *plan)
{
	end->cq = plan->cq ? plan->cq : make_cq(ROOMY);
	end->channel = end->cq->channel;
	end->mr = plan->mr ? plan->mr : make_region(plan->len ? plan->len : DEFAULT_LEN);
	end->memory = end->mr->addr;

	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->cq,
		.recv_cq = plan->receive_cq ? plan->receive_cq : end->cq,
		.srq = plan->srq,
		.cap = { DEPTH, DEPTH, MAX_SGES, MAX_SGES, MAX_INLINE },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = !plan->signals_selectively,
		.pd = domain,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	if (end->id)
		require(rdma_create_qp_ex(end->id, &attr) == 0);
	end->qp = end->id ? end->id->qp : ibv_create_qp_ex(domain->context, &attr);
	require(end->qp);
}

static void aim_by_plan(const struct end *end, const struct plan *plan, const struct end *peer)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
		                    .port_num = 1,
		                    .qp_access_flags = ALL_ACCESS,
		                    .dest_qp_num = peer->qp->qp_num,
		                    .max_rd_atomic = DEPTH,
		                    .max_dest_rd_atomic = DEPTH,
		                    .rnr_retry = plan->rnr_retry,
		                    .min_rnr_timer = plan->min_rnr_timer };

	require(!ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	require(!ibv_modify_qp(end->qp, &attr, TO_RTR));
	attr.qp_state = IBV_QPS_RTS;
	require(!ibv_modify_qp(end->qp, &attr, TO_RTS));
}

static void join_by_rdma_cm(struct end *one, const struct plan *ones_plan, struct end *other,
                            const struct plan *others_plan)
{
	one->events = client.events;
	other->events = server.events;
	require(rdma_create_id(one->events, &one->id, NULL, RDMA_PS_TCP) == 0);
	resolve(one->id);
	make_qp(one, ones_plan);
	require(rdma_connect(one->id, NULL) == 0);
	other->id = expect(other, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	make_qp(other, others_plan);
	require(rdma_accept(other->id, NULL) == 0);
	expect(other, RDMA_CM_EVENT_ESTABLISHED);
	expect(one, RDMA_CM_EVENT_ESTABLISHED);
}

void join(enum joining joining, struct end *one, const struct plan *ones_plan, struct end *other,
          const struct plan *others_plan)
{
	if (joining == BY_RDMA_CM) {
		join_by_rdma_cm(one, ones_plan, other, others_plan);
	} else {
		make_qp(one, ones_plan);
		make_qp(other, others_plan);
		aim_by_plan(one, ones_plan, other);
		aim_by_plan(other, others_plan, one);
	}
	perform(one, IBV_WR_RDMA_READ, 0, other->mr);
}

void join_plainly(enum joining joining, struct end *one, struct end *other)
{
	join(joining, one, &(struct plan){ 0 }, other, &(struct plan){ 0 });
}

void join_to_itself(struct end *end, const struct plan *plan)
{
	make_qp(end, plan);
	aim_by_plan(end, plan, end);
	perform(end, IBV_WR_RDMA_READ, 0, end->mr);
}

int try_receive(const struct end *end, uint64_t id, uint32_t len)
{
	struct ibv_sge sge = { (uintptr_t)end->memory, len, end->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad)
	                    : ibv_post_recv(end->qp, &wr, &bad);
}

static void require_success(const struct end *end)
{
	const enum ibv_wc_status status = next_completion(end).status;

	if (status != IBV_WC_SUCCESS)
		ck_abort_msg("a request ended in \"%s\"", ibv_wc_status_str(status));
}

void perform(const struct end *end, enum ibv_wr_opcode opcode, uint32_t len,
             const struct ibv_mr *remote)
{
	const struct ibv_send_wr wr = { .opcode = opcode, .send_flags = IBV_SEND_SIGNALED };

	require(try_post(end, wr, len, remote) == 0);
	require_success(end);
}

void pass_message(const struct end *from, const struct end *to, uint32_t len)
{
	require(try_receive(to, 0, len) == 0);
	perform(from, IBV_WR_SEND, len, NULL);
	require_success(to);
}

void take_cq_events(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;

	while (ibv_get_cq_event(channel, &cq, &context) == 0)
		ibv_ack_cq_events(cq, 1);
}

bool becomes_readable(int fd, int within_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, within_ms) == 1;
}

void expect_child_to_succeed(pid_t child)
{
	int status;

	require(waitpid(child, &status, 0) == child);
	require(status == 0);
}
