/* SPDX-License-Identifier: BSD-2-Clause */
/* The socket transport: many FPDUs per system call, sent from where the payload lies. */
#include "datapath/transport.h"

#include <errno.h>
#include <iwcm/mpa.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/descriptor.h"
#include "common/util.h"
#include "datapath/pages.h"

enum {
	BATCH_LEN = 256 * 1024,
	COPY_UP_TO =
		512, /* a segment, on average: the kernel takes longer over so many small pieces */
	FIRST_ROOM = 4 * 1024,
	MAX_READ_AHEAD = 256 * 1024,
	WIRE_PIECES = RDMAP_BATCH_PIECES + 2 * RDMAP_BATCH_SEGMENTS,
	BATCHES_PER_MSS_CHECK = 64,
};

/* It grows with the traffic, so a quiet connection stays small and a busy one stops allocating. */
struct buffer {
	uint8_t *bytes;
	size_t room;
	size_t start;
	size_t end;
};

struct socket_transport {
	struct transport base;
	struct mpa_stream out;
	struct mpa_stream in;
	struct buffer unsent;
	struct buffer received;
	size_t wanted_room; /* of received, at the next fetch */
	bool fits_mss;
	unsigned int split_batches;
};

static struct socket_transport *socket_of(struct transport *transport)
{
	return CONTAINER_OF(transport, struct socket_transport, base);
}

/* Moves the contents to the front, and makes the buffer at least this large. */
static bool buffer_prepare(struct buffer *buffer, size_t size)
{
	if (buffer->start > 0)
		memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end - buffer->start);
	buffer->end -= buffer->start;
	buffer->start = 0;
	if (size <= buffer->room)
		return true;
	size = roundup(size, (size_t)FIRST_ROOM);

	uint8_t *const bytes = realloc(buffer->bytes, size);
	if (!bytes)
		return false;
	buffer->bytes = bytes;
	buffer->room = size;
	return true;
}

static void measure_segments(struct socket_transport *self)
{
	int mss = UINT16_MAX; /* stands for large FPDUs, or a socket that is not TCP */
	socklen_t len = sizeof(mss);

	if (self->fits_mss)
		getsockopt(self->base.fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &len);
	self->base.max_segment = mpa_mulpdu((size_t)mss, self->out.markers);
}

static enum transport_status status_of_errno(void)
{
	return errno == EAGAIN || errno == EINTR ? TRANSPORT_AGAIN : TRANSPORT_BROKEN;
}

static size_t room(struct transport *transport)
{
	return BATCH_LEN;
}

static enum transport_status flush(struct transport *transport)
{
	struct buffer *const unsent = &socket_of(transport)->unsent;

	if (unsent->start == unsent->end)
		return TRANSPORT_OK;

	const ssize_t sent = send(transport->fd, unsent->bytes + unsent->start,
	                          unsent->end - unsent->start, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return status_of_errno();
	unsent->start += (size_t)sent;
	return unsent->start == unsent->end ? TRANSPORT_OK : TRANSPORT_AGAIN;
}

static enum transport_status send_copy(struct socket_transport *self,
                                       const struct rdmap_batch *batch)
{
	struct buffer *const unsent = &self->unsent;

	for (size_t i = 0; i < batch->segment_count; i++) {
		const struct rdmap_segment *const segment = &batch->segments[i];
		const size_t len = mpa_fpdu_wire_len(&self->out, segment->len);

		if (!buffer_prepare(unsent, unsent->end - unsent->start + len))
			return TRANSPORT_BROKEN;
		unsent->end += mpa_fpdu_encode(&self->out, segment->pieces, segment->piece_count,
		                               unsent->bytes + unsent->end);
	}
	return flush(&self->base);
}

/* Copies what the socket did not take, so that the memory can be unpinned. */
static enum transport_status hold_back(struct buffer *unsent, const struct iovec *piece,
                                       size_t sent, size_t total)
{
	if (!buffer_prepare(unsent, total - sent))
		return TRANSPORT_BROKEN;
	for (size_t skip = sent; unsent->end < total - sent; piece++) {
		const size_t skipped = MIN(skip, piece->iov_len);

		memcpy(unsent->bytes + unsent->end, (const uint8_t *)piece->iov_base + skipped,
		       piece->iov_len - skipped);
		unsent->end += piece->iov_len - skipped;
		skip -= skipped;
	}
	return TRANSPORT_AGAIN;
}

static enum transport_status send_in_place(struct socket_transport *self,
                                           const struct rdmap_batch *batch)
{
	struct mpa_wrapping wrappings[RDMAP_BATCH_SEGMENTS];
	struct iovec wire[WIRE_PIECES];
	struct iovec *piece = wire;
	size_t total = 0;

	for (size_t i = 0; i < batch->segment_count; i++) {
		const struct rdmap_segment *const segment = &batch->segments[i];
		struct mpa_wrapping *const wrapping = &wrappings[i];

		mpa_fpdu_wrap(&self->out, segment->pieces, segment->piece_count, wrapping);
		*piece++ = (struct iovec){ wrapping->header, sizeof(wrapping->header) };
		piece = mempcpy(piece, segment->pieces, segment->piece_count * sizeof(*piece));
		*piece++ = (struct iovec){ wrapping->trailer, wrapping->trailer_len };
		total += sizeof(wrapping->header) + segment->len + wrapping->trailer_len;
	}

	const struct msghdr message = { .msg_iov = wire, .msg_iovlen = (size_t)(piece - wire) };
	const ssize_t sent = sendmsg(self->base.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0 && status_of_errno() == TRANSPORT_BROKEN)
		return TRANSPORT_BROKEN;
	if ((size_t)MAX(sent, 0) == total)
		return TRANSPORT_OK;
	return hold_back(&self->unsent, wire, (size_t)MAX(sent, 0), total);
}

static enum transport_status send_batch(struct transport *transport,
                                        const struct rdmap_batch *batch)
{
	struct socket_transport *const self = socket_of(transport);

	/* The MSS grows with the peer's window. That only matters once messages get split. */
	if (batch->len > transport->max_segment &&
	    ++self->split_batches % BATCHES_PER_MSS_CHECK == 0)
		measure_segments(self);
	/* Bytes that change between the CRC and the send would look like damage to the peer. */
	if (self->out.markers || (self->out.crc && batch->may_change) ||
	    batch->len <= batch->segment_count * COPY_UP_TO)
		return send_copy(self, batch);
	return send_in_place(self, batch);
}

static void finish(struct transport *transport)
{
	shutdown(transport->fd, SHUT_WR);
}

static void attend(struct transport *transport)
{
}

static enum transport_status fetch(struct transport *transport)
{
	struct socket_transport *const self = socket_of(transport);
	struct buffer *const received = &self->received;

