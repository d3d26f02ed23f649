/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/id.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "iwcmd/connections/deadline.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/connections/lookup.h"
#include "iwcmd/connections/mapper.h"
#include "iwcmd/connections/memory.h"
#include "iwcmd/connections/multipath.h"
#include "iwcmd/connections/relaying.h"
#include "iwcmd/os/interface.h"
#include "iwcmd/tls/relay.h"

int id_stream(const struct id *id)
{
	return id->relay ? relay_plain_fd(id->relay) : id->fd;
}

struct iwcm_tcp_stats id_tcp_stats(const struct id *id)
{
	if (id->multipath)
		return multipath_totals(id->multipath);
	return id->fd < 0 ? id->last_tcp : tcp_stats(id->fd);
}

int id_watch(struct id *id, enum cm_interest interest)
{
	/* Edge-triggered. Once the data path has the socket, its data must not wake us. */
	static const uint32_t masks[] = {
		[CM_WATCH_ACCEPTS] = EPOLLIN | EPOLLET,
		[CM_WATCH_CONNECT] = EPOLLOUT | EPOLLET,
		[CM_WATCH_FRAME] = EPOLLIN | EPOLLRDHUP | EPOLLET,
		[CM_WATCH_SILENCE] = EPOLLIN | EPOLLRDHUP | EPOLLET,
		[CM_WATCH_RESET] = EPOLLET,
		[CM_WATCH_CLOSE] = EPOLLRDHUP | EPOLLET,
		[CM_WATCH_DISCARD] = EPOLLIN | EPOLLRDHUP | EPOLLET,
	};
	struct epoll_event event = { .events = masks[interest], .data.u64 = id->number };
	int op = EPOLL_CTL_MOD;

	/* A relay's sockets are always in epoll, and the interest is served each time it runs. */
	if (id->relay) {
		if (interest != id->watching)
			relaying_schedule(id);
		id->watching = interest;
		return 0;
	}
	if (interest == CM_WATCH_NOTHING)
		op = EPOLL_CTL_DEL;
	else if (id->watching == CM_WATCH_NOTHING)
		op = EPOLL_CTL_ADD;
	if (interest == id->watching)
		return 0;
	if (epoll_ctl(id->connections->epoll_fd, op, id->fd, &event) != 0)
		return errno;
	id->watching = interest;
	/* What was reported under the old interest is reported again, if it still matters. */
	id->ready = 0;
	user_cancel(id->user, &id->serving);
	return 0;
}

void id_drop_received(struct id *id)
{
	free(id->received);
	id->received = NULL;
	id->received_len = 0;
}

void id_close_socket(struct id *id)
{
	id_drop_received(id);
	memory_drop(id);
	lookup_end(id);
	mapper_leave(id);
	if (id->pair_fd >= 0)
		close(id->pair_fd);
	id->pair_fd = -1;
	if (id->fd < 0)
		return;
	relaying_stop(id);
	id_watch(id, CM_WATCH_NOTHING); /* close() leaves it in epoll while the owner has a copy */
	close(id->fd);
	id->fd = -1;
}

static void begin(struct id *id, const struct owner *owner, int fd)
{
	id->born_ns = clock_now_ns();
	id->owner = *owner;
	id->fd = fd;
	id->local = addr_of_socket(fd);
	id->bound_port = addr_port(&id->local);
}

void id_count_under(struct id *id, enum quota quota)
{
	user_give_back(id->user, id->quota);
	id->quota = quota;
	user_take(id->user, quota);
}

void id_wake(struct id *id, const struct owner *owner, int fd)
{
	assert(id_is_idle(id));
	begin(id, owner, fd);
	id->remote = (union iwcm_addr){ .in6.sin6_family = AF_UNSPEC };
	id->netns = socket_netns(fd);
	id_count_under(id, QUOTA_IDS);
}

struct id *id_new(struct connections *connections, struct user *user, const struct owner *owner,
                  int fd)
{
	struct id *const id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->connections = connections;
	id->user = user;
	id->number = ++connections->last_number;
	id->quota = QUOTA_IDS;
	id->memory_fd = id->pair_fd = -1;
	begin(id, owner, fd);
	id->counted_as = IWCM_STATE_INITED;
	if (deadline_open(id)) {
		HASH_ADD(by_number, connections->ids, number, sizeof(id->number), id);
		if (HASH_ADDED(id->by_number)) {
			TAILQ_INSERT_TAIL(&user->ids, id, of_user);
			user_take(user, id->quota);
			connections->stats.ids[id->counted_as]++;
			return id;
		}
		event_free(id->timer);
	}
	free(id);
	return NULL;
}

