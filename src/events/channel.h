/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion channels: the events of CQs, from when they are raised until they are acknowledged. */
#ifndef EVENTS_CHANNEL_H
#define EVENTS_CHANNEL_H

#include <sys/queue.h>

#include "core/cq.h"

/* A CQ, as its channel knows it. Set the first two, and zero the rest. */
struct channel_source {
	struct ibv_cq *verbs;
	struct cq *cq;
	unsigned int pending;
	uint32_t taken;
	uint32_t acknowledged;
	TAILQ_ENTRY(channel_source) ready_siblings;
	LIST_ENTRY(channel_source) siblings;
};

/* Returns NULL with errno on failure. */
struct ibv_comp_channel *channel_new(struct ibv_context *context);

/* Returns false while it has a source. */
bool channel_free(struct ibv_comp_channel *verbs);

/* These do nothing for a CQ that has no channel. */
void channel_attach(struct channel_source *source);
void channel_raise(struct channel_source *source);
void channel_acknowledge(struct channel_source *source, unsigned int count);

/* Drops its events, and waits until those that the program took are acknowledged. */
void channel_detach(struct channel_source *source);

/* How many of its events the program has yet to take, and to acknowledge. */
struct event_counts {
	uint32_t pending;
	uint32_t unacknowledged;
};

struct event_counts channel_count(const struct channel_source *source);

/* A glance, which takes no lock. */
bool channel_has_event(struct ibv_comp_channel *verbs);

/* The CQ of the next event, or NULL. Then notifier_wait() on the channel's descriptor. */
struct ibv_cq *channel_take(struct ibv_comp_channel *verbs);

/* Keeps a note, for whoever is about to wait, of what serves the CQ that was armed last. */
void channel_set_server(struct ibv_comp_channel *verbs, void *server);
void *channel_server(struct ibv_comp_channel *verbs);

/* Round fork(). A child does not wait for the acknowledgements that other threads owed. */
void channels_before_fork(void);
void channels_after_fork(bool in_child);

#endif
