/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends a batch of FPDUs so that each starts a TCP segment, as RFC 5044 asks. Linux has no call for
 * that. But it starts a new segment after MSG_EOR, and otherwise cuts at the MSS. So FPDUs of
 * exactly that length go out as one run, which keeps segmentation offload, and any other ends a
 * run.
 */
#ifndef DATAPATH_SEGMENTS_H
#define DATAPATH_SEGMENTS_H

#include <sys/types.h>

#include "datapath/carrier.h"

enum {
	SEGMENTS_BATCH_LEN = 64 * 1024, /* about what the kernel hands a network card at once */
	SEGMENTS_MAX_RUNS = SEGMENTS_BATCH_LEN / CARRIER_FRAME_CHARGE + 1,
};

struct segments {
	size_t mss;
	size_t len; /* of the batch so far */
	size_t count;
	uint32_t ends[SEGMENTS_MAX_RUNS]; /* of the runs. The last may have none yet */
};

/* Starts a batch, with the socket's MSS as it is now. That is 0 if the socket has none. */
void segments_begin(struct segments *segments, int fd);

/* Notes the next FPDU. */
void segments_add(struct segments *segments, size_t wire_len);

/* Sends the batch from an offset on, without waiting. Returns what send() would. */
ssize_t segments_send(const struct segments *segments, int fd, const void *batch, size_t from);

#endif
