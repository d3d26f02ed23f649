/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/actions.h"

#include <assert.h>
#include <errno.h>

#include "common/addr.h"
#include "iwcmd/connections/accept.h"
#include "iwcmd/connections/deadline.h"
#include "iwcmd/connections/describe.h"
#include "iwcmd/connections/lookup.h"
#include "iwcmd/connections/memory.h"
#include "iwcmd/connections/multipath.h"
#include "iwcmd/connections/qp_port.h"
#include "iwcmd/connections/record.h"
#include "iwcmd/connections/relaying.h"
#include "iwcmd/os/interface.h"
#include "iwcmd/os/tcp.h"

/* A child has no link until it is announced, so its events go to its listener's. */
static int tell_listener(struct id *child, struct iwcm_abi_event *event)
{
	const struct id *const listener = id_of(child->node.listener);
	struct link *const link = listener->link;

	if (event->type == IWCM_EVENT_CONNECT_REQUEST) {
		if (!id_attach(child, link, 2 * link->child_count++ + 1))
			return ENOMEM;
		event->handle = child->handle;
	} else if (!listener->report_drops || outbox_is_backed_up(link)) {
		return 0;
	}
	event->listen_handle = listener->handle;
	outbox_send(link, event);
	return 0;
}

static int raise_event(struct id *id, const struct cm_actions *actions)
{
	struct iwcm_abi_event event;

	id_compose_event(id, actions, &event);
	if (id->link && (actions->todo & CM_DO_HAND_OFF))
		outbox_hand_off(id->link, &event, (int[]){ id_stream(id), id->memory_fd });
	else if (id->link)
		outbox_send(id->link, &event);
	else if (id->node.listener)
		return tell_listener(id, &event);
	return 0;
}

/* A card expects us from the port that its mapper was told of, but will take another. */
static int start_tcp(struct id *id)
{
	const uint16_t preferred = id->bound_port == 0 ? id->preferred_port : 0;

	if (preferred != 0) {
		id->preferred_port = 0;
		addr_set_port(&id->local, preferred);
		if (tcp_connect(id->fd, &id->local, preferred, &id->remote) == 0)
			return 0;
	}
	return tcp_connect(id->fd, &id->local, id->bound_port, &id->remote);
}

static int dial(struct id *id)
{
	const struct id *const listener = qp_port_dialled(id);
	const int error = listener && qp_port_is_apart(id, listener) ? ENETUNREACH : start_tcp(id);

	if (error)
		return listener && error == ENETUNREACH ? qp_port_make_pair(id) : error;
	id_drop_received(id);
	id->local = addr_of_socket(id->fd);
	interface_start_tracing(id->fd, &id->local);

	const union iwcm_addr peer = addr_of_peer_in(id->fd, id->local.sa.sa_family);
	if (addr_len(&peer) != 0)
		id->remote = peer; /* the kernel has turned a wildcard into loopback */

	const struct cm_tuple tuple = id_tuple(id, &id->local, &id->remote);
	cm_partner_dialled(&id->node, &tuple);
	return 0;
}

static void prepare_hand_off(struct id *id)
{
	id->interface = interface_traced(id->fd, &id->local);
	multipath_start(id);
	if (!id->multipath && !cm_is_loopback(&id->node))
		tcp_keep_alive(id->fd, id->connections->config->keepalive_ms);
}

static int act_on_socket(struct id *id, const struct cm_actions *actions)
{
	int error = 0;

	if ((actions->todo & CM_DO_CLOSE) && id->fd >= 0 && id->last_tcp.rtt_us == 0)
		id->last_tcp = tcp_stats(id->fd);
	if (actions->todo & CM_DO_RESET) {
		relaying_stop(id);
		id_watch(id, CM_WATCH_NOTHING);
		tcp_reset(id->fd);
	}
	if (actions->todo & CM_DO_CONNECT)
		error = dial(id);
	if (actions->todo & CM_DO_SHARE)
		memory_share(id, id_of(id->node.partner));
	if (actions->todo & CM_DO_SEND)
		error = tcp_send(id_stream(id), actions->send, actions->send_len);
	if ((actions->todo & CM_DO_HAND_OFF) && id->node.role != IWCM_ROLE_BY_HAND)
		prepare_hand_off(id);
	if (actions->todo & CM_DO_SEND_FIN)
		shutdown(id_stream(id), SHUT_WR);
	if (actions->todo & CM_DO_CLOSE)
		id_close_socket(id);
	return error ? error : id_watch(id, cm_interest(&id->node));
}

static int perform(struct cm_node *node, const struct cm_actions *actions)
{
	struct id *const id = id_of(node);

	const int socket_error = act_on_socket(id, actions);
	lookup_follow(id, actions);

	const int event_error = actions->event == IWCM_EVENT_NONE ? 0 : raise_event(id, actions);
	if (actions->todo & CM_DO_HAND_OFF)
		(node->over_pair ? id_close_socket : memory_drop)(id);
	record_step(id, actions);
	if (node->owner == CM_OWNER_NONE)
		id_detach(id);
	if (node->state != IWCM_STATE_ESTABLISHED)
		accept_end_half_open(id);
	/* If a listener cannot be watched again the core ignores the error, so we retry later. */
	if (socket_error && actions->from == IWCM_STATE_LISTENING && node->state == actions->from)
		deadline_pause_listener(id);
	deadline_follow(id);
	return socket_error ? socket_error : event_error;
}

static void release(struct cm_node *node)
{
	assert(node->state == IWCM_STATE_CLOSED && !id_of(node)->half_open_listener);
	record_closed(id_of(node));
	id_free(id_of(node));
}

const struct cm_host actions_host = { .perform = perform, .release = release };
