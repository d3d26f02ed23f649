/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/util.h"
#include "iwcmd/relay.h"
#include "iwcmd/secure.h"
#include "iwcmd/tcp.h"

enum {
	EVENTS_PER_PASS = 4096, /* they are only put in line, and must not hide other users' */
	ACCEPTS_PER_TURN = 16,
	DISCARD_LEN = 16 * 1024 * 1024,
};

static chore_work serve_ready;
static void read_frame(struct id *id);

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

/* It gives way, unless its Request is there and we had yet to look. */
static void give_way(struct id *oldest)
{
	const struct daemon *const daemon = oldest->daemon;
	const uint64_t number = oldest->number;

	read_frame(oldest);
	oldest = id_by_number(daemon, number);
	if (oldest && oldest->half_open_at)
		id_refuse(oldest, IWCM_REASON_TOO_MANY_HALF_OPEN);
}

int watch_make_room(struct user *user, int fd)
{
	const bool is_short = !user_may_keep(user, fd);

	if (TAILQ_EMPTY(&user->half_open) || (!is_short && !user_is_at_limit(user, HOLDING_IDS)))
		return fd;
	give_way(TAILQ_FIRST(&user->half_open));

	/* Or the next descriptor would take the free number, and the table would creep full. */
	const int copy = is_short ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (copy < 0)
		return fd;
	close(MAX(fd, copy));
	return MIN(fd, copy);
}

/* Two sockets that are connected by one tuple at one time are the ends of one connection. */
static void find_partner(struct id *child)
{
	const struct cm_tuple tuple = tcp_tuple(child->netns, &child->remote, &child->local);
	const struct cm_node *const node = cm_partner_dialler(child->node.cm, &tuple);

	if (!node)
		return;

	const int fd = CONTAINER_OF(node, struct id, node)->fd;
	const union iwcm_addr local = addr_of_socket(fd);
	const union iwcm_addr remote = addr_of_peer(fd);
	const struct cm_tuple present = tcp_tuple(child->netns, &local, &remote);
	if (memcmp(&present, &tuple, sizeof(tuple)) != 0 ||
	    tcp_progress(fd, IWCM_ROLE_ACTIVE).closed ||
	    tcp_progress(child->fd, IWCM_ROLE_PASSIVE).closed)
		return;
	cm_partner_find(&child->node, &tuple);
	id_note_partner(child);
}

static void adopt_child(struct id *listener, int fd, const union iwcm_addr *remote)
{
	struct user *const user = listener->user;

	if (listener->half_open_count >= listener->daemon->config.half_open_limit)
		give_way(CONTAINER_OF(TAILQ_FIRST(&listener->node.children.half_open), struct id,
		                      node));
	else if (user->half_open_count >= listener->daemon->descriptor_limit / 2)
		give_way(TAILQ_FIRST(&user->half_open)); /* or the user could open no link */
	fd = watch_make_room(user, fd);

	/* One too many still gets an id for a moment, so that both ends can learn why it failed. */
	const bool is_short = !user_may_keep(user, fd);
	const bool is_too_many = user_is_at_limit(user, HOLDING_IDS);
	struct id *const child = id_new(user, &listener->owner, fd);
	if (!child) {
		close(fd);
		return;
	}
	child->remote = *remote;
	child->netns = listener->netns;
	child->half_open_at = listener;
	listener->half_open_count++;
	user->half_open_count++;
	TAILQ_INSERT_TAIL(&user->half_open, child, of_half_open);
	cm_init_child(&child->node, &listener->node);
	find_partner(child);
	if (is_too_many)
		id_refuse(child, IWCM_REASON_TOO_MANY_IDS);
	else if (is_short)
		feed(child, (struct cm_input){ .kind = CM_IN_ABORT,
		                               .reason = IWCM_REASON_SYSTEM_ERROR,
		                               .error = EMFILE });
	else
		feed_connection(child, CM_IN_TCP_ACCEPTED);
}

/* Returns whether there may be more. */
static bool accept_child(struct id *listener)
{
	union iwcm_addr remote = { .in6 = { 0 } };
	socklen_t len = sizeof(remote);
	const int fd = accept4(listener->fd, &remote.sa, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		adopt_child(listener, fd, &remote);
		return true;
	}
	switch (errno) {
	case EINTR:
		tcp_unblock(listener->fd);
		return true;
	case ECONNABORTED:
		return true;
	case EAGAIN:
	case EINVAL: /* the owner has stopped the socket, and its DESTROY is on the way */
		return false;
	default:
		if (log_within_rate())
			log_error("cannot accept on %s: %s", addr_format(&listener->local).text,
			          strerror(errno));
		id_pause_accepting(listener);
		return false;
	}
}

