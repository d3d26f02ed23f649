/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * MPA Requests between by-hand QPs: making them, and holding those that come until their QP can
 * answer. Everything here needs the link's lock.
 */
#ifndef CONTROL_REQUEST_H
#define CONTROL_REQUEST_H

#include "common/introduction.h"
#include "control/alarm.h"
#include "control/link.h"
#include "control/qp_number.h"
#include "control/route.h"

struct request {
	struct link_user link;
	struct introduction introduction;
	struct iwcm_id_info info;
	struct alarm expiry;
	enum iwcm_reason objection; /* what it is rejected for then; an answerer may change it */
	LIST_ENTRY(request) siblings;
};

/* What answers for a QP, from its RTR on. */
struct answerer {
	/* It accepts, rejects, or leaves the request to wait. The type of QP has been checked. */
	void (*answer)(struct answerer *answerer, struct request *request);
};

/* The service by which a QP is introduced. */
enum iwcm_service service_of_qp(const struct qp *qp);

/*
 * Gives user an id, and dials the port of introduction->peer_qp_num. If patience_ms is not 0, that
 * port may take so long to listen. Returns 0 or a negative errno.
 */
int request_send(struct link_user *user, struct claim *claim, const struct route *route,
                 const struct introduction *introduction, uint32_t patience_ms);

/* The cause that a negative errno from there stands for. */
struct iwcm_cause request_cause_of(int status);

/* Why it has failed. The status is -ETIMEDOUT if the peer has waited in vain for its QP. */
struct iwcm_cause request_failure(const struct iwcm_event *event);

/* Listens for the QP, and has it answer the requests that wait. Returns 0 or a negative errno. */
int requests_expect(struct numbered_endpoint *qp, struct answerer *answerer);

/* Looks at those that wait for this number again, after a change in its QP. */
void requests_review(uint32_t qp_num);

/* Both free the request. The first gives its id to user, and returns 0 or a negative errno. */
int request_accept(struct request *request, struct link_user *user, struct claim *claim);
void request_reject(struct request *request, enum iwcm_reason reason);

#endif
