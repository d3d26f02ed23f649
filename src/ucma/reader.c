/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/reader.h"

#include <fcntl.h>

#include "common/clock.h"
#include "common/syscalls.h"
#include "common/threads.h"

static const uint64_t grace_ns = 200 * NS_PER_MS;

static atomic_uint entering;

void reader_enter(void)
{
	entering++;
	link_enter();
	entering--;
}

void reader_note(struct ucma_channel *channel, const struct ucma_event *event)
{
	channel->reader_expected_ns = 0;
	if (!event) {
		channel->is_read_blindly = true;
		return;
	}
	channel->reader = gettid();
	if (event->body.event == UCMA_DISCONNECTED || event->body.event == UCMA_TIMEWAIT_EXIT)
		channel->reader_expected_ns = clock_now_ns() + grace_ns;
}

static bool is_read_by_another(const struct ucma_channel *channel)
{
	return channel->reader != 0 && channel->reader != gettid();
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

/* One that sleeps has not been woken by the event, unless it now waits for the link's lock. */
static bool is_on_its_way(pid_t reader)
{
	return thread_state(getpid(), reader) != THREAD_ASLEEP || entering > 0;
}

static bool may_be_fetched(const struct ucma_id *id)
{
	const struct ucma_event *const event = TAILQ_FIRST(&id->events);

	return event && is_read_by_another(id->channel) && !id->channel->is_read_blindly &&
	       clock_now_ns() < event->raised_ns + grace_ns &&
	       !(sys_fcntl(id->channel->fd, F_GETFL, 0) & O_NONBLOCK) &&
	       is_on_its_way(id->channel->reader);
}

void reader_await_events(uint32_t id_number)
{
	const struct ucma_id *id;

	while ((id = ucma_id_find(id_number)) && may_be_fetched(id))
		give_way();
}
