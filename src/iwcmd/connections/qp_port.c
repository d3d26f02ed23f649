/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/qp_port.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/introduction.h"
#include "iwcmd/clients/lease.h"
#include "iwcmd/os/interface.h"

static uint32_t first_qp_at(const union iwcm_addr *address)
{
	return (uint32_t)addr_port(address) << QP_INDEX_BITS;
}

void qp_port_read_request(struct id *id, const uint8_t *data, size_t len)
{
	const bool is_ours = id->node.role == IWCM_ROLE_ACTIVE;
	struct introduction introduction;

	/* Private data can say anything, so it never decides which settings apply. */
	if (!introduction_decode(data, len, &introduction) ||
	    service_is_by_hand(introduction.service) != service_is_by_hand(id->service))
		return;
	id->service = introduction.service;
	id->named_qp_num = is_ours ? introduction.qp_num : introduction.peer_qp_num;
	id->peer_qp_num = is_ours ? introduction.peer_qp_num : introduction.qp_num;
}

bool qp_port_leaves_host(const struct id *id)
{
	return !id->node.over_pair && !addr_same_host(&id->local, &id->remote) &&
	       !interface_has_address(id->fd, &id->remote);
}

bool qp_port_is_out_of_reach(const struct id *id)
{
	return service_is_by_hand(id->service) && id->connections->config->reach == REACH_HOST &&
	       qp_port_leaves_host(id) &&
	       !(id->node.role == IWCM_ROLE_ACTIVE && qp_port_dialled(id));
}

void qp_port_register(const struct id *listener)
{
	struct lease *const lease =
		lease_of(listener->user->clients, first_qp_at(&listener->local));

	if (lease && lease->link == listener->link)
		lease->listener_number = listener->number;
}

struct id *qp_port_listener(const struct connections *connections, uint32_t qp_num)
{
	const struct lease *const lease = lease_of(connections->clients, qp_num);
	struct id *const listener =
		lease ? id_by_number(connections, lease->listener_number) : NULL;

	return listener && listener->node.state == IWCM_STATE_LISTENING ? listener : NULL;
}

struct id *qp_port_dialled(const struct id *id)
{
	struct id *const listener =
		service_is_by_hand(id->service)
			? qp_port_listener(id->connections, first_qp_at(&id->remote))
			: NULL;

	return listener && interface_has_address(listener->fd, &id->remote) ? listener : NULL;
}

/* Before Linux 5.14, a socket does not tell its network namespace. */
bool qp_port_is_apart(const struct id *id, const struct id *listener)
{
	return id->netns != listener->netns || id->netns == 0;
}

int qp_port_make_pair(struct id *id)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
		return errno;
	id_close_socket(id);
	id->fd = ends[0];
	id->pair_fd = ends[1];
	id->node.over_pair = true;
	if (addr_is_wildcard(&id->local))
		id->local = id->remote;
	addr_set_port(&id->local, 0);
	return 0;
}
