/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/watch.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/util.h"
#include "iwcmd/relay.h"
#include "iwcmd/secure.h"
#include "iwcmd/tcp.h"

enum {
	EVENTS_PER_TURN = 64,
	ACCEPTS_PER_TURN = 16,
	RELAYS_PER_TURN = 4, /* from each line */
	DISCARD_LEN = 16 * 1024 * 1024,
};

/* Returns the id, or NULL if that was its end. */
static struct id *feed(struct id *id, struct cm_input input)
{
	const struct daemon *const daemon = id->daemon;
	const uint64_t number = id->number;

	id_dispatch(id, &input);
	return id_by_number(daemon, number);
}

static void feed_error(struct id *id, int error)
{
	feed(id, (struct cm_input){ .kind = CM_IN_TCP_ERROR, .error = error });
}

static void feed_bad_frame(struct id *id, enum iwcm_reason reason)
{
	feed(id, (struct cm_input){ .kind = CM_IN_BAD_FRAME, .reason = reason });
}

/* Tells the node that TCP is up, with TLS in between if the settings say so. */
static void feed_connection(struct id *id, enum cm_input_kind kind)
{
	const int error = secure_start(id);

	if (!error)
		feed(id, (struct cm_input){ .kind = kind });
	else
		feed(id, (struct cm_input){ .kind = CM_IN_ABORT,
		                            .reason = error == EACCES ? IWCM_REASON_TLS_NOT_ALLOWED
		                                                      : IWCM_REASON_SYSTEM_ERROR,
		                            .error = error });
}

static void adopt_child(struct id *listener, int fd, const union iwcm_addr *remote)
{
	struct id *const child = id_new(listener->daemon, &listener->owner, fd);

	if (!child) {
		close(fd);
		return;
	}
	child->remote = *remote;
	cm_init_child(&child->node, &listener->node);

	const struct cm_tuple tuple = tcp_tuple(child->netns, &child->remote, &child->local);
	cm_partner_find(&child->node, &tuple);
	id_note_partner(child);
	feed_connection(child, CM_IN_TCP_ACCEPTED);
}

static void accept_children(struct id *listener)
{
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		union iwcm_addr remote = { .in6 = { 0 } };
		socklen_t len = sizeof(remote);
		const int fd =
			accept4(listener->fd, &remote.sa, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			adopt_child(listener, fd, &remote);
		} else if (errno == EAGAIN) {
			return;
		} else if (errno != ECONNABORTED) {
			/* EINVAL: the owner has stopped the socket, and its DESTROY is on the way.
			 */
			if (errno != EINVAL && log_within_rate())
				log_error("cannot accept on %s: %s",
				          addr_format(&listener->local).text, strerror(errno));
			id_pause_accepting(listener);
			return;
		}
	}
}

static void finish_connect(struct id *id)
{
	int error = tcp_take_error(id->fd);

	/* With nobody on a local port, TCP may pick that port and connect to itself. */
	if (!error && addr_equal(&id->local, &id->remote))
		error = ECONNREFUSED;
	if (error)
		feed_error(id, error);
	else
		feed_connection(id, CM_IN_TCP_CONNECTED);
}

/* Returns how many bytes came. If none did, the node has been told of any end, and may be gone. */
static size_t receive(struct id *id, void *into, size_t room)
{
	const ssize_t len = recv(id_stream(id), into, room, MSG_DONTWAIT);

	if (len > 0)
		return (size_t)len;
	if (len == 0 && id->watching == CM_WATCH_FRAME && id->received_len > 0)
		feed_bad_frame(id, IWCM_REASON_TRUNCATED);
	else if (len == 0)
		feed(id, (struct cm_input){ .kind = CM_IN_PEER_FIN });
	else if (errno != EAGAIN)
		feed_error(id, errno);
	return 0;
}

static enum iwcm_reason reason_of_frame(enum mpa_status status)
{
	switch (status) {
	case MPA_BAD_KEY:
		return IWCM_REASON_BAD_KEY;
	case MPA_BAD_REVISION:
		return IWCM_REASON_BAD_REVISION;
	default:
		return IWCM_REASON_BAD_LENGTH;
	}
}

