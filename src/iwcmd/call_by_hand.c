/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands by which two QPs of one user find each other, knowing only their numbers. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "iwcmd/call.h"
#include "iwcmd/lease.h"
#include "iwcmd/memory.h"

int call_lease(struct call *call)
{
	uint32_t first = (uint32_t)call->body.number.number;
	const int error =
		first == call->body.number.number ? lease_take(call->link, &first) : -EINVAL;

	call->reply.number.number = first;
	call->reply_len = sizeof(call->reply.number);
	return error;
}

/* The id that has this QP number and is in this state, or NULL. */
static struct id *known_as(const struct daemon *daemon, uint32_t qp_num, enum iwcm_state state)
{
	const struct lease *const lease = lease_of(daemon, qp_num);
	struct id *const id =
		lease ? id_by_number(daemon, lease->askers[qp_num - lease->first]) : NULL;

	return id && id->node.state == state ? id : NULL;
}

/* Enters the id under its number, and returns the id in its state that names it in turn, or NULL.
 */
static struct id *enter(const struct id *id, struct lease *lease)
{
	const uint32_t qp_num = id->node.qp.number;
	struct id *const peer = known_as(id->daemon, id->peer_qp_num, id->node.state);

	lease->askers[qp_num - lease->first] = id->number;
	return peer && peer->peer_qp_num == qp_num && peer->owner.uid == id->owner.uid ? peer
	                                                                               : NULL;
}

void rejoin_by_hand(struct id *id)
{
	struct lease *const lease = lease_of(id->daemon, id->node.qp.number);
	struct id *const peer = lease && lease->link == id->link ? enter(id, lease) : NULL;

	if (peer) {
		peer->partner_number = id->number;
		id->partner_number = peer->number;
	}
}

/* We keep no copy, so that each end sees the other's close as soon as it happens. */
static void hand_over(struct id *id, int fd)
{
	id->fd = fd;
	id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TCP_CONNECTED });
	id->fd = -1;
	close(fd);
}

/* Returns 0 or an errno. */
static int make_socket_pair(int ends[2])
{
	const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

	return socketpair(AF_UNIX, type, 0, ends) == 0 ? 0 : errno;
}

static void fail(struct id *id, int error)
{
	id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TCP_ERROR, .error = error });
}

/* A QP that names itself moves its own data. It asks only to learn the daemon's settings. */
static void join_itself(struct id *id)
{
	int ends[2];
	const int error = make_socket_pair(ends);

	if (error) {
		fail(id, error);
		return;
	}
	close(ends[1]);
	hand_over(id, ends[0]);
}

static void join(struct id *first, struct id *second)
{
	int ends[2];
	const int error = make_socket_pair(ends);

	if (error) {
		fail(first, error);
		fail(second, error);
		return;
	}
	if (cm_partners_share(&first->node, &second->node))
		memory_share(first, second);
	first->partner_number = second->number;
	second->partner_number = first->number;
	hand_over(first, ends[0]);
	hand_over(second, ends[1]);
}

static int connect_qp(struct call *call)
{
	const struct iwcm_abi_connect_qp *const body = &call->body.connect_qp;
	struct daemon *const daemon = call->link->daemon;
	struct lease *const lease = lease_of(daemon, body->qp_num);
	const bool names_itself = body->peer_qp_num == body->qp_num;

	if (!call_has_new_handle(call) || !lease || lease->link != call->link ||
	    (names_itself && !(body->flags & IWCM_CONN_NATIVE)))
		return -EINVAL;
	if (known_as(daemon, body->qp_num, IWCM_STATE_INITED))
		return -EADDRINUSE;

	const int error = call_make_id(call, -1);
	if (error)
		return error;

	struct id *const id = call->id;
	cm_init_by_hand(&id->node, &daemon->cm, body->qp_num);
	id->peer_qp_num = body->peer_qp_num;
	id->node.flags = body->flags;
	if (names_itself) {
		join_itself(id);
		return 0;
	}

	struct id *const peer = enter(id, lease);
	if (peer)
		join(peer, id);
	return 0;
}

int call_connect_qp(struct call *call)
{
	return call_report_connect(call, IWCM_ROLE_BY_HAND, connect_qp(call));
}
