/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The faults that act inside the device. The control thread keeps a copy of the user's rules here,
 * and any thread may consult it, with or without an engine's lock.
 */
#ifndef TAP_FAULTS_H
#define TAP_FAULTS_H

#include <iwcm/abi.h>

#include "core/qp.h"

/* What a QP has met so far. Starts as zero. */
struct fault_history {
	uint64_t connected_ns;
	uint64_t stalled_by; /* the serial of a rule; or 0 */
	bool stays_stalled;  /* that rule has a count, so it may go without being cleared */
	struct {
		uint64_t serial;
		uint64_t matches;
	} of_rule[IWCM_MAX_FAULTS];
};

/* For the control thread. */

struct offer {
	const struct iwcm_fault *fault;
	int tally_fd; /* stays the caller's */
};

/* Makes these the rules. One that is known keeps its counts; one that lacks memory is left out. */
void faults_set(const struct offer *offers, size_t count);

/* Takes the port down or up as the rules have it now. Returns when to call it again, or NEVER. */
uint64_t faults_review_port(void);

/* For any thread. */

bool faults_exist(void);
bool faults_cut_port(void);

/* Returns 0, or an errno that it has set too. */
int faults_meet_call(enum iwcm_call call);

/* For a QP's hooks, which core/tap.h explains. Ask for each request's delay just once. */

struct doom faults_doom(struct fault_history *history, const struct qp *qp, const struct wqe *wqe);
uint64_t faults_delay_ns(struct fault_history *history, const struct qp *qp, const struct wqe *wqe);
bool faults_stall(struct fault_history *history, const struct qp *qp);

#endif
