/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Why one end of a connection terminates it. The values are the Terminate codes of RFC 5040 and
 * RFC 5041, layer << 12 | type << 8 | code, because struct iwcm_cause reports them in that form
 * whatever has carried the connection.
 */
#ifndef CORE_ERROR_H
#define CORE_ERROR_H

#include <stdbool.h>

enum qp_error {
	ERROR_NONE = -1,
	ERROR_LOCAL = 0x0000,
	/*
	 * A local error may have any code, so a stranger takes these for one. They tell a peer of
	 * ours that a fault was injected, and what its own part in the real error would have been.
	 */
	ERROR_INJECTED = 0x00f0,
	ERROR_INJECTED_ACCESS = 0x00f1,   /* it is to act as if it had refused a key */
	ERROR_INJECTED_REQUEST = 0x00f2,  /* or a request */
	ERROR_INJECTED_TOO_LONG = 0x00f3, /* its Send has not fitted our receive */
	ERROR_INJECTED_RECEIVE = 0x00f4,  /* or that has failed otherwise */
	/* Of a Read or an atomic. */
	ERROR_READ_BAD_KEY = 0x0100,
	ERROR_READ_BOUNDS = 0x0101,
	ERROR_READ_RIGHTS = 0x0102,
	ERROR_READ_FOREIGN_KEY = 0x0103,
	ERROR_READ_WRAP = 0x0104,
	ERROR_CANNOT_INVALIDATE = 0x0109,
	ERROR_VERSION = 0x0205,
	ERROR_OPCODE = 0x0206,
	ERROR_INVALID_REQUEST = 0x0207,
	ERROR_UNSPECIFIED = 0x02ff,
	/* Of a Write or a Read Response. */
	ERROR_TAGGED_BAD_KEY = 0x1100,
	ERROR_TAGGED_BOUNDS = 0x1101,
	ERROR_TAGGED_FOREIGN_KEY = 0x1102,
	ERROR_TAGGED_WRAP = 0x1103,
	ERROR_TAGGED_VERSION = 0x1104,
	ERROR_QUEUE = 0x1201,
	ERROR_NO_RECEIVE = 0x1202,
	ERROR_MSN = 0x1203,
	ERROR_OFFSET = 0x1204,
	ERROR_TOO_LONG = 0x1205,
	ERROR_UNTAGGED_VERSION = 0x1206,
	ERROR_CRC = 0x2002,
	ERROR_FRAMING = 0x2003, /* a bad marker, or a length that is too short for its header */
};

/* Layer and type, without the code. */
enum {
	ERROR_CLASS_MASK = 0xff00,
	ERROR_CLASS_PROTECTION = 0x0100,
	ERROR_CLASS_TAGGED = 0x1100,
};

/* Whether it says that the peer may not touch some memory. */
static inline bool error_is_about_access(enum qp_error error)
{
	const int class = error & ERROR_CLASS_MASK;

	return class == ERROR_CLASS_PROTECTION || class == ERROR_CLASS_TAGGED;
}

static inline bool error_is_injected(enum qp_error error)
{
	return error >= ERROR_INJECTED && error <= ERROR_INJECTED_RECEIVE;
}

#endif
