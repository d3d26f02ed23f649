/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/commands/dispatch.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/packet.h"
#include "common/util.h"
#include "iwcmd/commands/call.h"
#include "iwcmd/os/tcp.h"
#include "iwcmd/os/udp.h"

enum {
	COMMANDS_PER_TASK = 64,
};

static int hello(struct call *call)
{
	const struct iwcm_abi_versions ours = { IWCM_ABI_MIN_VERSION,
		                                call->connections->config->abi };
	const uint32_t version = MIN(ours.max, call->body.versions.max);

	call->reply.versions = ours;
	call->reply_len = sizeof(ours);
	if (call->link->version != 0)
		return -EALREADY;
	if (version < MAX(ours.min, call->body.versions.min)) {
		if (log_within_rate())
			log_error("pid %d speaks ABI versions %u to %u, and we speak %u to %u",
			          call->link->owner.pid, call->body.versions.min,
			          call->body.versions.max, ours.min, ours.max);
		return -EPROTONOSUPPORT;
	}

	const int fd = outbox_open(call->link);
	if (fd < 0)
		return fd;
	call->reply_fd = fd;
	call->link->version = version;
	call->link->knows_features = call->header.flags & IWCM_ABI_WANT_FEATURES;
	if (call->link->knows_features)
		call->header.flags |=
			IWCM_ABI_HAS_PORTMAP |
			(call->connections->config->multipath ? IWCM_ABI_USE_MULTIPATH : 0);
	return 0;
}

static const struct command {
	int (*run)(struct call *call);
	size_t body_len;
	bool needs_id;
} commands[] = {
	[IWCM_ABI_HELLO] = { hello, sizeof(struct iwcm_abi_versions), false },
	[IWCM_ABI_LISTEN] = { call_listen, sizeof(struct iwcm_abi_listen), false },
	[IWCM_ABI_CONNECT] = { call_connect, sizeof(struct iwcm_abi_connect), false },
	[IWCM_ABI_ACCEPT] = { call_answer, sizeof(struct iwcm_abi_params), true },
	[IWCM_ABI_REJECT] = { call_answer, sizeof(struct iwcm_abi_params), true },
	[IWCM_ABI_NOTIFY] = { call_notify, sizeof(struct iwcm_abi_notify), true },
	[IWCM_ABI_DISCONNECT] = { call_disconnect, sizeof(struct iwcm_abi_disconnect), true },
	[IWCM_ABI_DESTROY] = { call_destroy, 0, true },
	[IWCM_ABI_QUERY] = { call_query, 0, true },
	[IWCM_ABI_DUMP] = { call_dump, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_SHOW] = { call_show, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_END] = { call_end, sizeof(struct iwcm_abi_end), false },
	[IWCM_ABI_MONITOR] = { call_monitor, 0, false },
	[IWCM_ABI_STATS] = { call_stats, 0, false },
	[IWCM_ABI_ADD_FAULT] = { call_add_fault, sizeof(struct iwcm_fault), false },
	[IWCM_ABI_LIST_FAULTS] = { call_list_faults, 0, false },
	[IWCM_ABI_CLEAR_FAULT] = { call_clear_fault, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_LEASE] = { call_lease, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_CONNECT_QP] = { call_connect_qp, sizeof(struct iwcm_abi_connect_qp), false },
	[IWCM_ABI_RESUME] = { call_resume, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_RESTORE] = { call_restore, sizeof(struct iwcm_abi_restore), false },
	[IWCM_ABI_COUNT] = { call_count, sizeof(struct iwcm_abi_count), false },
	[IWCM_ABI_LIST_PATHS] = { call_list_paths, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_LIST_IDLE] = { call_list_idle, sizeof(struct iwcm_abi_idle), false },
	[IWCM_ABI_DUMP_CLOSED] = { call_dump_closed, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_STATUS] = { call_status, 0, false },
	[IWCM_ABI_ENROL] = { call_enrol, 0, false },
	[IWCM_ABI_TALLY] = { call_tally, sizeof(struct iwcm_abi_number), false },
	[IWCM_ABI_ASK] = { call_ask, sizeof(struct iwcm_abi_ask), false },
};

