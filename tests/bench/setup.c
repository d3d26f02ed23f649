/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes and ends connections between two processes on loopback, and prints the microseconds that
 * each took. Usage: setup tcp|iwcm|rdmacm COUNT IN-FLIGHT
 */
#include <err.h>
#include <iwcm/iwcm.h>
#include <netinet/tcp.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

enum {
	FRAME_LEN = 24, /* of an MPA start-up frame with IRD and ORD */
	WARM_UP = 200,
	BATCH = 64,
};

static union iwcm_addr address = { .in.sin_family = AF_INET };

static int must(int result)
{
	if (result < 0)
		err(1, "a call failed");
	return result;
}

/* Bare TCP: the client sends a frame, the server answers, and the client closes. */

static int poller;
static int tcp_listener = -1;

static void tcp_watch(int op, int fd, uint32_t events)
{
	must(epoll_ctl(poller, op, fd, &(struct epoll_event){ events, { .fd = fd } }));
}

static int tcp_socket(void)
{
	const int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));

	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	return fd;
}

static void tcp_open(void)
{
	poller = must(epoll_create1(0));
}

static void tcp_listen(void)
{
	tcp_listener = tcp_socket();
	must(bind(tcp_listener, &address.sa, sizeof(address.in)));
	must(listen(tcp_listener, SOMAXCONN));
	must(getsockname(tcp_listener, &address.sa, &(socklen_t){ sizeof(address) }));
	tcp_watch(EPOLL_CTL_ADD, tcp_listener, EPOLLIN);
}

static void tcp_dial(void)
{
	const int fd = tcp_socket();

	(void)!connect(fd, &address.sa, sizeof(address.in));
	tcp_watch(EPOLL_CTL_ADD, fd, EPOLLOUT);
}

static int tcp_step(void)
{
	struct epoll_event events[BATCH];
	const int count = must(epoll_wait(poller, events, BATCH, -1));
	char frame[FRAME_LEN] = "";
	int done = 0;

	for (int i = 0; i < count; i++) {
		const int fd = events[i].data.fd;

		if (fd == tcp_listener) {
			tcp_watch(EPOLL_CTL_ADD, must(accept(fd, NULL, NULL)), EPOLLIN);
		} else if (events[i].events & EPOLLOUT) {
			must((int)write(fd, frame, sizeof(frame)));
			tcp_watch(EPOLL_CTL_MOD, fd, EPOLLIN);
		} else if (must((int)read(fd, frame, sizeof(frame))) > 0 && tcp_listener >= 0) {
			must((int)write(fd, frame, sizeof(frame)));
		} else {
			close(fd);
			done++;
		}
	}
	return done;
}

/* libiwcm: each end takes its socket, and the client then closes. */

static struct iwcm_channel *channel;
static bool serves;

static void iwcm_start(void)
{
	channel = iwcm_open(NULL, 0);
	if (!channel)
		errx(1, "%s", iwcm_open_error());
}

static void iwcm_serve(void)
{
	iwcm_id id;

	serves = true;
	must(iwcm_create_id(channel, &id, NULL));
	must(iwcm_bind(channel, id, &address.sa, &address));
	must(iwcm_listen(channel, id, 0));
}

static void iwcm_dial(void)
{
	iwcm_id id;

	must(iwcm_create_id(channel, &id, NULL));
	must(iwcm_connect(channel, id, &address.sa, NULL));
}

static int iwcm_step(void)
{
	struct iwcm_event event;

	must(iwcm_get_event(channel, &event, -1));
	if (event.type == IWCM_EVENT_CONNECT_REQUEST)
		return must(iwcm_accept(channel, event.id, NULL));
	if (event.type != IWCM_EVENT_ESTABLISHED && event.type != IWCM_EVENT_DISCONNECTED)
		errx(1, "%s: %s", iwcm_event_name(event.type), iwcm_reason_text(event.reason));
	if (event.fd >= 0)
		close(event.fd);
	if (serves && event.type == IWCM_EVENT_ESTABLISHED)
		return 0;
	must(iwcm_destroy_id(channel, event.id));
	return 1;
}

/* The stock librdmacm: the same, with a QP at each end. */

static struct rdma_event_channel *events;

static void rdmacm_open(void)
{
	events = rdma_create_event_channel();
	must(events ? 0 : -1);
}

