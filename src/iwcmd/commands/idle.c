/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Ids that are only bound or resolved. They hold no socket here and their nodes get no input. A
 * listen or connect takes one over, with its number.
 */
#include <errno.h>

#include "common/addr.h"
#include "iwcmd/commands/call.h"

static struct id *make_idle_id(const struct call *call)
{
	struct link *const link = call->link;
	struct id *const id = user_is_at_limit(link->user, QUOTA_IDLE_IDS)
	                              ? NULL
	                              : id_new(call->connections, link->user, link_owner(link), -1);

	if (!id)
		return NULL;
	cm_init_idle(&id->node, &call->connections->cm);
	id_count_under(id, QUOTA_IDLE_IDS);
	if (id_attach(id, link, call->header.handle))
		return id;
	id_free(id);
	return NULL;
}

int call_list_idle(struct call *call)
{
	const struct iwcm_abi_idle *const body = &call->body.idle;
	struct id *id = id_by_handle(call->link, call->header.handle);

	if (!call_has_new_handle(call) || addr_len(&body->local) == 0)
		return -EINVAL;
	id = id ? id : make_idle_id(call);
	if (!id)
		return -EDQUOT;
	id->netns = body->netns;
	addr_copy(&id->local, &body->local.sa);
	addr_copy(&id->remote, &body->remote.sa);
	return 0;
}

void call_drop_idle_id(const struct call *call)
{
	struct id *const id = id_by_handle(call->link, call->header.handle);

	if (id && id_is_idle(id))
		id_free(id);
}
