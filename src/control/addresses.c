/* SPDX-License-Identifier: BSD-2-Clause */
/* getifaddrs() would not do: it tells nothing of routes, nor whether an address can be bound yet.
 */
#include "control/addresses.h"

#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/addr.h"
#include "common/syscalls.h"

enum {
	ANSWER_LEN = 8192, /* the kernel's datagrams are no longer, unless the reader's buffer is */
	MAPPED_PREFIX_LEN = sizeof(struct in6_addr) - sizeof(struct in_addr),
};

/* Both are reserved, so only a default route leads to them. Nothing is sent there. */
static const uint8_t nowhere_v4[sizeof(struct in_addr)] = { 240, 0, 0, 1 };
static const uint8_t nowhere_v6[sizeof(struct in6_addr)] = { 0x40, [15] = 1 };

struct survey {
	int fd;
	struct in6_addr source; /* of the default route, or zero */
	struct host_address *list;
	unsigned int count;
	unsigned int max;
	_Alignas(struct nlmsghdr) uint8_t answer[ANSWER_LEN];
};

typedef void take_fn(struct survey *survey, const struct nlmsghdr *message);

bool address_is_loopback(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr[MAPPED_PREFIX_LEN] == IN_LOOPBACKNET
	                                     : IN6_IS_ADDR_LOOPBACK(address);
}

/* Passes each message of the answer to take. Returns false if that is an error, or is cut short. */
static bool ask(struct survey *survey, const struct nlmsghdr *request, take_fn *take)
{
	if (sys_send(survey->fd, request, request->nlmsg_len, 0) < 0)
		return false;
	for (;;) {
		/* The kernel has each part ready when the call before returns. */
		const ssize_t len = sys_recv(survey->fd, survey->answer, ANSWER_LEN, MSG_DONTWAIT);

		if (len <= 0)
			return false;
		for (size_t at = 0; at + sizeof(struct nlmsghdr) <= (size_t)len;) {
			const struct nlmsghdr *const message = (const void *)(survey->answer + at);

			if (message->nlmsg_len < sizeof(*message) ||
			    message->nlmsg_len > (size_t)len - at ||
			    message->nlmsg_type == NLMSG_ERROR)
				return false;
			if (message->nlmsg_type == NLMSG_DONE)
				return true;
			take(survey, message);
			if (!(request->nlmsg_flags & NLM_F_DUMP))
				return true;
			at += NLMSG_ALIGN(message->nlmsg_len);
		}
	}
}

static bool decode_address(const struct rtattr *attribute, struct in6_addr *address)
{
	const size_t len = attribute->rta_len - sizeof(*attribute);

	if (len != sizeof(struct in_addr) && len != sizeof(struct in6_addr))
		return false;
	*address =
		(struct in6_addr){ .s6_addr = { [MAPPED_PREFIX_LEN - 2] = UINT8_MAX, UINT8_MAX } };
	memcpy(address->s6_addr + sizeof(*address) - len, attribute + 1, len);
	return true;
}

/* Looks among the attributes, which follow a header of header_len bytes. */
static bool find_address(const struct nlmsghdr *message, size_t header_len, unsigned short type,
                         struct in6_addr *address)
{
	for (size_t at = NLMSG_SPACE(header_len);
	     at + sizeof(struct rtattr) <= message->nlmsg_len;) {
		const struct rtattr *const attribute =
			(const void *)((const uint8_t *)message + at);

		if (attribute->rta_len < sizeof(*attribute) ||
		    attribute->rta_len > message->nlmsg_len - at)
			return false;
		if (attribute->rta_type == type)
			return decode_address(attribute, address);
		at += RTA_ALIGN(attribute->rta_len);
	}
	return false;
}

static void take_route(struct survey *survey, const struct nlmsghdr *message)
{
	find_address(message, sizeof(struct rtmsg), RTA_PREFSRC, &survey->source);
}

