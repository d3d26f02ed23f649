/* SPDX-License-Identifier: BSD-2-Clause */
/* The running daemon: its event loop, its UNIX socket, and when it stops. */
#ifndef IWCMD_DAEMON_H
#define IWCMD_DAEMON_H

#include <event2/event.h>

#include "iwcmd/endpoint.h"
#include "iwcmd/settings.h"

enum {
	CLOSED_IDS_KEPT = 1024,
	SIGNALS_CAUGHT = 3,
};

struct daemon {
	struct config config;
	const struct config_source *source;
	struct tls_context *tls; /* NULL if nothing uses TLS */
	bool on_demand;          /* exit when idle */
	uid_t uid;
	uint32_t descriptor_limit;
	struct event_base *base;
	struct cm cm;
	bool stepped; /* some node has, in this pass of the loop */

	struct user *users; /* by uid */
	struct id *ids;     /* by number, and in that order */
	uint64_t last_number;
	LIST_HEAD(, link) links;
	uint64_t last_link_number;
	LIST_HEAD(, link) monitors;
	TAILQ_HEAD(, fault) faults;
	uint64_t last_fault_number;
	struct lease *leases; /* of QP numbers, by the first of each */
	uint64_t lease_turns;

	uint64_t started_ns;
	struct iwcm_stats stats; /* the counters; the rest is filled in when asked for */
	struct iwcm_id_detail closed[CLOSED_IDS_KEPT];
	size_t closed_count;

	int watch_fd; /* an epoll descriptor with every TCP socket in it */
	struct event *watch_event;

	int socket_fd;
	struct event *socket_event;
	struct event *socket_pause;
	struct event *idle_timer;
	struct event *watchdog_timer;
	struct event *signals[SIGNALS_CAUGHT];
};

/* Loads the settings from daemon->source. Logs why, and changes nothing, if they will not do. */
bool daemon_configure(struct daemon *daemon);

/* Serves the endpoint until a signal or idleness stops it. Returns false on failure. */
bool daemon_run(struct daemon *daemon, const struct endpoint *endpoint);

/* Call when a link or an id has gone. */
void daemon_check_idle(struct daemon *daemon);

/* Starts or moves a timer. Returns false if memory ran out. */
bool timer_start(struct event *timer, uint64_t delay_ns);

/* How long to leave a socket alone when descriptors or memory have run out. */
#define SHORTAGE_PAUSE_NS (100 * NS_PER_MS)

#endif
