/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The siw end of the reject tests, since no stock program sends or shows a reject's private data.
 * It uses librdmacm alone, and prints the private data that it gets.
 *
 *   reject listen|connect ADDRESS PORT DATA
 */
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <string.h>

static void print_event(const struct rdma_cm_event *event)
{
	printf("%s %.*s\n", rdma_event_str(event->event), event->param.conn.private_data_len,
	       event->param.conn.private_data ? (const char *)event->param.conn.private_data : "");
}

static void reject_one(struct rdma_cm_id *listener, const char *data)
{
	struct rdma_cm_id *id;

	if (rdma_listen(listener, 1) != 0 || rdma_get_request(listener, &id) != 0)
		err(1, "listen");
	print_event(id->event);
	if (rdma_reject(id, data, (uint8_t)strlen(data)) != 0)
		err(1, "reject");
	rdma_destroy_ep(id);
}

static void get_rejected(struct rdma_cm_id *id, const char *data)
{
	struct rdma_conn_param param = { .private_data = data,
		                         .private_data_len = (uint8_t)strlen(data) };

	if (rdma_connect(id, &param) == 0 || !id->event)
		errx(1, "no reject came");
	print_event(id->event);
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *id;

	if (argc != 5)
		errx(2, "usage: reject listen|connect ADDRESS PORT DATA");
	if (strcmp(argv[1], "listen") == 0)
		hints.ai_flags = RAI_PASSIVE;
	if (rdma_getaddrinfo(argv[2], argv[3], &hints, &address) != 0 ||
	    rdma_create_ep(&id, address, NULL, &attr) != 0)
		err(1, "%s", argv[2]);
	if (hints.ai_flags & RAI_PASSIVE)
		reject_one(id, argv[4]);
	else
		get_rejected(id, argv[4]);
	rdma_destroy_ep(id);
	rdma_freeaddrinfo(address);
	return 0;
}
