/* SPDX-License-Identifier: BSD-2-Clause */
/* Why a connection ended: which of several reasons counts, and how it is put in words. */
#ifndef COMMON_CAUSE_H
#define COMMON_CAUSE_H

#include <iwcm/records.h>
#include <stdbool.h>

enum {
	CAUSE_TEXT_LEN = 256,
	/* The Terminates by which a device tells of an injected fault. */
	TERMINATE_FIRST_INJECTED = 0x00f0,
	TERMINATE_LAST_INJECTED = 0x00f4,
};

#define REASON_COUNT (IWCM_REASON_TLS_BAD_CRL + 1)

struct cause_text {
	char text[CAUSE_TEXT_LEN];
};

static inline bool reason_is_terminate(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_TERMINATE_SENT || reason == IWCM_REASON_TERMINATE_RECEIVED;
}

static inline bool reason_is_nobody_there(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_NO_LISTENER || reason == IWCM_REASON_PORTMAP_REJECTED;
}

/* Whether the peer speaks another protocol than ours. */
static inline bool reason_is_not_mpa(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_BAD_KEY || reason == IWCM_REASON_TLS_UNEXPECTED;
}

/* Whether one device may give it for rejecting another's Request. */
static inline bool reason_is_refusal(enum iwcm_reason reason)
{
	return reason == IWCM_REASON_NO_PEER_QP ||
	       (reason >= IWCM_REASON_WRONG_GID && reason <= IWCM_REASON_CROSSED);
}

/* The ends that nobody would call a failure. */
bool reason_is_orderly(enum iwcm_reason reason);

/* A FIN or a reset only shows that the other end has ended the connection, and not why. */
bool reason_is_symptom(enum iwcm_reason reason);

/* Who has found a reason, and whose record it is for. */
enum cause_source {
	CAUSE_DAEMON_FOUND,     /* the daemon, for its own record */
	CAUSE_DATA_PATH_FOUND,  /* a data path, for its own record */
	CAUSE_DATA_PATH_REPORT, /* a data path, for the daemon's record */
};

/*
 * Whether a new reason takes the place of the one on record. The first reason stands, except that:
 * - a failure replaces an orderly close, unless it is only a send that the close has made fail;
 * - a Terminate replaces the FIN or reset that came with it;
 * - a failure that this end has found replaces what the other end has told it;
 * - a data path that reports local_close knows better than the daemon whose FIN came first.
 */
bool cause_yields_to(const struct iwcm_cause *recorded, enum iwcm_reason reason,
                     enum cause_source source);

/* What a Terminate's layer, type and code mean; NULL if no RFC has them. */
const char *terminate_text(uint16_t code);

/* Such as "no port mapper answered", to follow a cause. NULL if there is nothing to say. */
const char *portmap_text(enum iwcm_portmap portmap);

/* Whether cause->terminate holds a code. */
bool cause_has_terminate(const struct iwcm_cause *cause);

static inline bool terminate_is_injected(uint16_t code)
{
	return code >= TERMINATE_FIRST_INJECTED && code <= TERMINATE_LAST_INJECTED;
}

static inline bool cause_is_injected(const struct iwcm_cause *cause)
{
	return reason_is_terminate(cause->reason) ? terminate_is_injected(cause->terminate)
	                                          : cause->terminate == IWCM_CAUSE_INJECTED;
}

/* Such as "no MPA Reply came in time (reply_timeout, Connection timed out)". */
struct cause_text cause_format(const struct iwcm_cause *cause);

/* For a call that has failed: the cause that EDQUOT stands for there, or else the errno's words. */
struct cause_text cause_format_errno(int error, enum iwcm_reason limit);

static inline bool fault_is_for_devices(const struct iwcm_fault *fault)
{
	return fault->kind >= IWCM_FAULT_COMPLETION;
}

#endif
