/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc64.h>
#include <iwcm/mpa.h>
#include <string.h>

#include "common/addr.h"
#include "common/descriptor.h"
#include "common/syscalls.h"
#include "provider/iwarp/iwarp.h"
#include "provider/native/native.h"
#include "tap/say.h"
#include "tap/stream.h"

enum {
	MAX_FRAME_LEN = UINT16_MAX, /* of any carrier */
	MAX_PIECE_LEN = 32768,      /* of a native frame's payload, for it to fit an FPDU */
	FPDU_OVERHEAD = sizeof(struct mpa_wrapping),
};

struct capture {
	struct stream stream; /* its descriptor is -1 after a failure */
	enum side ours;
	bool is_standard;
	struct iwarp encoders[SIDE_COUNT];
	uint8_t frame[MAX_FRAME_LEN];
	uint8_t fpdu[MAX_FRAME_LEN + FPDU_OVERHEAD];
};

static void give_up(struct capture *capture)
{
	say_anyway(-1, NO_SUBJECT, "cannot write to the file of IWCM_CAPTURE (%s)",
	           strerrorname_np(errno));
	descriptor_close(capture->stream.fd);
	capture->stream.fd = -1;
}

static void write_bytes(struct capture *capture, enum side from, size_t len)
{
	if (capture->stream.fd >= 0 && !stream_write(&capture->stream, from, capture->fpdu, len))
		give_up(capture);
}

/* Both ends come to the same byte of the file, and only the first can lock that. */
static bool is_ours_to_write(const struct stream *stream)
{
	uint64_t hash = 0;

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct phrase end = phrase("%s", addr_format(&stream->ends[side]).text);

		hash = crc64_ecma_refl(hash, (const uint8_t *)end.text, strlen(end.text));
	}

	struct flock range = { .l_type = F_WRLCK, .l_start = (off_t)(hash >> 2), .l_len = 1 };
	return sys_fcntl(stream->fd, F_OFD_SETLK, (long)&range) == 0 || errno != EAGAIN;
}

/* Wireshark knows MPA by these. They say that the FPDUs have no CRC and no markers. */
static void write_start(struct capture *capture)
{
	if (!stream_start(&capture->stream))
		give_up(capture);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct mpa_frame frame = { .kind = side == SIDE_INITIATOR ? MPA_REQUEST
			                                                        : MPA_REPLY,
			                         .revision = MPA_REVISION_1 };

		iwarp_init(&capture->encoders[side], IWCM_RTR_NONE, side == SIDE_INITIATOR);
		write_bytes(capture, side, mpa_frame_encode(&frame, capture->fpdu));
	}
}

/* A QP that is connected to itself has no addresses. */
static struct stream stream_for(const struct qp *qp, enum side ours)
{
	struct stream stream = { .fd = open_named_file("IWCM_CAPTURE") };

	stream.ends[ours] = qp->label.local;
	stream.ends[!ours] = qp->label.remote;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (addr_len(&stream.ends[side]) == 0)
			stream.ends[side] =
				addr_from_v6(&in6addr_loopback, (uint16_t)(qp->number + side));
	}
	return stream;
}

struct capture *capture_start(const struct qp *qp)
{
	const enum side ours = qp->label.is_passive ? SIDE_RESPONDER : SIDE_INITIATOR;
	const struct stream stream = stream_for(qp, ours);

	if (stream.fd < 0)
		return NULL;

	struct capture *const capture = is_ours_to_write(&stream) ? malloc(sizeof(*capture)) : NULL;
	if (!capture) {
		descriptor_close(stream.fd);
		return NULL;
	}
	capture->stream = stream;
	capture->ours = ours;
	capture->is_standard = qp->label.is_standard;
	write_start(capture);
	return capture;
}

static void write_fpdu(struct capture *capture, enum side from, const struct iovec *pieces,
                       size_t count)
{
	write_bytes(capture, from,
	            mpa_fpdu_encode(&(struct mpa_stream){ 0 }, pieces, count, capture->fpdu));
}

static void write_packet(struct capture *capture, enum side from, const struct packet *packet,
                         uint32_t payload_len)
{
	struct frame frame;

	iwarp_encode(&capture->encoders[from], packet, &frame);
	write_fpdu(capture, from,
	           (struct iovec[]){ { frame.header, frame.header_len },
	                             { (void *)packet->bytes, payload_len } },
	           2);
}

static void write_in_pieces(struct capture *capture, enum side from, struct packet packet)
{
	const bool is_last = packet.last;
	uint32_t left = packet.len;

	do {
		packet.len = MIN(left, (uint32_t)MAX_PIECE_LEN);
		left -= packet.len;
		packet.last = is_last && left == 0;
		write_packet(capture, from, &packet, packet.len);
		packet.bytes += packet.len;
		packet.offset += packet.len;
		packet.address += packet.len;
	} while (left > 0);
}

/* iWARP has no form for an ACK or an RNR, nor for a Send's immediate data. */
static void translate(struct capture *capture, enum side from, struct iovec frame)
{
	struct packet packet = { 0 };

	if (native_decode(frame.iov_base, frame.iov_len, &packet) != ERROR_NONE ||
	    packet.type > PACKET_TERMINATE)
		return;
	if (packet.with == WITH_IMMEDIATE)
		packet.with = WITH_NOTHING;
	if (packet.type == PACKET_SEND || packet.type == PACKET_WRITE ||
	    packet.type == PACKET_READ_RESPONSE)
		write_in_pieces(capture, from, packet);
	else
		write_packet(capture, from, &packet, 0);
}

static void write_frame(struct capture *capture, enum side from, struct iovec frame)
{
	if (capture->is_standard)
		write_fpdu(capture, from, &frame, 1);
	else
		translate(capture, from, frame);
}

void capture_sent(struct capture *capture, const struct frame *frame)
{
	if (!capture)
		return;

	uint8_t *end = mempcpy(capture->frame, frame->header, frame->header_len);
	for (uint32_t i = 0; i < frame->payload.count; i++)
		end = mempcpy(end, frame->payload.pieces[i].iov_base,
		              frame->payload.pieces[i].iov_len);
	write_frame(capture, capture->ours,
	            (struct iovec){ capture->frame, (size_t)(end - capture->frame) });
}

void capture_received(struct capture *capture, struct iovec frame)
{
	if (capture)
		write_frame(capture, !capture->ours, frame);
}

void capture_end(struct capture *capture)
{
	if (capture && capture->stream.fd >= 0)
		descriptor_close(capture->stream.fd);
	free(capture);
}
