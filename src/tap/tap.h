/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's tap on a QP, which explains for iwcmctl run -v and writes for --trace. */
#ifndef TAP_TAP_H
#define TAP_TAP_H

#include "core/tap.h"

/* What correct programs do over and over. Each is explained the first time, and then ever rarer. */
enum habit {
	HABIT_FULL_QUEUE,
	HABIT_LATE_POST, /* to a QP that is in ERR */
	HABIT_DROP,
	HABIT_COUNT,
};

struct tap {
	struct qp_tap hooks;
	uint64_t times[HABIT_COUNT];
};

/* Returns what to put in the QP's config, which is NULL if nobody has asked for a tap. */
struct qp_tap *tap_init(struct tap *tap);

#endif
