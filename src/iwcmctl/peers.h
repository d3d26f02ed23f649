/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connections of listen and connect. Each runs the real data path with no memory and no
 * receives, which is enough for the RTR, for a Terminate and for a proper close.
 */
#ifndef IWCMCTL_PEERS_H
#define IWCMCTL_PEERS_H

#include <sys/queue.h>

#include "iwcmctl/iwcmctl.h"

struct peers {
	struct iwcm_channel *channel;
	const struct options *options;
	uint64_t hold_ns;        /* from ESTABLISHED until we close; or NEVER */
	bool has_more_addresses; /* a failure to connect is then not printed */
	bool is_quiet;           /* nothing is */
	LIST_HEAD(, peer) all;
	size_t count;
};

/* What both commands offer. */
struct iwcm_conn_param peers_conn_param(const struct options *options);

/*
 * Serves the connections until there is an event to show, prints that, and returns it.
 * Exits if the daemon is lost, and nothing is left to wait for.
 */
void peers_next_event(struct peers *peers, struct iwcm_event *event);

/* Makes one connection and sees it to its end. The two events are the same if it fails. */
void peers_run_connection(struct peers *peers, const union iwcm_addr *address,
                          const struct iwcm_conn_param *param, struct iwcm_event *first,
                          struct iwcm_event *last);

bool found_nobody(const struct iwcm_event *event);

/* Destroys the event's id, with its connection if it has one. */
void peers_destroy(struct peers *peers, const struct iwcm_event *event);

#endif
