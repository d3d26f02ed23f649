/* SPDX-License-Identifier: BSD-2-Clause */
/* Between which two GIDs a QP or an address handle sends. Any thread may call these. */
#ifndef CONTROL_ROUTE_H
#define CONTROL_ROUTE_H

#include <infiniband/verbs.h>
#include <iwcm/types.h>
#include <stdbool.h>

struct route {
	struct in6_addr source;
	struct in6_addr destination;
	uint8_t traffic_class;
	bool means_this_host; /* the program gave no GID, or a plain loopback address */
};

/* Returns 0 or EINVAL. Only as iWARP may a GID be left out. */
int route_from(const struct ibv_ah_attr *attr, struct route *route);

/* The GID that stands for an address of a connection. Loopback has none, and gets the first. */
struct in6_addr route_gid_of(const union iwcm_addr *address);

#endif
