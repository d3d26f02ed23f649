/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the kernel for the IP addresses of this thread's network namespace. */
#ifndef CONTROL_ADDRESSES_H
#define CONTROL_ADDRESSES_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct host_address {
	struct in6_addr address; /* IPv4 in its mapped form */
	uint32_t interface;
	char interface_name[IF_NAMESIZE]; /* padded with zeros */
};

/* Any of 127.0.0.0/8, or ::1. */
bool address_is_loopback(const struct in6_addr *address);

/*
 * Lists up to max of those that another host could use: none that is loopback, link-local IPv6,
 * still being checked for duplicates, or on an interface that is down. The source of the default
 * route comes first, then IPv4, then IPv6. netns gets what socket_netns() says. Returns how many
 * there are, or -1.
 */
int addresses_read(struct host_address *list, unsigned int max, uint64_t *netns);

#endif
