/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/descriptor.h"

static int set_int(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value)) == 0 ? 0 : -errno;
}

int id_socket_apply_tos(const struct client_id *id)
{
	const int tos = id->options[IWCM_OPTION_TOS];

	if (tos == OPTION_UNSET || id->fd < 0)
		return 0;
	if (addr_of_socket(id->fd).sa.sa_family == AF_INET6)
		return set_int(id->fd, IPPROTO_IPV6, IPV6_TCLASS, tos);
	return set_int(id->fd, IPPROTO_IP, IP_TOS, tos);
}

void id_socket_close(struct client_id *id)
{
	if (id->fd >= 0)
		descriptor_close(id->fd);
	id->fd = -1;
}

int id_socket_make(struct client_id *id, sa_family_t family)
{
	id->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP);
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
	return bind(fd, &address->sa, addr_len(address)) == 0 ? 0 : -errno;
}

/*
 * A second bind to a port must fail, but the connections that an earlier listener left there must
 * not get in the way. So SO_REUSEADDR is only used to get past those, and while listening.
 */
int id_socket_bind(struct client_id *id, const union iwcm_addr *address)
{
	const bool shared = id->options[IWCM_OPTION_REUSEADDR] == 1;
	int error = id_socket_make(id, address->sa.sa_family);

	if (error)
		return error;
	if (id->options[IWCM_OPTION_LATE_PORT] == 1)
		set_int(id->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, true);
	error = try_bind(id->fd, address, shared);
	if (error == -EADDRINUSE && !shared) {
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
	return listen(id->fd, SOMAXCONN) == 0 ? 0 : -errno;
}
