/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands about an id's addresses and options. */
#include <endian.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/syscalls.h"
#include "common/util.h"
#include "control/gids.h"
#include "control/personality.h"
#include "control/route.h"
#include "control/verbose.h"
#include "libiwcm/idle.h"
#include "ucma/commands.h"
#include "ucma/infiniband.h"
#include "ucma/link.h"

enum {
	ANY_SERVICE_PORT = 9, /* a route look-up needs some port */
};

static int bind_to(struct ucma_id *id, const union iwcm_addr *address)
{
	int error = ucma_link_add(id);

	if (!error)
		error = ucma_result(
			iwcm_bind(link_channel(), id->link.handle, &address->sa, &id->local));
	id->is_bound = !error;
	if (error == -EADDRINUSE)
		verbose_port_taken(address);
	if (!error)
		id->state = UCMA_BOUND;
	return error;
}

int ucma_bind(struct ucma_call *call)
{
	const union iwcm_addr address = { .in6 = call->in.bind.addr };

	if (call->id->state != UCMA_IDLE)
		return -EINVAL;
	call->id->is_probe = addr_is_loopback(&address) && addr_port(&address) == 0;
	return bind_to(call->id, &address);
}

/* Asks the kernel which addresses a connection would have. Nothing is sent. */
static int look_up_route(union iwcm_addr *local, union iwcm_addr *remote)
{
	const int fd = sys_socket(remote->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const uint16_t local_port = addr_port(local);
	const uint16_t remote_port = addr_port(remote);
	union iwcm_addr from = *local;
	union iwcm_addr to = *remote;
	int error = 0;

	if (fd < 0)
		return -errno;
	addr_set_port(&from, 0);
	addr_set_port(&to, ANY_SERVICE_PORT);
	if ((addr_len(&from) != 0 && sys_bind(fd, &from.sa, addr_len(&from)) != 0) ||
	    sys_connect(fd, &to.sa, addr_len(&to)) != 0) {
		error = -errno;
	} else {
		*local = addr_of_socket(fd);
		*remote = addr_of_peer(fd);
		addr_set_port(local, local_port);
		addr_set_port(remote, remote_port);
	}
	sys_close(fd);
	return error;
}

/* Binds the address, but leaves port 0 to the connect. source_port.h says why. */
static int bind_source(struct ucma_id *id, const union iwcm_addr *source)
{
	const int error = ucma_link_add(id);

	if (error)
		return error;
	iwcm_set_option(link_channel(), id->link.handle, IWCM_OPTION_LATE_PORT, true);
	return bind_to(id, source);
}

int ucma_resolve_address(struct ucma_call *call)
{
	struct ucma_id *const id = call->id;
	union iwcm_addr source;
	union iwcm_addr remote;
	const bool has_source = addr_copy(&source, (struct sockaddr *)&call->in.resolve.src_addr);

	if (!addr_copy(&remote, (struct sockaddr *)&call->in.resolve.dst_addr) ||
	    (id->state != UCMA_IDLE && id->state != UCMA_BOUND))
		return -EINVAL;

	int error = id->state == UCMA_IDLE && has_source ? bind_source(id, &source) : 0;
	if (error)
		return error;
	if (id->state == UCMA_BOUND && id->local.sa.sa_family != remote.sa.sa_family)
		return -EINVAL;
	error = look_up_route(&id->local, &remote);
	if (error)
		verbose_no_route(&remote, -error);
	if (!ucma_raise(id, error ? UCMA_ADDR_ERROR : UCMA_ADDR_RESOLVED, error))
		return -ENOMEM;
	if (!error) {
		id->remote = remote;
		id->state = UCMA_HAS_ADDR;
	}
	/* Without a daemon it is the connect that fails. */
	if (!error && ucma_link_add(id) == 0)
		idle_note_route(link_channel(), id->link.handle, &id->local, &id->remote);
	return 0;
}

int ucma_resolve_route(struct ucma_call *call)
{
	if (call->id->state != UCMA_HAS_ADDR)
		return -EINVAL;
	if (!ucma_raise(call->id, UCMA_ROUTE_RESOLVED, 0))
		return -ENOMEM;
	call->id->state = UCMA_HAS_ROUTE;
	return 0;
}

/*
 * On Linux, loopback is on no device either until the id connects. libfabric binds such an id to
 * find that out, and else would offer its peers nothing but 127.0.0.1. Other binds to
 * loopback get the device, and so does this one on a host with no other address.
 */
static bool is_on_device(const struct ucma_id *id)
{
	const struct in6_addr own = addr_as_v6(&id->local);

	return !addr_is_wildcard(&id->local) &&
	       !(id->is_probe && id->state == UCMA_BOUND && gid_index_of(&own) < 0);
}

int ucma_query_route(struct ucma_call *call)
{
	const struct ucma_id *const id = call->id;
	struct rdma_ucm_query_route_resp *const out = &call->out.route;
	const struct in6_addr local = (device_is_roce() ? route_gid_of : addr_as_v6)(&id->local);
	const struct in6_addr remote = (device_is_roce() ? route_gid_of : addr_as_v6)(&id->remote);

	out->src_addr = id->local.in6;
	out->dst_addr = id->remote.in6;
	out->ibdev_index = UINT32_MAX;
	if (!is_on_device(id))
		return 0;
	out->node_guid = htobe64(DEVICE_GUID);
	out->port_num = DEVICE_PORT;
	out->ib_route[0].pkey = htobe16(DEVICE_PKEY);
	memcpy(out->ib_route[0].sgid, &local, sizeof(local));
	memcpy(out->ib_route[0].dgid, &remote, sizeof(remote));
	if (device_is_roce() && id->state >= UCMA_HAS_ROUTE && id->state != UCMA_LISTENING) {
		out->num_paths = 1;
		out->ib_route[0].mtu = IBV_MTU_4096;
		out->ib_route[0].hop_limit = HOP_LIMIT;
		out->ib_route[0].reversible = out->ib_route[0].numb_path = 1;
	}
	return 0;
}

/* Returns the option's value, or -EINVAL if it is not len bytes long. */
static int option_value(const struct rdma_ucm_set_option *option, size_t len)
{
	const void *const value = pointer_from(option->optval);

	if (option->optlen != len || !value)
		return -EINVAL;
	return len == sizeof(uint8_t) ? *(const uint8_t *)value : *(const int *)value != 0;
}

/* A socket takes these only before its bind, so a bound id gets a new one at the same address. */
static int set_bind_option(struct ucma_id *id, enum iwcm_option option, int value)
{
	const union iwcm_addr local = id->local;

	if (value < 0 || value == id->options[option])
		return MIN(value, 0);
	id->options[option] = value;
	if (id->state != UCMA_IDLE && id->state != UCMA_BOUND)
		return 0;
	link_remove(&id->link);
	if (id->state == UCMA_IDLE)
		return 0;
	id->state = UCMA_IDLE;
	return bind_to(id, &local);
}

/* Setting it has no effect once a connection is under way, as in Linux. */
static int set_tos(struct ucma_id *id, int value)
{
	if (value < 0)
		return value;
	id->options[IWCM_OPTION_TOS] = value;
	if (id->link.handle)
		iwcm_set_option(link_channel(), id->link.handle, IWCM_OPTION_TOS, value);
	return 0;
}

int ucma_set_option(struct ucma_call *call)
{
	const struct rdma_ucm_set_option *const option = &call->in.option;
	struct ucma_id *const id = call->id;
	const int byte = option_value(option, sizeof(uint8_t));
	const int flag = option_value(option, sizeof(int));

	if (option->level != RDMA_OPTION_ID)
		return -ENOSYS;
	switch (option->optname) {
	case RDMA_OPTION_ID_TOS:
		return set_tos(id, byte);
	case RDMA_OPTION_ID_REUSEADDR:
		if (id->state != UCMA_IDLE && (!flag || id->state == UCMA_LISTENING))
			return -EINVAL;
		return set_bind_option(id, IWCM_OPTION_REUSEADDR, flag);
	case RDMA_OPTION_ID_AFONLY:
		if (id->state != UCMA_IDLE && id->state != UCMA_BOUND)
			return -EINVAL;
		return set_bind_option(id, IWCM_OPTION_V6ONLY, flag);
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		if (byte >= 0)
			id->ack_timeout = byte;
		return MIN(byte, 0);
	default:
		return -ENOSYS;
	}
}
