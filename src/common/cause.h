/* SPDX-License-Identifier: BSD-2-Clause */
/* Why a connection ended, in words. */
#ifndef COMMON_CAUSE_H
#define COMMON_CAUSE_H

#include <iwcm/types.h>
#include <stdbool.h>

enum {
	CAUSE_TEXT_LEN = 256,
};

#define REASON_COUNT (IWCM_REASON_PEER_RELEASE + 1)

struct cause_text {
	char text[CAUSE_TEXT_LEN];
};

static inline bool reason_is_terminate(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_TERMINATE_SENT || reason == IWCM_REASON_TERMINATE_RECEIVED;
}

bool cause_has_terminate(const struct iwcm_cause *cause);

/* Such as "no MPA Reply came in time (reply_timeout, Connection timed out)". */
struct cause_text cause_format(const struct iwcm_cause *cause);

/* For a call that has failed: the cause that EDQUOT stands for there, or else the errno's words. */
struct cause_text cause_format_errno(int error, enum iwcm_reason limit);

#endif