static void accept_children(struct id *listener)
{
	/* Or peers could pile up events for an owner that is not reading. */
	if (outbox_is_swamped(listener->link)) {
		id_pause_accepting(listener);
		return;
	}
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		if (!accept_child(listener))
			return;
		if (!user_has_time(listener->user))
			break;
	}
	user_post(listener->user, &listener->serving, serve_ready);
}

static void finish_connect(struct id *id, uint32_t events)
{
	int error = events & (EPOLLERR | EPOLLHUP) ? tcp_take_error(id->fd) : 0;

	/* With nobody on a local port, TCP may pick that port and connect to itself. */
	if (!error && addr_equal(&id->local, &id->remote))
		error = ECONNREFUSED;
	if (error)
		feed_error(id, error);
	else
		feed_connection(id, CM_IN_TCP_CONNECTED);
}

static void keep_received(struct id *id, const uint8_t *bytes, size_t len)
{
	if (len == 0)
		return;
	id->received = malloc(len);
	if (!id->received) {
		feed_error(id, ENOMEM);
		return;
	}
	memcpy(id->received, bytes, len);
	id->received_len = (uint16_t)len;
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

/* Adds to the *len bytes of a frame. If none came, the node has been told of any end, and may be
 * gone. */
static bool receive_more(struct id *id, uint8_t *bytes, size_t *len, size_t end)
{
	const ssize_t more = recv(id_stream(id), bytes + *len, end - *len, MSG_DONTWAIT);

	if (more > 0)
		*len += (size_t)more;
	else if (more < 0 && errno == EAGAIN)
		keep_received(id, bytes, *len);
	else if (more < 0)
		feed_error(id, errno);
	else if (*len > 0)
		feed_bad_frame(id, IWCM_REASON_TRUNCATED);
	else
		feed(id, (struct cm_input){ .kind = CM_IN_PEER_FIN });
	return more > 0;
}

/* FPDUs may follow a Reply at once, and must stay in the socket. Nothing may follow a Request. */
static void read_frame(struct id *id)
{
	const enum mpa_frame_kind kind =
		id->node.role == IWCM_ROLE_ACTIVE ? MPA_REPLY : MPA_REQUEST;
	uint8_t bytes[MPA_MAX_FRAME_LEN + 1] = {
		0
	}; /* one over, to notice data behind a Request */
	size_t len = id->received_len;
	struct mpa_frame frame;
	size_t frame_len;
	enum mpa_status status;

	if (len > 0)
		memcpy(bytes, id->received, len);
	id_drop_received(id);
	while ((status = mpa_frame_decode(kind, bytes, len, &frame, &frame_len)) ==
	       MPA_INCOMPLETE) {
		if (!receive_more(id, bytes, &len, kind == MPA_REPLY ? frame_len : sizeof(bytes)))
			return;
	}
	if (status != MPA_OK)
		feed_bad_frame(id, reason_of_frame(status));
	else if (len > frame_len)
		feed_bad_frame(id, IWCM_REASON_EARLY_DATA);
	else
		feed(id, (struct cm_input){ .kind = CM_IN_FRAME, .frame = &frame });
}

static void check_silence(struct id *id)
{
	uint8_t byte;
	size_t len = 0;

	if (receive_more(id, &byte, &len, sizeof(byte)))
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

	id->last_tcp = tcp.last;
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
		finish_connect(id, events);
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

void watch_run_relays(struct chore *chore)
{
	struct user *const user = CONTAINER_OF(chore, struct user, relaying);

	for (enum relay_line line = 0; line < RELAY_LINE_COUNT; line++) {
		struct id *const id = secure_next(user, line);

		if (id)
			run_relay(id);
		if (!TAILQ_EMPTY(&user->relay_lines[line]))
			user_post(user, chore, watch_run_relays);
	}
}

static void serve_ready(struct chore *chore)
{
	struct id *const id = CONTAINER_OF(chore, struct id, serving);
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
		relay_note_error(id->relay);
	secure_wake(id);
}

void watch_on_ready(evutil_socket_t fd, short what, void *daemon)
{
	struct epoll_event events[EVENTS_PER_PASS];
	const int count = epoll_wait(fd, events, EVENTS_PER_PASS, 0);

	for (int i = 0; i < count; i++) {
		struct id *const id = id_by_number(daemon, events[i].data.u64);

		if (id)
			note_ready(id, events[i].events);
	}
}
