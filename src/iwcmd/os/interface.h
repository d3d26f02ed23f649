/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The interface that a socket's own address is on. The daemon has no socket of its own in a
 * client's network namespace, so all that it learns comes through the client's.
 */
#ifndef IWCMD_OS_INTERFACE_H
#define IWCMD_OS_INTERFACE_H

#include <iwcm/types.h>
#include <stdbool.h>

/* Whether an address is loopback, or an IPv4 address of the socket's network namespace. */
bool interface_has_address(int fd, const union iwcm_addr *address);

/*
 * No call on a socket maps an IPv6 address to an interface. So call the first before the peer sends
 * anything, and the second once it has, to get the index of the interface that it came in on. That
 * is 0 for IPv4, or if the kernel does not tell.
 */
void interface_start_tracing(int fd, const union iwcm_addr *local);
unsigned int interface_traced(int fd, const union iwcm_addr *local);

/* Whether it is known to be gone, down or without a carrier. traced is only needed for IPv6. */
bool interface_is_down(int fd, const union iwcm_addr *local, unsigned int traced);

#endif