static void rdmacm_listen(void)
{
	struct rdma_cm_id *id;

	serves = true;
	must(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	must(rdma_bind_addr(id, &address.sa));
	must(rdma_listen(id, 0));
	address.in = id->route.addr.src_sin;
}

static void rdmacm_dial(void)
{
	struct rdma_cm_id *id;

	must(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	must(rdma_resolve_addr(id, NULL, &address.sa, MS_PER_S));
}

static struct rdma_cm_id *with_qp(struct rdma_cm_id *id)
{
	static struct ibv_cq *cq;

	if (!cq)
		cq = ibv_create_cq(id->verbs, 1, NULL, NULL, 0);
	must(rdma_create_qp(id, NULL,
	                    &(struct ibv_qp_init_attr){ .send_cq = cq,
	                                                .recv_cq = cq,
	                                                .cap = { 16, 16, 1, 1 },
	                                                .qp_type = IBV_QPT_RC }));
	return id;
}

static int rdmacm_step(void)
{
	struct rdma_cm_event *event;

	must(rdma_get_cm_event(events, &event));

	struct rdma_cm_id *const id = event->id;
	const enum rdma_cm_event_type type = event->event;
	rdma_ack_cm_event(event);
	if (type == RDMA_CM_EVENT_ADDR_RESOLVED)
		return must(rdma_resolve_route(id, MS_PER_S));
	if (type == RDMA_CM_EVENT_ROUTE_RESOLVED)
		return must(rdma_connect(with_qp(id), NULL));
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		return must(rdma_accept(with_qp(id), NULL));
	if (type != RDMA_CM_EVENT_ESTABLISHED && type != RDMA_CM_EVENT_DISCONNECTED)
		errx(1, "%s", rdma_event_str(type));
	if (serves && type == RDMA_CM_EVENT_ESTABLISHED)
		return 0;
	must(rdma_disconnect(id));
	rdma_destroy_qp(id);
	must(rdma_destroy_id(id));
	return 1;
}

static const struct way {
	const char *name;
	void (*open)(void);
	void (*listen)(void); /* sets the address's port */
	void (*dial)(void);
	int (*step)(void); /* waits for events, and returns how many connections they ended */
} ways[] = {
	{ "tcp", tcp_open, tcp_listen, tcp_dial, tcp_step },
	{ "iwcm", iwcm_start, iwcm_serve, iwcm_dial, iwcm_step },
	{ "rdmacm", rdmacm_open, rdmacm_listen, rdmacm_dial, rdmacm_step },
};

/* The server tells of its address, and then each time that it has seen so many connections end. */
static _Noreturn void serve(const struct way *way, int parent, int count)
{
	const int goals[] = { WARM_UP, WARM_UP + count };
	int done = 0;

	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
	way->open();
	way->listen();
	must((int)write(parent, &address, sizeof(address)));
	for (size_t i = 0; i < ARRAY_LEN(goals); i++) {
		while (done < goals[i])
			done += way->step();
		must((int)write(parent, "", 1));
	}
	_exit(0);
}

static void run(const struct way *way, int server, int count, int in_flight)
{
	int started = 0;
	char byte;

	for (int done = 0; done < count; done += way->step()) {
		for (; started < count && started - done < in_flight; started++)
			way->dial();
	}
	if (read(server, &byte, 1) != 1)
		errx(1, "the server has failed");
}

int main(int argc, char **argv)
{
	const struct way *way = ways;
	const int count = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;
	const int in_flight = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;
	int ends[2];

	while (count > 0 && way < ways + ARRAY_LEN(ways) && strcmp(way->name, argv[1]) != 0)
		way++;
	if (count <= 0 || in_flight <= 0 || way == ways + ARRAY_LEN(ways))
		errx(2, "usage: setup tcp|iwcm|rdmacm COUNT IN-FLIGHT");
	address.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	must(pipe(ends));
	if (must(fork()) == 0)
		serve(way, ends[1], count);
	close(ends[1]);
	must((int)read(ends[0], &address, sizeof(address)));
	way->open();
	run(way, ends[0], WARM_UP, in_flight);

	const uint64_t start_ns = clock_now_ns();
	run(way, ends[0], count, in_flight);
	printf("%.1f\n", (double)(clock_now_ns() - start_ns) / NS_PER_US / count);
	wait(NULL);
	return 0;
}
