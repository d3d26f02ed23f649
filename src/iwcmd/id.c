/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/id.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "iwcmd/memory.h"
#include "iwcmd/record.h"
#include "iwcmd/relay.h"
#include "iwcmd/secure.h"
#include "iwcmd/tcp.h"

enum {
	FIN_LEN = 1, /* TCP counts it as a byte */
};

#define FIRST_LOOK_NS (20 * NS_PER_MS) /* at the headway of a close */

static struct id *id_of(const struct cm_node *node)
{
	return CONTAINER_OF(node, struct id, node);
}

int id_stream(const struct id *id)
{
	return id->relay ? relay_plain_fd(id->relay) : id->fd;
}

static uint64_t headway(const struct id *id)
{
	if (id->memory != IWCM_MEMORY_NONE)
		return tcp_stats(id->fd).bytes_received + tcp_headway(id->fd);
	return id->relay ? relay_headway(id->relay) : tcp_headway(id->fd);
}

/* Returns 0 or an errno. */
static int watch(struct id *id, enum cm_interest interest)
{
	/* Edge-triggered, and deaf to data once that is the data path's. */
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

	/* A relay's sockets are always watched, and each of its turns serves the interest. */
	if (id->relay) {
		if (interest != id->watching)
			secure_wake(id);
		id->watching = interest;
		return 0;
	}
	if (interest == CM_WATCH_NOTHING)
		op = EPOLL_CTL_DEL;
	else if (id->watching == CM_WATCH_NOTHING)
		op = EPOLL_CTL_ADD;
	if (interest == id->watching)
		return 0;
	if (epoll_ctl(id->daemon->watch_fd, op, id->fd, &event) != 0)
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

static void close_socket(struct id *id)
{
	id_drop_received(id);
	memory_drop(id);
	if (id->fd < 0)
		return;
	secure_stop(id);
	watch(id, CM_WATCH_NOTHING); /* close() would not, while the owner has a copy */
	close(id->fd);
	id->fd = -1;
}

/* Without memory for a timer, it is better to fail early than never. */
static void start_timer(const struct id *id, uint64_t delay_ns)
{
	if (!timer_start(id->timer, delay_ns))
		event_active(id->timer, EV_TIMEOUT, 0);
}

static void follow_deadline(struct id *id)
{
	const uint64_t deadline = id->node.deadline_ns;

	if (deadline == id->timer_ns)
		return;
	id->timer_ns = deadline;
	user_cancel(id->user, &id->expiring);
	id->headway_is_known = false;
	if (deadline == NEVER) {
		evtimer_del(id->timer);
		return;
	}

	/* Most closes are over before the first look, and so need none. */
	const uint64_t now = clock_now_ns();
	const uint64_t delay_ns =
		cm_is_closing(&id->node) ? FIRST_LOOK_NS : deadline - MIN(deadline, now);

	start_timer(id, delay_ns);
}

/* Returns false if the close has made no headway since the last look. */
static bool extend_close(struct id *id)
{
	const uint64_t so_far = headway(id);
	const uint64_t now = clock_now_ns();

	if (id->headway_is_known && so_far <= id->headway + FIN_LEN)
		return false;
	id->headway = so_far;
	id->headway_is_known = true;
	cm_extend_close(&id->node, now);
	id->timer_ns = id->node.deadline_ns;
	start_timer(id, id->timer_ns - now);
	return true;
}

static void expire(struct chore *chore)
{
	struct id *const id = CONTAINER_OF(chore, struct id, expiring);

	id->timer_ns = NEVER;
	if (cm_is_closing(&id->node) && extend_close(id))
		return;
	if (id->relay && !relay_is_secured(id->relay)) {
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TIMEOUT,
		                                    .reason = IWCM_REASON_TLS_TIMEOUT });
	} else if (id->node.state != IWCM_STATE_LISTENING) {
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_TIMEOUT });
	} else if (watch(id, cm_interest(&id->node)) != 0) {
		id_pause_accepting(id);
	}
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct id *const id = context;

	user_post(id->user, &id->expiring, expire);
}

void id_pause_accepting(struct id *listener)
{
	if (timer_start(listener->timer, SHORTAGE_PAUSE_NS))
		watch(listener, CM_WATCH_NOTHING);
}

