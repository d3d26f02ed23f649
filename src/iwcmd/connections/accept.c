/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/accept.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/addr.h"
#include "iwcmd/connections/deadline.h"
#include "iwcmd/connections/frame.h"
#include "iwcmd/connections/qp_port.h"
#include "iwcmd/connections/relaying.h"
#include "iwcmd/os/tcp.h"

enum {
	ACCEPTS_PER_TASK = 16,
};

static void begin_half_open(struct id *child, struct id *listener)
{
	child->half_open_listener = listener;
	listener->half_open_count++;
	child->user->half_open_count++;
	TAILQ_INSERT_TAIL(&child->user->half_open, child, of_half_open);
}

void accept_end_half_open(struct id *id)
{
	if (!id->half_open_listener)
		return;
	assert(id->half_open_listener->half_open_count > 0 && id->user->half_open_count > 0);
	id->half_open_listener->half_open_count--;
	id->half_open_listener = NULL;
	id->user->half_open_count--;
	TAILQ_REMOVE(&id->user->half_open, id, of_half_open);
}

/* Resets a half-open peer, unless its Request turns out to have come. */
static void evict(struct id *oldest)
{
	const struct connections *const connections = oldest->connections;
	const uint64_t number = oldest->number;

	frame_read(oldest);
	oldest = id_by_number(connections, number);
	if (oldest && oldest->half_open_listener)
		id_refuse(oldest, IWCM_REASON_TOO_MANY_HALF_OPEN);
}

int accept_make_room(struct user *user, int fd)
{
	const bool is_short = !user_may_keep(user, fd);

	if (TAILQ_EMPTY(&user->half_open) || (!is_short && !user_is_at_limit(user, QUOTA_IDS)))
		return fd;
	evict(TAILQ_FIRST(&user->half_open));

	/* Move down to the number just freed, or the reserve of high numbers would fill up. */
	const int copy = is_short ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (copy < 0)
		return fd;
	close(MAX(fd, copy));
	return MIN(fd, copy);
}

/* Two sockets that are connected by one tuple at one time are the ends of one connection. */
static void find_partner(struct id *child)
{
	const struct cm_tuple tuple = id_tuple(child, &child->remote, &child->local);
	const struct cm_node *const node = cm_partner_dialler(child->node.cm, &tuple);

	if (!node)
		return;

	const int fd = id_of(node)->fd;
	const union iwcm_addr local = addr_of_socket(fd);
	const union iwcm_addr remote = addr_of_peer(fd);
	const struct cm_tuple present = id_tuple(child, &local, &remote);
	if (memcmp(&present, &tuple, sizeof(tuple)) != 0 ||
	    tcp_progress(fd, IWCM_ROLE_ACTIVE).closed ||
	    tcp_progress(child->fd, IWCM_ROLE_PASSIVE).closed)
		return;
	cm_partner_find(&child->node, &tuple);
	id_note_partner(child);
}

static void pair_with(struct id *child, struct id *dialler)
{
	const struct cm_tuple tuple = id_tuple(dialler, &dialler->local, &dialler->remote);

	child->local = dialler->remote;
	child->node.over_pair = true;
	cm_partner_dialled(&dialler->node, &tuple);
	cm_partner_find(&child->node, &tuple);
	id_note_partner(child);
}

/* dialler is NULL, unless fd is the other end of its socket pair. */
static void adopt_child(struct id *listener, int fd, const union iwcm_addr *remote,
                        struct id *dialler)
{
	struct user *const user = listener->user;

	if (listener->half_open_count >= listener->connections->config->half_open_limit)
		evict(id_of(TAILQ_FIRST(&listener->node.children.half_open)));
	else if (user->half_open_count >= user->clients->descriptor_limit / 2)
		evict(TAILQ_FIRST(&user->half_open)); /* leave descriptors for the user's links */
	fd = accept_make_room(user, fd);

	/* One too many still gets an id for a moment, so that both ends can learn why it failed. */
	const bool is_short = !user_may_keep(user, fd);
	const bool is_too_many = user_is_at_limit(user, QUOTA_IDS);
	struct id *const child = id_new(listener->connections, user, &listener->owner, fd);
	if (!child) {
		close(fd);
		return;
	}
	child->remote = *remote;
	child->netns = listener->netns;
	child->offers_mptcp =
		listener->offers_mptcp && socket_option(fd, SO_PROTOCOL) == IPPROTO_MPTCP;
	begin_half_open(child, listener);
	cm_init_child(&child->node, &listener->node);
	child->service = listener->service;
	if (dialler)
		pair_with(child, dialler);
	else
		find_partner(child);
	if (qp_port_is_out_of_reach(child))
		child->standing = IWCM_STANDING_OUT_OF_REACH;
	if (is_too_many)
		id_refuse(child, IWCM_REASON_TOO_MANY_IDS);
	else if (is_short)
		id_feed(child, (struct cm_input){ .kind = CM_IN_ABORT,
		                                  .reason = IWCM_REASON_SYSTEM_ERROR,
		                                  .error = EMFILE });
	else
		relaying_report_connected(child, CM_IN_TCP_ACCEPTED);
}

/* Returns whether there may be more. */
static bool accept_child(struct id *listener)
{
	union iwcm_addr remote = { .in6 = { 0 } };
	socklen_t len = sizeof(remote);
	const int fd = accept4(listener->fd, &remote.sa, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		adopt_child(listener, fd, &remote, NULL);
		return true;
	}
	switch (errno) {
	case EINTR:
		tcp_unblock(listener->fd);
		return true;
	case ECONNABORTED:
		return true;
	case EAGAIN:
	case EINVAL: /* the owner has stopped the socket, and its DESTROY is on the way */
		return false;
	default:
		if (log_within_rate())
			log_error("cannot accept on %s: %s", addr_format(&listener->local).text,
			          strerror(errno));
		deadline_pause_listener(listener);
		return false;
	}
}

bool accept_pair(struct id *dialler)
{
	struct id *const listener = qp_port_dialled(dialler);
	const int fd = dialler->pair_fd;

	if (!listener || outbox_is_congested(listener->link))
		return false;
	dialler->pair_fd = -1;
	adopt_child(listener, fd, &dialler->local, dialler);
	return true;
}

bool accept_children(struct id *listener)
{
	/* Peers must not be able to pile up events for an owner that is not reading. */
	if (outbox_is_congested(listener->link)) {
		deadline_pause_listener(listener);
		return false;
	}
	for (int i = 0; i < ACCEPTS_PER_TASK; i++) {
		if (!accept_child(listener))
			return false;
		if (!user_has_time(listener->user))
			break;
	}
	return true;
}