	if (!buffer_prepare(received, self->wanted_room))
		return TRANSPORT_BROKEN;

	const ssize_t len = recv(transport->fd, received->bytes + received->end,
	                         received->room - received->end, MSG_DONTWAIT);
	if (len < 0)
		return status_of_errno();
	if (len == 0)
		return received->end == 0 ? TRANSPORT_END : TRANSPORT_TRUNCATED;
	received->end += (size_t)len;
	if (received->end == received->room)
		self->wanted_room = MIN(2 * received->room, (size_t)MAX_READ_AHEAD);
	return TRANSPORT_OK;
}

static enum transport_status next(struct transport *transport, struct iovec *segment)
{
	struct socket_transport *const self = socket_of(transport);
	struct buffer *const received = &self->received;
	struct mpa_fpdu fpdu;

	if (received->start == received->end)
		return TRANSPORT_AGAIN;
	switch (mpa_fpdu_decode(&self->in, received->bytes + received->start,
	                        received->end - received->start, &fpdu)) {
	case MPA_OK:
		received->start += fpdu.wire_len;
		*segment = (struct iovec){ (void *)fpdu.ulpdu, fpdu.ulpdu_len };
		return TRANSPORT_OK;
	case MPA_INCOMPLETE:
		self->wanted_room = MAX(self->wanted_room, fpdu.wire_len);
		return TRANSPORT_AGAIN;
	case MPA_BAD_CRC:
		return TRANSPORT_BAD_CRC;
	default:
		return TRANSPORT_BAD_MARKER;
	}
}

static enum transport_status discard(struct transport *transport)
{
	struct buffer *const received = &socket_of(transport)->received;

	received->start = received->end;
	return fetch(transport);
}

static short await(struct transport *transport, short wanted, bool spinning)
{
	return spinning ? 0 : wanted;
}

static void buffer_rest(struct buffer *buffer)
{
	buffer_prepare(buffer, 0);
	if (buffer->room > FIRST_ROOM)
		pages_give_back(buffer->bytes + buffer->end, buffer->room - buffer->end,
		                MADV_DONTNEED);
}

static bool rest(struct transport *transport)
{
	buffer_rest(&socket_of(transport)->unsent);
	buffer_rest(&socket_of(transport)->received);
	return true;
}

static void destroy(struct transport *transport)
{
	struct socket_transport *const self = socket_of(transport);

	descriptor_close(transport->fd);
	free(self->unsent.bytes);
	free(self->received.bytes);
	free(self);
}

struct transport *transport_over_socket(int fd, const struct iwcm_agreement *agreement)
{
	static const struct transport_ops ops = {
		.room = room,
		.send = send_batch,
		.flush = flush,
		.finish = finish,
		.attend = attend,
		.fetch = fetch,
		.next = next,
		.discard = discard,
		.await = await,
		.rest = rest,
		.destroy = destroy,
	};
	struct socket_transport *const self = malloc(sizeof(*self));

	if (!self)
		return NULL;
	*self = (struct socket_transport){
		.base = { .ops = &ops, .fd = fd },
		.out = { .crc = agreement->crc, .markers = agreement->send_markers },
		.in = { .crc = agreement->crc, .markers = agreement->receive_markers },
		.wanted_room = FIRST_ROOM,
		/* A peer asks for markers in order to place each TCP segment by itself. */
		.fits_mss = agreement->small_fpdus || agreement->send_markers,
	};
	measure_segments(self);
	return &self->base;
}
