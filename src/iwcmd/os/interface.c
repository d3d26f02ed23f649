/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/os/interface.h"

#include <errno.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/addr.h"

enum {
	MAX_ADDRESSES = 256,
};

enum search {
	FOUND,
	GONE,
	UNKNOWN,
};

static bool is_ipv6(const union iwcm_addr *address)
{
	return address->sa.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&address->in6.sin6_addr);
}

static enum search find_by_address(int fd, const union iwcm_addr *address, struct ifreq *found)
{
	struct ifreq interfaces[MAX_ADDRESSES];
	struct ifconf list = { .ifc_len = sizeof(interfaces), .ifc_req = interfaces };
	union iwcm_addr own;

	if (ioctl(fd, SIOCGIFCONF, &list) != 0)
		return UNKNOWN;
	for (size_t i = 0; i < (size_t)list.ifc_len / sizeof(interfaces[0]); i++) {
		if (addr_copy(&own, &interfaces[i].ifr_addr) && addr_same_host(&own, address)) {
			*found = interfaces[i];
			return FOUND;
		}
	}
	return (size_t)list.ifc_len < sizeof(interfaces) ? GONE : UNKNOWN;
}

static enum search find_by_index(int fd, unsigned int index, struct ifreq *found)
{
	found->ifr_ifindex = (int)index;
	if (index != 0 && ioctl(fd, SIOCGIFNAME, found) == 0)
		return FOUND;
	return index != 0 && errno == ENODEV ? GONE : UNKNOWN;
}

bool interface_has_address(int fd, const union iwcm_addr *address)
{
	return addr_is_loopback(address) ||
	       find_by_address(fd, address, &(struct ifreq){ 0 }) == FOUND;
}

static void set_tracing(int fd, int on)
{
	setsockopt(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on));
}

void interface_start_tracing(int fd, const union iwcm_addr *local)
{
	if (is_ipv6(local) && !addr_is_loopback(local))
		set_tracing(fd, true);
}

/* Tracing costs a copy of each packet's header, so it ends here. */
unsigned int interface_traced(int fd, const union iwcm_addr *local)
{
	struct in6_pktinfo info = { 0 };
	union {
		struct cmsghdr header;
		uint8_t bytes[CMSG_SPACE(sizeof(info))];
	} options;
	socklen_t len = sizeof(options);

	if (!is_ipv6(local) || addr_is_loopback(local))
		return 0;
	set_tracing(fd, true); /* an accepted socket has it from its SYN, but tells only now */
	if (getsockopt(fd, IPPROTO_IPV6, IPV6_2292PKTOPTIONS, &options, &len) == 0 &&
	    len >= CMSG_LEN(sizeof(info)) && options.header.cmsg_type == IPV6_PKTINFO)
		memcpy(&info, CMSG_DATA(&options.header), sizeof(info));
	set_tracing(fd, false);
	return info.ipi6_ifindex;
}

bool interface_is_down(int fd, const union iwcm_addr *local, unsigned int traced)
{
	struct ifreq request = { 0 };

	if (addr_len(local) == 0 || addr_is_wildcard(local) || addr_is_loopback(local))
		return false;

	const enum search search = is_ipv6(local) ? find_by_index(fd, traced, &request)
	                                          : find_by_address(fd, local, &request);
	return search == GONE || (search == FOUND && ioctl(fd, SIOCGIFFLAGS, &request) == 0 &&
	                          !(request.ifr_flags & IFF_RUNNING));
}
