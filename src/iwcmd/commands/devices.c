/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands of verbs devices, and the one by which a client puts a question to them. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "iwcmd/commands/call.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/connections/record.h"

/* It may still have the faults of an earlier daemon, or have missed some of ours. */
int call_enrol(struct call *call)
{
	call->link->is_device = true;
	outbox_send_note(call->link, &(struct iwcm_abi_event){ .type = IWCM_EVENT_MONITOR,
	                                                       .note.kind = IWCM_NOTE_FAULTS });
	return 0;
}

int call_count(struct call *call)
{
	record_traffic(call->connections, call->link, call->header.handle, &call->body.count);
	return 0;
}

int call_tally(struct call *call)
{
	const int fd =
		fault_tally(call->connections, call->link->owner.uid, call->body.number.number);

	if (fd < 0)
		return fd;
	call->reply_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return call->reply_fd < 0 ? -errno : 0;
}

static bool is_asked(const struct call *call, const struct link *link)
{
	const struct iwcm_abi_ask *const ask = &call->body.ask;

	return link->is_device && link->state == LINK_SERVING && link->number > ask->after &&
	       (ask->pid == 0 || (pid_t)ask->pid == link->owner.pid) &&
	       (ask->question == IWCM_ABI_ASK_NOTHING ? link->owner.uid == call->link->owner.uid
	                                              : link_may_see(call->link, link->owner.uid));
}

/* The answer goes straight to the asker, so we neither hold nor parse any of it. */
static int put_question(struct call *call, struct link *device)
{
	const struct iwcm_abi_event event = {
		.type = IWCM_EVENT_MONITOR,
		.note = { .kind = IWCM_NOTE_QUESTION, .value = call->body.ask.question },
	};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
		return -errno;
	shutdown(ends[0], SHUT_WR);
	outbox_hand_off(device, &event, (const int[]){ ends[1], -1 });
	close(ends[1]);
	call->reply_fd = ends[0];
	return 0;
}

int call_ask(struct call *call)
{
	struct link *next = NULL;
	struct link *link;

	LIST_FOREACH(link, &call->connections->clients->links, siblings) {
		if (is_asked(call, link) && (!next || link->number < next->number))
			next = link;
	}
	if (!next)
		return -ENOENT;

	const struct owner *const owner = link_owner(next);
	call->reply.device =
		(struct iwcm_abi_device){ next->number, (uint32_t)owner->pid, owner->uid, "" };
	memcpy(call->reply.device.comm, owner->comm, sizeof(owner->comm));
	call->reply_len = sizeof(call->reply.device);
	/* Questions for a stopped program would pile up, and count against its user. */
	return outbox_is_backed_up(next) || outbox_has_in_flight(next) ? 0
	                                                               : put_question(call, next);
}
