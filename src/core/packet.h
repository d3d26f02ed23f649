/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two QPs say to each other, apart from any wire. A message is one packet or several. The core
 * makes and takes packets, and a provider turns them into bytes and back.
 */
#ifndef CORE_PACKET_H
#define CORE_PACKET_H

#include <stdint.h>
#include <sys/uio.h>

#include "core/error.h"

enum {
	MAX_SGE = 16,
	ATOMIC_LEN = 8,
};

/* Beside each are the fields that it uses. The others may hold anything. */
enum packet_type {
	/* Requests. */
	PACKET_SEND,         /* offset, len, last, solicited, with, value */
	PACKET_WRITE,        /* key, address, len, last */
	PACKET_IMMEDIATE,    /* solicited, value. It follows its Write, and uses up a receive */
	PACKET_READ,         /* key, address, len; id and offset, for its responses to start from */
	PACKET_FETCH_ADD,    /* key, address, id, atomic */
	PACKET_COMPARE_SWAP, /* the same */

	PACKET_READ_RESPONSE,   /* id, offset, len, last */
	PACKET_ATOMIC_RESPONSE, /* id, atomic.operand for what was there; len is ATOMIC_LEN */
	PACKET_TERMINATE,       /* error; and if len is not 0, a Read that cannot be finished */

	/* Only under InfiniBand's rules. */
	PACKET_ACK, /* value: how many Sends, Writes and immediates have been delivered */
	PACKET_RNR, /* value, rnr_timer. The next found no receive, and requests are now dropped */
	PACKET_READY, /* there is a receive now */
	PACKET_RETRY, /* the dropped requests follow again */
	PACKET_TYPE_COUNT,
};

/* What a message brings along in its value. */
enum attachment {
	WITH_NOTHING,
	WITH_IMMEDIATE,
	WITH_INVALIDATE, /* a key of the receiver's; on a Send only */
};

/* With the masks of RFC 7306. */
struct atomic_operands {
	uint64_t operand; /* to add or to swap in */
	uint64_t operand_mask;
	uint64_t compare;
	uint64_t compare_mask;
};

struct packet {
	enum packet_type type;
	enum attachment with;
	enum qp_error error;
	bool last; /* of its message */
	bool solicited;
	uint8_t rnr_timer; /* as in struct ibv_qp_attr */
	uint32_t value;    /* in host order. Of a Read: anything, which its Terminate gives back */
	uint32_t id;       /* the requester's name for a Read or an atomic, and no key */
	uint32_t key;
	uint32_t len;
	uint64_t address;
	uint64_t offset;
	const uint8_t *bytes; /* the payload of one that has arrived */
	struct atomic_operands atomic;
};

/* The payload of a packet that is to be sent, where it lies. */
struct payload {
	uint32_t count;
	uint32_t len;
	bool is_response; /* so its source may be changing, through no mistake of anybody's */
	uint64_t word;    /* holds a payload of one aligned word, which must be read in one piece */
	struct iovec pieces[MAX_SGE];
};

static inline void payload_clear(struct payload *payload)
{
	payload->count = payload->len = 0;
	payload->is_response = false;
}

#endif
