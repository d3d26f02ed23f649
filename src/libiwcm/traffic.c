/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/traffic.h"

#include "libiwcm/channel.h"

void traffic_count(struct iwcm_channel *channel, const struct iwcm_traffic *traffic)
{
	const struct command command = { IWCM_ABI_COUNT, 0, traffic, sizeof(*traffic), NULL };

	lock_take(&channel->lock);
	channel_leave(channel, channel_tell(channel, &command, NULL));
}
