/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/events.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/descriptor.h"
#include "common/packet.h"
#include "libiwcm/outage.h"
#include "libiwcm/relink.h"
#include "libiwcm/socket.h"

struct held_event {
	STAILQ_ENTRY(held_event) next;
	struct iwcm_event event;
};

static enum phase phase_after(enum iwcm_event_type type)
{
	switch (type) {
	case IWCM_EVENT_CONNECT_REQUEST:
		return PHASE_REQUESTED;
	case IWCM_EVENT_HANDOFF:
		return PHASE_AWAITING_RTR;
	case IWCM_EVENT_ESTABLISHED:
		return PHASE_CONNECTED;
	case IWCM_EVENT_DISCONNECTED:
		return PHASE_DISCONNECTED;
	default:
		return PHASE_ENDED;
	}
}

static void publish(struct iwcm_channel *channel, struct client_id *id,
                    const struct iwcm_abi_event *from, int fd, struct iwcm_event *event)
{
	*event = (struct iwcm_event){
		.type = from->type,
		.status = from->info.cause.status,
		.reason = from->info.cause.reason,
		.fd = fd,
		.memory_fd = -1,
		.id = from->handle,
		.listen_id = from->listen_handle,
		.context = id ? id->context : NULL,
		.note = from->note,
		.info = from->info,
		.peer_ird = from->peer_ird,
		.peer_ord = from->peer_ord,
		.private_data_len = MIN(from->private_data_len, (uint16_t)IWCM_MAX_PRIVATE_DATA),
	};
	memcpy(event->private_data, from->private_data, event->private_data_len);
	if (!id || from->handle == 0)
		return; /* a monitor's note, or a report to a listener */
	id->info = from->info;
	if (event->type == IWCM_EVENT_PATH_MIG)
		return;
	id->phase = phase_after(event->type);
	id->private_data_limit = from->private_data_limit;
	if (fd >= 0) {
		id->born_ns = clock_now_ns() - from->info.age_ns;
		id->cookie = socket_cookie(fd);
		id->owner_fd = fd;
	}
	id_socket_close(id);
	if (id->phase == PHASE_ENDED)
		channel_set_qp(channel, id, (struct qp_key){ 0 });
}

static void destroy_in_daemon(const struct iwcm_channel *channel, iwcm_id handle)
{
	uplink_call(&channel->link, &(struct command){ .op = IWCM_ABI_DESTROY, .handle = handle },
	            NULL);
}

/* The id that an event is for, made now if it is a request; or NULL if nobody wants it any more. */
static struct client_id *id_for_event(struct iwcm_channel *channel,
                                      const struct iwcm_abi_event *event)
{
	struct client_id *id = channel_find_id(channel, event->listen_handle ? event->listen_handle
	                                                                     : event->handle);

	if (event->type == IWCM_EVENT_PATH_MIG && !channel->wants_path_events)
		return NULL;
	if (event->type != IWCM_EVENT_CONNECT_REQUEST)
		return id && id->phase != PHASE_ENDED ? id : NULL;
	if (channel->link.state != UPLINK_UP)
		return NULL;
	if (id)
		id = channel_add_id(channel, event->handle, id->context);
	if (!id)
		destroy_in_daemon(channel, event->handle);
	return id;
}

static void close_both(int fd, int memory_fd)
{
	if (fd >= 0)
		descriptor_close(fd);
	if (memory_fd >= 0)
		descriptor_close(memory_fd);
}

static bool lacks_a_descriptor(const struct iwcm_abi_event *event, const int fds[PACKET_MAX_FDS])
{
	return (event->flags & IWCM_ABI_EVENT_HAS_SOCKET) &&
	       (fds[0] < 0 || (event->info.agreement.memory != IWCM_MEMORY_NONE && fds[1] < 0));
}

/*
 * Once its owner has read the error, an MPTCP socket that was reset looks to the daemon like one
 * that was closed. The owner's report puts the daemon right, but this event has crossed it.
 */
static void correct_close(const struct iwcm_channel *channel, const struct client_id *id,
                          struct iwcm_abi_event *event)
{
	if ((channel->link.features & IWCM_ABI_USE_MULTIPATH) &&
	    event->type == IWCM_EVENT_DISCONNECTED &&
	    event->info.cause.reason == IWCM_REASON_PEER_CLOSED && id->closed &&
	    id->close.reason == IWCM_REASON_RESET)
		event->info.cause =
			(struct iwcm_cause){ .status = -ECONNRESET, .reason = IWCM_REASON_RESET };
}

