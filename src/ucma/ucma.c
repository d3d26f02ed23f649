/* SPDX-License-Identifier: BSD-2-Clause */
/* The rdma_cm device: its descriptors, its table of commands, and those for ids and events. */
#include "ucma/ucma.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "control/fork.h"
#include "control/personality.h"
#include "control/verbose.h"
#include "core/names.h"
#include "events/notifier.h"
#include "tap/faults.h"
#include "ucma/commands.h"
#include "ucma/link.h"
#include "ucma/reader.h"
#include "ucma/source_port.h"

static int create_id(struct ucma_call *call)
{
	/* Refusing RDMA_PS_IB also makes librdmacm keep to the commands with IP addresses. */
	if (call->in.create.ps != RDMA_PS_TCP && call->in.create.ps != RDMA_PS_UDP)
		return -EOPNOTSUPP;

	const enum iwcm_service connecting =
		device_is_roce() ? IWCM_SERVICE_ROCE : IWCM_SERVICE_IWARP;
	struct ucma_id *const id =
		ucma_create(call->channel,
	                    call->in.create.ps == RDMA_PS_UDP ? IWCM_SERVICE_LOOKUP : connecting);
	if (!id)
		return -ENOMEM;
	id->uid = call->in.create.uid;
	call->out.create.id = id->number;
	return 0;
}

static int destroy_id(struct ucma_call *call)
{
	call->out.destroy.events_reported = call->id->events_reported;
	ucma_destroy(call->id);
	return 0;
}

/* It is written to the new channel, and names the old one. */
static int migrate_id(struct ucma_call *call)
{
	struct ucma_id *const id = ucma_id_find(call->in.migrate.id);

	if (!id)
		return -ENOENT;
	if (id->channel->fd != (int)call->in.migrate.fd)
		return -EINVAL;
	ucma_id_migrate(id, call->channel);
	call->out.migrate.events_reported = id->events_reported;
	return 0;
}

static int get_event(struct ucma_call *call)
{
	struct ucma_event *const event = ucma_take_event(call->channel, NULL);

	reader_note(call->channel, event);
	if (!event)
		return -EAGAIN;
	if (event->body.event == UCMA_CONNECT_RESPONSE ||
	    (event->body.event == UCMA_ESTABLISHED && event->owner->response_due))
		ucma_publish_source_port(event->owner);
	event->owner->events_reported++;
	call->out.event = event->body;
	free(event);
	return 0;
}

/* For rdma_write_cm_event(), and for the end of rdma_resolve_addrinfo(). */
static int write_event(struct ucma_call *call)
{
	const struct ucma_write_event *const in = &call->in.write_event;

	if (in->event != UCMA_USER && in->event != UCMA_INTERNAL)
		return -EINVAL;

	struct rdma_ucm_event_resp *const body = ucma_raise(call->id, in->event, in->status);
	if (!body)
		return -ENOMEM;
	memcpy(&body->param, &in->argument, sizeof(in->argument));
	return 0;
}

/* No card has it in the TCP port space. */
static int refuse_multicast(struct ucma_call *call)
{
	verbose_unsupported("multicast");
	return call->id && call->id->service == IWCM_SERVICE_LOOKUP ? -EOPNOTSUPP : -EINVAL;
}

#define ABSENT SIZE_MAX
#define AT(field) (offsetof(struct ucma_call, in.field) - offsetof(struct ucma_call, in))
#define OUT(field) sizeof(((struct ucma_call *)NULL)->out.field)

