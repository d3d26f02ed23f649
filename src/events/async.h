/* SPDX-License-Identifier: BSD-2-Clause */
/* An open device, and the asynchronous events of its objects. */
#ifndef EVENTS_ASYNC_H
#define EVENTS_ASYNC_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
	DEVICE_PORT = 1,
};

/* Returns one with its event queue and a reference, and otherwise zero; or NULL with errno. */
struct verbs_context *context_new(void);

/* A context lasts while it is held, even after ibv_close_device(). */
void context_hold(struct ibv_context *context);
void context_release(struct ibv_context *context);

/* object is the QP, CQ or SRQ that the type is about. Without memory the event is lost. */
void async_raise(struct ibv_context *context, enum ibv_event_type type, void *object);

/* The same for the port, on every open device. */
void async_raise_on_port(enum ibv_event_type type);

/* How many of an object's events the program has taken and not acknowledged. */
unsigned int async_unacknowledged(const void *object);

/* Drops an object's events, and waits until those that the program took are acknowledged. */
void async_forget(struct ibv_context *context, const void *object);

/* Round fork(). A child does not wait for the acknowledgements that other threads owed. */
void async_before_fork(void);
void async_after_fork(bool in_child);

#endif