/* FPDUs may follow a Reply at once, and must stay in the socket. Nothing may follow a Request. */
static void read_frame(struct id *id)
{
	const enum mpa_frame_kind kind =
		id->node.role == IWCM_ROLE_ACTIVE ? MPA_REPLY : MPA_REQUEST;
	struct mpa_frame frame;
	size_t frame_len;
	enum mpa_status status;

	while ((status = mpa_frame_decode(kind, id->received, id->received_len, &frame,
	                                  &frame_len)) == MPA_INCOMPLETE) {
		const size_t end = kind == MPA_REPLY ? frame_len : sizeof(id->received);
		const size_t len =
			receive(id, id->received + id->received_len, end - id->received_len);

		if (len == 0)
			return;
		id->received_len += (uint16_t)len;
	}
	if (status != MPA_OK)
		feed_bad_frame(id, reason_of_frame(status));
	else if (id->received_len > frame_len)
		feed_bad_frame(id, IWCM_REASON_EARLY_DATA);
	else
		feed(id, (struct cm_input){ .kind = CM_IN_FRAME, .frame = &frame });
}

static void check_silence(struct id *id)
{
	uint8_t byte;

	if (receive(id, &byte, sizeof(byte)) > 0)
		feed_bad_frame(id, IWCM_REASON_EARLY_DATA);
}

static struct tcp_progress progress_of(const struct id *id)
{
	return id->relay ? relay_progress(id->relay, id->node.role)
	                 : tcp_progress(id->fd, id->node.role);
}

/* We leave a pending error where it is, for the owner to read. */
static void follow_close(struct id *id, bool has_error)
{
	const struct tcp_progress tcp = progress_of(id);
	const struct {
		bool happened;
		enum cm_input_kind kind;
	} story[] = {
		{ tcp.peer_first, CM_IN_PEER_FIN },
		{ tcp.fin_sent, CM_IN_FIN_SENT },
		{ tcp.fin_acked && !tcp.closed, CM_IN_FIN_ACKED },
		{ tcp.peer_fin && !tcp.peer_first, CM_IN_PEER_FIN },
		{ tcp.closed && tcp.fin_acked, CM_IN_TCP_CLOSED },
	};

	if (tcp.closed && (has_error || !tcp.fin_acked)) {
		feed_error(id, ECONNRESET);
		return;
	}
	/* The data path may have had the RTR and closed in good order, and not yet said so. */
	if (id->watching == CM_WATCH_RESET)
		return;
	for (size_t i = 0; id && i < ARRAY_LEN(story); i++) {
		if (story[i].happened)
			id = feed(id, (struct cm_input){ .kind = story[i].kind });
	}
}

void watch_refresh(struct id *id)
{
	/* A socket that has closed is left to its epoll event, which knows of errors. */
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
		accept_children(id);
		break;
	case CM_WATCH_CONNECT:
		finish_connect(id);
		break;
	case CM_WATCH_FRAME:
		read_frame(id);
		break;
	case CM_WATCH_SILENCE:
		check_silence(id);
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
	/* An MPA responder that hangs up may get a second try. A failure of TLS gets none. */
	const bool is_final = failure.reason != IWCM_REASON_NONE && id->watching == CM_WATCH_FRAME;

	feed(id, (struct cm_input){ .kind = is_final ? CM_IN_BAD_FRAME : CM_IN_TCP_ERROR,
	                            .reason = failure.reason,
	                            .from_peer = failure.from_peer,
	                            .error = ECONNRESET });
}

static void run_relay(struct id *id)
{
	const struct daemon *const daemon = id->daemon;
	const uint64_t number = id->number;
	struct tls_failure failure;

	if (id->watching == CM_WATCH_DISCARD)
		relay_discard(id->relay);
	if (relay_run(id->relay))
		secure_wake(id);
	serve(id, 0); /* first, since a frame may have come ahead of a failure */
	id = id_by_number(daemon, number);
	if (id && id->relay && relay_has_failed(id->relay, &failure))
		feed_relay_failure(id, failure);
}

void watch_on_relays_due(evutil_socket_t fd, short what, void *context)
{
	struct daemon *const daemon = context;

	for (enum relay_line line = 0; line < RELAY_LINE_COUNT; line++) {
		struct id *id;

		for (int i = 0; i < RELAYS_PER_TURN && (id = secure_next(daemon, line)); i++)
			run_relay(id);
		if (!TAILQ_EMPTY(&daemon->relay_lines[line]))
			timer_start(daemon->relay_timer, 0);
	}
}

void watch_on_ready(evutil_socket_t fd, short what, void *daemon)
{
	struct epoll_event events[EVENTS_PER_TURN];
	const int count = epoll_wait(fd, events, EVENTS_PER_TURN, 0);

	for (int i = 0; i < count; i++) {
		struct id *const id = id_by_number(daemon, events[i].data.u64);

		if (id && id->relay && (events[i].events & EPOLLERR))
			relay_note_error(id->relay);
		if (id && id->relay)
			secure_wake(id);
		else if (id)
			serve(id, events[i].events);
	}
}
