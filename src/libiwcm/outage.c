/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/outage.h"

#include <poll.h>

#include "common/cause.h"
#include "common/syscalls.h"
#include "common/util.h"
#include "libiwcm/events.h"
#include "libiwcm/handoff.h"

static struct iwcm_cause cause_of(enum iwcm_reason reason, int error)
{
	return (struct iwcm_cause){ .status = -error, .reason = (uint8_t)reason };
}

/* Raises whichever of DISCONNECTED and, if it is over, TIMEWAIT_EXIT the id has yet to get. */
static bool raise_close_events(struct iwcm_channel *channel, struct client_id *id,
                               struct iwcm_cause cause, bool is_over)
{
	if (id->phase == PHASE_CONNECTED &&
	    !events_raise(channel, id, IWCM_EVENT_DISCONNECTED,
	                  is_over ? IWCM_STATE_TIME_WAIT : IWCM_STATE_CLOSE_WAIT, cause))
		return false;
	return !is_over || events_raise(channel, id, IWCM_EVENT_TIMEWAIT_EXIT, IWCM_STATE_CLOSED,
	                                id->info.cause);
}

static bool is_connected(const struct client_id *id)
{
	return id->phase == PHASE_CONNECTED || id->phase == PHASE_DISCONNECTED;
}

bool outage_give_up(struct iwcm_channel *channel, struct client_id *id, int error)
{
	const struct iwcm_cause cause = cause_of(IWCM_REASON_DAEMON_LOST, error);

	if (is_connected(id))
		return raise_close_events(channel, id, cause, true);
	return events_raise(channel, id, IWCM_EVENT_CONNECT_ERROR, IWCM_STATE_CLOSED, cause);
}

static struct iwcm_cause cause_of_end(const struct client_id *id, bool socket_has_error)
{
	const enum iwcm_reason reported = id->close.reason;

	if (reason_is_terminate(reported) || reported == IWCM_REASON_TRUNCATED)
		return (struct iwcm_cause){ -EPROTO, id->close.reason, false, id->close.terminate };
	if (id->close.mode == IWCM_CLOSE_RESET)
		return cause_of(reported ? reported : IWCM_REASON_ABORTED, ECONNABORTED);
	if (socket_has_error || reported == IWCM_REASON_RESET)
		return cause_of(IWCM_REASON_RESET, ECONNRESET);
	if (!id->closed)
		return cause_of(IWCM_REASON_PEER_CLOSED, 0);
	return cause_of(reported ? reported : IWCM_REASON_LOCAL_CLOSE, 0);
}

static bool follow_connection(struct iwcm_channel *channel, struct client_id *id)
{
	struct pollfd socket = { .fd = id->owner_fd, .events = POLLRDHUP };

	if (id->info.role == IWCM_ROLE_BY_HAND)
		return (!id->closed && id->phase == PHASE_CONNECTED) ||
		       raise_close_events(channel, id, cause_of_end(id, false), true);
	if (id->info.tls || (id->owner_fd < 0 && !id->closed))
		return outage_give_up(channel, id, ENOTCONN);
	if (id->owner_fd < 0)
		return raise_close_events(channel, id, cause_of_end(id, false), true);
	if (sys_poll(&socket, 1, 0) != 1 || (socket.revents & POLLNVAL))
		return true;
	return raise_close_events(channel, id, cause_of_end(id, socket.revents & POLLERR),
	                          socket.revents & POLLHUP);
}

static bool follow(struct iwcm_channel *channel, struct client_id *id)
{
	switch (id->phase) {
	case PHASE_IDLE:
	case PHASE_LISTENING:
	case PHASE_ENDED:
		return true;
	case PHASE_CONNECTING:
		return (id->info.role == IWCM_ROLE_BY_HAND && !id->closed) ||
		       outage_give_up(channel, id, ENOTCONN);
	case PHASE_REQUESTED:
	case PHASE_AWAITING_RTR:
		return outage_give_up(channel, id, ENOTCONN);
	case PHASE_NOTIFIED: /* only the daemon's ESTABLISHED was missing */
		return events_raise(channel, id, IWCM_EVENT_ESTABLISHED, IWCM_STATE_TSA,
		                    id->info.cause) &&
		       follow_connection(channel, id);
	default:
		return follow_connection(channel, id);
	}
}

bool outage_raise_events(struct iwcm_channel *channel)
{
	bool complete = true;

	handoff_locate(channel);
	for (struct client_id *id = channel->ids; id; id = id->hh.next)
		complete &= follow(channel, id);
	return complete;
}

void outage_close(struct iwcm_channel *channel, struct client_id *id)
{
	handoff_close(id, id->close.mode);
	if (id->info.role == IWCM_ROLE_BY_HAND)
		follow(channel, id);
}

void outage_begin(struct iwcm_channel *channel)
{
	channel->link.state = UPLINK_DOWN;
	events_drain(channel);
	uplink_drop(&channel->link);
	handoff_locate(channel);
	/* The daemon may have gone with these commands unread. */
	for (const struct client_id *id = channel->ids; id; id = id->hh.next) {
		if (id->closed && id->phase != PHASE_ENDED)
			handoff_close(id, id->close.mode);
	}
	outage_raise_events(channel);
}

bool outage_has_state_to_restore(const struct iwcm_channel *channel)
{
	const struct client_id *id = channel->ids;

	if (channel->lease_count > 0)
		return true;
	while (id && ((id->phase == PHASE_IDLE && !id->is_listed) || id->phase == PHASE_ENDED))
		id = id->hh.next;
	return id;
}

uint64_t outage_deadline(const struct iwcm_channel *channel)
{
	if (!STAILQ_EMPTY(&channel->held))
		return 0;
	if (channel->link.state == UPLINK_UP)
		return NEVER;
	return outage_has_state_to_restore(channel) ? channel->next_round_ns : 0;
}
