/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/descriptor.h"
#include "common/syscalls.h"

static int set_int(int fd, int level, int option, int value)
{
	return sys_setsockopt(fd, level, option, &value, sizeof(value)) == 0 ? 0 : -errno;
}

int id_socket_apply_tos(const struct client_id *id)
{
	const int tos = id->options[IWCM_OPTION_TOS];

	if (tos == OPTION_UNSET || id->fd < 0)
		return 0;

	/* An IPv6 socket needs both, since its peer may have IPv4. */
	const int error = set_int(id->fd, IPPROTO_IP, IP_TOS, tos);
	if (error || addr_of_socket(id->fd).sa.sa_family != AF_INET6)
		return error;
	if (socket_option(id->fd, SO_PROTOCOL) == IPPROTO_MPTCP)
		return 0; /* which has no traffic class */
	return set_int(id->fd, IPPROTO_IPV6, IPV6_TCLASS, tos);
}

void id_socket_close(struct client_id *id)
{
	if (id->fd >= 0)
		descriptor_close(id->fd);
	id->fd = -1;
}

/* address is either end's. A kernel without MPTCP gets plain TCP, as a peer without it does. */
static int make_socket(const struct iwcm_channel *channel, struct client_id *id,
                       const union iwcm_addr *address)
{
	const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
	const sa_family_t family = address->sa.sa_family;

	if ((channel->link.features & IWCM_ABI_USE_MULTIPATH) && !addr_is_loopback(address))
		id->fd = sys_socket(family, type, IPPROTO_MPTCP);
	/* Before Linux 5.17 it lacks this option, which the daemon needs. */
	if (id->fd >= 0 && set_int(id->fd, IPPROTO_TCP, TCP_NODELAY, true) != 0)
		id_socket_close(id);
	if (id->fd < 0)
		id->fd = sys_socket(family, type, IPPROTO_TCP);
	if (id->fd < 0)
		return -errno;

	int error = id_socket_apply_tos(id);
	if (!error && family == AF_INET6 && id->options[IWCM_OPTION_V6ONLY] != OPTION_UNSET)
		error = set_int(id->fd, IPPROTO_IPV6, IPV6_V6ONLY, id->options[IWCM_OPTION_V6ONLY]);
	if (error)
		id_socket_close(id);
	return error;
}

static int try_bind(int fd, const union iwcm_addr *address, bool reuse)
{
	set_int(fd, SOL_SOCKET, SO_REUSEADDR, reuse);
	return sys_bind(fd, &address->sa, addr_len(address)) == 0 ? 0 : -errno;
}

static bool is_connected_from(const struct iwcm_channel *channel, const union iwcm_addr *address)
{
	for (const struct client_id *id = channel->ids; id; id = id->hh.next) {
		const union iwcm_addr *const local = &id->info.local;

		if (id->info.role == IWCM_ROLE_ACTIVE && id->phase < PHASE_DISCONNECTED &&
		    addr_port(local) == addr_port(address) &&
		    (addr_is_wildcard(local) || addr_is_wildcard(address) ||
		     addr_equal(local, address)))
			return true;
	}
	return false;
}

/*
 * A second bind to a port must fail, but the connections that an earlier id left there must not
 * get in the way. The kernel lets a bind pass a socket if both have SO_REUSEADDR. So a socket has
 * that option during its bind and once it listens or connects, but not in between.
 */
int id_socket_bind(const struct iwcm_channel *channel, struct client_id *id,
                   const union iwcm_addr *address)
{
	const bool shared = id->options[IWCM_OPTION_REUSEADDR] == 1;
	int error = make_socket(channel, id, address);

	if (error)
		return error;
	if (id->options[IWCM_OPTION_LATE_PORT] == 1)
		set_int(id->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, true);
	error = try_bind(id->fd, address, shared);
	if (error == -EADDRINUSE && !shared && !is_connected_from(channel, address)) {
		error = try_bind(id->fd, address, true);
		set_int(id->fd, SOL_SOCKET, SO_REUSEADDR, false);
	}
	if (error)
		id_socket_close(id);
	id->fd = descriptor_keep(id->fd);
	return error;
}

int id_socket_listen(const struct client_id *id)
{
	set_int(id->fd, SOL_SOCKET, SO_REUSEADDR, true);
	return sys_listen(id->fd, SOMAXCONN) == 0 ? 0 : -errno;
}

int id_socket_prepare_connect(const struct iwcm_channel *channel, struct client_id *id,
                              const union iwcm_addr *peer)
{
	if (id->fd < 0)
		return make_socket(channel, id, peer);
	id->info.local = addr_of_socket(id->fd);
	return addr_port(&id->info.local) == 0 ? 0
	                                       : set_int(id->fd, SOL_SOCKET, SO_REUSEADDR, true);
}

static int make_udp_socket(sa_family_t family)
{
	return sys_socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_UDP);
}

/* It may come to answer for listeners of both families. */
int mapper_socket_to_answer(const struct iwcm_channel *channel, const struct client_id *listener)
{
	if (!(channel->link.features & IWCM_ABI_HAS_PORTMAP) ||
	    listener->options[IWCM_OPTION_QP_PORT] == 1 || addr_is_loopback(&listener->info.local))
		return -1;

	const int fd = make_udp_socket(AF_INET6);
	return fd >= 0 ? fd : make_udp_socket(AF_INET);
}

int mapper_socket_to_ask(const struct iwcm_channel *channel, const union iwcm_addr *peer)
{
	if (!(channel->link.features & IWCM_ABI_HAS_PORTMAP) || addr_is_loopback(peer))
		return -1;
	return make_udp_socket(peer->sa.sa_family);
}

void mapper_socket_close(int fd)
{
	if (fd >= 0)
		sys_close(fd);
}
