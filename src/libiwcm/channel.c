/* SPDX-License-Identifier: BSD-2-Clause */
/* A channel's table of ids, and its commands to the daemon. */
#include "libiwcm/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/descriptor.h"
#include "common/packet.h"
#include "common/util.h"

static int link_error(ssize_t error)
{
	if (error == 0 || error == -EPIPE || error == -ECONNRESET)
		return -ENOTCONN;
	return error == -EAGAIN ? -ETIMEDOUT : (int)error;
}

static int await_reply(const struct iwcm_channel *channel, struct reply *reply)
{
	struct iwcm_abi_header header;
	const struct iovec parts[] = { { &header, sizeof(header) }, { reply->body, reply->room } };
	const ssize_t len =
		packet_receive(channel->command_fd, parts, ARRAY_LEN(parts), &reply->fd, 0);

	if (len <= 0)
		return link_error(len);
	if ((size_t)len < sizeof(header))
		return -EPROTO;
	reply->len = MIN((size_t)len - sizeof(header), reply->room);
	return header.status;
}

int channel_call(const struct iwcm_channel *channel, const struct command *command,
                 struct reply *reply)
{
	struct iwcm_abi_header header = {
		.op = (uint16_t)command->op,
		.flags = reply ? IWCM_ABI_WANT_REPLY : 0,
		.handle = command->handle,
	};
	const struct iovec parts[] = { { &header, sizeof(header) },
		                       { (void *)command->body, command->body_len } };
	const int error = packet_send(channel->command_fd, parts, ARRAY_LEN(parts),
	                              command->fd ? *command->fd : -1, 0);

	if (error)
		return link_error(error);
	return reply ? await_reply(channel, reply) : 0;
}

struct client_id *channel_add_id(struct iwcm_channel *channel, iwcm_id handle, void *context)
{
	struct client_id *const id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->handle = handle;
	id->context = context;
	id->fd = -1;
	for (size_t i = 0; i < OPTION_COUNT; i++)
		id->options[i] = OPTION_UNSET;
	HASH_ADD(hh, channel->ids, handle, sizeof(handle), id);
	if (HASH_ADDED(id->hh))
		return id;
	free(id);
	return NULL;
}

struct client_id *channel_find_id(const struct iwcm_channel *channel, iwcm_id handle)
{
	struct client_id *id;

	HASH_FIND(hh, channel->ids, &handle, sizeof(handle), id);
	return id;
}

struct client_id *channel_find_qp(const struct iwcm_channel *channel, struct qp_key qp)
{
	struct client_id *id;

	HASH_FIND(by_qp, channel->qps, &qp, sizeof(qp), id);
	return id;
}

static void forget_qp(struct iwcm_channel *channel, struct client_id *id)
{
	if (id && id->qp.number != 0) {
		HASH_DELETE(by_qp, channel->qps, id);
		id->qp.number = 0;
	}
}

void channel_set_qp(struct iwcm_channel *channel, struct client_id *id, struct qp_key qp)
{
	forget_qp(channel, id);
	if (qp.number == 0)
		return;
	forget_qp(channel, channel_find_qp(channel, qp)); /* its last event has yet to be read */
	id->qp = qp;
	HASH_ADD(by_qp, channel->qps, qp, sizeof(qp), id);
	if (!HASH_ADDED(id->by_qp))
		id->qp.number = 0;
}

void channel_free_id(struct iwcm_channel *channel, struct client_id *id)
{
	forget_qp(channel, id);
	if (id->fd >= 0) {
		/* The daemon's copy would hold the port until the daemon gets round to it. */
		if (id->phase == PHASE_LISTENING && channel->pid == getpid())
			shutdown(id->fd, SHUT_RD);
		descriptor_close(id->fd);
	}
	HASH_DELETE(hh, channel->ids, id);
	free(id);
}

int channel_leave(struct iwcm_channel *channel, int result)
{
	lock_release(&channel->lock);
	if (result == 0)
		return 0;
	errno = -result;
	return -1;
}
