/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/clients/link.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmd/clients/lease.h"
#include "iwcmd/os/timer.h"

const struct owner *link_owner(struct link *link)
{
	struct owner *const owner = &link->owner;
	char path[sizeof("/proc/-2147483648/comm")];

	if (link->comm_fd < 0) {
		snprintf(path, sizeof(path), "/proc/%d/comm", owner->pid);
		link->comm_fd = open(path, O_RDONLY | O_CLOEXEC);
	}

	const ssize_t len = pread(link->comm_fd, owner->comm, sizeof(owner->comm), 0);
	if (len > 0)
		owner->comm[len - 1] = '\0'; /* in place of the newline */
	if (!user_may_keep(link->user, link->comm_fd)) {
		close(link->comm_fd);
		link->comm_fd = -1;
	}
	return owner;
}

static void free_events(const struct link *link)
{
	if (link->readable)
		event_free(link->readable);
	if (link->pause)
		event_free(link->pause);
}

static int add_link(struct user *user, pid_t pid, int fd, event_callback_fn on_due, void *context)
{
	struct clients *const clients = user->clients;
	struct link *const link = calloc(1, sizeof(*link));

	if (!link)
		return -ENOMEM;
	link->readable = event_new(clients->base, fd, EV_READ | EV_PERSIST, on_due, link);
	link->pause = evtimer_new(clients->base, on_due, link);
	if (!link->readable || !link->pause || event_add(link->readable, NULL) != 0) {
		free_events(link);
		free(link);
		return -ENOMEM;
	}
	link->clients = clients;
	link->user = user;
	link->context = context;
	link->number = ++clients->last_link_number;
	link->owner = (struct owner){ .pid = pid, .uid = user->uid };
	link->command_fd = fd;
	link->outbox.fd = link->comm_fd = -1;
	STAILQ_INIT(&link->outbox.queue);
	LIST_INSERT_HEAD(&clients->links, link, siblings);
	LIST_INSERT_HEAD(&user->links, link, of_user);
	user_take(user, QUOTA_LINKS);
	return 0;
}

int link_open(struct clients *clients, int fd, event_callback_fn on_due, void *context)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) != 0)
		return -errno;

	struct user *const user = user_of(clients, peer.uid);
	if (!user)
		return -ENOMEM;
	if (user_is_at_limit(user, QUOTA_LINKS)) {
		user_note_refusal(user, IWCM_REASON_TOO_MANY_LINKS);
		return -EDQUOT;
	}

	const int error =
		user_may_keep(user, fd) ? add_link(user, peer.pid, fd, on_due, context) : -EMFILE;
	if (error)
		user_release(user);
	return error;
}

void link_pause(struct link *link)
{
	if (timer_start(link->pause, SHORTAGE_PAUSE_NS))
		event_del(link->readable);
}

void link_resume(struct link *link)
{
	if (event_add(link->readable, NULL) != 0)
		link_pause(link);
}

int link_start_monitoring(struct link *link)
{
	if (link->is_monitor)
		return 0;
	if (user_is_at_limit(link->user, QUOTA_MONITORS)) {
		user_note_refusal(link->user, IWCM_REASON_TOO_MANY_MONITORS);
		return -EDQUOT;
	}
	LIST_INSERT_HEAD(&link->clients->monitors, link, monitors);
	link->user->held[QUOTA_MONITORS]++;
	link->is_monitor = true;
	return 0;
}

static void release_quotas(struct link *link)
{
	leases_release(link);
	if (!link->is_monitor)
		return;
	LIST_REMOVE(link, monitors);
	link->user->held[QUOTA_MONITORS]--;
	link->is_monitor = false;
}

/* This matters because the reply to HELLO carries a descriptor. */
static bool has_unread_reply(const struct link *link)
{
	int bytes = 0;

	ioctl(link->command_fd, SIOCOUTQ, &bytes);
	return (size_t)bytes >= sizeof(struct iwcm_abi_header);
}

static bool close_commands(struct link *link)
{
	if (link->command_fd >= 0 && packet_is_waiting(link->command_fd)) {
		event_del(link->readable);
		closer_take(&link->closer, link->command_fd);
		link->command_fd = -1;
	}
	return closer_is_done(&link->closer);
}

bool link_hang_up(struct link *link)
{
	assert(link->state == LINK_ENDING && !link->ids);
	release_quotas(link);
	shutdown(link->command_fd, SHUT_RDWR);
	shutdown(link->outbox.fd, SHUT_RDWR);
	if (link->version != 0 && (has_unread_reply(link) || outbox_has_in_flight(link)))
		return false;
	return close_commands(link);
}

void link_free(struct link *link)
{
	struct user *const user = link->user;

	assert(!link->ids);
	release_quotas(link);
	outbox_close(link);
	closer_abandon(&link->closer);
	user_cancel(user, &link->serving);
	free_events(link);
	if (link->comm_fd >= 0)
		close(link->comm_fd);
	if (link->command_fd >= 0)
		close(link->command_fd);
	LIST_REMOVE(link, siblings);
	LIST_REMOVE(link, of_user);
	free(link);
	user_give_back(user, QUOTA_LINKS);
	user_release(user);
}

bool link_sees_all(const struct link *link)
{
	return user_is_operator(link->user);
}

bool link_may_see(const struct link *link, uid_t uid)
{
	return link->owner.uid == uid || link_sees_all(link);
}
