/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls on an id. Each checks what it can here, so that the commands of a connection's set-up
 * need no reply from the daemon.
 */
#include <errno.h>
#include <string.h>

#include "common/addr.h"
#include "common/clock.h"
#include "libiwcm/handoff.h"
#include "libiwcm/idle.h"
#include "libiwcm/outage.h"
#include "libiwcm/socket.h"

enum {
	MAX_REVISION = 2,
};

/* Takes the channel's lock, even if there is no such id. */
static struct client_id *enter(struct iwcm_channel *channel, iwcm_id handle)
{
	lock_take(&channel->lock);
	return channel_find_id(channel, handle);
}

int iwcm_create_id(struct iwcm_channel *channel, iwcm_id *id, void *context)
{
	lock_take(&channel->lock);
	channel->last_handle += 2;
	if (!channel_add_id(channel, channel->last_handle, context))
		return channel_leave(channel, -ENOMEM);
	*id = channel->last_handle;
	return channel_leave(channel, 0);
}

int iwcm_set_context(struct iwcm_channel *channel, iwcm_id id, void *context)
{
	struct client_id *const found = enter(channel, id);

	if (found)
		found->context = context;
	return channel_leave(channel, found ? 0 : -ENOENT);
}

int iwcm_destroy_id(struct iwcm_channel *channel, iwcm_id id)
{
	struct client_id *const found = enter(channel, id);

	if (!found)
		return channel_leave(channel, -ENOENT);
	if ((found->phase != PHASE_IDLE || found->is_listed) && found->phase != PHASE_ENDED &&
	    channel_tell(channel, &(struct command){ .op = IWCM_ABI_DESTROY, .handle = id },
	                 NULL) != 0)
		handoff_close(found, IWCM_CLOSE_GRACEFUL);
	channel_free_id(channel, found);
	return channel_leave(channel, 0);
}

static int set_option(struct client_id *id, enum iwcm_option option, int value)
{
	const bool is_tos = option == IWCM_OPTION_TOS;

	if ((size_t)option >= OPTION_COUNT || value < 0 || value > (is_tos ? UINT8_MAX : 1))
		return -EINVAL;
	if (id->phase == PHASE_IDLE ? id->fd >= 0 && !is_tos : id->fd < 0 || !is_tos)
		return -EINVAL;
	id->options[option] = value;
	return id_socket_apply_tos(id);
}

int iwcm_set_option(struct iwcm_channel *channel, iwcm_id id, enum iwcm_option option, int value)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel, found ? set_option(found, option, value) : -ENOENT);
}

static int bind_id(struct iwcm_channel *channel, struct client_id *id,
                   const struct sockaddr *address, union iwcm_addr *bound)
{
	union iwcm_addr local;

	if (id->phase != PHASE_IDLE || id->fd >= 0)
		return -EINVAL;
	if (!addr_copy(&local, address))
		return -EAFNOSUPPORT;

	const int error = id_socket_bind(channel, id, &local);
	if (error)
		return error;
	id->info.local = addr_of_socket(id->fd);
	if (bound)
		*bound = id->info.local;
	/* Without a port it is about to connect. */
	if (addr_port(&id->info.local) != 0 && id->options[IWCM_OPTION_QP_PORT] != 1)
		idle_list(channel, id);
	return 0;
}

int iwcm_bind(struct iwcm_channel *channel, iwcm_id id, const struct sockaddr *address,
              union iwcm_addr *bound)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel, found ? bind_id(channel, found, address, bound) : -ENOENT);
}

static int listen_id(struct iwcm_channel *channel, struct client_id *id, int backlog)
{
	const struct iwcm_abi_listen body = {
		.backlog = (uint32_t)MAX(backlog, 0),
		.flags = (id->options[IWCM_OPTION_REPORT_DROPS] == 1 ? IWCM_ABI_REPORT_DROPS : 0U) |
		         (id->options[IWCM_OPTION_QP_PORT] == 1 ? IWCM_ABI_QP_PORT : 0U),
	};
	int fds[] = { id->fd, -1 };
	const struct command command = { IWCM_ABI_LISTEN, id->handle, &body, sizeof(body), fds };

	if (id->phase != PHASE_IDLE || id->fd < 0)
		return -EINVAL;

	int error = id_socket_listen(id);
	if (error)
		return error;
	id->info.local = addr_of_socket(id->fd); /* a late port is chosen by now */
	fds[1] = mapper_socket_to_answer(channel, id);
	error = channel_call(channel, &command, &(struct reply){ 0 });
	mapper_socket_close(fds[1]);
	if (error) {
		id_socket_close(id); /* or peers would wait there for nobody */
		return error;
	}
	id->phase = PHASE_LISTENING;
	id->listen = body;
	id->born_ns = clock_now_ns();
	id->info.role = IWCM_ROLE_LISTENER;
	return 0;
}

