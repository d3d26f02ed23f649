/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that look at ids, end them from outside, and set faults. */
#include <errno.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "iwcmd/commands/call.h"
#include "iwcmd/connections/describe.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/connections/multipath.h"
#include "iwcmd/connections/record.h"
#include "iwcmd/connections/watch.h"

int call_query(struct call *call)
{
	watch_refresh(call->id);
	call->id = id_by_handle(call->link, call->header.handle);
	if (!call->id)
		return -ENOENT;
	id_describe(call->id, &call->reply.ids[0]);
	call->reply_len = sizeof(call->reply.ids[0]);
	return 0;
}

/* The next id that the client may see. It walks its user's own list, to skip others' at no cost. */
static struct id *next_visible(const struct link *link, const struct id *id)
{
	return link_sees_all(link) ? id->by_number.next : TAILQ_NEXT(id, of_user);
}

static struct id *first_after(const struct call *call, uint64_t number)
{
	const struct link *const link = call->link;
	struct id *id = id_by_number(call->connections, number);

	if (!id || !link_may_see(link, id->owner.uid))
		id = link_sees_all(link) ? call->connections->ids : TAILQ_FIRST(&link->user->ids);
	while (id && id->number <= number)
		id = next_visible(link, id);
	return id;
}

int call_dump(struct call *call)
{
	const struct connections *const connections = call->connections;
	struct id *next = first_after(call, call->body.number.number);
	size_t count = 0;

	while (next && count < IWCM_ABI_PAGE_IDS) {
		const uint64_t number = next->number;
		struct id *id = next;

		next = next_visible(call->link, id);
		/* epoll does not report that our FIN was acknowledged, so look now. */
		if (id->node.state == IWCM_STATE_FIN_WAIT1) {
			watch_refresh(id);
			id = id_by_number(connections, number);
		}
		if (id)
			id_describe(id, &call->reply.ids[count++]);
	}
	call->reply_len = count * sizeof(call->reply.ids[0]);
	return 0;
}

int call_dump_closed(struct call *call)
{
	call->reply_len = sizeof(call->reply.ids[0]) *
	                  record_list_closed(call->connections, call->link,
	                                     call->body.number.number, call->reply.ids);
	return 0;
}

/* Another user's id looks like none at all. */
static struct id *visible_id(const struct call *call, uint64_t number)
{
	struct id *const id = id_by_number(call->connections, number);

	return id && link_may_see(call->link, id->owner.uid) ? id : NULL;
}

int call_show(struct call *call)
{
	struct id *const id = visible_id(call, call->body.number.number);

	if (id && id->multipath)
		multipath_review(id);
	if (id)
		watch_refresh(id);
	if (!record_detail(call->connections, call->body.number.number, &call->reply.detail) ||
	    !link_may_see(call->link, call->reply.detail.info.uid))
		return -ENOENT;
	call->reply_len = sizeof(call->reply.detail);
	return 0;
}

int call_list_paths(struct call *call)
{
	struct id *const id = visible_id(call, call->body.number.number);

	if (!id)
		return -ENOENT;
	call->reply_len = sizeof(call->reply.paths[0]) * multipath_list(id, call->reply.paths);
	return 0;
}

int call_end(struct call *call)
{
	static const struct cm_input graceful = { .kind = CM_IN_DISCONNECT,
		                                  .reason = IWCM_REASON_OPERATOR };
	static const struct cm_input reset = { .kind = CM_IN_ABORT };
	struct id *const id = visible_id(call, call->body.end.number);

	if (!id)
		return -ENOENT;
	if (call->body.end.mode == IWCM_CLOSE_GRACEFUL)
		return id_dispatch(id, &graceful);
	return call->body.end.mode == IWCM_CLOSE_RESET ? id_dispatch(id, &reset) : -EINVAL;
}

int call_monitor(struct call *call)
{
	return link_start_monitoring(call->link);
}

int call_stats(struct call *call)
{
	record_stats(call->connections, &call->reply.stats);
	call->reply_len = sizeof(call->reply.stats);
	return 0;
}

int call_status(struct call *call)
{
	struct iwcm_status *const status = &call->reply.status;
	struct sockaddr_un address = { 0 };

	if (getsockname(call->link->command_fd, (struct sockaddr *)&address,
	                &(socklen_t){ sizeof(address) - 1 }) != 0)
		return -errno;
	*status = (struct iwcm_status){ .pid = (uint32_t)getpid(),
		                        .uid = geteuid(),
		                        .version = PACKAGE_VERSION };
	memccpy(status->socket, address.sun_path, '\0', sizeof(address.sun_path));
	memccpy(status->settings, call->connections->config->path, '\0',
	        sizeof(status->settings) - 1);
	call->reply_len = sizeof(*status);
	return 0;
}

int call_add_fault(struct call *call)
{
	call->reply.faults[0] = call->body.fault;
	call->reply_len = sizeof(call->reply.faults[0]);
	return fault_add(call->connections, call->link->owner.uid, &call->reply.faults[0]);
}

int call_list_faults(struct call *call)
{
	call->reply_len = sizeof(call->reply.faults[0]) *
	                  fault_list(call->connections, call->link->owner.uid, call->reply.faults);
	return 0;
}

int call_clear_fault(struct call *call)
{
	return fault_clear(call->connections, call->link->owner.uid, call->body.number.number);
}
