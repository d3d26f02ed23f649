/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls for QPs that are connected by their numbers. */
#include <errno.h>
#include <stdlib.h>

#include "libiwcm/channel.h"

static int lease(struct iwcm_channel *channel, uint32_t *first)
{
	struct iwcm_abi_number body = { *first };
	const struct command command = { IWCM_ABI_LEASE, 0, &body, sizeof(body), NULL };
	struct reply reply = { .body = &body, .room = sizeof(body) };
	uint32_t *const leases =
		reallocarray(channel->leases, channel->lease_count + 1, sizeof(*leases));

	if (!leases)
		return -ENOMEM;
	channel->leases = leases;

	const int error = channel_call(channel, &command, &reply);
	if (!error)
		*first = leases[channel->lease_count++] = (uint32_t)body.number;
	return error;
}

int iwcm_lease_qp_numbers(struct iwcm_channel *channel, uint32_t *first)
{
	lock_take(&channel->lock);
	return channel_leave(channel, lease(channel, first));
}

static int connect_qp(struct iwcm_channel *channel, struct client_id *id,
                      const struct iwcm_abi_connect_qp *body)
{
	const struct command command = { IWCM_ABI_CONNECT_QP, id->handle, body, sizeof(*body),
		                         NULL };

	if (id->phase != PHASE_IDLE || id->fd >= 0)
		return -EINVAL;

	/* This command has no time-out, so during an outage it is kept for the next daemon. */
	const int error = channel_tell(channel, &command, NULL);
	if (error && error != -ENOTCONN)
		return error;
	id->phase = PHASE_CONNECTING;
	id->info.role = IWCM_ROLE_BY_HAND;
	id->by_hand_flags = body->flags;
	id->info.qp_num = body->qp_num;
	id->info.peer_qp_num = body->peer_qp_num;
	return 0;
}

int iwcm_connect_qp(struct iwcm_channel *channel, iwcm_id id, uint32_t qp_num, uint32_t peer_qp_num,
                    uint32_t flags)
{
	const struct iwcm_abi_connect_qp body = { qp_num, peer_qp_num, flags };

	lock_take(&channel->lock);

	struct client_id *const found = channel_find_id(channel, id);
	return channel_leave(channel, found ? connect_qp(channel, found, &body) : -ENOENT);
}
