/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/relaying.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>

#include "common/addr.h"
#include "common/introduction.h"
#include "iwcmd/connections/qp_port.h"
#include "iwcmd/connections/watch.h"
#include "iwcmd/tls/policy.h"
#include "iwcmd/tls/shift.h"

enum {
	SHIFTS_PER_PROCESSOR = 4, /* of all users together; each user can have one */
};

static bool watch(const struct id *id, int op, int fd, uint32_t events)
{
	return epoll_ctl(id->connections->epoll_fd, op, fd,
	                 &(struct epoll_event){ events, { .u64 = id->number } }) == 0;
}

static int watch_sockets(const struct id *id)
{
	const int op = id->watching == CM_WATCH_NOTHING ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;

	return watch(id, op, id->fd, RELAY_EVENTS) &&
	                       watch(id, EPOLL_CTL_ADD, relay_inner_fd(id->relay), RELAY_EVENTS)
	               ? 0
	               : errno;
}

/* This cannot fail. The kernel reports anew what is ready, so no edge is lost. */
static void change_events(const struct id *id, uint32_t events)
{
	watch(id, EPOLL_CTL_MOD, id->fd, events);
	watch(id, EPOLL_CTL_MOD, relay_inner_fd(id->relay), events);
}

static bool needs_tls(const struct id *id, const struct tls_settings *settings)
{
	const bool initiator = id->node.role == IWCM_ROLE_ACTIVE;

	if (service_is_by_hand(id->service))
		return tls_policy_covers_by_hand(settings, &id->remote) && qp_port_leaves_host(id);
	/* A reload may have put the named port under TLS since the mapper was asked. */
	return tls_policy_covers(settings, addr_port(initiator ? &id->remote : &id->local),
	                         &id->remote) ||
	       (id->named_port != 0 && tls_policy_covers(settings, id->named_port, &id->remote));
}

/* Returns 0, or an errno with which the id must fail: EACCES if its owner may not use TLS. */
static int start(struct id *id)
{
	const struct tls_settings *const settings = &id->connections->config->tls;
	const bool initiator = id->node.role == IWCM_ROLE_ACTIVE;

	/* A connect that began with TLS never retries without it, even after a reload. */
	if (!needs_tls(id, settings))
		return id->node.relayed ? ECONNABORTED : 0;
	id->node.relayed = true;
	if (!tls_policy_allows(settings, id->owner.uid))
		return EACCES;
	free(id->tls);
	id->tls = calloc(1, sizeof(*id->tls));

	struct tls *const tls = id->tls ? tls_new(id->connections->tls, id->fd, initiator, settings,
	                                          &id->remote, id->tls)
	                                : NULL;
	if (!tls)
		return ENOMEM;
	id->relay = relay_new(tls, id->fd);
	if (!id->relay)
		return errno;
	return user_may_keep(id->user, relay_plain_fd(id->relay)) ? watch_sockets(id) : EMFILE;
}

void relaying_report_connected(struct id *id, enum cm_input_kind kind)
{
	const int error = start(id);

	if (!error)
		id_feed(id, (struct cm_input){ .kind = kind });
	else
		id_feed(id,
		        (struct cm_input){ .kind = CM_IN_ABORT,
		                           .reason = error == EACCES ? IWCM_REASON_TLS_NOT_ALLOWED
		                                                     : IWCM_REASON_SYSTEM_ERROR,
		                           .error = error });
}

static void dequeue(struct id *id)
{
	if (id->relay_queue)
		TAILQ_REMOVE(id->relay_queue, id, in_queue);
	id->relay_queue = NULL;
}

void relaying_stop(struct id *id)
{
	if (!id->relay)
		return;
	relaying_recall(id);
	dequeue(id);
	epoll_ctl(id->connections->epoll_fd, EPOLL_CTL_DEL, id->fd, NULL);
	id->watching = CM_WATCH_NOTHING;
	relay_free(id->relay);
	id->relay = NULL;
}

void relaying_schedule(struct id *id)
{
	struct user *const user = id->user;

	if (id->relay_queue)
		return;
	id->relay_queue = &user->relay_queues[cm_was_established(&id->node) ? RELAYS_MOVING_DATA
	                                                                    : RELAYS_SETTING_UP];
	TAILQ_INSERT_TAIL(id->relay_queue, id, in_queue);
	user_post(user, &user->relaying, watch_run_relays);
}

struct id *relaying_next(struct user *user, enum relay_queue queue)
{
	struct id *const id = TAILQ_FIRST(&user->relay_queues[queue]);

	if (id)
		dequeue(id);
	return id;
}

static bool may_have_shift(const struct id *id)
{
	static uint32_t processors;

	if (processors == 0)
		processors = (uint32_t)get_nprocs();
	return id->watching == CM_WATCH_CLOSE && relay_is_steady(id->relay) &&
	       id->user->shift_count < processors &&
	       id->connections->shift_count < SHIFTS_PER_PROCESSOR * processors;
}

void relaying_offer_shift(struct id *id)
{
	if (!may_have_shift(id) || !(id->shift = shift_start(id->relay)))
		return;
	id->user->shift_count++;
	id->connections->shift_count++;
	dequeue(id);
	change_events(id, EPOLLET);
	if (!user_may_keep(id->user, shift_fd(id->shift)) ||
	    !watch(id, EPOLL_CTL_ADD, shift_fd(id->shift), EPOLLIN | EPOLLET))
		relaying_recall(id);
}

struct relay *relaying_recall(struct id *id)
{
	if (!id->shift)
		return id->relay;
	shift_end(id->shift);
	id->shift = NULL;
	id->user->shift_count--;
	id->connections->shift_count--;
	change_events(id, RELAY_EVENTS);
	relaying_schedule(id);
	return id->relay;
}
