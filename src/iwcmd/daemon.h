/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The running daemon: its event loop, its signals, and when it stops. Each folder beside this file
 * uses only those that are listed after it:
 *
 *   commands/     what clients ask for, and its handlers
 *   connections/  ids: the state machine's nodes, with their sockets, timers and records
 *   clients/      users, their links, and their shares of the daemon's time and descriptors
 *   tls/          TLS, and the relay between it and a plain socket
 *   settings/     iwcmd.conf(5)
 *   os/           the log, TCP sockets, timers and systemd
 */
#ifndef IWCMD_DAEMON_H
#define IWCMD_DAEMON_H

#include "iwcmd/commands/admission.h"
#include "iwcmd/os/endpoint.h"

enum {
	SIGNALS_CAUGHT = 3,
};

struct daemon {
	struct config config;
	const struct config_source *source;
	bool on_demand; /* exit when idle */
	bool until_eof; /* exit at the end of standard input */

	struct event_base *base;
	struct clients clients;
	struct connections connections;
	struct admission admission;
	struct event *idle_timer;
	struct event *watchdog_timer;
	struct event *input;
	struct event *signals[SIGNALS_CAUGHT];
};

/* Loads the settings from daemon->source. Logs why, and changes nothing, if they will not do. */
bool daemon_configure(struct daemon *daemon);

/* Serves the endpoint until a signal or idleness stops it. Returns false on failure. */
bool daemon_run(struct daemon *daemon, const struct endpoint *endpoint);

#endif
