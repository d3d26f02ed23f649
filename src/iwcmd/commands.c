/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/commands.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/packet.h"
#include "common/util.h"
#include "iwcmd/tcp.h"
#include "iwcmd/watch.h"

enum {
	COMMANDS_PER_TURN = 64,
};

struct call {
	struct link *link;
	struct id *id; /* the one that the handle names, for a command that needs one */
	struct iwcm_abi_header header;
	union {
		struct iwcm_abi_versions versions;
		struct iwcm_abi_listen listen;
		struct iwcm_abi_connect connect;
		struct iwcm_abi_params params;
		struct iwcm_abi_disconnect disconnect;
		struct iwcm_abi_dump dump;
	} body;
	size_t body_len;
	int fd; /* closed after the call, unless that takes it and leaves -1 */

	union {
		struct iwcm_abi_versions versions;
		struct iwcm_id_info ids[IWCM_ABI_PAGE_IDS];
	} reply;
	size_t reply_len;
	int reply_fd;
};

/* Every handler returns 0 or a negative errno. */

static int hello(struct call *call)
{
	const struct iwcm_abi_versions ours = { IWCM_ABI_MIN_VERSION, IWCM_ABI_MAX_VERSION };
	const uint32_t version = MIN(ours.max, call->body.versions.max);

	call->reply.versions = ours;
	call->reply_len = sizeof(ours);
	if (call->link->version != 0)
		return -EALREADY;
	if (version < MAX(ours.min, call->body.versions.min))
		return -EPROTONOSUPPORT;

	const int fd = link_open_events(call->link);
	if (fd < 0)
		return fd;
	call->reply_fd = fd;
	call->link->version = version;
	return 0;
}

/* Makes call->id from the socket that came with the call. */
static int adopt_socket(struct call *call)
{
	struct link *const link = call->link;
	const uint64_t handle = call->header.handle;

	if (handle == 0 || handle % 2 != 0 || id_by_handle(link, handle))
		return -EINVAL;
	if (call->fd < 0)
		return -EMFILE;

	const int error = tcp_adopt(call->fd);
	if (error)
		return -error;
	call->id = id_new(link->daemon, &link->owner, call->fd);
	if (!call->id)
		return -ENOMEM;
	call->fd = -1;
	if (id_attach(call->id, link, handle))
		return 0;
	id_free(call->id);
	return -ENOMEM;
}

static int listen_on(struct call *call)
{
	const int error = adopt_socket(call);

	if (error)
		return error;

	struct id *const id = call->id;
	/* The kernel's queue is made long; the caller's backlog is the core's business. */
	if (listen(id->fd, SOMAXCONN) != 0) {
		const int failure = errno;

		id_free(id);
		return -failure;
	}
	id->report_drops = call->body.listen.flags & IWCM_ABI_REPORT_DROPS;
	cm_init_listener(&id->node, &id->daemon->cm, call->body.listen.backlog);
	return id_dispatch(id, &(struct cm_input){ .kind = CM_IN_LISTEN });
}

static bool params_are_valid(const struct iwcm_abi_params *params)
{
	return params->private_data_len <= IWCM_MAX_PRIVATE_DATA && params->ird <= IWCM_MAX_DEPTH &&
	       params->ord <= IWCM_MAX_DEPTH && params->max_ird <= IWCM_MAX_DEPTH &&
	       params->rtr_set <= IWCM_RTR_ALL;
}

static void raise_connect_error(const struct call *call, int error)
{
	const struct iwcm_abi_event event = {
		.handle = call->header.handle,
		.type = IWCM_EVENT_CONNECT_ERROR,
		.peer_ird = IWCM_DEPTH_UNSTATED,
		.peer_ord = IWCM_DEPTH_UNSTATED,
		.info = { .state = IWCM_STATE_CLOSED,
		          .role = IWCM_ROLE_ACTIVE,
		          .cause = { .status = error, .reason = IWCM_REASON_SYSTEM_ERROR } },
	};

	link_send_event(call->link, &event, -1);
}

static int connect_to(struct call *call)
{
	const struct iwcm_abi_connect *const body = &call->body.connect;
	const bool valid = params_are_valid(&body->params) && addr_len(&body->remote) != 0;
	const int error = valid ? adopt_socket(call) : -EINVAL;

	if (error) {
		if (!(call->header.flags & IWCM_ABI_WANT_REPLY))
			raise_connect_error(call, error);
		return error;
	}
	addr_copy(&call->id->remote, &body->remote.sa);
	cm_init_active(&call->id->node, &call->link->daemon->cm);
	return id_dispatch(call->id,
	                   &(struct cm_input){ .kind = CM_IN_CONNECT, .params = &body->params });
}

static int answer(struct call *call)
{
	const struct cm_input input = {
		.kind = call->header.op == IWCM_ABI_ACCEPT ? CM_IN_ACCEPT : CM_IN_REJECT,
		.params = &call->body.params,
	};

	return params_are_valid(input.params) ? id_dispatch(call->id, &input) : -EINVAL;
}

static int notify(struct call *call)
{
	return id_dispatch(call->id, &(struct cm_input){ .kind = CM_IN_COMM_EST });
}