/* Returns -ENOTCONN at the end of the daemon's events. */
static int receive(struct iwcm_channel *channel, struct iwcm_event *event)
{
	for (;;) {
		struct iwcm_abi_event received;
		const struct iovec packet = { &received, sizeof(received) };
		int fds[PACKET_MAX_FDS];
		const ssize_t len =
			packet_receive_fds(channel->link.event_fd, &packet, 1, fds, MSG_DONTWAIT);

		if (len <= 0 && len != -ECONNRESET)
			return len == 0 ? -ENOTCONN : (int)len;
		if (len == sizeof(received) && received.type == IWCM_EVENT_MONITOR) {
			publish(channel, NULL, &received, fds[0], event);
			return 0;
		}

		struct client_id *const id =
			len == sizeof(received) ? id_for_event(channel, &received) : NULL;
		if (!id) {
			close_both(fds[0], fds[1]);
			continue;
		}
		if (lacks_a_descriptor(&received, fds)) {
			close_both(fds[0], fds[1]);
			fds[0] = fds[1] = -1;
			destroy_in_daemon(channel, id->handle);
			received.type = IWCM_EVENT_CONNECT_ERROR;
			received.info.state = IWCM_STATE_CLOSED;
			received.info.cause =
				(struct iwcm_cause){ .status = -EMFILE,
				                     .reason = IWCM_REASON_SYSTEM_ERROR };
		}
		correct_close(channel, id, &received);
		publish(channel, id, &received, fds[0], event);
		event->memory_fd = fds[1];
		return 0;
	}
}

void events_drain(struct iwcm_channel *channel)
{
	struct held_event *held;

	while ((held = malloc(sizeof(*held))) && receive(channel, &held->event) == 0) {
		held->event.fd = descriptor_keep(held->event.fd);
		held->event.memory_fd = descriptor_keep(held->event.memory_fd);
		STAILQ_INSERT_TAIL(&channel->held, held, next);
	}
	free(held);
}

bool events_raise(struct iwcm_channel *channel, struct client_id *id, enum iwcm_event_type type,
                  enum iwcm_state state, struct iwcm_cause cause)
{
	struct held_event *const held = malloc(sizeof(*held));
	struct iwcm_abi_event made = { .handle = id->handle,
		                       .type = (uint16_t)type,
		                       .peer_ird = IWCM_DEPTH_UNSTATED,
		                       .peer_ord = IWCM_DEPTH_UNSTATED,
		                       .info = id->info };

	if (!held)
		return false;
	made.info.state = (uint8_t)state;
	made.info.cause = cause;
	publish(channel, id, &made, -1, &held->event);
	STAILQ_INSERT_TAIL(&channel->held, held, next);
	return true;
}

static void pop_held(struct iwcm_channel *channel, struct iwcm_event *event)
{
	struct held_event *const held = STAILQ_FIRST(&channel->held);

	STAILQ_REMOVE_HEAD(&channel->held, next);
	*event = held->event;
	free(held);
}

void events_free(struct iwcm_channel *channel)
{
	struct iwcm_event event;

	while (!STAILQ_EMPTY(&channel->held)) {
		pop_held(channel, &event);
		close_both(event.fd, event.memory_fd);
	}
}

/* A held event's id may have been destroyed meanwhile, or given another context. */
static bool take_held(struct iwcm_channel *channel, struct iwcm_event *event)
{
	while (!STAILQ_EMPTY(&channel->held)) {
		pop_held(channel, event);

		const struct client_id *const id =
			channel_find_id(channel, event->id ? event->id : event->listen_id);
		if (id)
			event->context = id->context;
		if (id || event->type == IWCM_EVENT_MONITOR)
			return true;
		close_both(event->fd, event->memory_fd);
	}
	return false;
}

static int next_event(struct iwcm_channel *channel, struct iwcm_event *event)
{
	if (take_held(channel, event))
		return 0;
	if (channel->link.state == UPLINK_UP) {
		const int error = receive(channel, event);

		if (error != -ENOTCONN)
			return error;
		outage_begin(channel);
	}
	if (outage_has_state_to_restore(channel))
		relink_when_due(channel);
	if (take_held(channel, event))
		return 0;
	return channel->link.state == UPLINK_UP || outage_has_state_to_restore(channel) ? -EAGAIN
	                                                                                : -ENOTCONN;
}

int iwcm_get_event(struct iwcm_channel *channel, struct iwcm_event *event, int timeout_ms)
{
	const uint64_t deadline = timeout_ms < 0 ? NEVER : clock_after_ms((uint64_t)timeout_ms);
	struct pollfd readable = { .fd = channel->link.poll_fd, .events = POLLIN };

	for (;;) {
		lock_take(&channel->lock);
		if (channel_leave(channel, next_event(channel, event)) == 0)
			return 0;
		if (errno != EAGAIN || clock_now_ns() >= deadline)
			return -1;
		if (poll(&readable, 1, clock_ms_until(deadline)) < 0)
			return -1;
	}
}