struct id *id_new(struct user *user, const struct owner *owner, int fd)
{
	struct daemon *const daemon = user->daemon;
	struct id *const id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->daemon = daemon;
	id->user = user;
	id->number = ++daemon->last_number;
	id->born_ns = clock_now_ns();
	id->owner = *owner;
	id->fd = fd;
	id->memory_fd = -1;
	id->local = addr_of_socket(fd);
	id->bound_port = addr_port(&id->local);
	id->counted_as = IWCM_STATE_INITED;
	id->timer_ns = NEVER;
	id->timer = evtimer_new(daemon->base, on_timer, id);
	if (id->timer) {
		HASH_ADD(by_number, daemon->ids, number, sizeof(id->number), id);
		if (HASH_ADDED(id->by_number)) {
			TAILQ_INSERT_TAIL(&user->ids, id, of_user);
			user->held[HOLDING_IDS]++;
			daemon->stats.ids[id->counted_as]++;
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

	close_socket(id);
	id_detach(id);
	user_cancel(user, &id->serving);
	user_cancel(user, &id->expiring);
	event_free(id->timer);
	HASH_DELETE(by_number, id->daemon->ids, id);
	TAILQ_REMOVE(&user->ids, id, of_user);
	id->daemon->stats.ids[id->counted_as]--;
	free(id->tls);
	free(id);
	user->held[HOLDING_IDS]--;
	user_let_go(user);
}

bool id_attach(struct id *id, struct link *link, uint64_t handle)
{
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

struct id *id_by_number(const struct daemon *daemon, uint64_t number)
{
	struct id *id;

	HASH_FIND(by_number, daemon->ids, &number, sizeof(number), id);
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
	id->partner_number = id_of(id->node.partner)->number;
	id_of(id->node.partner)->partner_number = id->number;
}

static bool tells_of_reset(const struct cm_input *input)
{
	return input->reason == IWCM_REASON_RESET ||
	       (input->kind == CM_IN_TCP_ERROR && input->reason == IWCM_REASON_NONE);
}

int id_dispatch(struct id *id, const struct cm_input *input)
{
	struct cm_input explained = *input;

	/* To us and to the data path alike, a socket that has given up looks like a reset one. */
	if (tells_of_reset(input) && id->fd >= 0 && tcp_has_timed_out(id->fd))
		explained.reason = IWCM_REASON_TCP_TIMEOUT;
	id->daemon->stepped = true;
	return cm_dispatch(&id->node, &explained, clock_now_ns());
}

void id_refuse(struct id *id, enum iwcm_reason limit)
{
	id_dispatch(id,
	            &(struct cm_input){ .kind = CM_IN_ABORT, .reason = limit, .error = EDQUOT });
}

static struct iwcm_agreement describe_agreement(const struct id *id)
{
	const struct mpa_agreement *const agreement = &id->node.agreement;

	return (struct iwcm_agreement){
		.revision = (uint8_t)agreement->revision,
		.crc = agreement->crc,
		.send_markers = agreement->send_markers,
		.receive_markers = agreement->receive_markers,
		.rtr = (uint8_t)agreement->rtr,
		.role = (uint8_t)id->node.role,
		.ird = agreement->ird,
		.ord = agreement->ord,
		.first_send_wait_ms = id->daemon->config.first_send_wait_ms,
		.receive_wait_ms = id->daemon->config.receive_wait_ms,
		.rtr_nudge_ms = cm_is_loopback(&id->node) ? 0 : id->daemon->config.rtr_nudge_ms,
		.timewait_ms = id->daemon->config.cm.timewait_ms,
		.memory = (uint8_t)id->memory,
		.small_fpdus = id->daemon->config.fpdu_size == FPDU_MSS,
		.crc_copy = id->daemon->config.crc_copy,
	};
}

void id_describe(const struct id *id, struct iwcm_id_info *info)
{
	const struct cm_node *const node = &id->node;

	memset(info, 0, sizeof(*info));
	info->number = id->number;
	info->partner = id->partner_number;
	info->age_ns = clock_now_ns() - id->born_ns;
	info->local = id->local;
	info->remote = id->remote;
	if (cm_has_agreed(node))
		info->agreement = describe_agreement(id);
	info->agreement.peer_extensions = node->peer_extensions && !node->relayed;
	info->tls = node->relayed;
	info->cause = node->cause;
	info->peer_qp_num = id->peer_qp_num;
	info->pid = (uint32_t)id->owner.pid;
	info->uid = id->owner.uid;
	info->qp_num = node->qp.number;
	info->device = node->qp.device;
	info->fault = (uint8_t)node->fault;
	info->netns = id->netns;
	info->path_migrations = id->path_migrations;
	info->state = (uint8_t)node->state;
	info->role = (uint8_t)node->role;
	memcpy(info->comm, id->owner.comm, sizeof(info->comm));
}

void id_compose_event(const struct id *id, const struct cm_actions *actions,
                      struct iwcm_abi_event *event)
{
	const struct cm_node *const node = &id->node;
	const struct mpa_frame *const peer = &node->peer_frame;

	*event = (struct iwcm_abi_event){
		.handle = id->handle,
		.type = (uint16_t)actions->event,
		.flags = actions->todo & CM_DO_HAND_OFF ? IWCM_ABI_EVENT_HAS_SOCKET : 0,
		.peer_ird = peer->enhanced ? peer->ird : IWCM_DEPTH_UNSTATED,
		.peer_ord = peer->enhanced ? peer->ord : IWCM_DEPTH_UNSTATED,
		.private_data_limit = (uint16_t)mpa_private_data_limit(peer->enhanced),
		.private_data_len = actions->event_has_data ? node->private_data_len : 0,
	};
	id_describe(id, &event->info);
	memcpy(event->private_data, node->private_data, event->private_data_len);
}

/* News of a child that its owner does not know yet goes by way of its listener. */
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

static int dial(struct id *id)
{
	const int error = tcp_connect(id->fd, &id->local, id->bound_port, &id->remote);

	if (error)
		return error;
	id_drop_received(id);
	id->local = addr_of_socket(id->fd);

	const union iwcm_addr peer = addr_of_peer_in(id->fd, id->local.sa.sa_family);
	if (addr_len(&peer) != 0)
		id->remote = peer; /* the kernel has turned a wildcard into loopback */

	const struct cm_tuple tuple = tcp_tuple(id->netns, &id->local, &id->remote);
	cm_partner_dialled(&id->node, &tuple);
	return 0;
}

static int act_on_socket(struct id *id, const struct cm_actions *actions)
{
	int error = 0;

	if ((actions->todo & CM_DO_CLOSE) && id->fd >= 0 && id->last_tcp.rtt_us == 0)
		id->last_tcp = tcp_stats(id->fd);
	if (actions->todo & CM_DO_DISSOLVE) {
		secure_stop(id);
		watch(id, CM_WATCH_NOTHING);
		tcp_dissolve(id->fd);
	}
	if (actions->todo & CM_DO_CONNECT)
		error = dial(id);
	if (actions->todo & CM_DO_SHARE)
		memory_share(id, id_of(id->node.partner));
	if (actions->todo & CM_DO_SEND)
		error = tcp_send(id_stream(id), actions->send, actions->send_len);
	if ((actions->todo & CM_DO_HAND_OFF) && id->node.role != IWCM_ROLE_BY_HAND &&
	    !cm_is_loopback(&id->node))
		tcp_keep_alive(id->fd, id->daemon->config.keepalive_ms);
	if (actions->todo & CM_DO_SEND_FIN)
		shutdown(id_stream(id), SHUT_WR);
	if (actions->todo & CM_DO_CLOSE)
		close_socket(id);
	return error ? error : watch(id, cm_interest(&id->node));
}

static int perform(struct cm_node *node, const struct cm_actions *actions)
{
	struct id *const id = id_of(node);

	const int socket_error = act_on_socket(id, actions);
	const int event_error = actions->event == IWCM_EVENT_NONE ? 0 : raise_event(id, actions);
	if (actions->todo & CM_DO_HAND_OFF)
		memory_drop(id);
	record_step(id, actions);
	if (node->owner == CM_OWNER_NONE)
		id_detach(id);
	if (id->half_open_at && node->state != IWCM_STATE_ESTABLISHED) {
		id->half_open_at->half_open_count--;
		id->half_open_at = NULL;
		id->user->half_open_count--;
		TAILQ_REMOVE(&id->user->half_open, id, of_half_open);
	}
	/* The core does not hear of it when a listener cannot be watched again. */
	if (socket_error && actions->from == IWCM_STATE_LISTENING && node->state == actions->from)
		id_pause_accepting(id);
	follow_deadline(id);
	return socket_error ? socket_error : event_error;
}

static void release(struct cm_node *node)
{
	record_closed(id_of(node));
	id_free(id_of(node));
}

const struct cm_host id_host = { .perform = perform, .release = release };
