/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/clients/clients.h"

#include <unistd.h>

#include "common/clock.h"
#include "iwcmd/clients/link.h"

void clients_init(struct clients *clients, const struct config *config, struct event_base *base,
                  void (*on_release)(struct clients *clients))
{
	*clients = (struct clients){
		.config = config,
		.base = base,
		.on_release = on_release,
		.daemon_uid = geteuid(),
		.descriptor_limit = (uint32_t)getdtablesize(),
		/* Varied, so that the last daemon's clients find their blocks free. */
		.next_lease = clock_now_ns() / NS_PER_US,
	};
}

void clients_free(struct clients *clients)
{
	while (!LIST_EMPTY(&clients->links))
		link_free(LIST_FIRST(&clients->links));
	users_free(clients);
}
