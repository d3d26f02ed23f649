/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/idle.h"

#include "libiwcm/channel.h"

void idle_list(struct iwcm_channel *channel, struct client_id *id)
{
	const struct iwcm_abi_idle body = { channel->link.netns, id->info.local, id->info.remote };
	const struct command command = { IWCM_ABI_LIST_IDLE, id->handle, &body, sizeof(body),
		                         NULL };

	id->is_listed = true;
	if (channel->link.state == UPLINK_UP)
		uplink_call(&channel->link, &command, NULL);
}

void idle_note_route(struct iwcm_channel *channel, iwcm_id id, const union iwcm_addr *local,
                     const union iwcm_addr *remote)
{
	lock_take(&channel->lock);

	struct client_id *const found = channel_find_id(channel, id);
	if (found && found->phase == PHASE_IDLE) {
		found->info.local = *local;
		found->info.remote = *remote;
		idle_list(channel, found);
	}
	channel_leave(channel, 0);
}