/* clang-format off */
static const struct command {
	ucma_command *run;
	size_t id_at;
	size_t response_at;
	size_t response_len;
} commands[] = {
#define COMMAND(name) [RDMA_USER_CM_CMD_##name]
	COMMAND(CREATE_ID)     = { create_id, ABSENT, AT(create.response), OUT(create) },
	COMMAND(DESTROY_ID)    = { destroy_id, AT(destroy.id), AT(destroy.response), OUT(destroy) },
	COMMAND(MIGRATE_ID)    = { migrate_id, ABSENT, AT(migrate.response), OUT(migrate) },
	COMMAND(GET_EVENT)     = { get_event, ABSENT, AT(get_event.response), OUT(event) },
	COMMAND(BIND_IP)       = { ucma_bind, AT(bind.id), ABSENT, 0 },
	COMMAND(RESOLVE_IP)    = { ucma_resolve_address, AT(resolve.id), ABSENT, 0 },
	COMMAND(RESOLVE_ROUTE) = { ucma_resolve_route, AT(route.id), ABSENT, 0 },
	COMMAND(QUERY_ROUTE)   = { ucma_query_route, AT(query.id), AT(query.response), OUT(route) },
	COMMAND(SET_OPTION)    = { ucma_set_option, AT(option.id), ABSENT, 0 },
	COMMAND(LISTEN)        = { ucma_listen, AT(listen.id), ABSENT, 0 },
	COMMAND(CONNECT)       = { ucma_connect, AT(connect.id), ABSENT, 0 },
	COMMAND(ACCEPT)        = { ucma_accept, AT(accept.id), ABSENT, 0 },
	COMMAND(REJECT)        = { ucma_reject, AT(reject.id), ABSENT, 0 },
	COMMAND(DISCONNECT)    = { ucma_disconnect, AT(disconnect.id), ABSENT, 0 },
	COMMAND(NOTIFY)        = { ucma_notify, AT(notify.id), ABSENT, 0 },
	COMMAND(INIT_QP_ATTR)  = { ucma_init_qp_attr, AT(qp_attr.id), AT(qp_attr.response),
				   OUT(qp_attr) },
	COMMAND(JOIN_IP_MCAST) = { refuse_multicast, AT(join.id), ABSENT, 0 },
	COMMAND(JOIN_MCAST)    = { refuse_multicast, ABSENT, ABSENT, 0 },
	[UCMA_CMD_WRITE_EVENT] = { write_event, AT(write_event.id), ABSENT, 0 },
#undef COMMAND
};
/* clang-format on */

