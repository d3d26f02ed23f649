/* SPDX-License-Identifier: BSD-2-Clause */
/* Two QPs back to back, each with a provider, and with no I/O between them. */
#ifndef TESTS_CORE_PAIR_H
#define TESTS_CORE_PAIR_H

#include <stdalign.h>

#include "provider/iwarp/iwarp.h"
#include "provider/native/native.h"
#include "support/test.h"

enum {
	MEMORY_LEN = 0x1000,
	GUARD_LEN = 64,
	BASE = 0x1000, /* the address of both memories */
	FRAME_LEN = 128,
	QUEUE_DEPTH = 8,
	READ_DEPTH = 2,
	/* Keys. The responder's memory is registered under each of the last four. */
	KEY_INITIATOR = 0x10,
	KEY_ALL = 0x11,
	KEY_READ_ONLY = 0x12,
	KEY_WRITE_ONLY = 0x13,
	KEY_FOREIGN = 0x14,
};

enum dialect {
	IWARP,
	NATIVE, /* with iWARP's rules */
	NATIVE_INFINIBAND,
	DIALECTS,
};

/* It is its own protection domain. */
struct side {
	struct qp qp;
	struct cq cq;
	union {
		struct provider provider;
		struct iwarp iwarp;
	};
	alignas(uint64_t) uint8_t guarded[GUARD_LEN + MEMORY_LEN + GUARD_LEN];
	uint8_t *memory; /* the initiator's counts from 1, and the responder's is zero */
	uint32_t events; /* a bit for each enum ibv_event_type that was raised */
	unsigned int signals[CQ_SIGNAL_OVERFLOW + 1];
	struct ibv_wc done[4 * QUEUE_DEPTH];
	size_t done_count;
	struct bytes last_sent;
};

extern struct region_table regions;
extern struct side initiator;
extern struct side responder;

/* Leaves the QP in QP_INIT. srq may be NULL. start() calls it unless the test has. */
void make_side(struct side *side, uint32_t cq_len, struct srq *srq);
void start(enum dialect dialect);
void start_with_rtr(enum dialect dialect, enum iwcm_rtr rtr);
void add_region(uint32_t key, const void *pd, uint8_t *memory, unsigned int access);

/* Passes every attribute but those that name a peer, and expects success. */
enum qp_action modify(struct side *side, struct ibv_qp_attr attr);

/* Returns false if there is none. */
bool take_frame(struct side *from, struct bytes *frame);

/* Terminates on any error but ERROR_NO_RECEIVE. The second takes hex. */
enum qp_error give_frame(struct side *to, const struct bytes *frame);
enum qp_error inject(struct side *to, const char *frame);

/* Moves all that from has to send. With to NULL it is dropped. Returns the number of frames. */
size_t carry(struct side *from, struct side *to);
void settle(void);

/* The buffer and the target are both at this offset, which is also the wr_id. */
int post(struct side *side, enum ibv_wr_opcode opcode, uint32_t at, uint32_t len);
int post_recv(struct side *side, uint32_t at, uint32_t len);

/* The same with the caller's flags, operands and rkey, which defaults to KEY_ALL. */
int post_wr(struct side *side, struct ibv_send_wr wr, uint32_t at, uint32_t len);

/* Both poll the CQ into side->done. The first returns how many that holds. */
size_t count_done(struct side *side);
void assert_done(struct side *side, size_t index, enum ibv_wc_opcode opcode,
                 enum ibv_wc_status status);

#endif
