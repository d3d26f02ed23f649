/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/async.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/util.h"
#include "verbs/bell.h"

struct async_event {
	TAILQ_ENTRY(async_event) siblings;
	enum ibv_event_type type;
	void *object;
};

TAILQ_HEAD(async_queue, async_event);

struct context {
	atomic_uint references;
	struct async_queue events;
	struct verbs_context verbs;
};

struct lock async_lock = LOCK_INITIALIZER;

static struct async_queue unacknowledged = TAILQ_HEAD_INITIALIZER(unacknowledged);
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;

static struct context *context_of(struct ibv_context *context)
{
	return CONTAINER_OF(context, struct context, verbs.context);
}

struct verbs_context *context_new(void)
{
	struct context *const context = calloc(1, sizeof(*context));

	if (!context)
		return NULL;
	context->references = 1;
	TAILQ_INIT(&context->events);
	context->verbs.context.async_fd = bell_open();
	if (context->verbs.context.async_fd >= 0)
		return &context->verbs;
	free(context);
	return NULL;
}

void context_hold(struct ibv_context *context)
{
	context_of(context)->references++;
}

/* Its objects have all gone, and their events with them. */
void context_release(struct ibv_context *context)
{
	if (--context_of(context)->references == 0)
		free(context_of(context));
}

int ibv_close_device(struct ibv_context *context)
{
	lock_take(&async_lock);
	bell_close(context->async_fd);
	context->async_fd = -1;
	lock_release(&async_lock);
	context_release(context);
	return 0;
}

static void update_bell(struct ibv_context *context)
{
	bell_set(context->async_fd, !TAILQ_EMPTY(&context_of(context)->events));
}

void async_raise(struct ibv_context *context, enum ibv_event_type type, void *object)
{
	struct async_event *const event = malloc(sizeof(*event));

	if (!event)
		return;
	*event = (struct async_event){ .type = type, .object = object };
	lock_take(&async_lock);
	TAILQ_INSERT_TAIL(&context_of(context)->events, event, siblings);
	update_bell(context);
	lock_release(&async_lock);
}

static struct async_event *find(const struct async_queue *queue, const void *object)
{
	struct async_event *event = TAILQ_FIRST(queue);

	while (event && event->object != object)
		event = TAILQ_NEXT(event, siblings);
	return event;
}

static bool drop_one(struct async_queue *queue, const void *object)
{
	struct async_event *const event = find(queue, object);

	if (!event)
		return false;
	TAILQ_REMOVE(queue, event, siblings);
	free(event);
	return true;
}

void async_forget(struct ibv_context *context, const void *object)
{
	lock_take(&async_lock);
	while (drop_one(&context_of(context)->events, object))
		update_bell(context);

	const int cancel_state = async_lock.cancel_state;
	while (find(&unacknowledged, object))
		pthread_cond_wait(&acknowledged, &async_lock.mutex);
	async_lock.cancel_state = cancel_state;
	lock_release(&async_lock);
}

/* The members of an event's element are all pointers, so any one of them stands for the object. */
static bool take_event(struct ibv_context *context, struct ibv_async_event *out)
{
	struct async_queue *const queue = &context_of(context)->events;

	lock_take(&async_lock);

	struct async_event *const event = TAILQ_FIRST(queue);
	if (event) {
		*out = (struct ibv_async_event){ .element.qp = event->object,
			                         .event_type = event->type };
		TAILQ_REMOVE(queue, event, siblings);
		TAILQ_INSERT_TAIL(&unacknowledged, event, siblings);
		update_bell(context);
	}
	lock_release(&async_lock);
	return event;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	while (!take_event(context, event)) {
		if (bell_wait(context->async_fd) != 0)
			return -1;
	}
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	lock_take(&async_lock);
	drop_one(&unacknowledged, event->element.qp);
	pthread_cond_broadcast(&acknowledged);
	lock_release(&async_lock);
}
