/* SPDX-License-Identifier: BSD-2-Clause */
/* The datagrams of the iWARP port mapper, as rdma-core's iwpmd speaks them. No I/O. */
#ifndef CM_PORTMAP_H
#define CM_PORTMAP_H

#include <iwcm/types.h>
#include <stdbool.h>
#include <stddef.h>

enum {
	PORTMAP_PORT = 3935,
	PORTMAP_LEN = 48,
	PORTMAP_REQUEST_LEN = 64,
};

enum portmap_type {
	PORTMAP_REQUEST,
	PORTMAP_ACCEPT,
	PORTMAP_ACK,
	PORTMAP_REJECT,
};

struct portmap_message {
	enum portmap_type type;
	uint8_t time; /* to be echoed */
	uint64_t handle;
	/* Both are of one family, which is IPv6 only if it is so on the wire. */
	union iwcm_addr dialler;
	union iwcm_addr listener; /* in an accept or an ack, with the mapped port */
};

/* Returns false unless the bytes are one whole message of version 0. */
bool portmap_decode(const uint8_t *bytes, size_t len, struct portmap_message *message);

/* Returns the length. A request says that the dialler's own port is not mapped. */
size_t portmap_encode(const struct portmap_message *message, uint8_t out[PORTMAP_REQUEST_LEN]);

#endif
