/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * iwcmctl wait. An rdma_cm listener is a TCP one, so the kernel's tables have it, beside the plain
 * sockets at which programs wait that connect by hand. It thus needs no daemon.
 */
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/util.h"
#include "iwcmctl/iwcmctl.h"

enum {
	DEFAULT_TIMEOUT_MS = 30000,
	PAUSE_MS = 10,
	HEXADECIMAL = 16,
};

/* Listeners come first in a table, so the rest of it is not read. */
static bool has_listener(FILE *table, uint16_t port)
{
	char local_port[sizeof("FFFF")];
	char state[sizeof("FF")];

	if (fscanf(table, "%*[^\n]") == EOF)
		return false;
	while (fscanf(table, "%*s %*[^:]:%4s %*s %2s %*[^\n]", local_port, state) == 2 &&
	       strtoul(state, NULL, HEXADECIMAL) == TCP_LISTEN) {
		if (strtoul(local_port, NULL, HEXADECIMAL) == port)
			return true;
	}
	return false;
}

static bool is_listened_on(uint16_t port)
{
	static const char *const tables[] = { "/proc/net/tcp", "/proc/net/tcp6" };
	bool found = false;

	for (size_t i = 0; i < ARRAY_LEN(tables) && !found; i++) {
		FILE *const table = fopen(tables[i], "re");

		if (!table && i == 0) /* the other is missing without IPv6 */
			err(EXIT_FAILED, "%s", tables[i]);
		if (table) {
			found = has_listener(table, port);
			fclose(table);
		}
	}
	return found;
}

enum exit_status command_wait(const struct options *options)
{
	const uint32_t timeout_ms =
		options->offer.timeout_ms ? options->offer.timeout_ms : DEFAULT_TIMEOUT_MS;
	const uint64_t give_up_ns = clock_after_ms(timeout_ms);

	if (options->port == 0)
		errx(EXIT_USAGE, "wait needs --port");
	while (!is_listened_on(options->port)) {
		if (clock_now_ns() >= give_up_ns)
			errx(EXIT_UNREACHABLE, "nothing listens on port %u after %g s",
			     options->port, (double)timeout_ms / MS_PER_S);
		poll(NULL, 0, PAUSE_MS);
	}
	return EXIT_OK;
}
