/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How small Sends scale, on QPs that are connected by hand.
 *
 *   scaling threads N   Each of N threads drives a pair of QPs and polls both their CQs.
 *                       Prints millions of messages a second, over all threads.
 *   scaling idle N      Two processes take turns to Send, with N idle QPs on the CQ of each.
 *                       Prints the median of half a round trip, in microseconds.
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

enum {
	MESSAGE_LEN = 64,
	DEPTH = 32, /* of each work queue */
	WARM_UP = 2000,
	MESSAGES = 1000000, /* for each thread */
	ROUND_TRIPS = 50000,
	MAX_THREADS = 64,
	APART = 128, /* so that threads share no cache line, nor one that is fetched with it */
};

#define must(condition) ((condition) ? (void)0 : err(1, "not so: %s", #condition))

/* A QP, with a CQ and a buffer of its own. */
struct end {
	alignas(APART) uint8_t buffer[MESSAGE_LEN];
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	long posted; /* Sends */
	long sent;
	long received;
};

static struct ibv_pd *pd;

static void open_device(void)
{
	struct ibv_device **const devices = ibv_get_device_list(NULL);

	must(devices && devices[0]);

	struct ibv_context *const context = ibv_open_device(devices[0]);
	must(context);
	pd = ibv_alloc_pd(context);
	must(pd);
	ibv_free_device_list(devices);
}

static struct ibv_qp *create_qp(struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq,
		                         .recv_cq = cq,
		                         .cap = { DEPTH, DEPTH, 1, 1 },
		                         .qp_type = IBV_QPT_RC,
		                         .sq_sig_all = 1 };
	struct ibv_qp *const qp = ibv_create_qp(pd, &attr);

	must(qp);
	return qp;
}

