/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls for QPs that are connected by their numbers. */
#include <errno.h>

#include "libiwcm/channel.h"

int iwcm_lease_qp_numbers(struct iwcm_channel *channel, uint32_t *first)
{
	struct iwcm_abi_number body = { *first };
	const struct command command = { IWCM_ABI_LEASE, 0, &body, sizeof(body), NULL };
	struct reply reply = { .body = &body, .room = sizeof(body) };

	lock_take(&channel->lock);

	const int error = channel_call(channel, &command, &reply);
	if (!error)
		*first = (uint32_t)body.number;
	return channel_leave(channel, error);
}

static int connect_qp(const struct iwcm_channel *channel, struct client_id *id,
                      const struct iwcm_abi_connect_qp *body)
{
	const struct command command = { IWCM_ABI_CONNECT_QP, id->handle, body, sizeof(*body),
		                         NULL };

	if (id->phase != PHASE_IDLE || id->fd >= 0)
		return -EINVAL;

	const int error = channel_call(channel, &command, NULL);
	if (error)
		return error;
	id->phase = PHASE_CONNECTING;
	id->info.role = IWCM_ROLE_BY_HAND;
	id->info.qp_num = body->qp_num;
	id->info.peer_qp_num = body->peer_qp_num;
	return 0;
}

int iwcm_connect_qp(struct iwcm_channel *channel, iwcm_id id, uint32_t qp_num, uint32_t peer_qp_num)
{
	const struct iwcm_abi_connect_qp body = { qp_num, peer_qp_num };

	lock_take(&channel->lock);

	struct client_id *const found = channel_find_id(channel, id);
	return channel_leave(channel, found ? connect_qp(channel, found, &body) : -ENOENT);
}
