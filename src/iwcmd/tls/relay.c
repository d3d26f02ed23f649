/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/tls/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"

enum {
	BATCH_LEN = 7 * TLS_RECORD_LEN, /* malloc() would map a larger one */
	BATCHES_PER_RUN = 2,            /* each way */
};

/* One direction. */
struct flow {
	size_t start;
	size_t end;
	bool ended;
	uint8_t *bytes; /* NULL between runs, unless some have to wait */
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
	enum tls_status
		last_read; /* an end or a failure waits here until all before it is delivered */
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
	free(relay->in.bytes);
	free(relay->out.bytes);
	free(relay);
}

int relay_plain_fd(const struct relay *relay)
{
	return relay->plain_fd;
}

int relay_tcp_fd(const struct relay *relay)
{
	return relay->tcp_fd;
}

int relay_inner_fd(const struct relay *relay)
{
	return relay->inner_fd;
}

/* Returns false if some of the batch has to wait. */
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

static bool has_read_all(const struct relay *relay)
{
	return relay->last_read == TLS_END || relay->last_read == TLS_FAILED;
}

static void read_records(struct relay *relay)
{
	struct flow *const in = &relay->in;

	do {
		size_t len;

		relay->last_read =
			tls_read(relay->tls, in->bytes + in->end, BATCH_LEN - in->end, &len);
		in->end += relay->last_read == TLS_OK ? len : 0;
	} while (relay->last_read == TLS_OK && in->end < BATCH_LEN);
}

/* step_in() and step_out() each move one batch, and return false if they cannot go on. */
static bool step_in(struct relay *relay)
{
	if (!deliver(relay))
		return false;
	if (!has_read_all(relay))
		read_records(relay);
	if (!deliver(relay))
		return false;
	if (relay->last_read == TLS_END) {
		relay->in.ended = true;
		relay->peer_first = !relay->out.ended;
		shutdown(relay->inner_fd, SHUT_WR);
	}
	if (relay->last_read == TLS_FAILED)
		relay->state = RELAY_BROKEN;
	return relay->last_read == TLS_OK;
}

static void cork(const struct relay *relay, bool is_on)
{
	setsockopt(relay->tcp_fd, IPPROTO_TCP, TCP_CORK, &(int){ is_on }, sizeof(int));
}

/* OpenSSL makes a system call for each record, and the cork lets them share segments. */
static enum tls_status write_records(struct relay *relay)
{
	struct flow *const out = &relay->out;
	const bool are_several = out->end - out->start > TLS_RECORD_LEN;
	enum tls_status status = TLS_OK;

	if (are_several)
		cork(relay, true);
	while (out->start < out->end && status == TLS_OK) {
		const size_t len = MIN(out->end - out->start, (size_t)TLS_RECORD_LEN);

		status = tls_write(relay->tls, out->bytes + out->start, len);
		out->start += status == TLS_OK ? len : 0;
	}
	if (are_several)
		cork(relay, false);
	return status;
}

static bool step_out(struct relay *relay)
{
	struct flow *const out = &relay->out;

	if (relay->cannot_send || relay->last_read == TLS_FAILED)
		return false;
	if (out->end == 0) {
		const ssize_t len = recv(relay->inner_fd, out->bytes, BATCH_LEN, MSG_DONTWAIT);

		if (len < 0)
			return false;
		out->end = (size_t)len;
	}

	const enum tls_status status = out->end > 0 ? write_records(relay) : tls_finish(relay->tls);
	relay->cannot_send = status == TLS_FAILED;
	if (status != TLS_OK)
		return false;
	out->ended = out->end == 0;
	out->start = out->end = 0;
	if (out->ended)
		shutdown(relay->tcp_fd, SHUT_WR);
	return !out->ended;
}

/* Returns whether it could go on. */
static bool run_flow(struct relay *relay, struct flow *flow, bool (*step)(struct relay *relay))
{
	if (flow->ended || relay->state != RELAY_RUNNING)
		return false;
	if (!flow->bytes && !(flow->bytes = malloc(BATCH_LEN))) {
		relay->state = RELAY_BROKEN;
		return false;
	}

	bool goes_on = true;
	for (int i = 0; i < BATCHES_PER_RUN && goes_on; i++)
		goes_on = step(relay);
	if (flow->end == 0) {
		free(flow->bytes);
		flow->bytes = NULL;
	}
	return goes_on;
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

	const bool more_out = run_flow(relay, &relay->out, step_out);
	const bool more_in = run_flow(relay, &relay->in, step_in);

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

bool relay_is_steady(const struct relay *relay)
{
	return relay->state == RELAY_RUNNING && !relay->in.ended && !relay->out.ended &&
	       !relay->cannot_send && !relay->discarding;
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
