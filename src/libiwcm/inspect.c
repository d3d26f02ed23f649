/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of <iwcm/inspect.h>. Each is one round trip. */
#include <ifaddrs.h>
#include <iwcm/inspect.h>
#include <net/if.h>
#include <stdio.h>

#include "common/addr.h"
#include "common/util.h"
#include "libiwcm/channel.h"

/* Returns the length of the reply's body, or -1 with errno. */
static ssize_t ask(struct iwcm_channel *channel, enum iwcm_abi_op op, const void *body,
                   size_t body_len, void *out, size_t room)
{
	const struct command command = { op, 0, body, body_len, NULL };
	struct reply reply = { .body = out, .room = room };

	lock_take(&channel->lock);
	return channel_leave(channel, channel_call(channel, &command, &reply)) == 0
	               ? (ssize_t)reply.len
	               : -1;
}

static int result_of(ssize_t len)
{
	return len < 0 ? -1 : 0;
}

static bool has_address(const struct ifaddrs *interface, const union iwcm_addr *address)
{
	const struct in6_addr wanted = addr_as_v6(address);
	union iwcm_addr own;

	if (!addr_copy(&own, interface->ifa_addr))
		return false;
	if (IN6_IS_ADDR_V4MAPPED(&wanted) &&
	    wanted.s6_addr[sizeof(wanted) - sizeof(in_addr_t)] == IN_LOOPBACKNET)
		return interface->ifa_flags & IFF_LOOPBACK;

	const struct in6_addr found = addr_as_v6(&own);
	return IN6_ARE_ADDR_EQUAL(&wanted, &found);
}

/* The daemon may run in an empty network namespace, so the client looks up the interfaces. */
static void name_interfaces(struct iwcm_channel *channel, struct iwcm_id_info *ids, size_t count)
{
	struct ifaddrs *all;

	lock_take(&channel->lock);
	const uint64_t netns = channel->link.netns;
	lock_release(&channel->lock);

	if (count == 0 || getifaddrs(&all) != 0)
		return;
	for (struct iwcm_id_info *id = ids; id < ids + count; id++) {
		const struct ifaddrs *interface = id->netns == netns ? all : NULL;

		while (interface && !has_address(interface, &id->local))
			interface = interface->ifa_next;
		if (interface)
			snprintf(id->interface, sizeof(id->interface), "%s", interface->ifa_name);
	}
	freeifaddrs(all);
}

static ssize_t list(struct iwcm_channel *channel, enum iwcm_abi_op op, uint64_t after,
                    struct iwcm_id_info *ids, size_t capacity)
{
	const struct iwcm_abi_number body = { after };
	const ssize_t len = ask(channel, op, &body, sizeof(body), ids,
	                        MIN(capacity, (size_t)IWCM_ABI_PAGE_IDS) * sizeof(*ids));

	if (len < 0)
		return -1;
	name_interfaces(channel, ids, (size_t)len / sizeof(*ids));
	return len / (ssize_t)sizeof(*ids);
}

ssize_t iwcm_list_ids(struct iwcm_channel *channel, uint64_t after, struct iwcm_id_info *ids,
                      size_t capacity)
{
	return list(channel, IWCM_ABI_DUMP, after, ids, capacity);
}

ssize_t iwcm_list_closed_ids(struct iwcm_channel *channel, uint64_t after, struct iwcm_id_info *ids,
                             size_t capacity)
{
	return list(channel, IWCM_ABI_DUMP_CLOSED, after, ids, capacity);
}

int iwcm_show_id(struct iwcm_channel *channel, uint64_t number, struct iwcm_id_detail *detail)
{
	const struct iwcm_abi_number body = { number };

	if (ask(channel, IWCM_ABI_SHOW, &body, sizeof(body), detail, sizeof(*detail)) < 0)
		return -1;
	name_interfaces(channel, &detail->info, 1);
	return 0;
}

ssize_t iwcm_list_paths(struct iwcm_channel *channel, uint64_t number,
                        struct iwcm_path paths[IWCM_MAX_PATHS])
{
	const struct iwcm_abi_number body = { number };
	const ssize_t len = ask(channel, IWCM_ABI_LIST_PATHS, &body, sizeof(body), paths,
	                        IWCM_MAX_PATHS * sizeof(*paths));

	return len < 0 ? -1 : len / (ssize_t)sizeof(*paths);
}

int iwcm_end_id(struct iwcm_channel *channel, uint64_t number, enum iwcm_close_mode mode)
{
	const struct iwcm_abi_end body = { .number = number, .mode = mode };

	return result_of(ask(channel, IWCM_ABI_END, &body, sizeof(body), NULL, 0));
}

int iwcm_monitor(struct iwcm_channel *channel)
{
	lock_take(&channel->lock);

	const int error = channel_call(channel, &(struct command){ .op = IWCM_ABI_MONITOR },
	                               &(struct reply){ 0 });
	channel->is_monitor |= !error;
	return channel_leave(channel, error);
}

int iwcm_get_stats(struct iwcm_channel *channel, struct iwcm_stats *stats)
{
	return result_of(ask(channel, IWCM_ABI_STATS, NULL, 0, stats, sizeof(*stats)));
}

int iwcm_get_status(struct iwcm_channel *channel, struct iwcm_status *status)
{
	return result_of(ask(channel, IWCM_ABI_STATUS, NULL, 0, status, sizeof(*status)));
}

int iwcm_add_fault(struct iwcm_channel *channel, struct iwcm_fault *fault)
{
	return result_of(
		ask(channel, IWCM_ABI_ADD_FAULT, fault, sizeof(*fault), fault, sizeof(*fault)));
}

ssize_t iwcm_list_faults(struct iwcm_channel *channel, struct iwcm_fault faults[IWCM_MAX_FAULTS])
{
	const ssize_t len = ask(channel, IWCM_ABI_LIST_FAULTS, NULL, 0, faults,
	                        IWCM_MAX_FAULTS * sizeof(*faults));

	return len < 0 ? -1 : len / (ssize_t)sizeof(*faults);
}

int iwcm_clear_fault(struct iwcm_channel *channel, uint64_t number)
{
	const struct iwcm_abi_number body = { number };

	return result_of(ask(channel, IWCM_ABI_CLEAR_FAULT, &body, sizeof(body), NULL, 0));
}
