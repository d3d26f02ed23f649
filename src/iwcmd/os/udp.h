/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls on the UDP sockets that clients pass in. None waits, whatever the client does to them. */
#ifndef IWCMD_OS_UDP_H
#define IWCMD_OS_UDP_H

#include <iwcm/types.h>
#include <stdbool.h>
#include <sys/types.h>

/* The two ends of a datagram, in the socket's family. Our own end has no port. */
struct udp_ends {
	union iwcm_addr local;
	union iwcm_addr remote;
};

bool udp_is_socket(int fd);

/* Binds the port on all addresses, and for both families if it can. Returns 0 or an errno. */
int udp_serve(int fd, uint16_t port);

/* Has it send from this address, and report ICMP's errors though it is not connected. */
void udp_prepare_to_ask(int fd, const union iwcm_addr *source);

/*
 * Returns the datagram's length, which may exceed room, or a negative errno. ends->local is only
 * known after udp_serve().
 */
ssize_t udp_receive(int fd, uint8_t *bytes, size_t room, struct udp_ends *ends);

/* From ends->local, unless that is AF_UNSPEC. Returns 0 or an errno. */
int udp_send(int fd, const uint8_t *bytes, size_t len, const struct udp_ends *ends);

#endif
