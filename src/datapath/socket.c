/* SPDX-License-Identifier: BSD-2-Clause */
/* The socket carrier: MPA, with many FPDUs for each system call. */
#include "datapath/carrier.h"

#include <assert.h>
#include <errno.h>
#include <iwcm/mpa.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/copy.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "common/util.h"
#include "datapath/pages.h"

enum {
	BATCH_LEN = 256 * 1024,
	ALWAYS_COPY_UP_TO = 16 * 1024,
	MAX_HOLES = 16,
	FIRST_ROOM = 4 * 1024,
	MAX_READ_AHEAD = 256 * 1024,
	BATCHES_PER_MSS_CHECK = 64,
};

/* It grows with the traffic, so a quiet connection stays small and a busy one stops allocating. */
struct buffer {
	uint8_t *bytes;
	size_t room;
	size_t start;
	size_t end;
};

/* A gap in the unsent bytes, for a payload that is sent from where it lies. */
struct hole {
	size_t at;
	struct iovec payload;
};

struct socket_carrier {
	struct carrier base;
	struct mpa_stream out;
	struct mpa_stream in;
	struct buffer unsent;
	struct buffer received;
	size_t wanted_room; /* of received, at the next fetch */
	bool fits_mss;
	bool copies_for_crc;
	unsigned int split_batches;
	size_t hole_count;
	struct hole holes[MAX_HOLES];
};

