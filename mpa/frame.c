/* SPDX-License-Identifier: BSD-2-Clause */
/* Start-up frames: RFC 5044 section 7.1 and RFC 6581 section 9. */
#include <iwcm/mpa.h>

#include <string.h>

#include "common/bytes.h"
#include "common/util.h"

enum {
	KEY_LEN = 16,
	FLAGS_AT = 16,
	REVISION_AT = 17,
	LENGTH_AT = 18,
};

enum {
	FLAG_MARKERS = 0x80,
	FLAG_CRC = 0x40,
	FLAG_REJECTED = 0x20,
	FLAG_ENHANCED = 0x10,
};

enum {
	IRD_PEER_TO_PEER = 0x8000,
	IRD_RTR_SEND = 0x4000,
	ORD_RTR_WRITE = 0x8000,
	ORD_RTR_READ = 0x4000,
	DEPTH_MASK = 0x3fff,
};

static const char *const keys[] = {
	[MPA_REQUEST] = "MPA ID Req Frame",
	[MPA_REPLY] = "MPA ID Rep Frame",
};

size_t mpa_private_data_limit(bool enhanced)
{
	return enhanced ? MPA_MAX_PRIVATE_DATA - MPA_ENHANCED_LEN : MPA_MAX_PRIVATE_DATA;
}

static void encode_enhanced(const struct mpa_frame *frame, uint8_t *out)
{
	uint16_t ird = frame->ird & DEPTH_MASK;
	uint16_t ord = frame->ord & DEPTH_MASK;

	if (frame->peer_to_peer) {
		ird |= IRD_PEER_TO_PEER;
		if (frame->rtr_set & MPA_RTR_SEND)
			ird |= IRD_RTR_SEND;
		if (frame->rtr_set & MPA_RTR_WRITE)
			ord |= ORD_RTR_WRITE;
		if (frame->rtr_set & MPA_RTR_READ)
			ord |= ORD_RTR_READ;
	}
	put_be16(out, ird);
	put_be16(out + sizeof(ird), ord);
}

size_t mpa_frame_encode(const struct mpa_frame *frame, uint8_t out[MPA_MAX_FRAME_LEN])
{
	size_t len = MPA_FRAME_HEADER_LEN;

	if (frame->private_data_len > mpa_private_data_limit(frame->enhanced))
		return 0;
	memcpy(out, keys[frame->kind], KEY_LEN);
	out[FLAGS_AT] =
		(uint8_t)((frame->markers ? FLAG_MARKERS : 0) | (frame->crc ? FLAG_CRC : 0) |
	                  (frame->rejected ? FLAG_REJECTED : 0) |
	                  (frame->enhanced ? FLAG_ENHANCED : 0));
	out[REVISION_AT] = (uint8_t)frame->revision;
	if (frame->enhanced) {
		encode_enhanced(frame, out + len);
		len += MPA_ENHANCED_LEN;
	}
	if (frame->private_data_len > 0)
		memcpy(out + len, frame->private_data, frame->private_data_len);
	len += frame->private_data_len;
	put_be16(out + LENGTH_AT, (uint16_t)(len - MPA_FRAME_HEADER_LEN));
	return len;
}

static void decode_enhanced(const uint8_t *in, struct mpa_frame *frame)
{
	const uint16_t ird = get_be16(in);
	const uint16_t ord = get_be16(in + sizeof(ird));

	frame->ird = ird & DEPTH_MASK;
	frame->ord = ord & DEPTH_MASK;
	frame->peer_to_peer = ird & IRD_PEER_TO_PEER;
	if (frame->peer_to_peer)
		frame->rtr_set = (uint8_t)((ird & IRD_RTR_SEND ? MPA_RTR_SEND : 0) |
		                           (ord & ORD_RTR_WRITE ? MPA_RTR_WRITE : 0) |
		                           (ord & ORD_RTR_READ ? MPA_RTR_READ : 0));
}

static enum mpa_status decode_header(enum mpa_frame_kind kind, const uint8_t *in,
                                     struct mpa_frame *frame)
{
	const uint8_t flags = in[FLAGS_AT];
	const uint8_t revision = in[REVISION_AT];

	if (revision != MPA_REVISION_1 && revision != MPA_REVISION_2)
		return MPA_BAD_REVISION;
	*frame = (struct mpa_frame){
		.kind = kind,
		.revision = revision,
		.markers = flags & FLAG_MARKERS,
		.crc = flags & FLAG_CRC,
		.rejected = kind == MPA_REPLY && (flags & FLAG_REJECTED),
		.enhanced = revision == MPA_REVISION_2 && (flags & FLAG_ENHANCED),
		.private_data = in + MPA_FRAME_HEADER_LEN,
		.private_data_len = get_be16(in + LENGTH_AT),
	};
	if (frame->private_data_len > MPA_MAX_PRIVATE_DATA ||
	    (frame->enhanced && frame->private_data_len < MPA_ENHANCED_LEN))
		return MPA_BAD_LENGTH;
	return MPA_OK;
}

enum mpa_status mpa_frame_decode(enum mpa_frame_kind kind, const uint8_t *in, size_t len,
                                 struct mpa_frame *frame, size_t *frame_len)
{
	struct mpa_frame decoded;

	*frame_len = MPA_FRAME_HEADER_LEN;
	if (memcmp(in, keys[kind], MIN(len, (size_t)KEY_LEN)) != 0)
		return MPA_BAD_KEY;
	if (len < MPA_FRAME_HEADER_LEN)
		return MPA_INCOMPLETE;

	const enum mpa_status status = decode_header(kind, in, &decoded);
	if (status != MPA_OK)
		return status;
	*frame_len += decoded.private_data_len;
	if (len < *frame_len)
		return MPA_INCOMPLETE;
	if (decoded.enhanced) {
		decode_enhanced(decoded.private_data, &decoded);
		decoded.private_data += MPA_ENHANCED_LEN;
		decoded.private_data_len -= MPA_ENHANCED_LEN;
	}
	*frame = decoded;
	return MPA_OK;
}
