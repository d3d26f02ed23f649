/* SPDX-License-Identifier: BSD-2-Clause */
#include "events/async.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/hash.h"
#include "common/lock.h"
#include "common/util.h"
#include "events/notifier.h"

/* An object that has had an event. Few programs take those, so they pile up while it lasts. */
struct subject {
	void *object;
	LIST_HEAD(, async_event) events;
	unsigned int unacknowledged;
	UT_hash_handle hh;
};

struct async_event {
	TAILQ_ENTRY(async_event) siblings;
	LIST_ENTRY(async_event) in_subject;
	enum ibv_event_type type;
	struct subject *subject; /* NULL for the port */
};

struct context {
	atomic_uint references;
	LIST_ENTRY(context) siblings; /* while it is open */
	TAILQ_HEAD(, async_event) events;
	struct verbs_context verbs;
};

static struct lock async_lock = LOCK_INITIALIZER; /* for all contexts */
static LIST_HEAD(, context) open_contexts;
static struct subject *subjects;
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
	context->verbs.context.async_fd = notifier_open();
	if (context->verbs.context.async_fd < 0) {
		free(context);
		return NULL;
	}
	lock_take(&async_lock);
	LIST_INSERT_HEAD(&open_contexts, context, siblings);
	lock_release(&async_lock);
	return &context->verbs;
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

static void update_notifier(struct ibv_context *context)
{
	notifier_set(context->async_fd, !TAILQ_EMPTY(&context_of(context)->events));
}

static struct subject *find_subject(const void *object)
{
	struct subject *subject;

	HASH_FIND_PTR(subjects, &object, subject);
	return subject;
}

static struct subject *add_subject(void *object)
{
	struct subject *const subject = calloc(1, sizeof(*subject));

	if (!subject)
		return NULL;
	subject->object = object;
	HASH_ADD_PTR(subjects, object, subject);
	if (HASH_ADDED(subject->hh))
		return subject;
	free(subject);
	return NULL;
}

void async_raise(struct ibv_context *context, enum ibv_event_type type, void *object)
{
	lock_take(&async_lock);

	struct subject *const known = find_subject(object);
	struct subject *const subject = known ? known : add_subject(object);
	struct async_event *const event = subject ? malloc(sizeof(*event)) : NULL;
	if (event) {
		*event = (struct async_event){ .type = type, .subject = subject };
		TAILQ_INSERT_TAIL(&context_of(context)->events, event, siblings);
		LIST_INSERT_HEAD(&subject->events, event, in_subject);
		update_notifier(context);
	}
	lock_release(&async_lock);
}

void async_raise_on_port(enum ibv_event_type type)
{
	struct context *context;

	lock_take(&async_lock);
	LIST_FOREACH(context, &open_contexts, siblings) {
		struct async_event *const event = malloc(sizeof(*event));

		if (!event)
			break;
		*event = (struct async_event){ .type = type };
		TAILQ_INSERT_TAIL(&context->events, event, siblings);
		update_notifier(&context->verbs.context);
	}
	lock_release(&async_lock);
}

static void drop(struct ibv_context *context, struct async_event *event)
{
	TAILQ_REMOVE(&context_of(context)->events, event, siblings);
	if (event->subject)
		LIST_REMOVE(event, in_subject);
	free(event);
	update_notifier(context);
}

int ibv_close_device(struct ibv_context *context)
{
	lock_take(&async_lock);
	LIST_REMOVE(context_of(context), siblings);
	for (struct async_event *next = TAILQ_FIRST(&context_of(context)->events); next;) {
		struct async_event *const event = next;

		next = TAILQ_NEXT(event, siblings);
		if (!event->subject)
			drop(context, event);
	}
	notifier_close(context->async_fd);
	context->async_fd = -1;
	lock_release(&async_lock);
	context_release(context);
	return 0;
}

static void forget_subject(struct ibv_context *context, struct subject *subject)
{
	for (struct async_event *next = LIST_FIRST(&subject->events); next;) {
		struct async_event *const event = next;

		next = LIST_NEXT(event, in_subject);
		drop(context, event);
	}
	while (subject->unacknowledged > 0)
		lock_wait(&async_lock, &acknowledged);
	HASH_DEL(subjects, subject);
	free(subject);
}

unsigned int async_unacknowledged(const void *object)
{
	lock_take(&async_lock);

	const struct subject *const subject = find_subject(object);
	const unsigned int count = subject ? subject->unacknowledged : 0;
	lock_release(&async_lock);
	return count;
}

void async_forget(struct ibv_context *context, const void *object)
{
	lock_take(&async_lock);

	struct subject *const subject = find_subject(object);
	if (subject)
		forget_subject(context, subject);
	lock_release(&async_lock);
}

/* The members of an event's element are all pointers, so any one of them stands for the object. */
static bool take_event(struct ibv_context *context, struct ibv_async_event *out)
{
	lock_take(&async_lock);

	struct async_event *const event = TAILQ_FIRST(&context_of(context)->events);
	const bool found = event;
	if (found) {
		*out = (struct ibv_async_event){ .event_type = event->type };
		if (event->subject) {
			out->element.qp = event->subject->object;
			event->subject->unacknowledged++;
		} else {
			out->element.port_num = DEVICE_PORT;
		}
		drop(context, event);
	}
	lock_release(&async_lock);
	return found;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	while (!take_event(context, event)) {
		if (notifier_wait(context->async_fd) != 0)
			return -1;
	}
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	lock_take(&async_lock);

	struct subject *const subject = find_subject(event->element.qp);
	if (subject && subject->unacknowledged > 0)
		subject->unacknowledged--;
	pthread_cond_broadcast(&acknowledged);
	lock_release(&async_lock);
}

void async_before_fork(void)
{
	lock_take(&async_lock);
}

void async_after_fork(bool in_child)
{
	if (in_child) {
		pthread_cond_init(&acknowledged, NULL);
		for (struct subject *subject = subjects; subject; subject = subject->hh.next)
			subject->unacknowledged = 0;
	}
	lock_release(&async_lock);
}
