/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/connections.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "common/clock.h"
#include "iwcmd/connections/actions.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/connections/watch.h"

bool connections_open(struct connections *connections, struct clients *clients)
{
	connections->config = clients->config;
	connections->clients = clients;
	connections->cm = (struct cm){ .settings = &clients->config->cm, .host = &actions_host };
	connections->started_ns = clock_now_ns();
	TAILQ_INIT(&connections->faults);
	connections->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (connections->epoll_fd < 0)
		return false;
	connections->epoll_event = event_new(clients->base, connections->epoll_fd,
	                                     EV_READ | EV_PERSIST, watch_on_ready, connections);
	return connections->epoll_event && event_add(connections->epoll_event, NULL) == 0;
}

void connections_close(struct connections *connections)
{
	HASH_CLEAR(by_tuple, connections->cm.dialling);
	HASH_CLEAR(by_tuple, connections->cm.rejoining);
	HASH_CLEAR(by_qp, connections->cm.qps);
	faults_free(connections);
	while (connections->ids)
		id_free(connections->ids);
	if (connections->epoll_event)
		event_free(connections->epoll_event);
	if (connections->epoll_fd >= 0)
		close(connections->epoll_fd);
}
