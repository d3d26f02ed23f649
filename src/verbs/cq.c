/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/cq.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/lock.h"
#include "common/util.h"
#include "engine/turns.h"
#include "events/async.h"
#include "events/bell.h"

/* For the atomics that only change under the mutex, where a locked instruction would be wasted. */
#define SET(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_release)

enum arming {
	ARMED_NOT,
	ARMED_SOLICITED,
	ARMED_ANY,
};

struct channel {
	struct ibv_comp_channel verbs;
	struct lock lock;
	TAILQ_HEAD(, cq) ready;
	struct cq *latest; /* whose event was taken last */
};

struct cq {
	union {
		struct ibv_cq verbs;
		struct cq_cursor cursor;
	};
	atomic_uint users;

	/* Under verbs.mutex, except that a poll may look at the atomics first. */
	atomic_uint count;
	atomic_bool overflowed;
	_Atomic uint64_t polled;
	atomic_bool left_behind; /* armed, and then polled in part */
	struct ibv_wc *entries;
	unsigned int head;
	enum arming arming;
	uint32_t events_acked;

	/* Under the channel's lock. */
	unsigned int events_pending;
	uint32_t events_taken;
	TAILQ_ENTRY(cq) ready;
};

static struct cq *cq_of(struct ibv_cq *cq)
{
	return CONTAINER_OF(cq, struct cq, verbs);
}

static struct ibv_wc *entry_at(const struct cq *cq, unsigned int index)
{
	const unsigned int capacity = (unsigned int)cq->verbs.cqe;

	return &cq->entries[cq->head + index - (cq->head + index >= capacity ? capacity : 0)];
}

static struct channel *channel_of(struct ibv_comp_channel *channel)
{
	return CONTAINER_OF(channel, struct channel, verbs);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *const channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->verbs = (struct ibv_comp_channel){ .context = context, .fd = bell_open() };
	if (channel->verbs.fd < 0) {
		free(channel);
		return NULL;
	}
	lock_init(&channel->lock);
	TAILQ_INIT(&channel->ready);
	return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	if (__atomic_load_n(&channel->refcnt, __ATOMIC_ACQUIRE) > 0)
		return fail_code(EBUSY);
	bell_close(channel->fd);
	free(channel_of(channel));
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
	if (cqe < 1 || cqe > DEVICE_MAX_CQE || comp_vector < 0 ||
	    comp_vector >= context->num_comp_vectors)
		return fail_null(EINVAL);

	struct cq *const cq = calloc(1, sizeof(*cq));
	struct ibv_wc *const entries = calloc((size_t)cqe, sizeof(*entries));
	if (!cq || !entries) {
		free(cq);
		free(entries);
		return fail_null(ENOMEM);
	}
	cq->entries = entries;
	context_hold(context);
	cq->verbs = (struct ibv_cq){ .context = context,
		                     .channel = channel,
		                     .cq_context = cq_context,
		                     .cqe = cqe,
		                     .mutex = PTHREAD_MUTEX_INITIALIZER,
		                     .cond = PTHREAD_COND_INITIALIZER };
	if (channel)
		__atomic_add_fetch(&channel->refcnt, 1, __ATOMIC_RELAXED);
	return &cq->verbs;
}

/* Returns how many of its events the application has taken. */
static uint32_t leave_channel(struct cq *cq)
{
	struct channel *const channel = channel_of(cq->verbs.channel);

	lock_take(&channel->lock);
	if (channel->latest == cq)
		channel->latest = NULL;
	if (cq->events_pending > 0) {
		TAILQ_REMOVE(&channel->ready, cq, ready);
		bell_set(channel->verbs.fd, !TAILQ_EMPTY(&channel->ready));
	}

	const uint32_t taken = cq->events_taken;
	lock_release(&channel->lock);
	__atomic_sub_fetch(&channel->verbs.refcnt, 1, __ATOMIC_RELEASE);
	return taken;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct cq *const self = cq_of(cq);

	if (self->users > 0)
		return fail_code(EBUSY);

	const uint32_t taken = cq->channel ? leave_channel(self) : 0;
	pthread_mutex_lock(&cq->mutex);
	/* Not until they are equal: some programs acknowledge more than they took. */
	while ((int32_t)(taken - self->events_acked) > 0)
		pthread_cond_wait(&cq->cond, &cq->mutex);
	pthread_mutex_unlock(&cq->mutex);
	async_forget(cq->context, cq);
	context_release(cq->context);
	free(self->entries);
	free(self);
	return 0;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	struct cq *const self = cq_of(cq);

	if (cqe < 1 || cqe > DEVICE_MAX_CQE)
		return fail_code(EINVAL);

	struct ibv_wc *entries = calloc((size_t)cqe, sizeof(*entries));
	if (!entries)
		return fail_code(ENOMEM);
	pthread_mutex_lock(&cq->mutex);

	const bool fits = self->count <= (unsigned int)cqe;
	if (fits) {
		struct ibv_wc *const before = self->entries;

		for (unsigned int i = 0; i < self->count; i++)
			entries[i] = *entry_at(self, i);
		self->entries = entries;
		self->head = 0;
		cq->cqe = cqe;
		entries = before;
	}
	pthread_mutex_unlock(&cq->mutex);
	free(entries);
	return fits ? 0 : fail_code(EINVAL);
}

void cq_hold(struct ibv_cq *verbs)
{
	cq_of(verbs)->users++;
}

