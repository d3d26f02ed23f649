/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A verbs client that gets five heartbeats through to a server, and connects again after any
 * failure. reconnect.sh tests that. A heartbeat is an empty Read, which needs no memory.
 *
 *     cc heartbeat.c -o heartbeat -lrdmacm -libverbs
 */
#include <err.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	HEARTBEATS = 5,
	MAX_TRIES = 3,
};

static bool beat(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	if (rdma_post_readv(id, NULL, NULL, 0, IBV_SEND_SIGNALED, 0, 0) != 0 ||
	    rdma_get_send_comp(id, &wc) != 1) {
		warn("heartbeat");
		return false;
	}
	if (wc.status != IBV_WC_SUCCESS)
		warnx("heartbeat: %s", ibv_wc_status_str(wc.status));
	return wc.status == IBV_WC_SUCCESS;
}

/* Returns how many heartbeats one connection has carried. */
static int connect_and_beat(struct rdma_addrinfo *server, int wanted)
{
	struct ibv_qp_init_attr attr = { .cap = { .max_send_wr = 1, .max_recv_wr = 1 } };
	struct rdma_cm_id *id;
	int count = 0;

	if (rdma_create_ep(&id, server, NULL, &attr) != 0) {
		warn("rdma_create_ep");
		return 0;
	}
	if (rdma_connect(id, NULL) == 0) {
		while (count < wanted && beat(id))
			count++;
		rdma_disconnect(id);
	} else {
		warn("rdma_connect");
	}
	rdma_destroy_ep(id);
	return count;
}

int main(int argc, char **argv)
{
	const struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *server;
	int count = 0;
	int tries = 0;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: heartbeat HOST PORT");
	if (rdma_getaddrinfo(argv[1], argv[2], &hints, &server) != 0)
		errx(EXIT_FAILURE, "cannot find the server");
	for (; count < HEARTBEATS && tries < MAX_TRIES; tries++)
		count += connect_and_beat(server, HEARTBEATS - count);
	rdma_freeaddrinfo(server);
	printf("%d heartbeats in %d tries\n", count, tries);
	return count == HEARTBEATS ? EXIT_SUCCESS : EXIT_FAILURE;
}
