/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside a stream: a segment from the peer, whose queue and sequence number have been checked. */
#ifndef RDMAP_INBOUND_H
#define RDMAP_INBOUND_H

#include "rdmap/work.h"

struct inbound {
	struct ddp_header header;
	const uint8_t *payload;
	uint32_t len;
};

/* Returns FAULT_NONE once it is done. After FAULT_NO_BUFFER nothing has changed. */
typedef enum rdmap_fault inbound_taker(struct rdmap_stream *stream, const struct inbound *in);

/* requests.c: what the peer asks of us. */
inbound_taker take_write, take_send, take_immediate, take_read_request, take_atomic_request;

/* answers.c: what it says of our work. */
inbound_taker take_read_response, take_atomic_response, take_acknowledgement, take_terminate;

/* Places the next bytes of a work request's buffers. Returns false if those are refused. */
bool work_scatter(const struct rdmap_stream *stream, struct work *work, const uint8_t *from,
                  uint32_t len);

/* Programs spin on a Write's last byte or word, so that lands last and in one piece. */
void place_in_order(uint8_t *to, const uint8_t *from, size_t len);

#endif