static int disconnect(struct call *call)
{
	static const enum cm_input_kind kinds[] = {
		[IWCM_CLOSE_GRACEFUL] = CM_IN_DISCONNECT,
		[IWCM_CLOSE_ANNOUNCED] = CM_IN_FIN_SENT,
		[IWCM_CLOSE_RESET] = CM_IN_ABORT,
		[IWCM_CLOSE_ABANDONED] = CM_IN_DISCONNECT,
	};
	const struct iwcm_abi_disconnect *const body = &call->body.disconnect;

	if (body->mode >= ARRAY_LEN(kinds))
		return -EINVAL;
	/* The data path may have seen the peer's FIN before we did. */
	if (body->reason == IWCM_REASON_PEER_CLOSED && call->id->node.state == IWCM_STATE_TSA) {
		id_dispatch(call->id, &(struct cm_input){ .kind = CM_IN_PEER_FIN });
		call->id = id_by_handle(call->link, call->header.handle);
	}
	if (!call->id)
		return 0;
	return id_dispatch(call->id,
	                   &(struct cm_input){ .kind = kinds[body->mode],
	                                       .reason = body->reason,
	                                       .abandoned = body->mode == IWCM_CLOSE_ABANDONED,
	                                       .terminate = body->terminate });
}

static void destroy_id(struct id *id, enum iwcm_reason reason)
{
	id_detach(id);
	id_dispatch(id, &(struct cm_input){ .kind = CM_IN_DESTROY, .reason = reason });
}

static int destroy(struct call *call)
{
	destroy_id(call->id, IWCM_REASON_ID_DESTROYED);
	return 0;
}

static int query(struct call *call)
{
	watch_refresh(call->id);
	call->id = id_by_handle(call->link, call->header.handle);
	if (!call->id)
		return -ENOENT;
	id_describe(call->id, &call->reply.ids[0]);
	call->reply_len = sizeof(call->reply.ids[0]);
	return 0;
}

static struct id *first_after(const struct daemon *daemon, uint64_t number)
{
	struct id *id = id_by_number(daemon, number);

	if (!id)
		id = daemon->ids;
	while (id && id->number <= number)
		id = id->by_number.next;
	return id;
}

static int dump(struct call *call)
{
	const struct daemon *const daemon = call->link->daemon;
	struct id *next = first_after(daemon, call->body.dump.after);
	size_t count = 0;

	while (next && count < IWCM_ABI_PAGE_IDS) {
		const uint64_t number = next->number;
		struct id *id = next;

		next = id->by_number.next;
		if (!link_may_see(call->link, id->owner.uid))
			continue;
		/* No event marks the step to FIN_WAIT2. */
		if (id->node.state == IWCM_STATE_FIN_WAIT1) {
			watch_refresh(id);
			id = id_by_number(daemon, number);
		}
		if (id)
			id_describe(id, &call->reply.ids[count++]);
	}
	call->reply_len = count * sizeof(call->reply.ids[0]);
	return 0;
}

static const struct command {
	int (*run)(struct call *call);
	size_t body_len;
	bool needs_id;
} commands[] = {
	[IWCM_ABI_HELLO] = { hello, sizeof(struct iwcm_abi_versions), false },
	[IWCM_ABI_LISTEN] = { listen_on, sizeof(struct iwcm_abi_listen), false },
	[IWCM_ABI_CONNECT] = { connect_to, sizeof(struct iwcm_abi_connect), false },
	[IWCM_ABI_ACCEPT] = { answer, sizeof(struct iwcm_abi_params), true },
	[IWCM_ABI_REJECT] = { answer, sizeof(struct iwcm_abi_params), true },
	[IWCM_ABI_NOTIFY] = { notify, 0, true },
	[IWCM_ABI_DISCONNECT] = { disconnect, sizeof(struct iwcm_abi_disconnect), true },
	[IWCM_ABI_DESTROY] = { destroy, 0, true },
	[IWCM_ABI_QUERY] = { query, 0, true },
	[IWCM_ABI_DUMP] = { dump, sizeof(struct iwcm_abi_dump), false },
};

static int run(struct call *call)
{
	const uint16_t op = call->header.op;

	if (op >= ARRAY_LEN(commands) || call->body_len != commands[op].body_len)
		return -EINVAL;
	if (call->link->version == 0 && op != IWCM_ABI_HELLO)
		return -EPROTO;
	if (commands[op].needs_id) {
		call->id = id_by_handle(call->link, call->header.handle);
		if (!call->id)
			return -ENOENT;
	}
	return commands[op].run(call);
}

/* A client waits for each reply before it asks for another, so there is always room. */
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
	const struct iovec parts[] = { { &call.header, sizeof(call.header) },
		                       { &call.body, sizeof(call.body) } };
	const ssize_t len =
		packet_receive(link->command_fd, parts, ARRAY_LEN(parts), &call.fd, MSG_DONTWAIT);
	int error = len < 0 ? (int)len : -EPROTO;

	if (len >= (ssize_t)sizeof(call.header)) {
		call.link = link;
		call.body_len = (size_t)len - sizeof(call.header);
		error = run_and_reply(&call) == 0 ? 0 : -EPIPE;
	}
	if (call.fd >= 0)
		close(call.fd);
	return error;
}

void commands_on_readable(evutil_socket_t fd, short what, void *context)
{
	struct link *const link = context;
	int error = 0;

	for (int i = 0; i < COMMANDS_PER_TURN && !error; i++)
		error = serve_one(link);
	if (!error || error == -EAGAIN)
		return;
	while (link->ids)
		destroy_id(link->ids, IWCM_REASON_OWNER_DIED);
	link_free(link);
}
