/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A device's answer to IWCM_ABI_ASK_OBJECTS: records, each a header and its body, in host byte
 * order. A reader skips kinds that it does not know, and takes missing fields for 0. So these only
 * grow.
 */
#ifndef COMMON_OBJECTS_H
#define COMMON_OBJECTS_H

#include <iwcm/records.h>

enum {
	RECENT_REQUESTS = 4,
};

enum object_kind {
	OBJECT_END, /* no body; an answer without it was cut short */
	OBJECT_QP,
	OBJECT_CQ,
	OBJECT_SRQ,
	OBJECT_REGION,
};

struct object_header {
	uint32_t kind; /* enum object_kind */
	uint32_t len;
};

/* What a QP waits for. */
enum object_wait {
	WAIT_NOTHING,
	WAIT_CONNECT,
	WAIT_DIALLING,
	WAIT_FIRST_MESSAGE,
	WAIT_OUR_RECEIVE,
	WAIT_PEERS_RECEIVE,
	WAIT_PEER_TO_READ,
	WAIT_ACK,
	WAIT_RESPONSE,
	WAIT_MESSAGE,
	WAIT_FAULT,
	WAIT_PEER_GONE,
	WAIT_CLOSE,
	WAIT_RESET,
};

enum request_progress {
	REQUEST_NONE,
	REQUEST_POSTED,
	REQUEST_UNDER_WAY,
	REQUEST_COMPLETED,
};

struct object_request {
	uint64_t wr_id;
	uint32_t len;
	uint8_t progress; /* enum request_progress */
	uint8_t opcode;   /* enum ibv_wc_opcode */
	uint8_t status;   /* enum ibv_wc_status, once it has completed */
	uint8_t is_signalled;
};

struct object_queue {
	uint64_t cq; /* as the program has it: the address of its struct ibv_cq */
	uint64_t posted;
	uint64_t succeeded;
	uint64_t failed;
	uint32_t depth;
	uint32_t outstanding;
	/* The last that have completed, and then the first that have not. */
	struct object_request requests[2 * RECENT_REQUESTS];
};

struct object_qp {
	uint64_t id_number;
	uint64_t srq;
	uint64_t bytes_sent;
	uint64_t bytes_received;
	uint64_t bytes_unread; /* that we have sent, and the peer has yet to take */
	uint32_t qp_num;
	uint32_t peer_qp_num;
	uint8_t type;  /* enum ibv_qp_type */
	uint8_t state; /* enum ibv_qp_state */
	uint8_t wait;  /* enum object_wait */
	uint8_t reserved[5];
	struct object_queue send;
	struct object_queue receive;
};

struct object_cq {
	uint64_t address;
	uint64_t polled;
	uint32_t depth;
	uint32_t unpolled;
	uint32_t events_pending;
	uint32_t events_unacknowledged;
	uint8_t has_channel;
	uint8_t is_armed;
	uint8_t has_overflowed;
	uint8_t reserved[5];
};

struct object_srq {
	uint64_t address;
	uint32_t depth;
	uint32_t outstanding;
};

struct object_region {
	uint64_t address;
	uint64_t len;
	uint32_t key;
	uint32_t access; /* enum ibv_access_flags */
};

#endif
