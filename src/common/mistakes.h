/* SPDX-License-Identifier: BSD-2-Clause */
/* What iwcmctl run --check looks for. iwcmctl(1) explains each. */
#ifndef COMMON_MISTAKES_H
#define COMMON_MISTAKES_H

#include "common/util.h"

/* In the line that reports one, these come before its name and before its place. */
#define ERROR_MARKER "error "
#define NOTE_MARKER "note "
#define PLACE_MARKER "; called from "

enum mistake {
	MISTAKE_CHANGED_BUFFER,
	MISTAKE_UNMAPPED_MEMORY,
	MISTAKE_EARLY_DEREGISTRATION,
	MISTAKE_LATE_RECEIVE,
	MISTAKE_SEND_QUEUE_OVERRUN,
	MISTAKE_ZERO_READ_DEPTH,
	MISTAKE_EARLY_POST,
	MISTAKE_RESPONDER_FIRST,
	MISTAKE_READ_WITHOUT_REMOTE_WRITE,
	/* The rest are only notes. */
	MISTAKE_SMALL_CQ,
	MISTAKE_UNACKNOWLEDGED_EVENTS,
	MISTAKE_COUNT,
	MISTAKE_FIRST_NOTE = MISTAKE_SMALL_CQ,
};

static inline const char *mistake_name(enum mistake mistake)
{
	static const char *const names[MISTAKE_COUNT] = {
		[MISTAKE_CHANGED_BUFFER] = "changed_buffer",
		[MISTAKE_UNMAPPED_MEMORY] = "unmapped_memory",
		[MISTAKE_EARLY_DEREGISTRATION] = "early_deregistration",
		[MISTAKE_LATE_RECEIVE] = "late_receive",
		[MISTAKE_SEND_QUEUE_OVERRUN] = "send_queue_overrun",
		[MISTAKE_ZERO_READ_DEPTH] = "zero_read_depth",
		[MISTAKE_EARLY_POST] = "early_post",
		[MISTAKE_RESPONDER_FIRST] = "responder_first",
		[MISTAKE_READ_WITHOUT_REMOTE_WRITE] = "read_without_remote_write",
		[MISTAKE_SMALL_CQ] = "small_cq",
		[MISTAKE_UNACKNOWLEDGED_EVENTS] = "unacknowledged_events",
	};

	return NAME_IN(names, mistake);
}

#endif
