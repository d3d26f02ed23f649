/* SPDX-License-Identifier: BSD-2-Clause */
/* DDP and RDMAP headers: section 4 of RFC 5041, RFC 5040 and RFC 7306. */
#ifndef PROVIDER_IWARP_WIRE_H
#define PROVIDER_IWARP_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/packet.h"

enum {
	DDP_TAGGED_LEN = 14,
	DDP_UNTAGGED_LEN = 18,
	DDP_FIRST_MSN = 1,
	RDMAP_READ_REQUEST_LEN = 28,
	RDMAP_READ_SEGMENT_LEN = DDP_UNTAGGED_LEN + RDMAP_READ_REQUEST_LEN,
	RDMAP_IMMEDIATE_LEN = 8,
	RDMAP_ATOMIC_REQUEST_LEN = 52,
	RDMAP_ATOMIC_RESPONSE_LEN = 12,
	RDMAP_MAX_HEADER_LEN = DDP_UNTAGGED_LEN + RDMAP_ATOMIC_REQUEST_LEN,
	RDMAP_TERMINATE_CONTROL_LEN = 4,
	RDMAP_MAX_TERMINATE_LEN = RDMAP_TERMINATE_CONTROL_LEN + 2 + RDMAP_READ_SEGMENT_LEN,
};

enum rdmap_opcode {
	RDMAP_WRITE,
	RDMAP_READ_REQUEST,
	RDMAP_READ_RESPONSE,
	RDMAP_SEND,
	RDMAP_SEND_INVALIDATE,
	RDMAP_SEND_SOLICITED,
	RDMAP_SEND_SOLICITED_INVALIDATE,
	RDMAP_TERMINATE,
	RDMAP_IMMEDIATE,
	RDMAP_IMMEDIATE_SOLICITED,
	RDMAP_ATOMIC_REQUEST,
	RDMAP_ATOMIC_RESPONSE,
	/* Ours alone. Each has its value where a Send with Invalidate has its STag. */
	RDMAP_SEND_IMMEDIATE = 13,
	RDMAP_SEND_IMMEDIATE_SOLICITED,
	RDMAP_OPCODE_COUNT = 16,
};

enum ddp_queue {
	DDP_QUEUE_SEND,
	DDP_QUEUE_READ,
	DDP_QUEUE_TERMINATE,
	DDP_QUEUE_ATOMIC_RESPONSE,
	DDP_QUEUE_COUNT,
};

struct ddp_header {
	bool tagged;
	bool last;
	enum rdmap_opcode opcode; /* as received, possibly none of ours */
	uint32_t stag;            /* untagged: the STag to invalidate, or immediate data */
	uint32_t queue;           /* untagged */
	uint32_t msn;             /* untagged */
	uint64_t offset;          /* TO or MO */
};

struct rdmap_read_request {
	uint32_t sink_stag;
	uint64_t sink_offset;
	uint32_t len;
	uint32_t source_stag;
	uint64_t source_offset;
};

enum rdmap_atomic_op {
	RDMAP_FETCH_ADD = 0,
	RDMAP_COMPARE_SWAP = 2,
};

struct rdmap_atomic_request {
	enum rdmap_atomic_op op; /* as received, possibly neither */
	uint32_t id;
	uint32_t stag;
	uint64_t offset;
	uint64_t operand; /* to add or to swap in */
	uint64_t operand_mask;
	uint64_t compare;
	uint64_t compare_mask;
};

struct rdmap_atomic_response {
	uint32_t id;
	uint64_t original;
};

size_t ddp_header_len(bool tagged);

/* Returns the header's length. */
size_t ddp_header_encode(const struct ddp_header *header, uint8_t *out);

/* Checks the segment's length and both versions. */
enum qp_error ddp_header_decode(const uint8_t *segment, size_t len, struct ddp_header *header);

/* Writes the whole segment, which is RDMAP_READ_SEGMENT_LEN bytes long. */
void rdmap_read_request_encode(const struct rdmap_read_request *request, uint32_t msn,
                               uint8_t *out);

/* From the bytes behind the DDP header. */
struct rdmap_read_request rdmap_read_request_decode(const uint8_t *payload);

/* All four are about the bytes behind the DDP header. */
void rdmap_atomic_request_encode(const struct rdmap_atomic_request *request, uint8_t *out);
struct rdmap_atomic_request rdmap_atomic_request_decode(const uint8_t *payload);
void rdmap_atomic_response_encode(const struct rdmap_atomic_response *response, uint8_t *out);
struct rdmap_atomic_response rdmap_atomic_response_decode(const uint8_t *payload);

/* Writes a Terminate's payload, quoting what it can of segment (NULL: none). Returns its length. */
size_t rdmap_terminate_encode(enum qp_error error, const uint8_t *segment, size_t len,
                              uint8_t out[RDMAP_MAX_TERMINATE_LEN]);

/*
 * Linux's siw swaps a Terminate's layer and type. They are swapped back if only that names an
 * error, or if its flags are in siw's places too.
 */
enum qp_error rdmap_terminate_decode(const uint8_t *payload, size_t len);

#endif
