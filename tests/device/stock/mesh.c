/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * mesh RANK: one of 64 processes with an RC QP between each pair, for mesh.sh. They find each other
 * in the file "addresses". After each step a process prints the step's name and its own id, and
 * waits until the file of that name is unlocked.
 */
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

enum {
	RANKS = 64,
	MESSAGE_WORDS = 256,
	/* As ibv_rc_pingpong has them. */
	RNR_TIMER = 12,
	TIMEOUT = 14,
	RETRIES = 7,
};

struct address {
	union ibv_gid gid;
	uint32_t qp_nums[RANKS];
};

static int rank;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_qp *qps[RANKS];
static struct {
	uint32_t out[MESSAGE_WORDS];
	uint32_t in[MESSAGE_WORDS];
} messages[RANKS];

static uint32_t word(int from, int to, int index)
{
	return (from * RANKS + to) * MESSAGE_WORDS + index;
}

static void end_step(const char *name)
{
	const int gate = open(name, O_RDONLY);

	MUST(gate >= 0);
	MUST(dprintf(STDOUT_FILENO, "%s %d\n", name, getpid()) > 0);
	MUST(flock(gate, LOCK_SH) == 0);
	close(gate);
}

static void open_device(void)
{
	struct ibv_device **const devices = ibv_get_device_list(NULL);
	struct ibv_comp_channel *channel;
	struct ibv_context *context;
	struct ibv_pd *pd;

	MUST(devices && devices[0]);
	MUST(context = ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	MUST(pd = ibv_alloc_pd(context));
	MUST(mr = ibv_reg_mr(pd, messages, sizeof(messages), IBV_ACCESS_LOCAL_WRITE));
	MUST(channel = ibv_create_comp_channel(context));
	MUST(cq = ibv_create_cq(context, 2 * RANKS, NULL, channel, 0));
}

static uint32_t make_qp(int peer)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_sge sge = { (uintptr_t)messages[peer].in, sizeof(messages[peer].in), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	MUST(qps[peer] = ibv_create_qp(mr->pd, &init));
	MUST(ibv_modify_qp(qps[peer], &attr,
	                   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ==
	     0);
	MUST(ibv_post_recv(qps[peer], &wr, &bad) == 0);
	return qps[peer]->qp_num;
}

static void connect_qp(struct ibv_qp *qp, const struct address *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_nums[rank],
		.ah_attr = { .grh = { .dgid = peer->gid, .hop_limit = 1 },
		             .is_global = 1,
		             .port_num = 1 },
		.min_rnr_timer = RNR_TIMER,
		.timeout = TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RETRIES,
	};
	const int for_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int for_rts = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
	                    IBV_QP_MAX_QP_RD_ATOMIC;

	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | for_rtr) == 0);
	attr.qp_state = IBV_QPS_RTS;
	MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | for_rts) == 0);
}

static int rank_at(int distance)
{
	return (rank + distance) % RANKS;
}

static void make_mesh(void)
{
	const int file = open("addresses", O_RDWR);
	struct address address = { 0 };

	MUST(file >= 0);
	MUST(ibv_query_gid(cq->context, 1, 0, &address.gid) == 0);
	for (int distance = 1; distance < RANKS; distance++)
		address.qp_nums[rank_at(distance)] = make_qp(rank_at(distance));
	MUST(pwrite(file, &address, sizeof(address), rank * sizeof(address)) == sizeof(address));
	end_step("created");
	for (int distance = 1; distance < RANKS; distance++) {
		const int peer = rank_at(distance);

		MUST(pread(file, &address, sizeof(address), peer * sizeof(address)) ==
		     sizeof(address));
		connect_qp(qps[peer], &address);
	}
	close(file);
	end_step("connected");
}

static void send_to(int peer)
{
	struct ibv_sge sge = { (uintptr_t)messages[peer].out, sizeof(messages[peer].out),
		               mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
		                        .num_sge = 1,
		                        .opcode = IBV_WR_SEND,
		                        .send_flags = IBV_SEND_SIGNALED };

	for (int i = 0; i < MESSAGE_WORDS; i++)
		messages[peer].out[i] = word(rank, peer, i);
	MUST(ibv_post_send(qps[peer], &wr, &bad) == 0);
}

static void await_completion(void)
{
	struct ibv_wc wc;
	void *unused;
	int count;

	MUST(ibv_req_notify_cq(cq, 0) == 0);
	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0) {
		MUST(ibv_get_cq_event(cq->channel, &cq, &unused) == 0);
		ibv_ack_cq_events(cq, 1);
		MUST(ibv_req_notify_cq(cq, 0) == 0);
	}
	MUST(count == 1);
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "rank %d, QP %u: %s", rank, wc.qp_num,
		     ibv_wc_status_str(wc.status));
}

/* Sends to the ranks that are so far ahead, and hears from those that are so far behind. */
static void exchange(int nearest, int farthest)
{
	for (int distance = nearest; distance <= farthest; distance++)
		send_to(rank_at(distance));
	for (int i = 0; i < 2 * (farthest - nearest + 1); i++)
		await_completion();
	for (int distance = nearest; distance <= farthest; distance++) {
		const int peer = rank_at(RANKS - distance);

		for (int i = 0; i < MESSAGE_WORDS; i++)
			MUST(messages[peer].in[i] == word(peer, rank, i));
	}
}

int main(int argc, char **argv)
{
	MUST(argc == 2);
	rank = strtol(argv[1], NULL, 0);
	open_device();
	make_mesh();
	exchange(1, 1);
	end_step("ring");
	exchange(2, RANKS - 1);
	end_step("all");
	return EXIT_SUCCESS;
}
