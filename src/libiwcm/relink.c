/* SPDX-License-Identifier: BSD-2-Clause */
#include "libiwcm/relink.h"

#include <poll.h>
#include <string.h>

#include "common/addr.h"
#include "common/clock.h"
#include "common/syscalls.h"
#include "libiwcm/idle.h"
#include "libiwcm/locate.h"
#include "libiwcm/outage.h"
#include "libiwcm/socket.h"

enum {
	ROUND_MS = 100,
	FAILED_START_PAUSE_MS = 5000,
};

static int send_number(const struct iwcm_channel *channel, enum iwcm_abi_op op, uint64_t number)
{
	const struct iwcm_abi_number body = { number };

	return uplink_call(&channel->link, &(struct command){ op, 0, &body, sizeof(body), NULL },
	                   &(struct reply){ 0 });
}

static int ask_for_peer_again(const struct iwcm_channel *channel, const struct client_id *id)
{
	const struct iwcm_abi_connect_qp body = { id->info.qp_num, id->info.peer_qp_num,
		                                  id->by_hand_flags };
	const struct command command = { IWCM_ABI_CONNECT_QP, id->handle, &body, sizeof(body),
		                         NULL };

	return uplink_call(&channel->link, &command, &(struct reply){ 0 });
}

/* Waiting for each reply keeps the descriptors in flight, which are limited, down to one. */
static int restore(const struct iwcm_channel *channel, const struct client_id *id)
{
	const bool is_listener = id->phase == PHASE_LISTENING;
	const int fds[] = { is_listener ? id->fd : id->owner_fd,
		            is_listener ? mapper_socket_to_answer(channel, id) : -1 };
	struct iwcm_abi_restore body = {
		.info = id->info,
		.listen = id->listen,
		.cookie = is_listener ? socket_cookie(id->fd) : id->cookie,
		.flags = id->phase == PHASE_DISCONNECTED ? IWCM_ABI_WAS_DISCONNECTED : 0,
	};
	const struct command command = { IWCM_ABI_RESTORE, id->handle, &body, sizeof(body),
		                         id->info.role == IWCM_ROLE_BY_HAND ? NULL : fds };
	const struct command close = { IWCM_ABI_DISCONNECT, id->handle, &id->close,
		                       sizeof(id->close), NULL };

	body.info.age_ns = clock_now_ns() - id->born_ns;

	const int error = uplink_call(&channel->link, &command, &(struct reply){ 0 });
	mapper_socket_close(fds[1]);
	return error || !id->closed ? error : uplink_call(&channel->link, &close, NULL);
}

/* Gives the new daemon our leases and ids. Returns false if it has to be tried again. */
static bool restore_all(struct iwcm_channel *channel)
{
	if (!outage_raise_events(channel) ||
	    send_number(channel, IWCM_ABI_RESUME, channel->last_child_handle) != 0)
		return false;
	/* Another client may have leased a block meanwhile. That matters only to by-hand QPs. */
	for (size_t i = 0; i < channel->lease_count; i++)
		send_number(channel, IWCM_ABI_LEASE, channel->leases[i]);
	if (channel->is_monitor)
		uplink_call(&channel->link, &(struct command){ .op = IWCM_ABI_MONITOR }, NULL);
	if (channel->is_device)
		uplink_call(&channel->link, &(struct command){ .op = IWCM_ABI_ENROL }, NULL);
	for (struct client_id *id = channel->ids; id; id = id->hh.next) {
		if (id->phase == PHASE_IDLE && id->is_listed)
			idle_list(channel, id);
		if (id->phase == PHASE_IDLE || id->phase == PHASE_ENDED)
			continue;

		const int error = id->phase == PHASE_CONNECTING ? ask_for_peer_again(channel, id)
		                                                : restore(channel, id);
		if (error == -ENOTCONN)
			return false;
		if (error)
			outage_give_up(channel, id, -error);
	}
	return true;
}

/* Returns whether a daemon is there now, or about to be. */
static bool start_own_daemon(struct iwcm_channel *channel)
{
	char path[PATH_MAX];

	if (!channel->may_start || clock_now_ns() < channel->next_start_ns)
		return false;
	if (own_socket_path(path, true) == 0 && strcmp(path, channel->link.address.sun_path) == 0 &&
	    own_daemon_start(path, false) == 0)
		return true;
	channel->next_start_ns = clock_after_ms(FAILED_START_PAUSE_MS);
	return false;
}

/* Returns whether it is worth dialling again in a moment. */
static bool dial(struct iwcm_channel *channel)
{
	if (channel->link.state != UPLINK_DOWN || !nobody_there(uplink_dial(&channel->link)) ||
	    !start_own_daemon(channel))
		return false;
	/* The new daemon gives way if the old one still holds the socket as it exits. */
	return nobody_there(uplink_dial(&channel->link));
}

static void finish_greeting(struct iwcm_channel *channel, uint64_t deadline_ns)
{
	if (channel->link.state == UPLINK_GREETING &&
	    uplink_await_greeting(&channel->link, deadline_ns) == 0 && !restore_all(channel))
		outage_begin(channel);
}

void relink_when_due(struct iwcm_channel *channel)
{
	if (clock_now_ns() >= channel->next_round_ns) {
		outage_raise_events(channel);
		dial(channel);
		channel->next_round_ns = clock_after_ms(ROUND_MS);
	}
	finish_greeting(channel, 0);
}

void relink_now(struct iwcm_channel *channel)
{
	const uint64_t give_up_ns = clock_after_ms(UPLINK_PATIENCE_MS);

	while (dial(channel) && clock_now_ns() < give_up_ns)
		sys_poll(NULL, 0, UPLINK_RETRY_MS);
	finish_greeting(channel, give_up_ns);
}
