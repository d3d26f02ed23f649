/* SPDX-License-Identifier: BSD-2-Clause */
#include "events/channel.h"

#include <stdalign.h>

#include "common/lock.h"
#include "events/notifier.h"

enum {
	LOCK_COUNT = 32,
};

struct channel {
	struct ibv_comp_channel verbs;
	void *_Atomic server;
	atomic_bool has_event;
	LIST_ENTRY(channel) siblings;

	struct lock *lock; /* for all that follows, and the sources */
	pthread_cond_t acknowledged;
	TAILQ_HEAD(, channel_source) ready;
	LIST_HEAD(, channel_source) sources;
	struct channel_source *latest; /* whose event was taken last */
};

static struct lock channels_lock = LOCK_INITIALIZER;
static LIST_HEAD(, channel) channels;

/*
 * Channels get these in rotation. A fork has to take them all, and a program's ThreadSanitizer
 * aborts when one thread holds 64 locks.
 */
static struct {
	alignas(CACHE_LINE) struct lock lock;
} locks[LOCK_COUNT];
static uint64_t channels_made;

static struct channel *channel_of(struct ibv_comp_channel *verbs)
{
	return CONTAINER_OF(verbs, struct channel, verbs);
}

struct ibv_comp_channel *channel_new(struct ibv_context *context)
{
	struct channel *const channel = lines_zalloc(sizeof(*channel));

	if (!channel)
		return NULL;
	channel->verbs = (struct ibv_comp_channel){ .context = context, .fd = notifier_open() };
	if (channel->verbs.fd < 0) {
		free(channel);
		return NULL;
	}
	pthread_cond_init(&channel->acknowledged, NULL);
	TAILQ_INIT(&channel->ready);
	lock_take(&channels_lock);
	channel->lock = &locks[channels_made % LOCK_COUNT].lock;
	if (channels_made++ < LOCK_COUNT)
		lock_init(channel->lock);
	LIST_INSERT_HEAD(&channels, channel, siblings);
	lock_release(&channels_lock);
	return &channel->verbs;
}

bool channel_free(struct ibv_comp_channel *verbs)
{
	struct channel *const channel = channel_of(verbs);

	lock_take(channel->lock);

	const bool in_use = verbs->refcnt > 0;
	lock_release(channel->lock);
	if (in_use)
		return false;
	lock_take(&channels_lock);
	LIST_REMOVE(channel, siblings);
	lock_release(&channels_lock);
	notifier_close(verbs->fd);
	free(channel);
	return true;
}

/* Returns NULL if the source has no channel. */
static struct channel *lock_channel(const struct channel_source *source)
{
	if (!source->verbs->channel)
		return NULL;

	struct channel *const channel = channel_of(source->verbs->channel);
	lock_take(channel->lock);
	return channel;
}

static void update_notifier(struct channel *channel)
{
	channel->has_event = !TAILQ_EMPTY(&channel->ready);
	notifier_set(channel->verbs.fd, channel->has_event);
}

void channel_attach(struct channel_source *source)
{
	struct channel *const channel = lock_channel(source);

	if (!channel)
		return;
	LIST_INSERT_HEAD(&channel->sources, source, siblings);
	channel->verbs.refcnt++;
	lock_release(channel->lock);
}

void channel_detach(struct channel_source *source)
{
	struct channel *const channel = lock_channel(source);

	if (!channel)
		return;
	if (channel->latest == source)
		channel->latest = NULL;
	if (source->pending > 0) {
		TAILQ_REMOVE(&channel->ready, source, ready_siblings);
		update_notifier(channel);
	}
	/* Not until they are equal: some programs acknowledge more than they took. */
	while ((int32_t)(source->taken - source->acknowledged) > 0)
		lock_wait(channel->lock, &channel->acknowledged);
	LIST_REMOVE(source, siblings);
	channel->verbs.refcnt--;
	lock_release(channel->lock);
}

void channel_raise(struct channel_source *source)
{
	struct channel *const channel = lock_channel(source);

	if (!channel)
		return;
	if (source->pending++ == 0)
		TAILQ_INSERT_TAIL(&channel->ready, source, ready_siblings);
	update_notifier(channel);
	lock_release(channel->lock);
}

void channel_acknowledge(struct channel_source *source, unsigned int count)
{
	struct channel *const channel = lock_channel(source);

	if (!channel)
		return;
	source->acknowledged += count;
	pthread_cond_broadcast(&channel->acknowledged);
	lock_release(channel->lock);
}

struct event_counts channel_count(const struct channel_source *source)
{
	struct channel *const channel = lock_channel(source);
	const int32_t owed = (int32_t)(source->taken - source->acknowledged);
	const struct event_counts counts = { source->pending, (uint32_t)MAX(owed, 0) };

	if (channel)
		lock_release(channel->lock);
	return counts;
}

struct ibv_cq *channel_take(struct ibv_comp_channel *verbs)
{
	struct channel *const channel = channel_of(verbs);

	lock_take(channel->lock);

	struct channel_source *source = TAILQ_FIRST(&channel->ready);
	if (source) {
		TAILQ_REMOVE(&channel->ready, source, ready_siblings);
		if (--source->pending > 0)
			TAILQ_INSERT_TAIL(&channel->ready, source, ready_siblings);
		update_notifier(channel);
	} else if (channel->latest && cq_take_event_for_rest(channel->latest->cq)) {
		source = channel->latest;
	}
	if (source) {
		source->taken++;
		channel->latest = source;
	}
	lock_release(channel->lock);
	return source ? source->verbs : NULL;
}

bool channel_has_event(struct ibv_comp_channel *verbs)
{
	return channel_of(verbs)->has_event;
}

void channel_set_server(struct ibv_comp_channel *verbs, void *server)
{
	atomic_store_explicit(&channel_of(verbs)->server, server, memory_order_release);
}

void *channel_server(struct ibv_comp_channel *verbs)
{
	return channel_of(verbs)->server;
}

static size_t locks_in_use(void)
{
	return (size_t)MIN(channels_made, (uint64_t)LOCK_COUNT);
}

void channels_before_fork(void)
{
	lock_take(&channels_lock);
	for (size_t i = 0; i < locks_in_use(); i++)
		lock_take(&locks[i].lock);
}

static void forgive(struct channel *channel)
{
	struct channel_source *source;

	pthread_cond_init(&channel->acknowledged, NULL);
	LIST_FOREACH(source, &channel->sources, siblings)
		source->acknowledged = source->taken;
}

void channels_after_fork(bool in_child)
{
	struct channel *channel;

	LIST_FOREACH(channel, &channels, siblings) {
		if (in_child)
			forgive(channel);
	}
	for (size_t i = locks_in_use(); i > 0; i--)
		lock_release(&locks[i - 1].lock);
	lock_release(&channels_lock);
}
