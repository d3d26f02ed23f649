/* SPDX-License-Identifier: BSD-2-Clause */
/* What is kept and told of each id: its history, the log, the counters, and notes to monitors. */
#ifndef IWCMD_CONNECTIONS_RECORD_H
#define IWCMD_CONNECTIONS_RECORD_H

#include "iwcmd/connections/id.h"

/* After each step of the id's node. */
void record_step(struct id *id, const struct cm_actions *actions);
void record_path_migration(struct id *id);

/* Just before a CLOSED id is freed. */
void record_closed(const struct id *id);

/* Of a live id, or of a recently closed one. Returns false if there is neither. */
bool record_detail(const struct connections *connections, uint64_t number,
                   struct iwcm_id_detail *detail);

/* The recently closed ids above a number that a link may see, lowest first. Returns how many. */
size_t record_list_closed(const struct connections *connections, const struct link *link,
                          uint64_t after, struct iwcm_id_info page[IWCM_ABI_PAGE_IDS]);

/* Adds what a device has moved to the totals, and to its id, whether that is live or closed. */
void record_traffic(struct connections *connections, const struct link *link, uint64_t handle,
                    const struct iwcm_abi_count *count);

void record_stats(const struct connections *connections, struct iwcm_stats *stats);

/* Our port mapper has answered a request for this listener. */
void record_lookup_of(const struct id *listener, const union iwcm_addr *asker);

#endif
