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
#include "datapath/buffer.h"
#include "datapath/segments.h"

enum {
	BATCH_LEN = 256 * 1024,
	ALWAYS_COPY_UP_TO = 16 * 1024,
	MAX_HOLES = 16,
	MAX_READ_AHEAD = 256 * 1024,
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
	size_t wanted_room;        /* of received, at the next fetch */
	struct segments *segments; /* NULL while its FPDUs are large */
	bool must_fit_mss;         /* even for one of our own */
	bool copies_for_crc;
	bool needs_push;
	size_t hole_count;
	struct hole holes[MAX_HOLES];
};

static struct socket_carrier *socket_of(struct carrier *carrier)
{
	return CONTAINER_OF(carrier, struct socket_carrier, base);
}

static enum carrier_status status_of_errno(void)
{
	return errno == EAGAIN || errno == EINTR ? CARRIER_AGAIN : CARRIER_BROKEN;
}

/* A full FPDU has no pad, since siw finds a bad CRC if a segment ends behind one. */
static uint32_t max_frame_for(const struct socket_carrier *self, size_t mss)
{
	const size_t most = mpa_mulpdu(mss, self->out.markers);

	return (uint32_t)(most - (most + sizeof(uint16_t)) % sizeof(uint32_t));
}

/* The MSS grows with the peer's window and shrinks with the path's MTU, so each batch asks. */
static SLOW_PATH void size_frames(struct socket_carrier *self, bool peer_is_ours)
{
	segments_begin(self->segments, self->base.fd);
	if (self->segments->mss == 0 || (peer_is_ours && !self->must_fit_mss)) {
		free(self->segments);
		self->segments = NULL;
	}
	self->base.max_frame =
		max_frame_for(self, self->segments ? self->segments->mss : UINT16_MAX);
}

static size_t room(struct carrier *carrier, bool peer_is_ours)
{
	if (socket_of(carrier)->segments)
		size_frames(socket_of(carrier), peer_is_ours);
	return socket_of(carrier)->segments ? SEGMENTS_BATCH_LEN : BATCH_LEN;
}

/* Bytes that changed between their CRC and the send would look like damage to the peer. */
static bool can_send_in_place(const struct socket_carrier *self, const struct payload *payload)
{
	return payload->len > ALWAYS_COPY_UP_TO && self->hole_count + payload->count <= MAX_HOLES &&
	       !self->out.markers && !self->segments &&
	       !(self->out.crc && (self->copies_for_crc || payload->is_response));
}

/* The first piece is the frame's header. */
static void put_with_holes(struct socket_carrier *self, const struct iovec *pieces, size_t count)
{
	struct buffer *const unsent = &self->unsent;
	struct mpa_wrapping wrapping;

	mpa_fpdu_wrap(&self->out, pieces, count, &wrapping);
	buffer_append(unsent, wrapping.header, sizeof(wrapping.header));
	buffer_append(unsent, pieces[0].iov_base, pieces[0].iov_len);
	for (size_t i = 1; i < count; i++) {
		self->holes[self->hole_count++] = (struct hole){ unsent->end, pieces[i] };
		unsent->end += pieces[i].iov_len;
	}
	buffer_append(unsent, wrapping.trailer, wrapping.trailer_len);
}

static bool put(struct carrier *carrier, const struct frame *frame)
{
	struct socket_carrier *const self = socket_of(carrier);
	const struct payload *const payload = &frame->payload;
	struct buffer *const unsent = &self->unsent;
	const size_t wire_len = mpa_fpdu_wire_len(&self->out, frame->header_len + payload->len);
	struct iovec pieces[1 + MAX_SGE];

	assert(unsent->start == 0);
	if (!buffer_prepare(unsent, unsent->end + wire_len)) {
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
	if (self->segments)
		segments_add(self->segments, wire_len);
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

static ssize_t send_unsent(const struct socket_carrier *self)
{
	const struct buffer *const unsent = &self->unsent;

	if (self->segments)
		return segments_send(self->segments, self->base.fd, unsent->bytes, unsent->start);
	if (self->hole_count > 0)
		return send_round_holes(self);
	return sys_send(self->base.fd, unsent->bytes + unsent->start, unsent->end - unsent->start,
	                MSG_DONTWAIT | MSG_NOSIGNAL | (self->base.expects_more ? MSG_MORE : 0));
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

	if (unsent->start == unsent->end)
		return CARRIER_OK;

	const ssize_t sent = send_unsent(self);
	/* If the kernel cannot read the memory, our copy raises the signal for that. */
	const enum carrier_status status =
		sent < 0 && errno != EFAULT ? status_of_errno() : CARRIER_AGAIN;

	if (sent > 0)
		self->needs_push = carrier->expects_more;
	unsent->start += (size_t)MAX(sent, 0);
	if (status == CARRIER_AGAIN)
		fill_holes(self);
	self->hole_count = 0;
	if (unsent->start < unsent->end)
		return status;
	unsent->start = unsent->end = 0;
	return CARRIER_OK;
}

/* The option is on already. Setting it sends what MSG_MORE has held. */
static void push(struct carrier *carrier)
{
	if (socket_of(carrier)->needs_push)
		sys_setsockopt(carrier->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ true }, sizeof(int));
	socket_of(carrier)->needs_push = false;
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
	free(self->segments);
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
		.push = push,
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
	/* A peer asks for markers in order to place each TCP segment by itself. */
	const bool must_fit = agreement->small_fpdus == IWCM_FPDUS_MSS || agreement->send_markers;
	const bool may_fit = must_fit || agreement->small_fpdus != IWCM_FPDUS_LARGE;
	struct segments *const segments = may_fit ? malloc(sizeof(*segments)) : NULL;
	struct socket_carrier *const self = lines_alloc(sizeof(*self));

	if (!self || (may_fit && !segments)) {
		free(self);
		free(segments);
		return NULL;
	}
	*self = (struct socket_carrier){
		.base = { .ops = &ops, .fd = fd },
		.out = { .crc = agreement->crc, .markers = agreement->send_markers },
		.in = { .crc = agreement->crc, .markers = agreement->receive_markers },
		.wanted_room = BUFFER_FIRST_ROOM,
		.copies_for_crc = agreement->crc_copy,
		.segments = segments,
		.must_fit_mss = must_fit,
	};
	self->base.max_frame = max_frame_for(self, UINT16_MAX);
	return &self->base;
}