/* IWCM_CALL_NONE for a command that no fault can be aimed at. */
static enum iwcm_call call_of(const struct command *command, const struct ucma_id *id)
{
	static const enum iwcm_call calls[ARRAY_LEN(commands)] = {
		[RDMA_USER_CM_CMD_BIND_IP] = IWCM_CALL_BIND_ADDR,
		[RDMA_USER_CM_CMD_RESOLVE_IP] = IWCM_CALL_RESOLVE_ADDR,
		[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = IWCM_CALL_RESOLVE_ROUTE,
		[RDMA_USER_CM_CMD_LISTEN] = IWCM_CALL_LISTEN,
		[RDMA_USER_CM_CMD_CONNECT] = IWCM_CALL_CONNECT,
		[RDMA_USER_CM_CMD_ACCEPT] = IWCM_CALL_ACCEPT,
	};

	/* librdmacm's answer to CONNECT_RESPONSE is no rdma_accept(). */
	if (id && command->run == ucma_accept && id->response_due)
		return IWCM_CALL_NONE;
	return calls[command - commands];
}

/* librdmacm also makes calls only to see whether they work, so not all are told of. */
static void explain_refusal(const struct command *command, const struct ucma_id *id, int error)
{
	static const char *const states[] = {
		[UCMA_IDLE] = "has no address yet",
		[UCMA_BOUND] = "is bound, and has resolved no address",
		[UCMA_HAS_ADDR] = "has resolved its address, and no route",
		[UCMA_HAS_ROUTE] = "has resolved its route",
		[UCMA_LISTENING] = "listens",
		[UCMA_REQUESTED] = "is a request",
		[UCMA_CONNECTING] = "is connecting",
		[UCMA_CONNECTED] = "is connected",
		[UCMA_FAILED] = "has failed, and cannot be used again",
		[UCMA_CLOSED] = "has disconnected, and cannot be used again",
	};

	const enum iwcm_call call = call_of(command, id);

	if (call != IWCM_CALL_NONE || command->run == ucma_reject)
		say_refusal(call ? call_name(call) : "rdma_reject", error,
		            "refused for an id that %s", states[id->state]);
}

static int run_locked(int fd, const struct command *command, struct ucma_call *call)
{
	uint32_t number;

	call->channel = ucma_channel_find(fd);
	if (!call->channel)
		return -EBADF;
	if (command->id_at != ABSENT) {
		memcpy(&number, (const uint8_t *)&call->in + command->id_at, sizeof(number));
		call->id = ucma_id_find(number);
		if (!call->id)
			return -ENOENT;
		if (call->id->channel != call->channel)
			return -EINVAL;
	}

	const int injected = faults_meet_call(call_of(command, call->id));
	if (injected)
		return -injected;
	if (command->run == ucma_connect && faults_cut_port())
		return -say_refusal("rdma_connect", ENETDOWN,
		                    "an injected fault has the port down");

	const int error = command->run(call);
	if (error && call->id)
		explain_refusal(command, call->id, -error);
	return error;
}

static int run(int fd, const struct command *command, struct ucma_call *call)
{
	if (command->run == get_event)
		reader_enter();
	else
		link_enter();
	if (command->run == destroy_id || command->run == migrate_id)
		reader_await_events(command->run == destroy_id ? call->in.destroy.id
		                                               : call->in.migrate.id);

	const int error = run_locked(fd, command, call);
	link_leave();
	return error;
}

static int run_until_event(int fd, const struct command *command, struct ucma_call *call)
{
	int error = run(fd, command, call);

	while (error == -EAGAIN) {
		if (notifier_wait(fd) != 0 && errno != EBADF)
			return -errno;
		error = run(fd, command, call);
		/* As in the kernel, closing the channel does not wake a thread that waits on it. */
		if (error == -EBADF && pause() != 0)
			return -errno;
	}
	return error;
}

/* Structs have grown over the releases, so bodies are cut or padded with zeros to fit. */
static int decode_and_run(int fd, const uint8_t *bytes, size_t len)
{
	struct rdma_ucm_cmd_hdr header;
	struct ucma_call call;
	uint64_t response = 0;

	if (len < sizeof(header))
		return -EINVAL;
	memcpy(&header, bytes, sizeof(header));
	if (header.in > len - sizeof(header))
		return -EINVAL;
	if (header.cmd >= ARRAY_LEN(commands) || !commands[header.cmd].run)
		return -ENOSYS;

	const struct command *const command = &commands[header.cmd];
	memset(&call, 0, sizeof(call));
	memcpy(&call.in, bytes + sizeof(header), MIN((size_t)header.in, sizeof(call.in)));
	if (command->response_at != ABSENT) {
		memcpy(&response, (const uint8_t *)&call.in + command->response_at,
		       sizeof(response));
		if (!response)
			return -EFAULT;
	}

	const int error = command->run == get_event ? run_until_event(fd, command, &call)
	                                            : run(fd, command, &call);
	if (!error && response)
		memcpy(pointer_from(response), &call.out,
		       MIN((size_t)header.out, command->response_len));
	return error;
}

ssize_t ucma_write(int fd, const void *command, size_t len)
{
	const int saved_errno = errno;
	const int error = decode_and_run(fd, command, len);

	errno = error ? -error : saved_errno;
	return error ? -1 : (ssize_t)len;
}

int ucma_open(void)
{
	fork_prepare();

	const int fd = notifier_open();
	if (fd < 0)
		return -1;
	link_enter();

	const struct ucma_channel *const channel = ucma_channel_new(fd);
	link_leave();
	if (channel)
		return fd;
	notifier_close(fd);
	errno = ENOMEM;
	return -1;
}

/* A listener goes first, because its queued requests still name their ids. */
static struct ucma_id *next_to_destroy(const struct ucma_channel *channel)
{
	const struct ucma_event *const event = TAILQ_FIRST(&channel->events);

	return event ? event->owner : LIST_FIRST(&channel->ids);
}

void ucma_release(int fd)
{
	link_enter();
	reader_await_return(fd);

	struct ucma_channel *const channel = ucma_channel_find(fd);
	if (channel) {
		while (!LIST_EMPTY(&channel->ids))
			ucma_destroy(next_to_destroy(channel));
		ucma_channel_free(channel);
	}
	link_leave();
}

void ucma_explain_taken_port(const struct sockaddr *address)
{
	union iwcm_addr local;

	if (!say_is_on() || !addr_copy(&local, address))
		return;
	link_enter();
	if (ucma_port_is_bound(addr_port(&local)))
		verbose_port_taken(&local);
	link_leave();
	errno = EADDRINUSE;
}