static struct socket_carrier *socket_of(struct carrier *carrier)
{
	return CONTAINER_OF(carrier, struct socket_carrier, base);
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

static void measure_frames(struct socket_carrier *self)
{
	int mss = UINT16_MAX; /* stands for large FPDUs, or a socket that is not TCP */
	socklen_t len = sizeof(mss);

	if (self->fits_mss)
		sys_getsockopt(self->base.fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &len);

	/* A full FPDU has no pad, since siw finds a bad CRC if a segment ends behind one. */
	const size_t most = mpa_mulpdu((size_t)mss, self->out.markers);
	self->base.max_frame = (uint32_t)(most - (most + sizeof(uint16_t)) % sizeof(uint32_t));
}

static enum carrier_status status_of_errno(void)
{
	return errno == EAGAIN || errno == EINTR ? CARRIER_AGAIN : CARRIER_BROKEN;
}

static size_t room(struct carrier *carrier)
{
	return BATCH_LEN;
}

/* Bytes that changed between their CRC and the send would look like damage to the peer. */
static bool can_send_in_place(const struct socket_carrier *self, const struct payload *payload)
{
	return payload->len > ALWAYS_COPY_UP_TO && self->hole_count + payload->count <= MAX_HOLES &&
	       !self->out.markers &&
	       !(self->out.crc && (self->copies_for_crc || payload->is_response));
}

static void append(struct buffer *buffer, const void *bytes, size_t len)
{
	memcpy(buffer->bytes + buffer->end, bytes, len);
	buffer->end += len;
}

/* The first piece is the frame's header. */
static void put_with_holes(struct socket_carrier *self, const struct iovec *pieces, size_t count)
{
	struct buffer *const unsent = &self->unsent;
	struct mpa_wrapping wrapping;

	mpa_fpdu_wrap(&self->out, pieces, count, &wrapping);
	append(unsent, wrapping.header, sizeof(wrapping.header));
	append(unsent, pieces[0].iov_base, pieces[0].iov_len);
	for (size_t i = 1; i < count; i++) {
		self->holes[self->hole_count++] = (struct hole){ unsent->end, pieces[i] };
		unsent->end += pieces[i].iov_len;
	}
	append(unsent, wrapping.trailer, wrapping.trailer_len);
}

static bool put(struct carrier *carrier, const struct frame *frame)
{
	struct socket_carrier *const self = socket_of(carrier);
	const struct payload *const payload = &frame->payload;
	struct buffer *const unsent = &self->unsent;
	struct iovec pieces[1 + MAX_SGE];

	assert(unsent->start == 0);
	if (!buffer_prepare(unsent,
	                    unsent->end + mpa_fpdu_wire_len(&self->out,
	                                                    frame->header_len + payload->len))) {
		self->hole_count = unsent->end = 0;
		return false;
	}
	pieces[0] = (struct iovec){ (void *)frame->header, frame->header_len };
	for (size_t i = 0; i < payload->count; i++)
		pieces[1 + i] = payload->pieces[i];
	if (can_send_in_place(self, payload))
		put_with_holes(self, pieces, 1 + payload->count);
	else
		unsent->end += mpa_fpdu_encode(&self->out, pieces, 1 + payload->count,
		                               unsent->bytes + unsent->end);
	return true;
}

static ssize_t send_round_holes(const struct socket_carrier *self)
{
	struct iovec wire[2 * MAX_HOLES + 1];
	size_t count = 0;
	size_t at = 0;

	for (const struct hole *hole = self->holes; hole < self->holes + self->hole_count; hole++) {
		wire[count++] = (struct iovec){ self->unsent.bytes + at, hole->at - at };
		wire[count++] = hole->payload;
		at = hole->at + hole->payload.iov_len;
	}
	wire[count++] = (struct iovec){ self->unsent.bytes + at, self->unsent.end - at };
	return sys_sendmsg(self->base.fd, &(struct msghdr){ .msg_iov = wire, .msg_iovlen = count },
	                   MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Copies what the socket has not taken, since the program's memory is ours only for this call. */
static void fill_holes(struct socket_carrier *self)
{
	struct buffer *const unsent = &self->unsent;

	for (const struct hole *hole = self->holes; hole < self->holes + self->hole_count; hole++) {
		const size_t sent = MAX(unsent->start, hole->at) - hole->at;

		if (sent < hole->payload.iov_len)
			copy_payload(unsent->bytes + hole->at + sent,
			             (const uint8_t *)hole->payload.iov_base + sent,
			             hole->payload.iov_len - sent);
	}
}

static enum carrier_status flush(struct carrier *carrier)
{
	struct socket_carrier *const self = socket_of(carrier);
	struct buffer *const unsent = &self->unsent;
	const size_t len = unsent->end - unsent->start;

	if (len == 0)
		return CARRIER_OK;

	const ssize_t sent = self->hole_count > 0
	                             ? send_round_holes(self)
	                             : sys_send(carrier->fd, unsent->bytes + unsent->start, len,
	                                        MSG_DONTWAIT | MSG_NOSIGNAL);
	/* If the kernel cannot read the memory, our copy raises the signal for that. */
	const enum carrier_status status =
		sent < 0 && errno != EFAULT ? status_of_errno() : CARRIER_AGAIN;

	unsent->start += (size_t)MAX(sent, 0);
	if (status == CARRIER_AGAIN)
		fill_holes(self);
	self->hole_count = 0;
	if (unsent->start < unsent->end)
		return status;
	unsent->start = unsent->end = 0;
	/* The MSS grows with the peer's window. That only matters once messages get split. */
	if (len > carrier->max_frame && ++self->split_batches % BATCHES_PER_MSS_CHECK == 0)
		measure_frames(self);
	return CARRIER_OK;
}

static size_t backlog(struct carrier *carrier)
{
	const struct buffer *const unsent = &socket_of(carrier)->unsent;
	int queued = 0;

	syscall(SYS_ioctl, carrier->fd, SIOCOUTQ, &queued);
	return (size_t)queued + unsent->end - unsent->start;
}

static void finish(struct carrier *carrier)
{
	sys_shutdown(carrier->fd, SHUT_WR);
}

static void attend(struct carrier *carrier)
{
}

static enum carrier_status fetch(struct carrier *carrier)
{
	struct socket_carrier *const self = socket_of(carrier);
	struct buffer *const received = &self->received;

	if (!buffer_prepare(received, self->wanted_room))
		return CARRIER_BROKEN;

	const ssize_t len = sys_recv(carrier->fd, received->bytes + received->end,
	                             received->room - received->end, MSG_DONTWAIT);
	if (len < 0)
		return status_of_errno();
	if (len == 0)
		return received->end == 0 ? CARRIER_END : CARRIER_TRUNCATED;
	received->end += (size_t)len;
	if (received->end == received->room)
		self->wanted_room = MIN(2 * received->room, (size_t)MAX_READ_AHEAD);
	return CARRIER_OK;
}

static enum carrier_status next(struct carrier *carrier, struct iovec *frame)
{
	struct socket_carrier *const self = socket_of(carrier);
	struct buffer *const received = &self->received;
	struct mpa_fpdu fpdu;

	if (received->start == received->end)
		return CARRIER_AGAIN;
	switch (mpa_fpdu_decode(&self->in, received->bytes + received->start,
	                        received->end - received->start, &fpdu)) {
	case MPA_OK:
		received->start += fpdu.wire_len;
		*frame = (struct iovec){ (void *)fpdu.ulpdu, fpdu.ulpdu_len };
		return CARRIER_OK;
	case MPA_INCOMPLETE:
		self->wanted_room = MAX(self->wanted_room, fpdu.wire_len);
		return CARRIER_AGAIN;
	case MPA_BAD_CRC:
		return CARRIER_BAD_CRC;
	default:
		return CARRIER_BAD_FRAMING;
	}
}

static enum carrier_status discard(struct carrier *carrier)
{
	struct buffer *const received = &socket_of(carrier)->received;

	received->start = received->end;
	return fetch(carrier);
}

static short await(struct carrier *carrier, short wanted, bool spinning)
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

static bool rest(struct carrier *carrier)
{
	buffer_rest(&socket_of(carrier)->unsent);
	buffer_rest(&socket_of(carrier)->received);
	return true;
}

static void destroy(struct carrier *carrier)
{
	struct socket_carrier *const self = socket_of(carrier);

	descriptor_close(carrier->fd);
	free(self->unsent.bytes);
	free(self->received.bytes);
	free(self);
}

struct carrier *carrier_over_socket(int fd, const struct iwcm_agreement *agreement)
{
	static const struct carrier_ops ops = {
		.room = room,
		.put = put,
		.flush = flush,
		.finish = finish,
		.backlog = backlog,
		.attend = attend,
		.fetch = fetch,
		.next = next,
		.discard = discard,
		.await = await,
		.rest = rest,
		.destroy = destroy,
	};
	struct socket_carrier *const self = lines_alloc(sizeof(*self));

	if (!self)
		return NULL;
	*self = (struct socket_carrier){
		.base = { .ops = &ops, .fd = fd },
		.out = { .crc = agreement->crc, .markers = agreement->send_markers },
		.in = { .crc = agreement->crc, .markers = agreement->receive_markers },
		.wanted_room = FIRST_ROOM,
		.copies_for_crc = agreement->crc_copy,
		/* A peer asks for markers in order to place each TCP segment by itself. */
		.fits_mss = agreement->small_fpdus || agreement->send_markers,
	};
	measure_frames(self);
	return &self->base;
}
