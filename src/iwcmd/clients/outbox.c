/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/clients/outbox.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmd/clients/link.h"
#include "iwcmd/os/timer.h"

enum {
	CONGESTED_LEN = 4096,       /* of one link's queue */
	MAX_QUEUED_REFUSALS = 4096, /* for each user */
	IN_FLIGHT_PART = 4, /* one user gets a 4th of the descriptors that we may have in flight */
};

struct queued_event {
	STAILQ_ENTRY(queued_event) next;
	int fds[PACKET_MAX_FDS];
	bool is_refusal;
	struct iwcm_abi_event event;
};

static const int no_fds[PACKET_MAX_FDS] = { -1, -1 };

static uint32_t count_fds(const int fds[PACKET_MAX_FDS])
{
	uint32_t count = 0;

	while (count < PACKET_MAX_FDS && fds[count] >= 0)
		count++;
	return count;
}

/* What it counts for in limits.unread. A stopped monitor must not cost its user connections. */
static uint32_t weight_of(const struct queued_event *queued)
{
	return queued->event.type == IWCM_EVENT_MONITOR ? 0 : 1 + count_fds(queued->fds);
}

static void set_in_flight(struct link *link, uint32_t count)
{
	link->user->held[QUOTA_UNREAD] += count - link->outbox.in_flight;
	link->user->fds_in_flight += count - link->outbox.in_flight;
	link->outbox.in_flight = count;
}

bool outbox_drop_one(struct link *link)
{
	struct queued_event *const first = STAILQ_FIRST(&link->outbox.queue);

	if (!first)
		return false;
	STAILQ_REMOVE_HEAD(&link->outbox.queue, next);
	assert(link->outbox.queue_len > 0 && link->user->held[QUOTA_UNREAD] >= weight_of(first));
	link->outbox.queue_len--;
	link->user->held[QUOTA_UNREAD] -= weight_of(first);
	link->user->queued_refusals -= first->is_refusal;
	link->user->queued_fds -= count_fds(first->fds);
	for (uint32_t i = 0; i < count_fds(first->fds); i++)
		close(first->fds[i]);
	free(first);
	return true;
}

/* A link that has lost an event is of no use. Reading its commands now finds the end of file. */
static void break_link(struct link *link)
{
	link->outbox.broken = true;
	shutdown(link->command_fd, SHUT_RDWR);
}

static bool has_its_share_in_flight(const struct user *user)
{
	return user->fds_in_flight >= user->clients->descriptor_limit / IN_FLIGHT_PART;
}

static bool has_too_much_unread(const struct user *user)
{
	return user_is_at_limit(user, QUOTA_UNREAD);
}

/*
 * The count of descriptors in flight only grows as we send, since asking the kernel takes a system
 * call. So a limit that seems reached is checked again with fresh counts.
 */
static bool holds_after_recount(struct user *user, bool (*condition)(const struct user *user))
{
	struct link *link;

	if (!condition(user))
		return false;
	LIST_FOREACH(link, &user->links, of_user)
		outbox_has_in_flight(link);
	return condition(user);
}

static int send_now(struct link *link, const struct iwcm_abi_event *event,
                    const int fds[PACKET_MAX_FDS])
{
	const struct iovec packet = { (void *)event, sizeof(*event) };

	if (fds[0] >= 0 && holds_after_recount(link->user, has_its_share_in_flight))
		return -ETOOMANYREFS;

	const int error = packet_send_fds(link->outbox.fd, &packet, 1, fds, MSG_DONTWAIT);
	if (!error)
		set_in_flight(link, link->outbox.in_flight + count_fds(fds));
	return error;
}

static void on_writable(evutil_socket_t fd, short what, void *context);

static void retry_later(struct link *link, int error)
{
	/* With too many descriptors in flight the socket stays writable, so only time can help. */
	const bool shortage = error == -ETOOMANYREFS || error == -ENOBUFS || error == -ENOMEM;
	struct event *const writable = link->outbox.writable;

	if (!shortage && error != -EAGAIN) {
		break_link(link);
		return;
	}
	event_del(writable);
	event_assign(writable, link->clients->base, shortage ? -1 : link->outbox.fd,
	             shortage ? 0 : EV_WRITE, on_writable, link);
	if (shortage ? !timer_start(writable, SHORTAGE_PAUSE_NS) : event_add(writable, NULL) != 0)
		break_link(link);
}

static void report_missed_notes(struct link *link)
{
	const struct iwcm_abi_event gap = { .type = IWCM_EVENT_MONITOR,
		                            .note = { .kind = IWCM_NOTE_MISSED,
		                                      .value = link->outbox.missed_notes } };

	link->outbox.missed_notes = 0;
	outbox_send(link, &gap);
}

