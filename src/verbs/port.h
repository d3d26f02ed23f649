/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's one port, with its GIDs and its partition key. */
#ifndef VERBS_PORT_H
#define VERBS_PORT_H

#include <infiniband/verbs.h>

struct ibv_port_attr port_attributes(void);

int verbs_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                     size_t len);

#endif