static void connect_qp(struct ibv_qp *qp, uint32_t peer_qp_num)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
		                    .port_num = 1,
		                    .path_mtu = IBV_MTU_1024,
		                    .dest_qp_num = peer_qp_num,
		                    .rnr_retry = 7 };

	must(ibv_modify_qp(qp, &attr,
	                   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ==
	     0);
	attr.qp_state = IBV_QPS_RTR;
	must(ibv_modify_qp(qp, &attr,
	                   IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
	                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
	                           IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	must(ibv_modify_qp(qp, &attr,
	                   IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	                           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static void equip(struct end *end)
{
	end->mr = ibv_reg_mr(pd, end->buffer, MESSAGE_LEN, IBV_ACCESS_LOCAL_WRITE);
	end->cq = ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0);
	must(end->mr && end->cq);
	end->qp = create_qp(end->cq);
}

static void post_receive(struct end *end, struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, MESSAGE_LEN, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	must(ibv_post_recv(qp, &wr, &bad) == 0);
}

static void post_send(struct end *end, struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, MESSAGE_LEN, end->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };
	struct ibv_send_wr *bad;

	must(ibv_post_send(qp, &wr, &bad) == 0);
	end->posted++;
}

static void connect_end(struct end *end, uint32_t peer_qp_num)
{
	connect_qp(end->qp, peer_qp_num);
	for (int i = 0; i < DEPTH; i++)
		post_receive(end, end->qp);
}

/* Counts the completions, and keeps the receive queue of the end's own QP full. */
static void poll_end(struct end *end)
{
	struct ibv_wc wcs[DEPTH];
	const int count = ibv_poll_cq(end->cq, DEPTH, wcs);

	must(count >= 0);
	for (int i = 0; i < count; i++) {
		if (wcs[i].status != IBV_WC_SUCCESS)
			errx(1, "%s", ibv_wc_status_str(wcs[i].status));
		if (wcs[i].opcode == IBV_WC_SEND) {
			end->sent++;
			continue;
		}
		end->received++;
		if (wcs[i].qp_num == end->qp->qp_num)
			post_receive(end, end->qp);
	}
}

/* Threads. */

struct pair {
	struct end sender;
	struct end receiver;
	pthread_t thread;
};

static pthread_barrier_t warm;

static void stream(struct pair *pair, long count)
{
	struct end *const sender = &pair->sender;
	const long goal = sender->posted + count;

	for (long done = sender->posted; done < goal;
	     done = MIN(sender->sent, pair->receiver.received)) {
		while (sender->posted < MIN(goal, done + DEPTH))
			post_send(sender, sender->qp);
		poll_end(&pair->receiver);
		poll_end(sender);
	}
}

static void *drive(void *pair)
{
	stream(pair, WARM_UP);
	pthread_barrier_wait(&warm);
	stream(pair, MESSAGES);
	return NULL;
}

static void measure_threads(int count)
{
	static struct pair pairs[MAX_THREADS];

	open_device();
	must(pthread_barrier_init(&warm, NULL, count + 1) == 0);
	for (struct pair *pair = pairs; pair < pairs + count; pair++) {
		equip(&pair->sender);
		equip(&pair->receiver);
		connect_end(&pair->sender, pair->receiver.qp->qp_num);
		connect_end(&pair->receiver, pair->sender.qp->qp_num);
		must(pthread_create(&pair->thread, NULL, drive, pair) == 0);
	}
	pthread_barrier_wait(&warm);

	const uint64_t start_ns = clock_now_ns();
	for (int i = 0; i < count; i++)
		must(pthread_join(pairs[i].thread, NULL) == 0);
	printf("%.3f\n",
	       (double)count * MESSAGES * NS_PER_US / (double)(clock_now_ns() - start_ns));
}

/* Idle QPs. */

/* Returns the other process's number, once that has come as far. */
static uint32_t exchange(int peer, uint32_t number)
{
	must(write(peer, &number, sizeof(number)) == sizeof(number));
	must(read(peer, &number, sizeof(number)) == sizeof(number));
	return number;
}

static void await_counts(struct end *end, long sent, long received)
{
	while (end->sent < sent || end->received < received)
		poll_end(end);
}

/* Each carries one Send in each direction, which shows that it is connected. One receive stays. */
static void add_idle_qps(struct end *end, int peer, int count)
{
	for (int i = 1; i <= count; i++) {
		struct ibv_qp *const qp = create_qp(end->cq);

		connect_qp(qp, exchange(peer, qp->qp_num));
		post_receive(end, qp);
		post_receive(end, qp);
		post_send(end, qp);
		await_counts(end, i, i);
	}
}

static void meet(struct end *end, int peer, int idle_count)
{
	open_device();
	equip(end);
	add_idle_qps(end, peer, idle_count);
	connect_end(end, exchange(peer, end->qp->qp_num));
	end->posted = end->sent = end->received = 0;
	exchange(peer, 0);
}

static _Noreturn void echo(int peer, int idle_count)
{
	static struct end end;

	must(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	meet(&end, peer, idle_count);
	for (long i = 1; i <= WARM_UP + ROUND_TRIPS; i++) {
		await_counts(&end, i - DEPTH, i);
		post_send(&end, end.qp);
	}
	await_counts(&end, end.posted, 0);
	exchange(peer, 0);
	_exit(0);
}

static int compare_times(const void *a, const void *b)
{
	const uint64_t first = *(const uint64_t *)a;
	const uint64_t second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

static void measure_idle(int idle_count)
{
	static uint64_t trips_ns[WARM_UP + ROUND_TRIPS];
	static struct end end;
	int sockets[2];
	int status;

	must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);

	const pid_t child = fork();
	must(child >= 0);
	close(sockets[child == 0 ? 0 : 1]);
	if (child == 0)
		echo(sockets[1], idle_count);
	meet(&end, sockets[0], idle_count);
	for (long i = 1; i <= WARM_UP + ROUND_TRIPS; i++) {
		const uint64_t start_ns = clock_now_ns();

		post_send(&end, end.qp);
		await_counts(&end, i + 1 - DEPTH, i);
		trips_ns[i - 1] = clock_now_ns() - start_ns;
	}
	exchange(sockets[0], 0);
	must(waitpid(child, &status, 0) == child && status == 0);
	qsort(trips_ns + WARM_UP, ROUND_TRIPS, sizeof(trips_ns[0]), compare_times);

	const uint64_t median_ns = trips_ns[WARM_UP + ROUND_TRIPS / 2];
	printf("%.3f\n", (double)median_ns / 2 / NS_PER_US);
}

int main(int argc, char **argv)
{
	char *rest = NULL;
	const int count = argc == 3 ? (int)strtol(argv[2], &rest, 10) : -1;
	const bool is_count = count >= 0 && !*rest;

	if (is_count && strcmp(argv[1], "threads") == 0 && count >= 1 && count <= MAX_THREADS)
		measure_threads(count);
	else if (is_count && strcmp(argv[1], "idle") == 0)
		measure_idle(count);
	else
		errx(2, "usage: scaling threads 1..%d | scaling idle COUNT", MAX_THREADS);
	return 0;
}