static void flush(struct task *task)
{
	struct link *const link = CONTAINER_OF(task, struct link, outbox.flushing);

	while (outbox_is_backed_up(link)) {
		const struct queued_event *const first = STAILQ_FIRST(&link->outbox.queue);

		if (!user_has_time(link->user)) {
			user_post(link->user, task, flush);
			return;
		}

		const int error = send_now(link, &first->event, first->fds);
		if (error) {
			retry_later(link, error);
			return;
		}
		outbox_drop_one(link);
	}
	if (link->outbox.missed_notes > 0)
		report_missed_notes(link);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
	struct link *const link = context;

	user_post(link->user, &link->outbox.flushing, flush);
}

int outbox_open(struct link *link)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return -errno;

	const bool may_keep = user_may_keep(link->user, ends[0]);
	link->outbox.writable =
		may_keep ? evtimer_new(link->clients->base, on_writable, link) : NULL;
	if (!link->outbox.writable) {
		close(ends[0]);
		close(ends[1]);
		return may_keep ? -ENOMEM : -EMFILE;
	}
	link->outbox.fd = ends[0];
	shutdown(ends[0], SHUT_RD);
	return ends[1];
}

void outbox_close(struct link *link)
{
	if (link->outbox.fd < 0)
		return;
	while (outbox_drop_one(link))
		continue;
	set_in_flight(link, 0);
	user_cancel(link->user, &link->outbox.flushing);
	event_free(link->outbox.writable);
	close(link->outbox.fd);
}

static int copy_of(const struct link *link, int fd)
{
	const int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (user_may_keep(link->user, copy))
		return copy;
	close(copy);
	return -1;
}

static void enqueue(struct link *link, const struct iwcm_abi_event *event,
                    const int fds[PACKET_MAX_FDS], bool is_refusal)
{
	const bool too_many = is_refusal && link->user->queued_refusals >= MAX_QUEUED_REFUSALS;
	struct queued_event *const queued = too_many ? NULL : malloc(sizeof(*queued));

	if (!queued) {
		break_link(link);
		return;
	}
	/* If the copy fails the event goes without it, and the client fails that one id. */
	queued->fds[0] = copy_of(link, fds[0]);
	queued->fds[1] = queued->fds[0] < 0 ? -1 : copy_of(link, fds[1]);
	queued->is_refusal = is_refusal;
	queued->event = *event;
	STAILQ_INSERT_TAIL(&link->outbox.queue, queued, next);
	link->outbox.queue_len++;
	link->user->held[QUOTA_UNREAD] += weight_of(queued);
	link->user->queued_refusals += is_refusal;
	link->user->queued_fds += count_fds(queued->fds);
}

static void deliver(struct link *link, const struct iwcm_abi_event *event,
                    const int fds[PACKET_MAX_FDS], bool is_refusal)
{
	if (!link->outbox.broken && !outbox_is_backed_up(link)) {
		const int error = send_now(link, event, fds);

		if (!error)
			return;
		retry_later(link, error);
	}
	if (!link->outbox.broken)
		enqueue(link, event, fds, is_refusal);
}

void outbox_hand_off(struct link *link, const struct iwcm_abi_event *event,
                     const int fds[PACKET_MAX_FDS])
{
	deliver(link, event, fds, false);
}

void outbox_send(struct link *link, const struct iwcm_abi_event *event)
{
	deliver(link, event, no_fds, false);
}

void outbox_send_refusal(struct link *link, const struct iwcm_abi_event *event)
{
	deliver(link, event, no_fds, true);
}

void outbox_send_note(struct link *link, const struct iwcm_abi_event *event)
{
	/* After one note is dropped, so are all until the queue is empty and flush() reports it. */
	if (link->outbox.missed_notes > 0 || link->outbox.queue_len >= CONGESTED_LEN)
		link->outbox.missed_notes++;
	else
		outbox_send(link, event);
}

bool outbox_is_backed_up(const struct link *link)
{
	return !STAILQ_EMPTY(&link->outbox.queue);
}

bool outbox_is_congested(const struct link *link)
{
	return link->outbox.queue_len >= CONGESTED_LEN ||
	       (outbox_is_backed_up(link) && outboxes_are_full(link->user));
}

bool outbox_has_in_flight(struct link *link)
{
	int bytes = 0; /* of the unread packets with their overhead, so this is an upper bound */

	if (link->outbox.in_flight == 0)
		return false;
	/* If the call is missing they all count as read, or the user would be refused for ever. */
	ioctl(link->outbox.fd, SIOCOUTQ, &bytes);

	const size_t most = (size_t)bytes / sizeof(struct iwcm_abi_event) * PACKET_MAX_FDS;
	set_in_flight(link, MIN(link->outbox.in_flight, (uint32_t)most));
	return link->outbox.in_flight > 0;
}

bool outboxes_are_full(struct user *user)
{
	return holds_after_recount(user, has_too_much_unread);
}
