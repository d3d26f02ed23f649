/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/addr.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/syscalls.h"

#ifndef SO_NETNS_COOKIE /* Linux 5.14 */
#define SO_NETNS_COOKIE 71
#endif

enum {
	MAPPED_PREFIX_WORD = 2,
	MAPPED_V4_WORD = 3,
	MAPPED_PREFIX = 0xffff,
};

static socklen_t family_len(sa_family_t family)
{
	if (family == AF_INET)
		return sizeof(struct sockaddr_in);
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

socklen_t addr_len(const union iwcm_addr *addr)
{
	return family_len(addr->sa.sa_family);
}

bool addr_copy(union iwcm_addr *to, const struct sockaddr *from)
{
	memset(to, 0, sizeof(*to));
	if (!from)
		return false;
	memcpy(to, from, family_len(from->sa_family));
	return addr_len(to) != 0;
}

uint16_t addr_port(const union iwcm_addr *addr)
{
	return ntohs(addr->sa.sa_family == AF_INET6 ? addr->in6.sin6_port : addr->in.sin_port);
}

void addr_set_port(union iwcm_addr *addr, uint16_t port)
{
	if (addr->sa.sa_family == AF_INET6)
		addr->in6.sin6_port = htons(port);
	else
		addr->in.sin_port = htons(port);
}

bool addr_is_wildcard(const union iwcm_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&addr->in6.sin6_addr);
	return addr->in.sin_addr.s_addr == htonl(INADDR_ANY);
}

struct in6_addr addr_as_v6(const union iwcm_addr *addr)
{
	struct in6_addr mapped = { 0 };

	if (addr->sa.sa_family == AF_INET6)
		return addr->in6.sin6_addr;
	mapped.s6_addr32[MAPPED_PREFIX_WORD] = htonl(MAPPED_PREFIX);
	mapped.s6_addr32[MAPPED_V4_WORD] = addr->in.sin_addr.s_addr;
	return mapped;
}

union iwcm_addr addr_from_v6(const struct in6_addr *address, uint16_t port)
{
	union iwcm_addr addr = { .in6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };

	if (IN6_IS_ADDR_V4MAPPED(address)) {
		addr.in.sin_family = AF_INET;
		addr.in.sin_addr.s_addr = address->s6_addr32[MAPPED_V4_WORD];
	} else {
		addr.in6.sin6_addr = *address;
	}
	return addr;
}

bool addr_is_loopback(const union iwcm_addr *addr)
{
	const struct in6_addr v6 = addr_as_v6(addr);

	return IN6_IS_ADDR_V4MAPPED(&v6)
	               ? ntohl(v6.s6_addr32[MAPPED_V4_WORD]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
	               : IN6_IS_ADDR_LOOPBACK(&v6);
}

bool addr_same_host(const union iwcm_addr *a, const union iwcm_addr *b)
{
	const struct in6_addr first = addr_as_v6(a);
	const struct in6_addr second = addr_as_v6(b);

	return IN6_ARE_ADDR_EQUAL(&first, &second);
}

bool addr_equal(const union iwcm_addr *a, const union iwcm_addr *b)
{
	return a->sa.sa_family == b->sa.sa_family && addr_port(a) == addr_port(b) &&
	       addr_same_host(a, b);
}

union iwcm_addr addr_of_socket(int fd)
{
	union iwcm_addr addr = { .in6 = { 0 } };
	socklen_t len = sizeof(addr);

	sys_getsockname(fd, &addr.sa, &len);
	return addr;
}

union iwcm_addr addr_of_peer_in(int fd, sa_family_t family)
{
	union iwcm_addr addr = { .in6 = { 0 } };
	/* SO_PEERNAME refuses a buffer that is larger than the address. */
	socklen_t len = family_len(family);

	if (sys_getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &addr, &len) != 0 && len != 0)
		sys_getpeername(fd, &addr.sa, &len);
	return addr;
}

union iwcm_addr addr_of_peer(int fd)
{
	return addr_of_peer_in(fd, (sa_family_t)socket_option(fd, SO_DOMAIN));
}

int socket_option(int fd, int option)
{
	int value = 0;
	socklen_t len = sizeof(value);

	sys_getsockopt(fd, SOL_SOCKET, option, &value, &len);
	return value;
}

uint64_t socket_cookie(int fd)
{
	uint64_t cookie = 0;
	socklen_t len = sizeof(cookie);
	struct stat status;

	if (sys_getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &len) == 0)
		return cookie;
	/* Where that option is missing, the inode does as well until its 32 bits wrap. */
	return socket_option(fd, SO_TYPE) != 0 && fstat(fd, &status) == 0 ? status.st_ino : 0;
}

uint64_t socket_netns(int fd)
{
	uint64_t cookie = 0;
	socklen_t len = sizeof(cookie);

	sys_getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &len);
	return cookie;
}

struct addr_text addr_format(const union iwcm_addr *addr)
{
	const struct in6_addr v6 = addr_as_v6(addr);
	const unsigned int port = addr_port(addr);
	struct addr_text out = { "-" };
	char host[INET6_ADDRSTRLEN];

	if (addr_len(addr) == 0)
		return out;
	if (IN6_IS_ADDR_V4MAPPED(&v6)) {
		inet_ntop(AF_INET, &v6.s6_addr32[MAPPED_V4_WORD], host, sizeof(host));
		snprintf(out.text, sizeof(out.text), "%s:%u", host, port);
		return out;
	}
	inet_ntop(AF_INET6, &v6, host, sizeof(host));
	if (addr->in6.sin6_scope_id != 0)
		snprintf(out.text, sizeof(out.text), "[%s%%%u]:%u", host, addr->in6.sin6_scope_id,
		         port);
	else
		snprintf(out.text, sizeof(out.text), "[%s]:%u", host, port);
	return out;
}
