/* SPDX-License-Identifier: BSD-2-Clause */
#include "provider/native/datagram.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

#include "provider/native/native.h"

struct datagram_header {
	uint8_t type;
	uint8_t flags;
	uint8_t traffic_class;
	uint8_t hop_limit;
	uint32_t qkey;
	uint32_t immediate;
};

static_assert(sizeof(struct datagram_header) == DATAGRAM_HEADER_LEN, "it has no padding");

void datagram_encode_header(const struct datagram *datagram, uint8_t out[DATAGRAM_HEADER_LEN])
{
	const struct datagram_header header = {
		.type = NATIVE_DATAGRAM,
		.flags = (uint8_t)((datagram->solicited ? NATIVE_SOLICITED : 0) |
		                   (datagram->has_immediate ? NATIVE_WITH_IMMEDIATE : 0)),
		.traffic_class = datagram->traffic_class,
		.hop_limit = datagram->hop_limit,
		.qkey = htole32(datagram->qkey),
		.immediate = htole32(datagram->has_immediate ? datagram->immediate : 0),
	};

	memcpy(out, &header, sizeof(header));
}

enum qp_error datagram_decode(const uint8_t *frame, size_t len, struct datagram *datagram)
{
	struct datagram_header header;

	if (len < sizeof(header) || len - sizeof(header) > DATAGRAM_MAX_LEN)
		return ERROR_FRAMING;
	memcpy(&header, frame, sizeof(header));
	*datagram = (struct datagram){
		.qkey = le32toh(header.qkey),
		.immediate = le32toh(header.immediate),
		.has_immediate = header.flags & NATIVE_WITH_IMMEDIATE,
		.solicited = header.flags & NATIVE_SOLICITED,
		.traffic_class = header.traffic_class,
		.hop_limit = header.hop_limit,
		.len = (uint32_t)(len - sizeof(header)),
		.bytes = frame + sizeof(header),
	};
	return header.type == NATIVE_DATAGRAM ? ERROR_NONE : ERROR_OPCODE;
}
