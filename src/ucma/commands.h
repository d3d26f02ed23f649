/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that librdmacm writes. Each runs under the link's lock, and gives 0 or -errno. */
#ifndef UCMA_COMMANDS_H
#define UCMA_COMMANDS_H

#include "ucma/id.h"

/* The kernel's header has this command only from Linux 6.18 on. */
enum {
	UCMA_CMD_WRITE_EVENT = 24,
};

struct ucma_write_event {
	uint32_t id;
	uint32_t reserved;
	uint32_t event;
	int32_t status;
	uint64_t argument;
};

struct ucma_call {
	struct ucma_channel *channel;
	struct ucma_id *id;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_destroy_id destroy;
		struct rdma_ucm_bind_ip bind;
		struct rdma_ucm_resolve_ip resolve;
		struct rdma_ucm_resolve_route route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr qp_attr;
		struct rdma_ucm_get_event get_event;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_migrate_id migrate;
		struct rdma_ucm_join_ip_mcast join;
		struct ucma_write_event write_event;
	} in;
	union {
		struct rdma_ucm_create_id_resp create;
		struct rdma_ucm_destroy_id_resp destroy;
		struct rdma_ucm_query_route_resp route;
		struct ib_uverbs_qp_attr qp_attr;
		struct rdma_ucm_event_resp event;
		struct rdma_ucm_migrate_resp migrate;
	} out;
};

typedef int ucma_command(struct ucma_call *call);

/* address.c */
ucma_command ucma_bind, ucma_resolve_address, ucma_resolve_route, ucma_query_route, ucma_set_option;

/* connection.c */
ucma_command ucma_listen, ucma_connect, ucma_accept, ucma_reject, ucma_disconnect, ucma_notify;

/* qp_attr.c */
ucma_command ucma_init_qp_attr;

/* Turns the result of a libiwcm call into a command's. */
static inline int ucma_result(int result)
{
	return result == 0 ? 0 : -errno;
}

#endif
