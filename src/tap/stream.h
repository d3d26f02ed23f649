/* SPDX-License-Identifier: BSD-2-Clause */
/* A made-up TCP connection in a pcapng file, for bytes that may have travelled in any way. */
#ifndef TAP_STREAM_H
#define TAP_STREAM_H

#include <iwcm/types.h>
#include <stdbool.h>
#include <stddef.h>

enum side {
	SIDE_INITIATOR,
	SIDE_RESPONDER,
	SIDE_COUNT,
};

struct stream {
	int fd; /* opened to append, since other processes write there too */
	union iwcm_addr ends[SIDE_COUNT];
	uint32_t sequence[SIDE_COUNT];
};

/* Set the first two members. Each returns false with errno if the file did not take it all. */
bool stream_start(struct stream *stream);
bool stream_write(struct stream *stream, enum side from, const uint8_t *bytes, size_t len);

#endif
