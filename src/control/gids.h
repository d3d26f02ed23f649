/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The port's table of GIDs. A GID is an IP address of this host, with IPv4 in its mapped form, as
 * in RoCE v2. Entry 0 always exists. Any thread may call these, with any lock held.
 */
#ifndef CONTROL_GIDS_H
#define CONTROL_GIDS_H

#include <netinet/in.h>
#include <stdbool.h>

#include "control/addresses.h"

enum {
	GID_TABLE_LEN = 64,
	GID_MAX_ENTRIES = GID_TABLE_LEN - 1, /* so a search always ends at an empty slot */
};

struct gid_table {
	unsigned int count;
	struct host_address entries[GID_MAX_ENTRIES];
};

/*
 * Adds the addresses that this thread's network namespace has now. No entry moves or goes, except
 * that a lone 127.0.0.1 gives way to the addresses of another namespace. If they cannot be read,
 * the table stays as it is. This one allocates, and makes system calls.
 */
void gids_refresh(void);

/* The same, but a namespace that has no address yet leaves no trace. */
void gids_refresh_if_any(void);

/* The same, unless they have been read before. */
void gids_prepare(void);

/* The table as it is now. What this points to never changes, and is never freed. */
const struct gid_table *gid_table(void);

/* Returns false if that slot is empty, or beyond the table. */
bool gid_at(unsigned int index, struct in6_addr *gid);

/* The index of a GID, or -1. */
int gid_index_of(const struct in6_addr *gid);

/* Whether it is in the table, is a loopback address, or is zero. */
bool gid_is_local(const struct in6_addr *gid);

#endif
