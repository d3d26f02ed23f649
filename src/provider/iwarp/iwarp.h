/* SPDX-License-Identifier: BSD-2-Clause */
/* Standard iWARP: a frame is a DDP segment. RFC 5040, 5041, 6581 and 7306. */
#ifndef PROVIDER_IWARP_IWARP_H
#define PROVIDER_IWARP_IWARP_H

#include "provider/iwarp/wire.h"
#include "provider/provider.h"

/*
 * How two iwcm ends know each other with no byte that is not standard. Nobody may check the offset
 * of an empty Read or Write. So our Read RTR has this one, and a responder of ours then sends an
 * empty Write to it, ahead of the Read Response. The low bits are for a version and abilities.
 */
#define IWARP_MARK UINT64_C(0x6977636d00010000) /* "iwcm" */
#define IWARP_MARK_MASK UINT64_C(0xffffffffffff0000)

struct iwarp {
	struct provider base;
	bool owes_greeting;
	uint32_t send_msn[DDP_QUEUE_COUNT];
	uint32_t receive_msn[DDP_QUEUE_COUNT];
	uint8_t terminate_len; /* 0 unless a segment has been quoted */
	uint8_t terminate[RDMAP_MAX_TERMINATE_LEN];
};

void iwarp_init(struct iwarp *iwarp, enum iwcm_rtr rtr, bool initiator);

/* Writes the header for any packet up to PACKET_TERMINATE, and counts its message. */
void iwarp_encode(struct iwarp *iwarp, const struct packet *packet, struct frame *frame);

/* Its operations. */
bool iwarp_produce(struct provider *provider, struct qp *qp, uint32_t max_len, struct frame *frame);
enum qp_error iwarp_consume(struct provider *provider, struct qp *qp, const uint8_t *bytes,
                            size_t len);

#endif
