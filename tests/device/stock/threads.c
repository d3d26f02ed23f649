/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A correct program with threads, for tsan.sh to build with ThreadSanitizer. Given an argument, it
 * also has a race of its own.
 */
#include <err.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

enum {
	CONNECTIONS = 10,
	ROUNDS = 20,
	MESSAGE_LEN = 5000,
};

struct side {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	char out[MESSAGE_LEN];
	char in[MESSAGE_LEN];
	char target[MESSAGE_LEN]; /* the peer writes here, and tells nobody */
};

static struct side *sides[2];
static pthread_barrier_t both_ready;
static bool races;
static volatile int unguarded;

static struct rdma_cm_id *make_endpoint(const char *port, int flags)
{
	const struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { 4, 4, 1, 1, 0 } };
	struct rdma_addrinfo *found;
	struct rdma_cm_id *id;

	MUST(rdma_getaddrinfo("127.0.0.1", port, &hints, &found) == 0);
	MUST(rdma_create_ep(&id, found, NULL, &attr) == 0);
	rdma_freeaddrinfo(found);
	return id;
}

/* As a Write's target must, it watches the last byte and calls nothing. */
static void await_write(const struct side *own)
{
	while (((const volatile char *)own->target)[MESSAGE_LEN - 1] != own->out[0])
		sched_yield();
	MUST(memcmp(own->target, own->out, MESSAGE_LEN) == 0);
}

static void exchange(struct side *own, bool is_server, char value)
{
	const struct side *const peer = sides[!is_server];
	struct ibv_wc wc;

	memset(own->out, value, MESSAGE_LEN);
	memset(own->in, 0, MESSAGE_LEN);
	MUST(rdma_post_recv(own->id, NULL, own->in, MESSAGE_LEN, own->mr) == 0);
	if (is_server)
		await_write(own);
	MUST(rdma_post_write(own->id, NULL, own->out, MESSAGE_LEN, own->mr, 0,
	                     (uintptr_t)peer->target, peer->mr->rkey) == 0);
	if (!is_server)
		await_write(own);
	MUST(rdma_post_send(own->id, NULL, own->out, MESSAGE_LEN, own->mr, IBV_SEND_SIGNALED) == 0);
	MUST(rdma_get_send_comp(own->id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	MUST(rdma_get_recv_comp(own->id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	MUST(memcmp(own->in, own->out, MESSAGE_LEN) == 0);
}

static void converse(struct rdma_cm_id *id, bool is_server)
{
	struct side *const own = sides[is_server] = calloc(1, sizeof(*own));

	MUST(own);
	own->id = id;
	MUST(own->mr = rdma_reg_write(id, own, sizeof(*own)));
	MUST((is_server ? rdma_accept(id, NULL) : rdma_connect(id, NULL)) == 0);
	pthread_barrier_wait(&both_ready);
	if (races)
		unguarded++;
	for (int round = 1; round <= ROUNDS; round++)
		exchange(own, is_server, (char)round);
	pthread_barrier_wait(&both_ready);
	rdma_disconnect(id);
	MUST(rdma_dereg_mr(own->mr) == 0);
	rdma_destroy_ep(id);
	free(own);
}

static void *serve(void *listener)
{
	for (int i = 0; i < CONNECTIONS; i++) {
		struct rdma_cm_id *id;

		MUST(rdma_get_request(listener, &id) == 0);
		converse(id, true);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct rdma_cm_id *const listener = make_endpoint("0", RAI_PASSIVE);
	char port[sizeof("65535")];
	pthread_t thread;

	races = argc > 1;
	pthread_barrier_init(&both_ready, NULL, 2);
	MUST(rdma_listen(listener, 1) == 0);
	snprintf(port, sizeof(port), "%u", be16toh(rdma_get_src_port(listener)));
	MUST(pthread_create(&thread, NULL, serve, listener) == 0);
	for (int i = 0; i < CONNECTIONS; i++)
		converse(make_endpoint(port, 0), false);
	pthread_join(thread, NULL);
	rdma_destroy_ep(listener);
	return EXIT_SUCCESS;
}
