/* SPDX-License-Identifier: BSD-2-Clause */
/* FPDUs with padding, CRC32c and markers: RFC 5044 section 4. */
#include <iwcm/mpa.h>

#include <endian.h>
#include <isa-l/crc.h>
#include <string.h>

#include "common/bytes.h"
#include "common/util.h"

enum {
	LENGTH_LEN = 2,
	CRC_LEN = 4,
	ALIGNMENT = 4,
	MARKER_LEN = 4,
	MARKER_POINTER_AT = 2,
	MARKER_INTERVAL = 512,
};

#define CRC_START UINT32_MAX

/* Lays bytes out on the wire, with a marker wherever one is due. */
struct writer {
	const struct mpa_stream *stream;
	uint8_t *out;
	size_t at;
};

static uint32_t crc_add(uint32_t crc, const void *data, size_t len)
{
	return crc32_iscsi((unsigned char *)data, (int)len, crc);
}

/* The one field of iWARP that goes low byte first. */
static void put_crc(uint8_t *out, uint32_t crc)
{
	const uint32_t field = htole32(~crc);

	memcpy(out, &field, sizeof(field));
}

static size_t pad_len(size_t ulpdu_len)
{
	return -(LENGTH_LEN + ulpdu_len) % ALIGNMENT;
}

static size_t total_len(const struct iovec *pieces, size_t count)
{
	size_t len = 0;

	for (size_t i = 0; i < count; i++)
		len += pieces[i].iov_len;
	return len;
}

/* From a position in the next FPDU to the first marker at or behind it. */
static size_t until_marker(const struct mpa_stream *stream, size_t at)
{
	return stream->markers ? -(stream->offset + at) % MARKER_INTERVAL : SIZE_MAX;
}

static size_t length_field_at(const struct mpa_stream *stream)
{
	return until_marker(stream, 0) == 0 ? MARKER_LEN : 0;
}

static uint16_t marker_pointer(const struct mpa_stream *stream, size_t at)
{
	return at == 0 ? 0 : (uint16_t)(at - length_field_at(stream));
}

size_t mpa_mulpdu(size_t emss, bool markers)
{
	size_t overhead = LENGTH_LEN + CRC_LEN + emss % ALIGNMENT;

	if (markers)
		overhead += MARKER_LEN * howmany(emss, MARKER_INTERVAL);
	if (emss < overhead + MPA_MIN_MULPDU)
		return MPA_MIN_MULPDU;
	return MIN(emss - overhead, (size_t)MPA_MAX_MULPDU);
}

size_t mpa_fpdu_wire_len(const struct mpa_stream *stream, size_t ulpdu_len)
{
	const size_t len = LENGTH_LEN + ulpdu_len + pad_len(ulpdu_len) + CRC_LEN;
	const size_t unmarked = until_marker(stream, 0);

	if (len <= unmarked)
		return len;
	return len + MARKER_LEN * howmany(len - unmarked, MARKER_INTERVAL - MARKER_LEN);
}

static void write_due_marker(struct writer *writer)
{
	if (until_marker(writer->stream, writer->at) != 0)
		return;
	put_be32(writer->out + writer->at, marker_pointer(writer->stream, writer->at));
	writer->at += MARKER_LEN;
}

static void write_bytes(struct writer *writer, const uint8_t *bytes, size_t len)
{
	while (len > 0) {
		write_due_marker(writer);

		const size_t run = MIN(len, until_marker(writer->stream, writer->at));
		memcpy(writer->out + writer->at, bytes, run);
		writer->at += run;
		bytes += run;
		len -= run;
	}
}

size_t mpa_fpdu_encode(struct mpa_stream *stream, const struct iovec *ulpdu, size_t pieces,
                       uint8_t *out)
{
	static const uint8_t pad[ALIGNMENT];
	const size_t len = total_len(ulpdu, pieces);
	struct writer writer = { .stream = stream, .out = out };
	uint8_t length[LENGTH_LEN];

	put_be16(length, (uint16_t)len);
	write_bytes(&writer, length, sizeof(length));
	for (size_t i = 0; i < pieces; i++)
		write_bytes(&writer, ulpdu[i].iov_base, ulpdu[i].iov_len);
	write_bytes(&writer, pad, pad_len(len));
	write_due_marker(&writer);
	put_crc(out + writer.at, stream->crc ? crc_add(CRC_START, out, writer.at) : CRC_START);
	stream->offset += (uint32_t)(writer.at + CRC_LEN);
	return writer.at + CRC_LEN;
}

void mpa_fpdu_wrap(struct mpa_stream *stream, const struct iovec *ulpdu, size_t pieces,
                   struct mpa_wrapping *wrapping)
{
	const size_t len = total_len(ulpdu, pieces);
	const size_t pad = pad_len(len);

	*wrapping = (struct mpa_wrapping){ .trailer_len = (uint8_t)(pad + CRC_LEN) };
	put_be16(wrapping->header, (uint16_t)len);
	stream->offset += (uint32_t)mpa_fpdu_wire_len(stream, len);
	if (!stream->crc)
		return;

	uint32_t crc = crc_add(CRC_START, wrapping->header, LENGTH_LEN);
	for (size_t i = 0; i < pieces; i++)
		crc = crc_add(crc, ulpdu[i].iov_base, ulpdu[i].iov_len);
	put_crc(wrapping->trailer + pad, crc_add(crc, wrapping->trailer, pad));
}

static bool crc_is_good(const uint8_t *fpdu, size_t wire_len)
{
	uint8_t expected[CRC_LEN];

	put_crc(expected, crc_add(CRC_START, fpdu, wire_len - CRC_LEN));
	return memcmp(expected, fpdu + wire_len - CRC_LEN, CRC_LEN) == 0;
}

/* Closes the gaps, so that the ULPDU lies in one piece behind the length field. */
static enum mpa_status strip_markers(const struct mpa_stream *stream, uint8_t *fpdu,
                                     size_t wire_len)
{
	size_t removed = 0;

	for (size_t at = until_marker(stream, 0); at < wire_len; at += MARKER_INTERVAL) {
		const uint16_t pointer = get_be16(fpdu + at + MARKER_POINTER_AT);
		const size_t run = MIN(wire_len - at, (size_t)MARKER_INTERVAL) - MARKER_LEN;

		if (pointer - pointer % ALIGNMENT != marker_pointer(stream, at))
			return MPA_BAD_MARKER;
		if (at == 0)
			continue;
		memmove(fpdu + at - removed, fpdu + at + MARKER_LEN, run);
		removed += MARKER_LEN;
	}
	return MPA_OK;
}

enum mpa_status mpa_fpdu_decode(struct mpa_stream *stream, uint8_t *in, size_t len,
                                struct mpa_fpdu *fpdu)
{
	const size_t ulpdu_at = length_field_at(stream) + LENGTH_LEN;

	fpdu->wire_len = ulpdu_at;
	if (len < ulpdu_at)
		return MPA_INCOMPLETE;
	fpdu->ulpdu = in + ulpdu_at;
	fpdu->ulpdu_len = get_be16(fpdu->ulpdu - LENGTH_LEN);
	fpdu->wire_len = mpa_fpdu_wire_len(stream, fpdu->ulpdu_len);
	if (len < fpdu->wire_len)
		return MPA_INCOMPLETE;
	if (stream->crc && !crc_is_good(in, fpdu->wire_len))
		return MPA_BAD_CRC;

	const enum mpa_status status = strip_markers(stream, in, fpdu->wire_len);
	stream->offset += (uint32_t)fpdu->wire_len;
	return status;
}