/* One look-up, since a router's whole table would take seconds to list. */
static bool find_source(struct survey *survey, uint8_t family, const uint8_t *to, size_t len)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		uint8_t destination[sizeof(struct in6_addr)];
	} request = {
		.header = { .nlmsg_len =
		                    (uint32_t)(NLMSG_SPACE(sizeof(struct rtmsg)) + RTA_LENGTH(len)),
		            .nlmsg_type = RTM_GETROUTE,
		            .nlmsg_flags = NLM_F_REQUEST },
		.route = { .rtm_family = family, .rtm_dst_len = (uint8_t)(len * NBBY) },
		.attribute = { .rta_len = (unsigned short)RTA_LENGTH(len), .rta_type = RTA_DST },
	};

	memcpy(request.destination, to, len);
	return ask(survey, &request.header, take_route);
}

/* Returns false if the interface is down or gone. */
static bool name_interface(int fd, struct host_address *entry)
{
	struct ifreq request = { .ifr_ifindex = (int)entry->interface };

	if (syscall(SYS_ioctl, fd, SIOCGIFNAME, &request) != 0 ||
	    syscall(SYS_ioctl, fd, SIOCGIFFLAGS, &request) != 0)
		return false;
	memcpy(entry->interface_name, request.ifr_name, strnlen(request.ifr_name, IF_NAMESIZE - 1));
	return request.ifr_flags & IFF_UP;
}

enum rank {
	RANK_SOURCE,
	RANK_IPV4,
	RANK_IPV6,
};

static enum rank rank_of(const struct survey *survey, const struct host_address *entry)
{
	if (IN6_ARE_ADDR_EQUAL(&entry->address, &survey->source))
		return RANK_SOURCE;
	return IN6_IS_ADDR_V4MAPPED(&entry->address) ? RANK_IPV4 : RANK_IPV6;
}

/* A full list loses its last. */
static void insert(struct survey *survey, const struct host_address *entry)
{
	unsigned int place = survey->count;

	while (place > 0 && rank_of(survey, &survey->list[place - 1]) > rank_of(survey, entry))
		place--;
	if (place == survey->max)
		return;
	survey->count = MIN(survey->count + 1, survey->max);
	memmove(&survey->list[place + 1], &survey->list[place],
	        (survey->count - 1 - place) * sizeof(*entry));
	survey->list[place] = *entry;
}

static void take_address(struct survey *survey, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *const header = NLMSG_DATA(message);
	struct host_address entry = { .interface = header->ifa_index };

	if ((header->ifa_family != AF_INET && header->ifa_family != AF_INET6) ||
	    (header->ifa_flags & IFA_F_TENTATIVE))
		return;
	/* Where there are both, the second is the peer's. */
	if (!find_address(message, sizeof(*header), IFA_LOCAL, &entry.address) &&
	    !find_address(message, sizeof(*header), IFA_ADDRESS, &entry.address))
		return;
	if (!address_is_loopback(&entry.address) && !IN6_IS_ADDR_LINKLOCAL(&entry.address) &&
	    name_interface(survey->fd, &entry))
		insert(survey, &entry);
}

static bool list_addresses(struct survey *survey)
{
	static const struct {
		struct nlmsghdr header;
		struct ifaddrmsg filter;
	} request = { .header = { .nlmsg_len = sizeof(request),
		                  .nlmsg_type = RTM_GETADDR,
		                  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP } };

	if (!find_source(survey, AF_INET, nowhere_v4, sizeof(nowhere_v4)))
		find_source(survey, AF_INET6, nowhere_v6, sizeof(nowhere_v6));
	return ask(survey, &request.header, take_address);
}

int addresses_read(struct host_address *list, unsigned int max, uint64_t *netns)
{
	struct survey *const survey = calloc(1, sizeof(*survey));
	int count = -1;

	if (!survey)
		return -1;
	survey->list = list;
	survey->max = max;
	survey->fd = sys_socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (survey->fd >= 0) {
		*netns = socket_netns(survey->fd);
		if (list_addresses(survey))
			count = (int)survey->count;
		sys_close(survey->fd);
	}
	free(survey);
	return count;
}