int iwcm_listen(struct iwcm_channel *channel, iwcm_id id, int backlog)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel, found ? listen_id(channel, found, backlog) : -ENOENT);
}

static int encode_params(struct iwcm_abi_params *out, const struct iwcm_conn_param *param,
                         size_t private_data_limit)
{
	memset(out, 0, sizeof(*out));
	if (!param)
		return 0;
	if (param->private_data_len > private_data_limit)
		return -EMSGSIZE;
	if ((param->private_data_len > 0 && !param->private_data) || param->ird > IWCM_MAX_DEPTH ||
	    param->ord > IWCM_MAX_DEPTH || param->max_ird > IWCM_MAX_DEPTH ||
	    param->rtr_set > IWCM_RTR_ALL || param->flags > IWCM_CONN_ALL_FLAGS ||
	    param->revision > MAX_REVISION)
		return -EINVAL;
	out->flags = param->flags;
	out->qp_num = param->qp_num;
	out->device = param->device;
	out->revision = param->revision;
	out->timeout_ms = param->timeout_ms;
	out->ird = param->ird;
	out->ord = param->ord;
	out->max_ird = param->max_ird;
	out->rtr_set = param->rtr_set;
	out->private_data_len = (uint16_t)param->private_data_len;
	if (param->private_data_len > 0)
		memcpy(out->private_data, param->private_data, param->private_data_len);
	return 0;
}

/* The daemon refuses a QP that is in use. Wait for its reply only if one of our ids may hold it. */
static int call_with_qp(struct iwcm_channel *channel, struct client_id *id,
                        const struct command *command, const struct iwcm_abi_params *params)
{
	const struct qp_key qp = { params->device, params->qp_num };
	struct reply reply = { 0 };
	struct reply *const wanted = channel_find_qp(channel, qp) ? &reply : NULL;
	const int error = command->op == IWCM_ABI_CONNECT ? channel_call(channel, command, wanted)
	                                                  : channel_tell(channel, command, wanted);

	if (!error)
		channel_set_qp(channel, id, qp);
	return error;
}

static int connect_id(struct iwcm_channel *channel, struct client_id *id,
                      const struct sockaddr *address, const struct iwcm_conn_param *param)
{
	struct iwcm_abi_connect body;
	int fds[] = { -1, -1 };
	const struct command command = { IWCM_ABI_CONNECT, id->handle, &body, sizeof(body), fds };

	if (id->phase != PHASE_IDLE)
		return -EINVAL;
	if (!addr_copy(&body.remote, address))
		return -EAFNOSUPPORT;

	int error = encode_params(&body.params, param, IWCM_MAX_PRIVATE_DATA);
	if (!error)
		error = id_socket_prepare_connect(channel, id, &body.remote);
	if (error)
		return error;
	fds[0] = id->fd;
	if (!(body.params.flags & IWCM_CONN_BY_HAND))
		fds[1] = mapper_socket_to_ask(channel, &body.remote);
	error = call_with_qp(channel, id, &command, &body.params);
	mapper_socket_close(fds[1]);
	if (error)
		return error;
	id_socket_close(id);
	id->phase = PHASE_CONNECTING;
	id->info.role = IWCM_ROLE_ACTIVE;
	id->info.remote = body.remote;
	return 0;
}

int iwcm_connect(struct iwcm_channel *channel, iwcm_id id, const struct sockaddr *address,
                 const struct iwcm_conn_param *param)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel, found ? connect_id(channel, found, address, param) : -ENOENT);
}

static int answer(struct iwcm_channel *channel, struct client_id *id, enum iwcm_abi_op op,
                  const struct iwcm_conn_param *param)
{
	struct iwcm_abi_params body;
	const struct command command = { op, id->handle, &body, sizeof(body), NULL };

	if (id->phase != PHASE_REQUESTED)
		return id->info.role == IWCM_ROLE_PASSIVE && id->info.cause.status ? -ECONNRESET
		                                                                   : -EINVAL;

	int error = encode_params(&body, param, id->private_data_limit);
	if (!error)
		error = call_with_qp(channel, id, &command, &body);
	if (!error)
		id->phase = op == IWCM_ABI_ACCEPT ? PHASE_CONNECTING : PHASE_ENDED;
	/* The daemon has ended the request, or is gone. An event will say which. */
	return error == -ENOENT || error == -ENOTCONN ? -ECONNRESET : error;
}

