/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/tls/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"

enum {
	RECORDS_PER_RUN = 8, /* each way */
};

/* One direction. */
struct flow {
	size_t start;
	size_t end;
	bool ended;
	uint8_t bytes[TLS_RECORD_LEN];
};

enum relay_state {
	RELAY_HANDSHAKING,
	RELAY_HANDSHAKE_FAILED,
	RELAY_RUNNING,
	RELAY_BROKEN,
};

struct relay {
	struct tls *tls;
	int tcp_fd;
	int inner_fd;
	int plain_fd;
	enum relay_state state;
	bool discarding;    /* nobody reads the plain socket */
	bool peer_first;    /* the peer's close_notify came before ours went */
	bool cannot_send;   /* TCP has an error, but there may be more to read */
	uint64_t delivered; /* bytes written for the owner */
	struct flow in;
	struct flow out;
};

struct relay *relay_new(struct tls *tls, int tcp_fd)
{
	struct relay *const relay = calloc(1, sizeof(*relay));
	int ends[2];

	if (!relay ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
		const int error = errno;

		tls_free(tls);
		free(relay);
		errno = error;
		return NULL;
	}
	relay->tls = tls;
	relay->tcp_fd = tcp_fd;
	relay->inner_fd = ends[0];
	relay->plain_fd = ends[1];
	return relay;
}

void relay_free(struct relay *relay)
{
	/* Closing the inner socket with a byte unread gives the owner ECONNRESET. */
	if (!relay->in.ended || !relay->out.ended)
		(void)send(relay->plain_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	close(relay->inner_fd);
	close(relay->plain_fd);
	tls_free(relay->tls);
	free(relay);
}

int relay_plain_fd(const struct relay *relay)
{
	return relay->plain_fd;
}

int relay_inner_fd(const struct relay *relay)
{
	return relay->inner_fd;
}

/* Returns false if some of the record has to wait. */
static bool deliver(struct relay *relay)
{
	struct flow *const in = &relay->in;

	while (in->start < in->end && !relay->discarding) {
		const ssize_t sent = send(relay->inner_fd, in->bytes + in->start,
		                          in->end - in->start, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0 && errno == EPIPE)
			break; /* the owner has shut its reading down */
		if (sent < 0)
			return false;
		in->start += (size_t)sent;
		relay->delivered += (size_t)sent;
	}
	in->start = in->end = 0;
	return true;
}

/* Each of these two moves one record, and returns false if it cannot go on. */
static bool step_in(struct relay *relay)
{
	struct flow *const in = &relay->in;
	size_t len;

	if (in->ended || relay->state != RELAY_RUNNING || !deliver(relay))
		return false;

	const enum tls_status status = tls_read(relay->tls, in->bytes, sizeof(in->bytes), &len);
	if (status == TLS_OK) {
		in->end = len;
		return deliver(relay);
	}
	if (status == TLS_END) {
		in->ended = true;
		relay->peer_first = !relay->out.ended;
		shutdown(relay->inner_fd, SHUT_WR);
	}
	if (status == TLS_FAILED)
		relay->state = RELAY_BROKEN;
	return false;
}

static bool step_out(struct relay *relay)
{
	struct flow *const out = &relay->out;

	if (out->ended || relay->state != RELAY_RUNNING || relay->cannot_send)
		return false;
	if (out->end == 0) {
		const ssize_t len =
			recv(relay->inner_fd, out->bytes, sizeof(out->bytes), MSG_DONTWAIT);

		if (len < 0)
			return false;
		out->end = (size_t)len;
	}

	const enum tls_status status =
		out->end > 0 ? tls_write(relay->tls, out->bytes, out->end) : tls_finish(relay->tls);
	relay->cannot_send = status == TLS_FAILED;
	if (status != TLS_OK)
		return false;
	out->ended = out->end == 0;
	out->end = 0;
	if (out->ended)
		shutdown(relay->tcp_fd, SHUT_WR);
	return true;
}

static bool run_flow(struct relay *relay, bool (*step)(struct relay *relay))
{
	for (int i = 0; i < RECORDS_PER_RUN; i++) {
		if (!step(relay))
			return false;
	}
	return true;
}

bool relay_run(struct relay *relay)
{
	if (relay->state == RELAY_HANDSHAKING) {
		const enum tls_status status = tls_handshake(relay->tls);

		if (status == TLS_OK)
			relay->state = RELAY_RUNNING;
		else if (status == TLS_FAILED)
			relay->state = RELAY_HANDSHAKE_FAILED;
	}
	if (relay->state != RELAY_RUNNING)
		return false;

	const bool more_out = run_flow(relay, step_out);
	const bool more_in = run_flow(relay, step_in);

	/* Fail only after reading all that came, since an alert or a Terminate may say why. */
	if (relay->cannot_send && !more_in && !(relay->in.ended && relay->out.ended))
		relay->state = RELAY_BROKEN;
	return more_out || more_in;
}

void relay_discard(struct relay *relay)
{
	relay->discarding = true;
}

void relay_note_error(struct relay *relay)
{
	relay->cannot_send = true;
}

bool relay_is_secured(const struct relay *relay)
{
	return relay->state == RELAY_RUNNING || relay->state == RELAY_BROKEN;
}

bool relay_has_failed(const struct relay *relay, struct tls_failure *failure)
{
	*failure = tls_failure(relay->tls);
	return relay->state == RELAY_HANDSHAKE_FAILED || relay->state == RELAY_BROKEN;
}

struct tcp_progress relay_progress(const struct relay *relay, enum iwcm_role role)
{
	/* TCP need not be closed yet. With nothing unread, the kernel finishes that by itself. */
	const bool closed = relay->in.ended && relay->out.ended;

	return (struct tcp_progress){
		.peer_fin = relay->in.ended,
		.peer_first = relay->peer_first,
		.fin_sent = relay->out.ended,
		.fin_acked =
			closed || (relay->out.ended && tcp_progress(relay->tcp_fd, role).fin_acked),
		.closed = closed,
	};
}

uint64_t relay_bytes_moved(const struct relay *relay)
{
	const uint64_t on_tcp = tcp_bytes_moved(relay->tcp_fd);
	int unread = 0;

	if (!relay->in.ended || ioctl(relay->plain_fd, FIONREAD, &unread) != 0)
		return on_tcp;
	return on_tcp + relay->delivered - (unsigned int)MAX(unread, 0);
}
