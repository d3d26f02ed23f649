/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one kind of frame between two UD QPs. Their connection says who they are. Integers are
 * little-endian.
 *
 *     0  type           NATIVE_DATAGRAM
 *     1  flags          enum native_flags
 *     2  traffic class
 *     3  hop limit
 *     4  Q_Key          32 bits
 *     8  immediate      32 bits
 */
#ifndef PROVIDER_NATIVE_DATAGRAM_H
#define PROVIDER_NATIVE_DATAGRAM_H

#include "core/datagram.h"

enum {
	NATIVE_DATAGRAM = 0xfc,
	DATAGRAM_HEADER_LEN = 12,
};

void datagram_encode_header(const struct datagram *datagram, uint8_t out[DATAGRAM_HEADER_LEN]);

/* The datagram points into the frame. */
enum qp_error datagram_decode(const uint8_t *frame, size_t len, struct datagram *datagram);

#endif
