/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands by which two QPs of one user find each other, knowing only their numbers. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "iwcmd/clients/lease.h"
#include "iwcmd/commands/call.h"
#include "iwcmd/connections/memory.h"
#include "iwcmd/connections/qp_port.h"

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
static struct id *find_by_qp(const struct connections *connections, uint32_t qp_num,
                             enum iwcm_state state)
{
	const struct lease *const lease = lease_of(connections->clients, qp_num);
	struct id *const id =
		lease ? id_by_number(connections, lease->id_numbers[qp_num - lease->first]) : NULL;

	return id && id->node.state == state ? id : NULL;
}

/* Records the id under its QP number. Returns its peer, if that is there in the same state. */
static struct id *register_qp(const struct id *id, struct lease *lease)
{
	const uint32_t qp_num = id->node.qp.number;
	struct id *const peer = find_by_qp(id->connections, id->peer_qp_num, id->node.state);

	lease->id_numbers[qp_num - lease->first] = id->number;
	return peer && peer->peer_qp_num == qp_num && peer->owner.uid == id->owner.uid ? peer
	                                                                               : NULL;
}

bool is_awaited_by_pair(const struct id *id)
{
	const struct id *const peer =
		find_by_qp(id->connections, id->peer_qp_num, IWCM_STATE_INITED);

	return id->service == IWCM_SERVICE_RC && peer && peer->peer_qp_num == id->named_qp_num &&
	       peer->owner.uid == id->owner.uid;
}

void rejoin_by_hand(struct id *id)
{
	struct lease *const lease = lease_of(id->user->clients, id->node.qp.number);
	struct id *const peer = lease && lease->link == id->link ? register_qp(id, lease) : NULL;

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

/* A QP that names itself moves its own data. It asks only to learn the daemon's settings. */
static void join_itself(struct id *id)
{
	int ends[2];
	const int error = make_socket_pair(ends);

	if (error) {
		id_feed_error(id, error);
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
		id_feed_error(first, error);
		id_feed_error(second, error);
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
	struct connections *const connections = call->connections;
	struct lease *const lease = lease_of(connections->clients, body->qp_num);
	const bool names_itself = body->peer_qp_num == body->qp_num;

	if (!call_has_new_handle(call) || !lease || lease->link != call->link ||
	    (names_itself && !(body->flags & IWCM_CONN_NATIVE)))
		return -EINVAL;
	if (find_by_qp(connections, body->qp_num, IWCM_STATE_INITED))
		return -EADDRINUSE;

	const int error = call_make_id(call, -1);
	if (error)
		return error;

	struct id *const id = call->id;
	cm_init_by_hand(&id->node, &connections->cm, body->qp_num);
	id->peer_qp_num = body->peer_qp_num;
	id->node.flags = body->flags;
	if (names_itself) {
		join_itself(id);
		return 0;
	}

	struct id *const peer = register_qp(id, lease);
	if (peer)
		join(peer, id);
	else if (qp_port_listener(connections, id->peer_qp_num))
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_ABORT,
		                                    .reason = IWCM_REASON_PEER_RELEASE });
	return 0;
}

int call_connect_qp(struct call *call)
{
	return call_report_connect(call, IWCM_ROLE_BY_HAND, connect_qp(call));
}
