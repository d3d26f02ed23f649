/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/id.h"

#include <stdlib.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/descriptor.h"
#include "common/util.h"
#include "events/notifier.h"

static struct ucma_channel *ucma_channels;
static struct ucma_id *ucma_ids;
static uint32_t last_number;

struct ucma_channel *ucma_channel_new(int fd)
{
	struct ucma_channel *const channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->fd = fd;
	TAILQ_INIT(&channel->events);
	HASH_ADD_INT(ucma_channels, fd, channel);
	if (!HASH_ADDED(channel->hh)) {
		free(channel);
		return NULL;
	}
	descriptor_mark(fd, DESCRIPTOR_CHANNEL);
	return channel;
}

struct ucma_channel *ucma_channel_find(int fd)
{
	struct ucma_channel *channel;

	HASH_FIND_INT(ucma_channels, &fd, channel);
	return channel;
}

void ucma_channel_free(struct ucma_channel *channel)
{
	HASH_DEL(ucma_channels, channel);
	free(channel);
}

struct ucma_id *ucma_id_find(uint32_t number)
{
	struct ucma_id *id;

	HASH_FIND(hh, ucma_ids, &number, sizeof(number), id);
	return id;
}

bool ucma_port_is_bound(uint16_t port)
{
	for (const struct ucma_id *id = ucma_ids; id; id = id->hh.next) {
		if (id->is_bound && addr_port(&id->local) == port)
			return true;
	}
	return false;
}

struct ucma_id *ucma_id_new(struct ucma_channel *channel)
{
	struct ucma_id *const id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	do {
		last_number = last_number % INT32_MAX + 1;
	} while (ucma_id_find(last_number));
	id->number = last_number;
	id->channel = channel;
	TAILQ_INIT(&id->events);
	id->ack_timeout = -1;
	for (size_t i = 0; i < ARRAY_LEN(id->options); i++)
		id->options[i] = -1;
	HASH_ADD(hh, ucma_ids, number, sizeof(id->number), id);
	if (!HASH_ADDED(id->hh)) {
		free(id);
		return NULL;
	}
	LIST_INSERT_HEAD(&channel->ids, id, siblings);
	return id;
}

void ucma_id_free(struct ucma_id *id)
{
	LIST_REMOVE(id, siblings);
	HASH_DEL(ucma_ids, id);
	free(id);
}

static void enqueue(struct ucma_channel *channel, struct ucma_event *event)
{
	TAILQ_INSERT_TAIL(&channel->events, event, in_channel);
	notifier_set(channel->fd, true);
}

static void dequeue(struct ucma_channel *channel, struct ucma_event *event)
{
	TAILQ_REMOVE(&channel->events, event, in_channel);
	notifier_set(channel->fd, !TAILQ_EMPTY(&channel->events));
}

struct rdma_ucm_event_resp *ucma_raise(struct ucma_id *owner, enum ucma_event_type type, int status)
{
	struct ucma_event *const event = malloc(sizeof(*event));

	if (!event)
		return NULL;
	*event = (struct ucma_event){
		.owner = owner,
		.raised_ns = clock_now_ns(),
		.body = { .uid = owner->uid,
		          .id = owner->number,
		          .event = type,
		          .status = (uint32_t)status },
	};
	TAILQ_INSERT_TAIL(&owner->events, event, in_owner);
	enqueue(owner->channel, event);
	return &event->body;
}

struct ucma_event *ucma_take_event(struct ucma_channel *channel, const struct ucma_id *owner)
{
	struct ucma_event *const event =
		owner ? TAILQ_FIRST(&owner->events) : TAILQ_FIRST(&channel->events);

	if (!event)
		return NULL;
	TAILQ_REMOVE(&event->owner->events, event, in_owner);
	dequeue(channel, event);
	return event;
}

static void rehome(struct ucma_id *id, struct ucma_channel *to)
{
	LIST_REMOVE(id, siblings);
	LIST_INSERT_HEAD(&to->ids, id, siblings);
	id->channel = to;
}

void ucma_id_migrate(struct ucma_id *id, struct ucma_channel *to)
{
	struct ucma_channel *const from = id->channel;
	struct ucma_event *event;

	if (from == to)
		return;
	rehome(id, to);
	TAILQ_FOREACH(event, &id->events, in_owner) {
		dequeue(from, event);
		if (event->body.event == UCMA_CONNECT_REQUEST)
			rehome(ucma_id_find(event->body.id), to);
		enqueue(to, event);
	}
}
