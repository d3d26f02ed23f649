/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/reader.h"

#include <fcntl.h>

#include "common/clock.h"
#include "common/syscalls.h"

static const uint64_t grace_ns = 200 * NS_PER_MS;

void reader_note(struct ucma_channel *channel, const struct ucma_event *event)
{
	channel->reader_expected_ns = 0;
	if (!event)
		return;
	channel->reader = pthread_self();
	channel->has_reader = true;
	if (event->body.event == UCMA_DISCONNECTED || event->body.event == UCMA_TIMEWAIT_EXIT)
		channel->reader_expected_ns = clock_now_ns() + grace_ns;
}

static bool is_read_by_another(const struct ucma_channel *channel)
{
	return channel->has_reader && !pthread_equal(channel->reader, pthread_self());
}

static void give_way(void)
{
	link_leave();
	sys_poll(NULL, 0, 1);
	link_enter();
}

void reader_await_return(int fd)
{
	const struct ucma_channel *channel;

	while ((channel = ucma_channel_find(fd)) && is_read_by_another(channel) &&
	       clock_now_ns() < channel->reader_expected_ns)
		give_way();
}

static bool may_be_fetched(const struct ucma_id *id)
{
	const struct ucma_event *const event = TAILQ_FIRST(&id->events);

	return event && is_read_by_another(id->channel) &&
	       clock_now_ns() < event->raised_ns + grace_ns &&
	       !(sys_fcntl(id->channel->fd, F_GETFL, 0) & O_NONBLOCK);
}

void reader_await_events(uint32_t id_number)
{
	const struct ucma_id *id;

	while ((id = ucma_id_find(id_number)) && may_be_fetched(id))
		give_way();
}
