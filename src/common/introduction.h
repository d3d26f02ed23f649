/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How two devices introduce their QPs to each other, at the start of the private data of an MPA
 * Request, Reply or Reject. Plain iWARP has none. Integers are big-endian.
 *
 *     0  mark     8 bytes, the last of which is the version
 *     8  service  enum iwcm_service
 *     9  flags    enum introduction_flags
 *    10  reason   enum iwcm_reason: of a Reject, unless that is the program's own
 *    11  retry_count in the high 4 bits, and rnr_retry_count in the low
 *    12  qp_num, peer_qp_num, send_psn and receive_psn, 32 bits each
 *    28  the program's own private data, if it uses rdma_cm
 */
#ifndef COMMON_INTRODUCTION_H
#define COMMON_INTRODUCTION_H

#include <iwcm/types.h>
#include <stdbool.h>
#include <stddef.h>

enum {
	INTRODUCTION_LEN = 28,
	QP_INDEX_BITS = 8, /* the rest of a QP's number is the TCP port at which it is reached */
};

enum introduction_flags {
	INTRODUCTION_NO_GID = 1 << 0, /* the sender was given none for its peer */
	INTRODUCTION_NO_PSN = 1 << 1, /* it sends from RTR, so send_psn says nothing */
	INTRODUCTION_SRQ = 1 << 2,
	INTRODUCTION_FLOW_CONTROL = 1 << 3,
	INTRODUCTION_NOT_YET = 1 << 4, /* of a Reject: the QP may still get ready */
};

/* All of it is the sender's. */
struct introduction {
	enum iwcm_service service;
	unsigned int flags;
	enum iwcm_reason reason;
	uint8_t retry_count;
	uint8_t rnr_retry_count;
	uint32_t qp_num;
	uint32_t peer_qp_num;
	uint32_t send_psn;
	uint32_t receive_psn;
};

void introduction_encode(const struct introduction *introduction, uint8_t out[INTRODUCTION_LEN]);

/*
 * Returns false, and makes it zero, if the private data does not start with one. A reason that no
 * Reject may give comes out as IWCM_REASON_NONE.
 */
bool introduction_decode(const uint8_t *data, size_t len, struct introduction *introduction);

static inline bool service_is_by_hand(enum iwcm_service service)
{
	return service >= IWCM_SERVICE_QP_PORT;
}

#endif
