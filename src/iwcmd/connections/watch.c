/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/watch.h"

#include <errno.h>
#include <sys/epoll.h>

#include "common/addr.h"
#include "iwcmd/connections/accept.h"
#include "iwcmd/connections/frame.h"
#include "iwcmd/connections/relaying.h"
#include "iwcmd/tls/relay.h"

enum {
	EVENTS_PER_PASS = 4096, /* many, so that one user's sockets cannot crowd out another's */
	DISCARD_LEN = 16 * 1024 * 1024,
};

static task_work serve_ready;

static void finish_connect(struct id *id, uint32_t events)
{
	int error = events & (EPOLLERR | EPOLLHUP) ? tcp_take_error(id->fd) : 0;

	/* With nobody on a local port, TCP may pick that port and connect to itself. */
	if (!error && addr_equal(&id->local, &id->remote))
		error = ECONNREFUSED;
	if (id->pair_fd >= 0 && !accept_pair(id))
		error = ECONNRESET;
	if (error)
		id_feed_error(id, error);
	else
		relaying_report_connected(id, CM_IN_TCP_CONNECTED);
}

static struct tcp_progress progress_of(struct id *id)
{
	if (id->relay)
		return relay_progress(relaying_recall(id), id->node.role);
	/* TCP_INFO tells only of the first path, and forgets that at the close even if it is alone.
	 */
	return id->offers_mptcp ? tcp_progress_by_poll(id->fd)
	                        : tcp_progress(id->fd, id->node.role);
}

/* Tells the node each step of the close so far. A pending error stays for the owner to read. */
static void follow_close(struct id *id, bool has_error)
{
	const struct tcp_progress tcp = progress_of(id);
	const struct {
		bool happened;
		enum cm_input_kind kind;
	} steps[] = {
		{ tcp.peer_first, CM_IN_PEER_FIN },
		{ tcp.fin_sent, CM_IN_FIN_SENT },
		{ tcp.fin_acked && !tcp.closed, CM_IN_FIN_ACKED },
		{ tcp.peer_fin && !tcp.peer_first, CM_IN_PEER_FIN },
		{ tcp.closed && tcp.fin_acked, CM_IN_TCP_CLOSED },
	};

	id->last_tcp = tcp.last;
	if (tcp.closed && (has_error || !tcp.fin_acked)) {
		id_feed_error(id, ECONNRESET);
		return;
	}
	/* The data path may yet report the RTR, so a FIN must wait until it has. */
	if (id->watching == CM_WATCH_RESET)
		return;
	for (size_t i = 0; id && i < ARRAY_LEN(steps); i++) {
		if (steps[i].happened)
			id = id_feed(id, (struct cm_input){ .kind = steps[i].kind });
	}
}

void watch_refresh(struct id *id)
{
	if (id->shift)
		return; /* its thread stops as soon as there is anything to tell */
	/* Only a closed socket's epoll event says whether it has an error, so wait for that. */
	if ((id->watching == CM_WATCH_CLOSE || id->watching == CM_WATCH_DISCARD) &&
	    !progress_of(id).closed)
		follow_close(id, false);
}

static void serve(struct id *id, uint32_t events)
{
	switch (id->watching) {
	case CM_WATCH_NOTHING:
		break;
	case CM_WATCH_ACCEPTS:
		if (accept_children(id))
			user_post(id->user, &id->serving, serve_ready);
		break;
	case CM_WATCH_CONNECT:
		finish_connect(id, events);
		break;
	case CM_WATCH_FRAME:
		frame_read(id);
		break;
	case CM_WATCH_SILENCE:
		frame_expect_none(id);
		break;
	case CM_WATCH_DISCARD:
		if (!id->relay)
			(void)recv(id->fd, NULL, DISCARD_LEN, MSG_DONTWAIT | MSG_TRUNC);
		follow_close(id, events & EPOLLERR);
		break;
	case CM_WATCH_RESET:
	case CM_WATCH_CLOSE:
		follow_close(id, events & EPOLLERR);
		break;
	}
}

static void feed_relay_failure(struct id *id, struct tls_failure failure)
{
	/* After TCP_ERROR, mpa.fallback may try again. A failure of TLS must not lead to that. */
	const bool is_final = failure.reason != IWCM_REASON_NONE && id->watching == CM_WATCH_FRAME;

	id_feed(id, (struct cm_input){ .kind = is_final ? CM_IN_BAD_FRAME : CM_IN_TCP_ERROR,
	                               .reason = failure.reason,
	                               .from_peer = failure.from_peer,
	                               .error = ECONNRESET });
}

static void run_relay(struct id *id)
{
	const struct connections *const connections = id->connections;
	const uint64_t number = id->number;
	struct tls_failure failure;

	relaying_recall(id);
	if (id->watching == CM_WATCH_DISCARD)
		relay_discard(id->relay);

	const bool is_busy = relay_run(id->relay);
	if (is_busy)
		relaying_schedule(id);
	serve(id, 0); /* first, since a frame may have come ahead of a failure */
	id = id_by_number(connections, number);
	if (id && id->relay && relay_has_failed(id->relay, &failure))
		feed_relay_failure(id, failure);
	else if (id && id->relay && is_busy)
		relaying_offer_shift(id);
}

void watch_run_relays(struct task *task)
{
	struct user *const user = CONTAINER_OF(task, struct user, relaying);

	for (enum relay_queue queue = 0; queue < RELAY_QUEUE_COUNT; queue++) {
		struct id *const id = relaying_next(user, queue);

		if (id)
			run_relay(id);
		if (!TAILQ_EMPTY(&user->relay_queues[queue]))
			user_post(user, task, watch_run_relays);
	}
}

static void serve_ready(struct task *task)
{
	struct id *const id = CONTAINER_OF(task, struct id, serving);
	const uint32_t events = id->ready;

	id->ready = 0;
	serve(id, events);
}

static void note_ready(struct id *id, uint32_t events)
{
	if (!id->relay) {
		id->ready |= events;
		user_post(id->user, &id->serving, serve_ready);
		return;
	}
	if (events & EPOLLERR)
		relay_note_error(relaying_recall(id));
	relaying_schedule(id);
}

void watch_on_ready(evutil_socket_t fd, short what, void *connections)
{
	struct epoll_event events[EVENTS_PER_PASS];
	const int count = epoll_wait(fd, events, EVENTS_PER_PASS, 0);

	for (int i = 0; i < count; i++) {
		struct id *const id = id_by_number(connections, events[i].data.u64);

		if (id)
			note_ready(id, events[i].events);
	}
}
