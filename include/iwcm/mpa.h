/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * MPA, the layer between TCP and DDP (RFC 5044 and 6581): start-up frames, their negotiation,
 * and FPDUs. Nothing here does I/O, allocates or keeps global state.
 *
 * Both decoders take whatever has arrived so far. They answer MPA_INCOMPLETE, and change nothing,
 * until one whole unit is there, so input may be split at any byte.
 */
#ifndef IWCM_MPA_H
#define IWCM_MPA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
	MPA_FRAME_HEADER_LEN = 20,
	MPA_ENHANCED_LEN = 4,       /* IRD and ORD, which count as private data on the wire */
	MPA_MAX_PRIVATE_DATA = 512, /* MPA_ENHANCED_LEN fewer in an enhanced frame */
	MPA_MAX_FRAME_LEN = MPA_FRAME_HEADER_LEN + MPA_MAX_PRIVATE_DATA,
	MPA_MAX_DEPTH = 0x3ffe,
	MPA_DEPTH_UNSTATED = 0x3fff, /* an IRD or ORD that the applications settle themselves */
	MPA_MIN_MULPDU = 128,
	MPA_MAX_MULPDU = 64768,
	MPA_MAX_ULPDU = 65535, /* what the decoder takes: some peers exceed MPA_MAX_MULPDU */
};

enum mpa_status {
	MPA_OK,
	MPA_INCOMPLETE,
	MPA_BAD_KEY,
	MPA_BAD_REVISION,
	MPA_BAD_LENGTH,
	MPA_BAD_CRC,
	MPA_BAD_MARKER,
	MPA_INSUFFICIENT_IRD,
	MPA_NO_MATCHING_RTR,
};

enum mpa_revision {
	MPA_REVISION_1 = 1,
	MPA_REVISION_2 = 2,
};

/* Kinds of ready-to-receive message. The values combine into sets. */
enum mpa_rtr {
	MPA_RTR_NONE = 0,
	MPA_RTR_SEND = 1 << 0,
	MPA_RTR_WRITE = 1 << 1,
	MPA_RTR_READ = 1 << 2,
};

/* Start-up frames */

enum mpa_frame_kind {
	MPA_REQUEST,
	MPA_REPLY,
};

struct mpa_frame {
	enum mpa_frame_kind kind;
	enum mpa_revision revision;
	bool markers; /* the sender of this frame wants to receive markers */
	bool crc;
	bool rejected;
	bool enhanced; /* revision 2 only; the next four fields are zero without it */
	bool peer_to_peer;
	uint8_t rtr_set; /* enum mpa_rtr; empty without peer_to_peer */
	uint16_t ird;
	uint16_t ord;
	uint16_t private_data_len;
	const uint8_t *private_data; /* borrowed */
};

/* The most private data that the application can put in such a frame. */
size_t mpa_private_data_limit(bool enhanced);

/* Returns the number of bytes written, or 0 if the private data is over the limit. */
size_t mpa_frame_encode(const struct mpa_frame *frame, uint8_t out[MPA_MAX_FRAME_LEN]);

/*
 * Decodes the frame at the start of in; frame->private_data then points into it.
 * *frame_len gets the frame's length or, with MPA_INCOMPLETE, a length that it is known to reach:
 * reading that far never takes a byte from behind the frame.
 * Fails with MPA_BAD_KEY (at the first wrong byte), MPA_BAD_REVISION or MPA_BAD_LENGTH.
 */
enum mpa_status mpa_frame_decode(enum mpa_frame_kind kind, const uint8_t *in, size_t len,
                                 struct mpa_frame *frame, size_t *frame_len);

/* Negotiation */

/* What one end wants and can do. */
struct mpa_offer {
	enum mpa_revision revision; /* of a Request; a Reply mirrors the Request's */
	bool crc;
	bool markers;
	uint8_t rtr_set; /* enum mpa_rtr */
	uint16_t ird;
	uint16_t ord;
	uint16_t max_ird; /* how far ird may be raised to suit the peer */
};

/* The outcome, as one end sees it. */
struct mpa_agreement {
	enum mpa_revision revision;
	bool crc;
	bool send_markers;
	bool receive_markers;
	enum mpa_rtr rtr;
	uint16_t ird;
	uint16_t ord;
};

/* The initiator's Request, without private data. */
struct mpa_frame mpa_make_request(const struct mpa_offer *offer);

/*
 * The responder's Reply, without private data; set rejected to make it a Reject.
 * Every Request that decodes is served.
 */
struct mpa_frame mpa_make_reply(const struct mpa_offer *offer, const struct mpa_frame *request,
                                struct mpa_agreement *agreement);

/*
 * The initiator's view of an accepting Reply to mpa_make_request(offer).
 * Fails with MPA_BAD_REVISION, MPA_INSUFFICIENT_IRD or MPA_NO_MATCHING_RTR. After the last two the
 * peer is owed mpa_refusal_encode(), for which *agreement is still good.
 */
enum mpa_status mpa_take_reply(const struct mpa_offer *offer, const struct mpa_frame *reply,
                               struct mpa_agreement *agreement);

/*
 * Writes the Terminate FPDU with which an initiator turns down a Reply. why may also be
 * MPA_BAD_LENGTH, for more private data than the caller can take. Returns its length.
 */
size_t mpa_refusal_encode(const struct mpa_agreement *agreement, enum mpa_status why,
                          uint8_t out[MPA_MAX_FRAME_LEN]);

/* FPDUs */

/* One direction of a connection. The offset starts at 0, behind the start-up frame. */
struct mpa_stream {
	bool crc;
	bool markers;
	uint32_t offset;
};

/* What goes before and behind a ULPDU that is sent from where it lies. */
struct mpa_wrapping {
	uint8_t header[2];
	uint8_t trailer[7];
	uint8_t trailer_len;
};

struct mpa_fpdu {
	const uint8_t *ulpdu;
	size_t ulpdu_len;
	size_t wire_len;
};

/* The largest ULPDU to send over TCP segments of emss bytes. */
size_t mpa_mulpdu(size_t emss, bool markers);

/* The length on the wire of the stream's next FPDU, if it holds ulpdu_len bytes. */
size_t mpa_fpdu_wire_len(const struct mpa_stream *stream, size_t ulpdu_len);

/*
 * Copies a ULPDU of at most MPA_MAX_MULPDU bytes into an FPDU. The CRC covers the copy, so it holds
 * even if the source is changing. out needs mpa_fpdu_wire_len() bytes; that length is returned.
 */
size_t mpa_fpdu_encode(struct mpa_stream *stream, const struct iovec *ulpdu, size_t pieces,
                       uint8_t *out);

/* The same without the copy. Only for a stream without markers. */
void mpa_fpdu_wrap(struct mpa_stream *stream, const struct iovec *ulpdu, size_t pieces,
                   struct mpa_wrapping *wrapping);

/*
 * Checks the FPDU at the start of in and takes its markers out, in place. With MPA_INCOMPLETE,
 * fpdu->wire_len is how many bytes the next try needs. Fails with MPA_BAD_CRC or MPA_BAD_MARKER.
 */
enum mpa_status mpa_fpdu_decode(struct mpa_stream *stream, uint8_t *in, size_t len,
                                struct mpa_fpdu *fpdu);

#ifdef __cplusplus
}
#endif

#endif
