/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The commands by which a client hands back what an earlier daemon made for it. What it says of an
 * id only describes its own; addresses and the state of a close come from the socket.
 */
#include <errno.h>

#include "common/addr.h"
#include "iwcmd/commands/call.h"
#include "iwcmd/connections/multipath.h"
#include "iwcmd/connections/watch.h"
#include "iwcmd/os/interface.h"

enum {
	MAX_ERRNO = 4095,
};

int call_resume(struct call *call)
{
	if (call->link->ids || call->body.number.number > INT64_MAX)
		return -EINVAL;
	call->link->child_count = call->body.number.number / 2 + 1;
	return 0;
}

static bool has_free_handle(const struct call *call)
{
	const uint64_t handle = call->header.handle;
	const enum iwcm_role role = call->body.restore.info.role;

	/* An end of a socket pair may have been the listener's child. */
	if (role != IWCM_ROLE_PASSIVE && (role != IWCM_ROLE_BY_HAND || handle % 2 == 0))
		return call_has_new_handle(call);
	return handle % 2 == 1 && handle / 2 < call->link->child_count &&
	       !id_by_handle(call->link, handle);
}

/* These fields reach whoever lists the id, so they must be in range. */
static bool is_plausible(const struct iwcm_id_info *info)
{
	return info->role <= IWCM_ROLE_BY_HAND && info->agreement.memory <= IWCM_MEMORY_SECOND &&
	       info->service <= IWCM_SERVICE_UD && info->portmap <= IWCM_PORTMAP_SILENT &&
	       info->cause.status <= 0 && info->cause.status >= -MAX_ERRNO;
}

static int make_id(struct call *call)
{
	const struct iwcm_abi_restore *const body = &call->body.restore;
	const bool is_listener = body->info.role == IWCM_ROLE_LISTENER;

	if (!is_plausible(&body->info) || !has_free_handle(call))
		return -EINVAL;
	if (body->info.role == IWCM_ROLE_BY_HAND)
		return call_make_id(call, -1);
	if (call->fd >= 0 && (socket_cookie(call->fd) != body->cookie ||
	                      socket_option(call->fd, SO_ACCEPTCONN) != is_listener))
		return -EBADF;
	return call_adopt_socket(call);
}

static void rejoin(struct id *id)
{
	const bool active = id->node.role == IWCM_ROLE_ACTIVE;
	const struct cm_tuple tuple =
		id_tuple(id, active ? &id->local : &id->remote, active ? &id->remote : &id->local);

	cm_partner_rejoin(&id->node, &tuple);
	id_note_partner(id);
}

static int restore_connection(struct call *call)
{
	const struct iwcm_abi_restore *const body = &call->body.restore;
	struct id *id = call->id;

	cm_init_restored(&id->node, &id->connections->cm, body->info.role);
	id->node.qp.client = call->link->number;
	id->remote = addr_of_peer(id->fd);
	id->peer_qp_num = body->info.peer_qp_num;
	id->service = body->info.service;
	id->interface = interface_traced(id->fd, &id->local);
	id->path_migrations = body->info.path_migrations;
	id->named_port = body->info.named_port;
	id->noted_portmap = id->node.portmap = body->info.portmap;

	const int refusal =
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_RESTORE, .earlier = body });
	if (refusal) {
		id_free(id);
		return refusal;
	}
	id = id_by_handle(call->link, call->header.handle);
	if (!id || id->node.state != IWCM_STATE_TSA)
		return 0; /* it has failed, and its events say so */
	if (id->node.role == IWCM_ROLE_BY_HAND)
		rejoin_by_hand(id);
	else if (cm_is_loopback(&id->node))
		rejoin(id);
	if (body->info.multipath)
		multipath_start(id);
	watch_refresh(id);
	return 0;
}

int call_restore(struct call *call)
{
	const struct iwcm_abi_restore *const body = &call->body.restore;
	const int error = make_id(call);

	if (error)
		return error;
	if (body->info.age_ns < call->id->born_ns)
		call->id->born_ns -= body->info.age_ns;
	if (body->info.role == IWCM_ROLE_LISTENER)
		return call_start_listener(call, &body->listen);
	call->id->memory = body->info.agreement.memory;
	return restore_connection(call);
}