void cq_release(struct ibv_cq *verbs)
{
	cq_of(verbs)->users--;
}

static void disarm(struct cq *cq)
{
	cq->arming = ARMED_NOT;
	cq->left_behind = false;
}

static void raise_event(struct cq *cq)
{
	struct channel *const channel = channel_of(cq->verbs.channel);

	lock_take(&channel->lock);
	if (cq->events_pending++ == 0)
		TAILQ_INSERT_TAIL(&channel->ready, cq, ready);
	bell_set(channel->verbs.fd, true);
	lock_release(&channel->lock);
}

/*
 * A program that polls only some completions for each event would sleep on the rest. The common
 * cards wake it, since arming a queue that is not empty raises an event there. We raise that event
 * only when nothing else would end the wait.
 */
static struct cq *wake_for_the_rest(struct cq *cq)
{
	if (!cq || !cq->left_behind)
		return NULL;
	pthread_mutex_lock(&cq->verbs.mutex);

	const bool wakes = cq->left_behind;
	if (wakes)
		disarm(cq);
	pthread_mutex_unlock(&cq->verbs.mutex);
	return wakes ? cq : NULL;
}

static struct cq *take_event(struct channel *channel)
{
	lock_take(&channel->lock);

	struct cq *cq = TAILQ_FIRST(&channel->ready);
	if (cq) {
		TAILQ_REMOVE(&channel->ready, cq, ready);
		if (--cq->events_pending > 0)
			TAILQ_INSERT_TAIL(&channel->ready, cq, ready);
		bell_set(channel->verbs.fd, !TAILQ_EMPTY(&channel->ready));
	} else {
		cq = wake_for_the_rest(channel->latest);
	}
	if (cq) {
		cq->events_taken++;
		channel->latest = cq;
	}
	lock_release(&channel->lock);
	return cq;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct cq *ready;

	while (!(ready = take_event(channel_of(channel)))) {
		turns_stop_helping();
		if (bell_wait(channel->fd) != 0)
			return -1;
	}
	*cq = &ready->verbs;
	*cq_context = ready->verbs.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	pthread_mutex_lock(&cq->mutex);
	cq_of(cq)->events_acked += nevents;
	pthread_cond_signal(&cq->cond);
	pthread_mutex_unlock(&cq->mutex);
}

int cq_request_notify(struct ibv_cq *verbs, int solicited_only)
{
	struct cq *const cq = cq_of(verbs);

	pthread_mutex_lock(&verbs->mutex);
	if (cq->arming != ARMED_ANY)
		cq->arming = solicited_only ? ARMED_SOLICITED : ARMED_ANY;
	pthread_mutex_unlock(&verbs->mutex);
	if (verbs->channel)
		turns_stop_helping();
	return 0;
}

uint64_t cq_push(struct ibv_cq *verbs, const struct ibv_wc *completion, bool solicited)
{
	struct cq *const cq = cq_of(verbs);

	pthread_mutex_lock(&verbs->mutex);

	const bool fits = cq->count < (unsigned int)verbs->cqe && !cq->overflowed;
	const bool urgent = solicited || !fits || completion->status != IBV_WC_SUCCESS;
	const bool wakes = cq->arming == ARMED_ANY || (cq->arming == ARMED_SOLICITED && urgent);

	if (fits) {
		*entry_at(cq, cq->count) = *completion;
		SET(cq->count, cq->count + 1);
	} else if (!atomic_exchange(&cq->overflowed, true)) {
		async_raise(verbs->context, IBV_EVENT_CQ_ERR, verbs);
	}
	if (wakes)
		disarm(cq);

	const uint64_t position = fits ? cq->polled + cq->count : 0;
	pthread_mutex_unlock(&verbs->mutex);
	if (wakes && verbs->channel)
		raise_event(cq);
	return position;
}

void cq_purge(struct ibv_cq *verbs, uint32_t qp_num)
{
	struct cq *const cq = cq_of(verbs);
	unsigned int kept = 0;

	pthread_mutex_lock(&verbs->mutex);
	for (unsigned int i = 0; i < cq->count; i++) {
		if (entry_at(cq, i)->qp_num != qp_num)
			*entry_at(cq, kept++) = *entry_at(cq, i);
	}
	cq->polled += cq->count - kept;
	cq->count = kept;
	cq->left_behind = cq->left_behind && kept > 0;
	pthread_mutex_unlock(&verbs->mutex);
}

uint64_t cq_polled(struct ibv_cq *verbs)
{
	return cq_of(verbs)->polled;
}

int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *out)
{
	struct cq *const cq = cq_of(verbs);

	turns_help(cq->count == 0);
	if (cq->count == 0)
		return cq->overflowed && cq->count == 0 ? -EOVERFLOW : 0;
	pthread_mutex_lock(&verbs->mutex);

	const unsigned int queued = cq->count;
	const unsigned int taken = MIN(queued, (unsigned int)MAX(count, 0));
	for (unsigned int i = 0; i < taken; i++)
		out[i] = *entry_at(cq, i);
	cq->head = (unsigned int)(entry_at(cq, taken) - cq->entries);
	SET(cq->count, queued - taken);
	SET(cq->polled, cq->polled + taken);
	SET(cq->left_behind, cq->arming == ARMED_ANY && queued > taken);
	pthread_mutex_unlock(&verbs->mutex);
	return (int)taken;
}