/* Puts a command of an older version into today's form. */
static void upgrade(struct call *call)
{
	if (call->link->version != 1 || call->header.op != IWCM_ABI_NOTIFY)
		return;
	call->body.notify.event = IWCM_NOTIFY_COMM_EST;
	call->body_len += sizeof(call->body.notify);
}

static int run(struct call *call)
{
	const uint16_t op = call->header.op;

	upgrade(call);
	if (op >= ARRAY_LEN(commands) || call->body_len != commands[op].body_len)
		return -EINVAL;
	if (call->link->version == 0 && op != IWCM_ABI_HELLO)
		return -EPROTO;
	if (commands[op].needs_id) {
		call->id = id_by_handle(call->link, call->header.handle);
		if (!call->id || (id_is_idle(call->id) && op != IWCM_ABI_DESTROY))
			return -ENOENT;
	}
	return commands[op].run(call);
}

/* A client must read each reply before it asks for another. One that does not loses its link. */
static int run_and_reply(struct call *call)
{
	call->reply_len = 0;
	call->reply_fd = -1;
	call->header.status = run(call);

	const struct iovec parts[] = { { &call->header, sizeof(call->header) },
		                       { &call->reply, call->reply_len } };
	int error = 0;

	if (call->header.flags & IWCM_ABI_WANT_REPLY)
		error = packet_send(call->link->command_fd, parts, ARRAY_LEN(parts), call->reply_fd,
		                    MSG_DONTWAIT);
	if (call->reply_fd >= 0)
		close(call->reply_fd);
	return error;
}

/* Returns 0, -EAGAIN when there is no command, or another negative errno that ends the link. */
static int serve_one(struct link *link)
{
	struct call call;
	struct packet_fds fds;
	const struct iovec parts[] = { { &call.header, sizeof(call.header) },
		                       { &call.body, sizeof(call.body) } };
	const ssize_t len =
		packet_receive_all(link->command_fd, parts, ARRAY_LEN(parts), &fds, MSG_DONTWAIT);
	int error = len < 0 ? (int)len : -EPROTO;

	call.fd = fds.count > 0 ? fds.fds[0] : -1;
	call.mapper_fd = fds.count > 1 && udp_is_socket(fds.fds[1]) ? fds.fds[1] : -1;
	for (size_t i = call.mapper_fd < 0 ? 1 : 2; i < fds.count; i++)
		closer_take(&link->closer, fds.fds[i]);
	if (len >= (ssize_t)sizeof(call.header)) {
		call.connections = link->context;
		call.link = link;
		call.limit = IWCM_REASON_NONE;
		call.body_len = (size_t)len - sizeof(call.header);
		error = run_and_reply(&call) == 0 ? 0 : -EPIPE;
	}
	if (call.mapper_fd >= 0)
		close(call.mapper_fd);
	if (call.fd >= 0 && tcp_is_socket(call.fd))
		close(call.fd);
	else if (call.fd >= 0)
		closer_take(&link->closer, call.fd);
	return error;
}

static void serve_some(struct link *link)
{
	int error = 0;

	for (int i = 0; i < COMMANDS_PER_TASK && !error; i++) {
		error = serve_one(link);
		if (link->closer.state != CLOSER_IDLE || !user_has_time(link->user))
			break;
	}
	if (error && error != -EAGAIN)
		link->state = LINK_ENDING;
}

/* Returns false if the user's time ran out first. */
static bool release_everything(struct link *link)
{
	link->outbox.broken = true;
	while (user_has_time(link->user)) {
		if (link->ids)
			destroy_id(link->ids, IWCM_REASON_OWNER_DIED);
		else if (!outbox_drop_one(link))
			return true;
	}
	return false;
}

static void serve_link(struct task *task)
{
	struct link *const link = CONTAINER_OF(task, struct link, serving);

	if (link->state == LINK_SERVING && closer_is_done(&link->closer))
		serve_some(link);

	const bool ending = link->state == LINK_ENDING;
	if (ending && !release_everything(link))
		user_post(link->user, task, serve_link);
	else if (!closer_is_done(&link->closer) || (ending && !link_hang_up(link)))
		link_pause(link);
	else if (ending)
		link_free(link);
	else
		link_resume(link);
}

void dispatch_on_readable(evutil_socket_t fd, short what, void *context)
{
	struct link *const link = context;

	user_post(link->user, &link->serving, serve_link);
}