int iwcm_accept(struct iwcm_channel *channel, iwcm_id id, const struct iwcm_conn_param *param)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel,
	                     found ? answer(channel, found, IWCM_ABI_ACCEPT, param) : -ENOENT);
}

int iwcm_reject(struct iwcm_channel *channel, iwcm_id id, const void *private_data, size_t len)
{
	const struct iwcm_conn_param param = { .private_data = private_data,
		                               .private_data_len = len };
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel,
	                     found ? answer(channel, found, IWCM_ABI_REJECT, &param) : -ENOENT);
}

static int notify(struct iwcm_channel *channel, struct client_id *id, enum iwcm_notify_event event)
{
	const struct iwcm_abi_notify body = { event };
	const struct command command = { IWCM_ABI_NOTIFY, id->handle, &body,
		                         channel->link.version == 1 ? 0 : sizeof(body), NULL };
	const bool established = id->phase == PHASE_NOTIFIED || id->phase == PHASE_CONNECTED;

	if (event == IWCM_NOTIFY_PATH_MIG && established && channel->link.version > 1)
		return channel_call(channel, &command, &(struct reply){ 0 });
	if (event != IWCM_NOTIFY_COMM_EST)
		return -EINVAL;
	if (id->phase != PHASE_AWAITING_RTR)
		return established ? -EISCONN : -EINVAL;
	id->phase = PHASE_NOTIFIED;

	const int error = channel_tell(channel, &command, NULL);
	return error == -ENOTCONN ? 0 : error; /* outage.c raises ESTABLISHED then */
}

int iwcm_notify_qp(struct iwcm_channel *channel, uint32_t device, uint32_t qp_num,
                   enum iwcm_notify_event event)
{
	lock_take(&channel->lock);

	struct client_id *const found = channel_find_qp(channel, (struct qp_key){ device, qp_num });
	return channel_leave(channel, found ? notify(channel, found, event) : -ENOENT);
}

int iwcm_notify(struct iwcm_channel *channel, iwcm_id id, enum iwcm_notify_event event)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel, found ? notify(channel, found, event) : -ENOENT);
}

static int disconnect(struct iwcm_channel *channel, struct client_id *id, enum iwcm_close_mode mode,
                      const struct iwcm_cause *cause)
{
	const struct iwcm_abi_disconnect body = {
		.mode = (uint8_t)mode,
		.reason = cause ? cause->reason : IWCM_REASON_NONE,
		.terminate = cause ? cause->terminate : 0,
	};
	const struct command command = { IWCM_ABI_DISCONNECT, id->handle, &body, sizeof(body),
		                         NULL };

	if (mode > IWCM_CLOSE_ABANDONED || id->phase == PHASE_IDLE ||
	    id->phase == PHASE_LISTENING || id->phase == PHASE_REQUESTED)
		return -EINVAL;
	if (id->phase == PHASE_ENDED)
		return 0;
	id->closed = true;
	id->close = body;

	const int error = channel_tell(channel, &command, NULL);
	if (error != -ENOTCONN)
		return error;
	outage_close(channel, id);
	return 0;
}

int iwcm_disconnect_ex(struct iwcm_channel *channel, iwcm_id id, enum iwcm_close_mode mode,
                       const struct iwcm_cause *cause)
{
	struct client_id *const found = enter(channel, id);

	return channel_leave(channel, found ? disconnect(channel, found, mode, cause) : -ENOENT);
}

int iwcm_disconnect(struct iwcm_channel *channel, iwcm_id id)
{
	return iwcm_disconnect_ex(channel, id, IWCM_CLOSE_GRACEFUL, NULL);
}

int iwcm_query_id(struct iwcm_channel *channel, iwcm_id id, struct iwcm_id_info *info)
{
	const struct command command = { .op = IWCM_ABI_QUERY, .handle = id };
	struct reply reply = { .body = info, .room = sizeof(*info) };

	lock_take(&channel->lock);
	return channel_leave(channel, channel_call(channel, &command, &reply));
}
