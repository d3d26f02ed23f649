/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The port's table of GIDs. A GID is an IP address of this host, with IPv4 in its mapped form, as
 * in RoCE v2. Entry 0 always exists. Any thread may call these, with any lock held.
 */
#ifndef CONTROL_GIDS_H
#define CONTROL_GIDS_H

#include <netinet/in.h>
#include <stdbool.h>

/* Returns false if that slot is empty, or beyond the table. */
bool gid_at(unsigned int index, struct in6_addr *gid);

/* The index of a GID, or -1. */
int gid_index_of(const struct in6_addr *gid);

/* Whether it is in the table, is a loopback address, or is zero. */
bool gid_is_local(const struct in6_addr *gid);

#endif
