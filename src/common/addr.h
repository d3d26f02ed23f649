/* SPDX-License-Identifier: BSD-2-Clause */
/* IPv4 and IPv6 socket addresses. */
#ifndef COMMON_ADDR_H
#define COMMON_ADDR_H

#include <iwcm/types.h>
#include <stdbool.h>

struct addr_text {
	char text[sizeof("[%4294967295]:65535") + INET6_ADDRSTRLEN];
};

/* 0 for any other family. */
socklen_t addr_len(const union iwcm_addr *addr);

/* Returns false for NULL and for any other family. */
bool addr_copy(union iwcm_addr *to, const struct sockaddr *from);

/* In host byte order. */
uint16_t addr_port(const union iwcm_addr *addr);
void addr_set_port(union iwcm_addr *addr, uint16_t port);

bool addr_is_wildcard(const union iwcm_addr *addr);

/* Compares family, address and port. */
bool addr_equal(const union iwcm_addr *a, const union iwcm_addr *b);

/* The address alone, with IPv4 in its mapped form. */
struct in6_addr addr_as_v6(const union iwcm_addr *addr);

/* The other way round: a mapped address comes out as IPv4. */
union iwcm_addr addr_from_v6(const struct in6_addr *address, uint16_t port);

/* Whether it is ::1, or in 127.0.0.0/8. */
bool addr_is_loopback(const union iwcm_addr *addr);

/* Compares the addresses alone, in whichever form. */
bool addr_same_host(const union iwcm_addr *a, const union iwcm_addr *b);

/*
 * Both leave AF_UNSPEC if the socket has none. The second works from SYN_SENT on, even after a
 * reset; but where SO_PEERNAME is missing, only while the socket is connected.
 */
union iwcm_addr addr_of_socket(int fd);
union iwcm_addr addr_of_peer(int fd);

/* The same in one call, for a socket whose family is known. */
union iwcm_addr addr_of_peer_in(int fd, sa_family_t family);

/* An int at SOL_SOCKET; 0 on failure. */
int socket_option(int fd, int option);

/* Names a socket, whichever descriptor it is behind. 0 if fd is no socket. */
uint64_t socket_cookie(int fd);

/* Names the network namespace that a socket was made in. 0 before Linux 5.14. */
uint64_t socket_netns(int fd);

/* "192.0.2.1:80" or "[::1]:80", a mapped IPv4 address as the former, and "-" for none. */
struct addr_text addr_format(const union iwcm_addr *addr);

#endif
