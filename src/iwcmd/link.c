/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"
#include "iwcmd/lease.h"

enum {
	MAX_QUEUED_NOTES = 4096,
};

struct queued_event {
	STAILQ_ENTRY(queued_event) next;
	int fds[PACKET_MAX_FDS];
	struct iwcm_abi_event event;
};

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
	return owner;
}

void link_open(struct daemon *daemon, int fd, event_callback_fn on_readable)
{
	struct link *const link = calloc(1, sizeof(*link));
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (!link) {
		close(fd);
		return;
	}
	link->daemon = daemon;
	link->number = ++daemon->last_link_number;
	link->command_fd = fd;
	link->event_fd = link->comm_fd = -1;
	STAILQ_INIT(&link->queue);
	LIST_INSERT_HEAD(&daemon->links, link, siblings);
	link->readable = event_new(daemon->base, fd, EV_READ | EV_PERSIST, on_readable, link);
	if (!link->readable || event_add(link->readable, NULL) != 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) != 0) {
		link_free(link);
		return;
	}
	link->owner = (struct owner){ .pid = peer.pid, .uid = peer.uid };
}

static void dequeue(struct link *link)
{
	struct queued_event *const first = STAILQ_FIRST(&link->queue);

	STAILQ_REMOVE_HEAD(&link->queue, next);
	link->queue_len--;
	for (size_t i = 0; i < PACKET_MAX_FDS && first->fds[i] >= 0; i++)
		close(first->fds[i]);
	free(first);
}

void link_free(struct link *link)
{
	struct daemon *const daemon = link->daemon;

	while (!STAILQ_EMPTY(&link->queue))
		dequeue(link);
	leases_release(link);
	if (link->readable)
		event_free(link->readable);
	if (link->writable)
		event_free(link->writable);
	if (link->event_fd >= 0)
		close(link->event_fd);
	if (link->comm_fd >= 0)
		close(link->comm_fd);
	close(link->command_fd);
	LIST_REMOVE(link, siblings);
	if (link->is_monitor)
		LIST_REMOVE(link, monitors);
	free(link);
	daemon_check_idle(daemon);
}

/* A link that has lost an event is of no use. Its reader sees the end, and cleans up from there. */
static void break_link(const struct link *link)
{
	shutdown(link->command_fd, SHUT_RDWR);
}

static int send_now(const struct link *link, const struct iwcm_abi_event *event,
                    const int fds[PACKET_MAX_FDS])
{
	const struct iovec packet = { (void *)event, sizeof(*event) };

	return packet_send_fds(link->event_fd, &packet, 1, fds, MSG_DONTWAIT);
}

static void on_writable(evutil_socket_t fd, short what, void *context);

static void retry_later(struct link *link, int error)
{
	/* With too many descriptors in flight the socket stays writable, so only time can help. */
	const bool shortage = error == -ETOOMANYREFS || error == -ENOBUFS || error == -ENOMEM;

	if (!shortage && error != -EAGAIN) {
		break_link(link);
		return;
	}
	event_assign(link->writable, link->daemon->base, shortage ? -1 : link->event_fd,
	             shortage ? 0 : EV_WRITE, on_writable, link);
	if (shortage)
		timer_start(link->writable, SHORTAGE_PAUSE_NS);
	else
		event_add(link->writable, NULL);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
	struct link *const link = context;

	while (!STAILQ_EMPTY(&link->queue)) {
		const struct queued_event *const first = STAILQ_FIRST(&link->queue);
		const int error = send_now(link, &first->event, first->fds);

		if (error) {
			retry_later(link, error);
			return;
		}
		dequeue(link);
	}
	if (link->missed_notes > 0) {
		const struct iwcm_abi_event gap = { .type = IWCM_EVENT_MONITOR,
			                            .note = { .kind = IWCM_NOTE_MISSED,
			                                      .value = link->missed_notes } };

		link->missed_notes = 0;
		link_send_event(link, &gap);
	}
}

int link_open_events(struct link *link)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return -errno;
	link->writable = evtimer_new(link->daemon->base, on_writable, link);
	if (!link->writable) {
		close(ends[0]);
		close(ends[1]);
		return -ENOMEM;
	}
	link->event_fd = ends[0];
	shutdown(link->event_fd, SHUT_RD);
	return ends[1];
}

static void enqueue(struct link *link, const struct iwcm_abi_event *event,
                    const int fds[PACKET_MAX_FDS])
{
	struct queued_event *const queued = malloc(sizeof(*queued));

	if (!queued) {
		break_link(link);
		return;
	}
	/* If the copy fails the event goes without it, and the client fails that one id. */
	queued->fds[0] = fds[0] < 0 ? -1 : fcntl(fds[0], F_DUPFD_CLOEXEC, 0);
	queued->fds[1] = queued->fds[0] < 0 || fds[1] < 0 ? -1 : fcntl(fds[1], F_DUPFD_CLOEXEC, 0);
	queued->event = *event;
	STAILQ_INSERT_TAIL(&link->queue, queued, next);
	link->queue_len++;
}

void link_hand_off(struct link *link, const struct iwcm_abi_event *event,
                   const int fds[PACKET_MAX_FDS])
{
	if (!link_is_backed_up(link)) {
		const int error = send_now(link, event, fds);

		if (!error)
			return;
		retry_later(link, error);
	}
	enqueue(link, event, fds);
}

void link_send_event(struct link *link, const struct iwcm_abi_event *event)
{
	link_hand_off(link, event, (int[PACKET_MAX_FDS]){ -1, -1 });
}

void link_send_note(struct link *link, const struct iwcm_abi_event *event)
{
	/* Once a gap has begun it lasts until the queue is empty, which is where it is reported. */
	if (link->missed_notes > 0 || link->queue_len >= MAX_QUEUED_NOTES)
		link->missed_notes++;
	else
		link_send_event(link, event);
}

bool link_is_backed_up(const struct link *link)
{
	return !STAILQ_EMPTY(&link->queue);
}

bool link_may_see(const struct link *link, uid_t uid)
{
	return link->owner.uid == uid || link->owner.uid == 0 || link->owner.uid == geteuid();
}
