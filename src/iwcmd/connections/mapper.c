/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/mapper.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm/portmap.h"
#include "common/addr.h"
#include "common/clock.h"
#include "iwcmd/connections/record.h"
#include "iwcmd/os/cards.h"
#include "iwcmd/os/timer.h"
#include "iwcmd/os/udp.h"

enum {
	RETRY_MS = 1000,
	/* A forged source could aim our answers at a third host, so they are limited. */
	PERIOD_MS = 100,
	DATAGRAMS_PER_PERIOD = 500,
	DATAGRAMS_PER_TASK = 16,
};

enum mapper_state {
	MAPPER_WAITING, /* for the port */
	MAPPER_SERVING,
	MAPPER_OFF,
};

struct mapper {
	enum mapper_state state;
	struct connections *connections;
	struct user *user;
	uint64_t netns;
	LIST_ENTRY(mapper) siblings;
	LIST_HEAD(, id) listeners;
	int fd;
	struct event *readable;
	struct event *timer;
	struct task serving;
	uint64_t period_end_ns;
	unsigned int datagrams_left; /* in this period */
};

enum iwcm_portmap mapper_status(const struct mapper *mapper)
{
	return mapper->state == MAPPER_SERVING ? IWCM_PORTMAP_ANSWERING
	                                       : IWCM_PORTMAP_LEFT_TO_OTHERS;
}

static void note_request(const struct mapper *mapper, const struct portmap_message *request,
                         const union iwcm_addr *asker)
{
	const struct id *listener;

	if (LIST_EMPTY(&mapper->connections->clients->monitors))
		return;
	LIST_FOREACH(listener, &mapper->listeners, of_mapper) {
		if (addr_port(&listener->local) == addr_port(&request->listener) &&
		    (addr_is_wildcard(&listener->local) ||
		     addr_same_host(&listener->local, &request->listener)))
			record_lookup_of(listener, asker);
	}
}

/* Returns false if none was there. An ack needs nothing of us. */
static bool answer_one(const struct mapper *mapper)
{
	uint8_t bytes[PORTMAP_REQUEST_LEN];
	struct portmap_message message;
	struct udp_ends ends;
	const ssize_t len = udp_receive(mapper->fd, bytes, sizeof(bytes), &ends);

	if (len >= 0 && portmap_decode(bytes, (size_t)len, &message) &&
	    message.type == PORTMAP_REQUEST) {
		message.type = PORTMAP_ACCEPT;
		if (udp_send(mapper->fd, bytes, portmap_encode(&message, bytes), &ends) == 0)
			note_request(mapper, &message, &ends.remote);
	}
	return len >= 0;
}

static void answer_some(struct mapper *mapper)
{
	const uint64_t now = clock_now_ns();

	if (now >= mapper->period_end_ns) {
		mapper->period_end_ns = now + PERIOD_MS * NS_PER_MS;
		mapper->datagrams_left = DATAGRAMS_PER_PERIOD;
	}
	/* A read that finds nothing counts too: the socket's owner can make it always readable. */
	for (int i = 0; i < DATAGRAMS_PER_TASK && mapper->datagrams_left > 0; i++) {
		mapper->datagrams_left--;
		if (!answer_one(mapper))
			break;
	}
	if (mapper->datagrams_left > 0)
		event_add(mapper->readable, NULL);
	else
		timer_start(mapper->timer, mapper->period_end_ns - now);
}

static bool is_served(const struct connections *connections, uint64_t netns)
{
	const struct mapper *mapper;

	LIST_FOREACH(mapper, &connections->mappers, siblings) {
		if (mapper->netns == netns && mapper->state == MAPPER_SERVING)
			return true;
	}
	return false;
}

/* iwpmd exits if it finds the port taken, and a card needs it more than we do. */
static void take_port(struct mapper *mapper)
{
	const int error = host_has_iwarp_device() ? EPERM : udp_serve(mapper->fd, PORTMAP_PORT);

	if (!error) {
		mapper->state = MAPPER_SERVING;
		event_add(mapper->readable, NULL);
	} else if (error != EADDRINUSE) {
		mapper->state = MAPPER_OFF;
	} else if (!is_served(mapper->connections, mapper->netns)) {
		timer_start(mapper->timer, RETRY_MS * NS_PER_MS);
	}
}

static void serve(struct task *task)
{
	struct mapper *const mapper = CONTAINER_OF(task, struct mapper, serving);

	if (mapper->state == MAPPER_WAITING)
		take_port(mapper);
	else if (mapper->state == MAPPER_SERVING)
		answer_some(mapper);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct mapper *const mapper = context;

	user_post(mapper->user, &mapper->serving, serve);
}

static void mapper_free(struct mapper *mapper)
{
	struct mapper *other;

	user_cancel(mapper->user, &mapper->serving);
	if (mapper->readable)
		event_free(mapper->readable);
	if (mapper->timer)
		event_free(mapper->timer);
	close(mapper->fd);
	LIST_REMOVE(mapper, siblings);
	LIST_FOREACH(other, &mapper->connections->mappers, siblings) {
		if (other->netns == mapper->netns && other->state == MAPPER_WAITING)
			user_post(other->user, &other->serving, serve);
	}
	free(mapper);
}

static struct mapper *mapper_new(const struct id *listener, int fd)
{
	struct connections *const connections = listener->connections;
	struct event_base *const base = connections->clients->base;
	struct mapper *const mapper = malloc(sizeof(*mapper));

	if (!mapper) {
		close(fd);
		return NULL;
	}
	*mapper = (struct mapper){ .connections = connections,
		                   .user = listener->user,
		                   .netns = listener->netns,
		                   .fd = fd,
		                   .readable = event_new(base, fd, EV_READ, on_event, mapper),
		                   .timer = evtimer_new(base, on_event, mapper) };
	LIST_INSERT_HEAD(&connections->mappers, mapper, siblings);
	if (!mapper->readable || !mapper->timer) {
		mapper_free(mapper);
		return NULL;
	}
	take_port(mapper);
	return mapper;
}

static struct mapper *mapper_for(const struct id *listener)
{
	struct mapper *mapper;

	LIST_FOREACH(mapper, &listener->connections->mappers, siblings) {
		if (mapper->user == listener->user && mapper->netns == listener->netns)
			break;
	}
	return mapper;
}

void mapper_join(struct id *listener, int fd)
{
	const bool is_wanted = listener->connections->config->portmap &&
	                       listener->service != IWCM_SERVICE_QP_PORT &&
	                       !addr_is_loopback(&listener->local);

	listener->mapper = is_wanted ? mapper_for(listener) : NULL;
	if (is_wanted && !listener->mapper)
		listener->mapper = mapper_new(listener, fd);
	else
		close(fd);
	if (listener->mapper)
		LIST_INSERT_HEAD(&listener->mapper->listeners, listener, of_mapper);
}

void mapper_leave(struct id *listener)
{
	struct mapper *const mapper = listener->mapper;

	if (!mapper)
		return;
	LIST_REMOVE(listener, of_mapper);
	listener->mapper = NULL;
	if (LIST_EMPTY(&mapper->listeners))
		mapper_free(mapper);
}

void mappers_stop(struct connections *connections)
{
	for (struct id *id = connections->ids; id; id = id->by_number.next)
		mapper_leave(id);
}
