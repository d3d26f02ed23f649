/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/gids.h"

static const struct in6_addr loopback = { .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };

bool gid_at(unsigned int index, struct in6_addr *gid)
{
	*gid = loopback;
	return index == 0;
}

int gid_index_of(const struct in6_addr *gid)
{
	return IN6_ARE_ADDR_EQUAL(gid, &loopback) ? 0 : -1;
}

bool gid_is_local(const struct in6_addr *gid)
{
	return gid_index_of(gid) >= 0 || IN6_IS_ADDR_LOOPBACK(gid) || IN6_IS_ADDR_UNSPECIFIED(gid);
}
