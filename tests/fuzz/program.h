/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program with one connection, whose peer a target plays. It requires that its work completes
 * once and in order, and that no byte changes which it did not offer.
 *
 * Its regions are at address 0x1000 and 0x8000 bytes long, each between guards. Their keys are
 * 1: open to the peer, 2: for the peer to read, 3: for its own work, 4: of another domain.
 */
#ifndef TESTS_FUZZ_PROGRAM_H
#define TESTS_FUZZ_PROGRAM_H

#include "datapath/conn.h"
#include "fuzz/fuzz.h"

/* An input is the terms, and then steps, each of which starts with one of these. */
enum step {
	STEP_POST, /* enum work, flags, and for two buffers: key, offset16, length16 */
	STEP_PROGRESS,
	STEP_DEREGISTER, /* key */
	STEP_END,        /* 0: close, 1: abort, 2: the completion queue overflows */
	STEP_PEER,       /* from here on they are the target's */
};

enum work {
	WORK_SEND = 1,
	WORK_WRITE,
	WORK_READ,
	WORK_FETCH_ADD,
	WORK_COMPARE_SWAP,
	WORK_RECEIVE, /* and so is 0 */
};

/* Whether a frame of the program's has a header that its provider could have made. */
bool is_well_formed(const uint8_t *frame, size_t len);

/* Takes flags, the role, the RTR, the IRD and the ORD, a byte each. */
struct iwcm_agreement take_terms(struct input *input);

/* Takes over the descriptors. */
void program_start(const struct conn_handoff *handoff);
void program_step(enum step step, struct input *input);
void program_progress(void);

/* The peer must have closed its socket. */
void program_finish(void);

#endif
