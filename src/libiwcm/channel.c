/* SPDX-License-Identifier: BSD-2-Clause */
/* A channel's table of ids, and its commands to the daemon. */
#include "libiwcm/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/descriptor.h"
#include "common/syscalls.h"
#include "common/util.h"
#include "libiwcm/outage.h"
#include "libiwcm/relink.h"

static int notice_loss(struct iwcm_channel *channel, int result)
{
	if (result == -ENOTCONN && channel->link.state == UPLINK_UP)
		outage_begin(channel);
	return result;
}

int channel_tell(struct iwcm_channel *channel, const struct command *command, struct reply *reply)
{
	if (channel->link.state != UPLINK_UP)
		return -ENOTCONN;
	return notice_loss(channel, uplink_call(&channel->link, command, reply));
}

static int try_send(struct iwcm_channel *channel, const struct command *command, bool wants_reply)
{
	if (channel->link.state != UPLINK_UP)
		return -ENOTCONN;
	return notice_loss(channel, uplink_send(&channel->link, command, wants_reply));
}

int channel_call(struct iwcm_channel *channel, const struct command *command, struct reply *reply)
{
	int error = try_send(channel, command, reply);

	if (error == -ENOTCONN) {
		relink_now(channel);
		error = try_send(channel, command, reply);
	}
	if (error || !reply)
		return error;
	return notice_loss(channel, uplink_await_reply(&channel->link, reply));
}

struct client_id *channel_add_id(struct iwcm_channel *channel, iwcm_id handle, void *context)
{
	struct client_id *const id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->handle = handle;
	id->context = context;
	id->fd = id->owner_fd = -1;
	for (size_t i = 0; i < OPTION_COUNT; i++)
		id->options[i] = OPTION_UNSET;
	if (handle % 2 == 1)
		channel->last_child_handle = handle;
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
			sys_shutdown(id->fd, SHUT_RD);
		descriptor_close(id->fd);
	}
	HASH_DELETE(hh, channel->ids, id);
	free(id);
}

int channel_leave(struct iwcm_channel *channel, int result)
{
	uplink_set_alarm(&channel->link, outage_deadline(channel));
	lock_release(&channel->lock);
	if (result == 0)
		return 0;
	errno = -result;
	return -1;
}
