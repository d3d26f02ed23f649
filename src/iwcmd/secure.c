/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/secure.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "common/addr.h"
#include "iwcmd/relay.h"
#include "iwcmd/tls_policy.h"
#include "iwcmd/watch.h"

static int watch_sockets(const struct id *id)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT | EPOLLET,
		                     .data.u64 = id->number };
	const int watch_fd = id->daemon->watch_fd;
	const int op = id->watching == CM_WATCH_NOTHING ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;

	if (epoll_ctl(watch_fd, op, id->fd, &event) != 0 ||
	    epoll_ctl(watch_fd, EPOLL_CTL_ADD, relay_inner_fd(id->relay), &event) != 0)
		return errno;
	return 0;
}

int secure_start(struct id *id)
{
	const struct tls_settings *const settings = &id->daemon->config.tls;
	const bool initiator = id->node.role == IWCM_ROLE_ACTIVE;

	/* A second try is never plain, whatever a reload has done since the first. */
	if (!tls_policy_covers(settings, addr_port(initiator ? &id->remote : &id->local),
	                       &id->remote))
		return id->node.relayed ? ECONNABORTED : 0;
	id->node.relayed = true;
	if (!tls_policy_allows(settings, id->owner.uid))
		return EACCES;
	free(id->tls);
	id->tls = calloc(1, sizeof(*id->tls));

	struct tls *const tls = id->tls ? tls_new(id->daemon->tls, id->fd, initiator,
	                                          &settings->names, &id->remote, id->tls)
	                                : NULL;
	if (!tls)
		return ENOMEM;
	id->relay = relay_new(tls, id->fd);
	if (!id->relay)
		return errno;
	return user_may_keep(id->user, relay_plain_fd(id->relay)) ? watch_sockets(id) : EMFILE;
}

static void leave_line(struct id *id)
{
	if (id->line)
		TAILQ_REMOVE(id->line, id, in_line);
	id->line = NULL;
}

void secure_stop(struct id *id)
{
	if (!id->relay)
		return;
	leave_line(id);
	epoll_ctl(id->daemon->watch_fd, EPOLL_CTL_DEL, id->fd, NULL);
	id->watching = CM_WATCH_NOTHING;
	relay_free(id->relay);
	id->relay = NULL;
}

void secure_wake(struct id *id)
{
	struct user *const user = id->user;

	if (id->line)
		return;
	id->line = &user->relay_lines[cm_was_established(&id->node) ? RELAYS_MOVING_DATA
	                                                            : RELAYS_SETTING_UP];
	TAILQ_INSERT_TAIL(id->line, id, in_line);
	user_post(user, &user->relaying, watch_run_relays);
}

struct id *secure_next(struct user *user, enum relay_line line)
{
	struct id *const id = TAILQ_FIRST(&user->relay_lines[line]);

	if (id)
		leave_line(id);
	return id;
}
