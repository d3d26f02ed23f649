/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two iwcm devices speak between themselves. A frame is a packet as it stands, so it can also
 * be an ACK or an RNR. Integers are little-endian.
 *
 *     0  type     enum packet_type, or NATIVE_HELLO; times 4
 *     1  flags    enum native_flags
 *     2  code     16 bits: a Terminate's error, or an RNR's timer
 *     4  name     32 bits: the key of a Write, Read or atomic; a response's id; or the value
 *     8  extent   32 bits: the offset of a Send or a Read Response; a Read's length; an atomic's id
 *    12  address  64 bits: of a Write, Read or atomic; what an atomic has found
 *    20  operand  64 bits: an atomic's; a Read's id
 *    28  compare  64 bits
 *
 * A header ends with the last field that its type uses. Behind a ring's length it thus leaves the
 * payload aligned. No type has DDP's version in its low bits, so neither is taken for the other.
 */
#ifndef PROVIDER_NATIVE_NATIVE_H
#define PROVIDER_NATIVE_NATIVE_H

#include "provider/provider.h"

enum {
	NATIVE_HELLO = PACKET_TYPE_COUNT, /* stands for the RTR, and for a nudge */
	NATIVE_TYPE_SHIFT = 2,
};

enum native_flags {
	NATIVE_LAST = 1 << 0,
	NATIVE_SOLICITED = 1 << 1,
	NATIVE_WITH_IMMEDIATE = 1 << 2,
	NATIVE_WITH_INVALIDATE = 1 << 3,
};

/* Its consume gives ERROR_VERSION for a frame of another protocol. */
void native_init(struct provider *provider, enum iwcm_rtr rtr, bool initiator);

/* Its ops, for a caller that knows which provider it has. */
bool native_produce(struct provider *provider, struct qp *qp, uint32_t max_len,
                    struct frame *frame);
enum qp_error native_consume(struct provider *provider, struct qp *qp, const uint8_t *bytes,
                             size_t len);

/* The packet's type may also be NATIVE_HELLO. */
enum qp_error native_decode(const uint8_t *bytes, size_t len, struct packet *packet);

#endif
