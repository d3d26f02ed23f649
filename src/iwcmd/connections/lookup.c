/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm/portmap.h"
#include "common/addr.h"
#include "iwcmd/os/timer.h"
#include "iwcmd/os/udp.h"
#include "iwcmd/tls/policy.h"

enum {
	SILENCE_MS = 200, /* of the plain port, before we ask */
	TRIES = 3,
	TRY_MS = 150,
};

enum lookup_state {
	LOOKUP_UNDIALLED,
	LOOKUP_DIALLED,
	LOOKUP_ASKING,
};

struct lookup {
	enum lookup_state state;
	struct id *id;
	int fd;
	struct event *timer;
	struct event *readable;
	struct task expiring;
	struct task reading;
	/* Each try has the next handle, since iwpmd does not answer one that it has seen. */
	struct portmap_message request;
	uint64_t first_handle;
	unsigned int tries;
};

void lookup_end(struct id *id)
{
	struct lookup *const lookup = id->lookup;

	if (!lookup)
		return;
	user_cancel(id->user, &lookup->expiring);
	user_cancel(id->user, &lookup->reading);
	if (lookup->timer)
		event_free(lookup->timer);
	if (lookup->readable)
		event_free(lookup->readable);
	close(lookup->fd);
	free(lookup);
	id->lookup = NULL;
}

/* The id may be gone afterwards. */
static void conclude(struct id *id, enum iwcm_portmap outcome)
{
	lookup_end(id);
	id_dispatch(id, &(struct cm_input){ .kind = CM_IN_MAPPING, .portmap = outcome });
}

/* A message that is not sent counts as lost. */
static void send_message(const struct lookup *lookup, const struct portmap_message *message)
{
	struct udp_ends ends = { .remote = lookup->id->remote };
	uint8_t bytes[PORTMAP_REQUEST_LEN];

	addr_set_port(&ends.remote, PORTMAP_PORT);
	udp_send(lookup->fd, bytes, portmap_encode(message, bytes), &ends);
}

static void try_again(struct lookup *lookup)
{
	lookup->request.handle = lookup->first_handle + lookup->tries++;
	send_message(lookup, &lookup->request);
	timer_start(lookup->timer, TRY_MS * NS_PER_MS);
}

static union iwcm_addr plain_form(const union iwcm_addr *address)
{
	const struct in6_addr host = addr_as_v6(address);

	return addr_from_v6(&host, addr_port(address));
}

/* Nothing but the handle shows that an answer is real, so it must not be guessable. */
static void ask(struct lookup *lookup)
{
	const struct id *const id = lookup->id;

	lookup->state = LOOKUP_ASKING;
	evutil_secure_rng_get_bytes(&lookup->first_handle, sizeof(lookup->first_handle));
	lookup->first_handle = (lookup->first_handle >> 1) + 1; /* so no try gets 0 */
	lookup->request = (struct portmap_message){ .type = PORTMAP_REQUEST,
		                                    .dialler = plain_form(&id->local),
		                                    .listener = plain_form(&id->remote) };
	udp_prepare_to_ask(lookup->fd, &id->local);
	event_add(lookup->readable, NULL);
	try_again(lookup);
}

static bool is_answer(const struct lookup *lookup, const struct portmap_message *message)
{
	return message->handle - lookup->first_handle < lookup->tries &&
	       (message->type == PORTMAP_REJECT ||
	        (message->type == PORTMAP_ACCEPT && addr_port(&message->listener) != 0));
}

/* Anyone on the path can forge an answer, so we take only its port, and never its address. */
static void take_accept(struct lookup *lookup, struct portmap_message accept)
{
	struct id *const id = lookup->id;
	const uint16_t port = addr_port(&accept.listener);

	accept.type = PORTMAP_ACK;
	send_message(lookup, &accept);
	if (port == addr_port(&id->remote)) {
		conclude(id, IWCM_PORTMAP_UNMAPPED);
		return;
	}
	id->named_port = addr_port(&id->remote);
	id->preferred_port = addr_port(&lookup->request.dialler);
	addr_set_port(&id->remote, port);
	conclude(id, IWCM_PORTMAP_MAPPED);
}

static void read_answer(struct task *task)
{
	struct lookup *const lookup = CONTAINER_OF(task, struct lookup, reading);
	uint8_t bytes[PORTMAP_REQUEST_LEN];
	struct portmap_message answer;
	struct udp_ends ends;
	const ssize_t len = udp_receive(lookup->fd, bytes, sizeof(bytes), &ends);

	if (len < 0 && len != -EAGAIN)
		conclude(lookup->id, IWCM_PORTMAP_ABSENT);
	else if (len < 0 || !portmap_decode(bytes, (size_t)len, &answer) ||
	         !is_answer(lookup, &answer))
		event_add(lookup->readable, NULL);
	else if (answer.type == PORTMAP_REJECT)
		conclude(lookup->id, IWCM_PORTMAP_REJECTED);
	else
		take_accept(lookup, answer);
}

static void expire(struct task *task)
{
	struct lookup *const lookup = CONTAINER_OF(task, struct lookup, expiring);

	if (lookup->state != LOOKUP_ASKING)
		id_dispatch(lookup->id, &(struct cm_input){ .kind = CM_IN_PEER_SILENT });
	else if (lookup->tries < TRIES)
		try_again(lookup);
	else
		conclude(lookup->id, IWCM_PORTMAP_SILENT);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct lookup *const lookup = context;

	if (what & EV_READ)
		user_post(lookup->id->user, &lookup->reading, read_answer);
	else
		user_post(lookup->id->user, &lookup->expiring, expire);
}

/* Answers are not authenticated, so one for a port that is under TLS could lead round that. */
static bool is_allowed(const struct id *id)
{
	const struct config *const config = id->connections->config;

	return config->portmap && !addr_is_loopback(&id->remote) &&
	       !addr_is_wildcard(&id->remote) && id->service != IWCM_SERVICE_QP_PORT &&
	       !tls_policy_covers(&config->tls, addr_port(&id->remote), &id->remote);
}

void lookup_prepare(struct id *id, int fd)
{
	struct event_base *const base = id->connections->clients->base;
	struct lookup *const lookup = is_allowed(id) ? calloc(1, sizeof(*lookup)) : NULL;

	if (!lookup) {
		close(fd);
		return;
	}
	id->lookup = lookup;
	lookup->id = id;
	lookup->fd = fd;
	lookup->timer = evtimer_new(base, on_event, lookup);
	lookup->readable = event_new(base, fd, EV_READ, on_event, lookup);
	id->node.may_ask_mapper = lookup->timer && lookup->readable;
	if (!id->node.may_ask_mapper)
		lookup_end(id);
}

void lookup_follow(struct id *id, const struct cm_actions *actions)
{
	struct lookup *const lookup = id->lookup;
	const enum iwcm_state state = id->node.state;

	if (!lookup)
		return;
	if (state != IWCM_STATE_INITED && state != IWCM_STATE_SYN_SENT &&
	    state != IWCM_STATE_MPAREQ_SENT) {
		lookup_end(id);
	} else if (actions->todo & CM_DO_ASK_MAPPER) {
		user_cancel(id->user, &lookup->expiring);
		ask(lookup);
	} else if ((actions->todo & CM_DO_CONNECT) && lookup->state == LOOKUP_UNDIALLED) {
		lookup->state = LOOKUP_DIALLED;
		timer_start(lookup->timer, SILENCE_MS * NS_PER_MS);
	}
}
