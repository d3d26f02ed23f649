/* SPDX-License-Identifier: BSD-2-Clause */
/* Events from the daemon, and those that stand in for them when it is gone. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/packet.h"
#include "libiwcm/socket.h"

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
	id->phase = phase_after(event->type);
	id->info = from->info;
	id->private_data_limit = from->private_data_limit;
	id_socket_close(id);
	if (id->phase == PHASE_ENDED)
		channel_set_qp(channel, id, (struct qp_key){ 0 });
}

static void destroy_in_daemon(const struct iwcm_channel *channel, iwcm_id handle)
{
	channel_call(channel, &(struct command){ .op = IWCM_ABI_DESTROY, .handle = handle }, NULL);
}

/* The id that an event is for, made now if it is a request; or NULL if nobody wants it any more. */
static struct client_id *addressee(struct iwcm_channel *channel, const struct iwcm_abi_event *event)
{
	struct client_id *id = channel_find_id(channel, event->listen_handle ? event->listen_handle
	                                                                     : event->handle);

	if (event->type != IWCM_EVENT_CONNECT_REQUEST)
		return id && id->phase != PHASE_ENDED ? id : NULL;
	if (id)
		id = channel_add_id(channel, event->handle, id->context);
	if (!id)
		destroy_in_daemon(channel, event->handle);
	return id;
}

static void make_failure(struct iwcm_abi_event *event, enum iwcm_event_type type,
                         enum iwcm_reason reason, int error)
{
	event->type = (uint16_t)type;
	event->info.state = IWCM_STATE_CLOSED;
	event->info.cause = (struct iwcm_cause){ .status = -error, .reason = (uint8_t)reason };
}

/* Brings an id one event closer to its end. Returns 0, or -ENOTCONN when all have ended. */
static int mourn(struct iwcm_channel *channel, struct iwcm_event *event)
{
	struct client_id *id = channel->ids;

	while (id && (id->phase == PHASE_IDLE || id->phase == PHASE_ENDED))
		id = id->hh.next;
	if (!id)
		return -ENOTCONN;

	struct iwcm_abi_event last = { .handle = id->handle,
		                       .peer_ird = IWCM_DEPTH_UNSTATED,
		                       .peer_ord = IWCM_DEPTH_UNSTATED,
		                       .info = id->info };
	enum iwcm_event_type type = IWCM_EVENT_CONNECT_ERROR;

	if (id->phase == PHASE_CONNECTED)
		type = IWCM_EVENT_DISCONNECTED;
	else if (id->phase == PHASE_DISCONNECTED)
		type = IWCM_EVENT_TIMEWAIT_EXIT;
	make_failure(&last, type, IWCM_REASON_DAEMON_LOST, ENOTCONN);
	publish(channel, id, &last, -1, event);
	return 0;
}

static int next_event(struct iwcm_channel *channel, struct iwcm_event *event)
{
	for (;;) {
		struct iwcm_abi_event received;
		const struct iovec packet = { &received, sizeof(received) };
		int fd;
		const ssize_t len =
			packet_receive(channel->event_fd, &packet, 1, &fd, MSG_DONTWAIT);

		if (len == 0)
			return mourn(channel, event);
		if (len < 0 && len != -ECONNRESET)
			return (int)len;
		if (len == sizeof(received) && received.type == IWCM_EVENT_MONITOR) {
			publish(channel, NULL, &received, -1, event);
			return 0;
		}

		struct client_id *const id =
			len == sizeof(received) ? addressee(channel, &received) : NULL;
		if (!id) {
			if (fd >= 0)
				close(fd);
			continue;
		}
		if ((received.flags & IWCM_ABI_EVENT_HAS_SOCKET) && fd < 0) {
			destroy_in_daemon(channel, id->handle);
			make_failure(&received, IWCM_EVENT_CONNECT_ERROR, IWCM_REASON_SYSTEM_ERROR,
			             EMFILE);
		}
		publish(channel, id, &received, fd, event);
		return 0;
	}
}

int iwcm_get_event(struct iwcm_channel *channel, struct iwcm_event *event, int timeout_ms)
{
	const uint64_t deadline = timeout_ms < 0 ? NEVER : clock_after_ms((uint64_t)timeout_ms);
	struct pollfd readable = { .fd = channel->event_fd, .events = POLLIN };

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
