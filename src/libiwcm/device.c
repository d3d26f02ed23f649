/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/device.h"

#include "libiwcm/channel.h"

static void tell(struct iwcm_channel *channel, const struct command *command)
{
	lock_take(&channel->lock);
	channel->is_device |= command->op == IWCM_ABI_ENROL;
	channel_leave(channel, channel_tell(channel, command, NULL));
}

void device_enrol(struct iwcm_channel *channel)
{
	tell(channel, &(struct command){ .op = IWCM_ABI_ENROL });
}

void device_count(struct iwcm_channel *channel, iwcm_id id, const struct iwcm_abi_count *count)
{
	tell(channel, &(struct command){ IWCM_ABI_COUNT, id, count, sizeof(*count), NULL });
}

int device_open_tally(struct iwcm_channel *channel, uint64_t fault_number)
{
	const struct iwcm_abi_number body = { fault_number };
	const struct command command = { IWCM_ABI_TALLY, 0, &body, sizeof(body), NULL };
	struct reply reply = { .fd = -1 };

	lock_take(&channel->lock);
	return channel_leave(channel, channel_tell(channel, &command, &reply)) == 0 ? reply.fd : -1;
}

int device_ask(struct iwcm_channel *channel, const struct iwcm_abi_ask *ask,
               struct iwcm_abi_device *device, int *answer_fd)
{
	const struct command command = { IWCM_ABI_ASK, 0, ask, sizeof(*ask), NULL };
	struct reply reply = { .body = device, .room = sizeof(*device), .fd = -1 };

	lock_take(&channel->lock);

	const int result = channel_leave(channel, channel_call(channel, &command, &reply));
	*answer_fd = reply.fd;
	return result;
}
