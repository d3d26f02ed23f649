/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/route.h"

#include <errno.h>
#include <string.h>

#include "common/addr.h"
#include "control/gids.h"
#include "control/personality.h"
#include "control/verbose.h"

static bool is_plain_loopback(const struct in6_addr *gid)
{
	const union iwcm_addr address = addr_from_v6(gid, 0);

	return address.sa.sa_family == AF_INET
	               ? address.in.sin_addr.s_addr == htonl(INADDR_LOOPBACK)
	               : IN6_IS_ADDR_LOOPBACK(gid);
}

int route_from(const struct ibv_ah_attr *attr, struct route *route)
{
	*route = (struct route){ 0 };
	if (attr->is_global) {
		memcpy(&route->destination, attr->grh.dgid.raw, sizeof(route->destination));
		route->traffic_class = attr->grh.traffic_class;
	}

	const bool has_gid = !IN6_IS_ADDR_UNSPECIFIED(&route->destination);
	if (!has_gid && device_is_roce()) {
		verbose_bad_address(
			"as RoCE it needs is_global and a dgid; many programs take -g 0 for that");
		return EINVAL;
	}
	if (!gid_at(has_gid ? attr->grh.sgid_index : 0, &route->source)) {
		verbose_bad_address("there is no GID at its sgid_index");
		return EINVAL;
	}
	route->means_this_host = !has_gid || is_plain_loopback(&route->destination);
	if (route->means_this_host)
		route->destination = route->source;
	return 0;
}

struct in6_addr route_gid_of(const union iwcm_addr *address)
{
	struct in6_addr gid = addr_as_v6(address);

	if (addr_is_loopback(address) && gid_index_of(&gid) < 0)
		gid_at(0, &gid);
	return gid;
}
