/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to the devices of running programs, by way of the daemon. */
#ifndef IWCMCTL_DEVICES_H
#define IWCMCTL_DEVICES_H

#include <iwcm/abi.h>

#include "common/objects.h"
#include "iwcmctl/iwcmctl.h"

enum answer_state {
	ANSWER_WHOLE,
	ANSWER_NONE,
	ANSWER_STOPPED, /* none, and /proc says why */
};

struct answer {
	struct iwcm_abi_device device;
	enum answer_state state;
	char *bytes; /* for the caller to free */
	size_t len;
};

/*
 * Asks the next device after the one in *answer, which starts as zero, and waits a second for it.
 * pid may be 0 for any. Returns false with errno if it cannot: ENOENT if there is none.
 */
bool devices_ask_next(struct iwcm_channel *channel, enum iwcm_abi_question question, uint32_t pid,
                      struct answer *answer);

/* Copies out the next record of a kind, from *at on, which starts as 0. Returns false at the end.
 */
bool answer_next(const struct answer *answer, size_t *at, enum object_kind kind, void *record,
                 size_t len);

/* Waits until the user's devices have the daemon's faults, and warns of those that do not. */
void devices_catch_up(struct iwcm_channel *channel);

#endif