void id_free(struct id *id)
{
	struct user *const user = id->user;

	assert(id->connections->stats.ids[id->counted_as] > 0);
	id_close_socket(id);
	id_detach(id);
	user_cancel(user, &id->serving);
	user_cancel(user, &id->expiring);
	event_free(id->timer);
	HASH_DELETE(by_number, id->connections->ids, id);
	TAILQ_REMOVE(&user->ids, id, of_user);
	id->connections->stats.ids[id->counted_as]--;
	multipath_free(id);
	free(id->tls);
	user_give_back(user, id->quota);
	free(id);
	user_release(user);
}

bool id_attach(struct id *id, struct link *link, uint64_t handle)
{
	assert(!id->link && link->user == id->user);
	id->handle = handle;
	HASH_ADD(by_handle, link->ids, handle, sizeof(handle), id);
	id->link = HASH_ADDED(id->by_handle) ? link : NULL;
	return id->link;
}

void id_detach(struct id *id)
{
	if (id->link)
		HASH_DELETE(by_handle, id->link->ids, id);
	id->link = NULL;
}

struct id *id_by_number(const struct connections *connections, uint64_t number)
{
	struct id *id;

	HASH_FIND(by_number, connections->ids, &number, sizeof(number), id);
	return id;
}

struct id *id_by_handle(const struct link *link, uint64_t handle)
{
	struct id *id;

	HASH_FIND(by_handle, link->ids, &handle, sizeof(handle), id);
	return id;
}

void id_note_partner(struct id *id)
{
	if (!id->node.partner)
		return;

	struct id *const partner = id_of(id->node.partner);
	id->partner_number = partner->number;
	partner->partner_number = id->number;
	id->standing = partner->standing = id->owner.uid == partner->owner.uid
	                                           ? IWCM_STANDING_SAME_USER
	                                           : IWCM_STANDING_OTHER_USER;
}

static bool is_reset(const struct cm_input *input)
{
	return input->reason == IWCM_REASON_RESET ||
	       (input->kind == CM_IN_TCP_ERROR && input->reason == IWCM_REASON_NONE);
}

static bool may_be_link_loss(const struct id *id, const struct cm_input *input)
{
	return id->fd >= 0 && !cm_is_loopback(&id->node) &&
	       (input->kind == CM_IN_TIMEOUT || input->reason == IWCM_REASON_TCP_TIMEOUT ||
	        (input->kind == CM_IN_TCP_ERROR && input->error != ECONNREFUSED));
}

int id_dispatch(struct id *id, const struct cm_input *input)
{
	struct cm_input explained = *input;

	/* A socket that has timed out looks like one that was reset, to us and to the data path. */
	if (is_reset(input) && id->fd >= 0 && tcp_has_timed_out(id->fd))
		explained.reason = IWCM_REASON_TCP_TIMEOUT;
	explained.link_is_down =
		may_be_link_loss(id, &explained) &&
		(id->multipath ? multipath_links_are_down(id)
	                       : interface_is_down(id->fd, &id->local, id->interface));
	/* Another connection may have used the rule up, by getting established first. */
	if (id->fault_number != 0 && !fault_by_number(id->connections, id->fault_number)) {
		id->fault_number = 0;
		id->node.fault = IWCM_FAULT_NONE;
	}
	id->connections->stepped = true;
	return cm_dispatch(&id->node, &explained, clock_now_ns());
}

void id_refuse(struct id *id, enum iwcm_reason limit)
{
	id_dispatch(id,
	            &(struct cm_input){ .kind = CM_IN_ABORT, .reason = limit, .error = EDQUOT });
}

struct id *id_feed(struct id *id, struct cm_input input)
{
	const struct connections *const connections = id->connections;
	const uint64_t number = id->number;

	id_dispatch(id, &input);
	return id_by_number(connections, number);
}

void id_feed_error(struct id *id, int error)
{
	id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TCP_ERROR, .error = error });
}

/*
 * Before Linux 5.14 a socket does not tell its network namespace, and two connections in different
 * ones can have the same addresses. The uid then stands in, so that no user is paired with another
 * by mistake. The kernel's cookies never reach the top bit.
 */
static uint64_t namespace_key(const struct id *id)
{
	return id->netns != 0 ? id->netns : (uint64_t)INT64_MIN | id->owner.uid;
}

struct cm_tuple id_tuple(const struct id *id, const union iwcm_addr *initiator,
                         const union iwcm_addr *responder)
{
	return (struct cm_tuple){
		.netns = namespace_key(id),
		.source = addr_as_v6(initiator),
		.destination = addr_as_v6(responder),
		.source_port = addr_port(initiator),
		.destination_port = addr_port(responder),
	};
}
