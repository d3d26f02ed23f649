/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paths of an MPTCP connection. The kernel moves the data off a dead path by itself, but tells
 * of that only to those with privilege. So we look at the subflows a few times a second.
 */
#ifndef IWCMD_CONNECTIONS_MULTIPATH_H
#define IWCMD_CONNECTIONS_MULTIPATH_H

#include "iwcmd/connections/id.h"

/* Sets id->multipath if the connection uses MPTCP. Its paths are then watched until it closes. */
void multipath_start(struct id *id);
void multipath_free(struct id *id);

/* Looks now, and raises a PATH_MIG for each path that has been left behind. The id stays. */
void multipath_review(struct id *id);

/* Whether our own interface is down on each path that the connection has not left behind. */
bool multipath_links_are_down(const struct id *id);

/* Returns how many there are. */
size_t multipath_list(struct id *id, struct iwcm_path paths[IWCM_MAX_PATHS]);

/* The sums as of the last look, with the rest from a path that works. */
struct iwcm_tcp_stats multipath_totals(const struct multipath *multipath);

#endif
