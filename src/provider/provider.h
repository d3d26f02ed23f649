/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A provider turns a QP's packets into frames, and frames into packets. What a packet means is the
 * core's business, and how a frame travels is a carrier's. A provider does no I/O, reads no clock
 * and allocates nothing.
 */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include <iwcm/types.h>

#include "core/qp.h"

enum {
	FRAME_MAX_HEADER_LEN = 72,
};

/* A frame that is to be sent: the header, and then the payload. */
struct frame {
	uint32_t header_len;
	uint8_t header[FRAME_MAX_HEADER_LEN];
	struct payload payload;
};

/* The ready-to-receive message of RFC 6581, by which an initiator lets the responder speak. */
enum rtr_state {
	RTR_DONE, /* or none was agreed */
	RTR_TO_SEND,
	RTR_UNANSWERED, /* it is a Read */
	RTR_EXPECTED,
};

struct provider {
	const struct provider_ops *ops;
	enum iwcm_rtr rtr;
	enum rtr_state rtr_state;
	/* Set this to have a frame sent that changes nothing, at the next message boundary. */
	bool nudge_due;
	/* Set this to keep the QP's work back until the peer is heard. It may overlook our RTR. */
	bool holds_work;
	bool has_backlog; /* frames of its own wait to be sent, beside the QP's */
};

struct provider_ops {
	/* Makes the next frame, of at most max_len bytes, or returns false if there is none. */
	bool (*produce)(struct provider *provider, struct qp *qp, uint32_t max_len,
	                struct frame *frame);
	/* Takes a frame from the peer, and returns what qp_receive() would. */
	enum qp_error (*consume)(struct provider *provider, struct qp *qp, const uint8_t *bytes,
	                         size_t len);
	/* Has our Terminate quote the frame that has just caused it. May be NULL. */
	void (*quote)(struct provider *provider, enum qp_error error, const uint8_t *bytes,
	              size_t len);
};

static inline struct provider provider_of(const struct provider_ops *ops, enum iwcm_rtr rtr,
                                          bool initiator)
{
	const enum rtr_state state = initiator ? RTR_TO_SEND : RTR_EXPECTED;

	return (struct provider){ .ops = ops,
		                  .rtr = rtr,
		                  .rtr_state = rtr == IWCM_RTR_NONE ? RTR_DONE : state };
}

/* Whether there is anything to send, now or once the peer has answered. */
static inline bool provider_has_output(const struct provider *provider, const struct qp *qp)
{
	return qp_has_output(qp) || ((provider->rtr_state == RTR_TO_SEND || provider->nudge_due ||
	                              provider->has_backlog) &&
	                             qp->state != QP_ERROR);
}

/* Returns true, once, when it is time to send the nudge. */
static inline bool provider_takes_nudge(struct provider *provider, const struct qp *qp)
{
	if (!provider->nudge_due || qp->state == QP_ERROR || qp_is_sending_message(qp))
		return false;
	provider->nudge_due = false;
	return true;
}

/* The most payload for frames with such a header, such that no word is split between two. */
static inline struct payload_limits provider_limits(uint32_t max_len, uint32_t header_len)
{
	const uint32_t most = (max_len - header_len) & ~(uint32_t)(sizeof(uint64_t) - 1);

	return (struct payload_limits){ most, most };
}

#endif
