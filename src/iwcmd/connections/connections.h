/* SPDX-License-Identifier: BSD-2-Clause */
/* What the daemon keeps for all its ids: its listeners, and its ends of connections. */
#ifndef IWCMD_CONNECTIONS_CONNECTIONS_H
#define IWCMD_CONNECTIONS_CONNECTIONS_H

#include "cm/cm.h"
#include "iwcmd/clients/clients.h"

struct connections {
	const struct config *config;
	struct clients *clients;
	struct tls_context *tls; /* for new connections; NULL if none uses TLS */
	struct cm cm;
	bool stepped;     /* set by each input to a node, for the event loop to clear */
	int memory_error; /* the errno last logged for shared memory; 0 after a success */

	struct id *ids; /* by number, and in that order */
	uint64_t last_number;
	TAILQ_HEAD(, fault) faults;
	uint64_t last_fault_number;
	uint32_t shift_count; /* relays that have a thread */
	uint32_t tally_count; /* of all users' faults */
	LIST_HEAD(, mapper) mappers;

	uint64_t started_ns;
	struct iwcm_stats stats; /* the counters; record_stats() fills in the rest */
	struct iwcm_id_detail closed[IWCM_CLOSED_IDS_KEPT];
	size_t closed_count;

	int epoll_fd; /* with the ids' sockets in it; the event loop watches only this */
	struct event *epoll_event;
};

/*
 * *connections must be zero, apart from tls. Returns false with errno set on failure. Call
 * connections_close() in either case.
 */
bool connections_open(struct connections *connections, struct clients *clients);

/* Frees every id. Only our copies of the sockets are closed, so established connections live on. */
void connections_close(struct connections *connections);

#endif
