/* SPDX-License-Identifier: BSD-2-Clause */
/* Says why a QP's work fails, and why it refuses the peer's. See core/tap.h for when. */
#ifndef TAP_FAILURES_H
#define TAP_FAILURES_H

#include "core/datagram.h"
#include "core/qp.h"

void explain_failing_qp(const struct qp *qp, bool has_got_terminate);
void explain_refused_packet(const struct qp *qp, const struct packet *packet, enum qp_error error);
void explain_dropped_datagram(const struct qp *qp, const struct origin *origin,
                              const struct datagram *datagram);
void explain_wait(const struct qp *qp, bool is_here);

#endif
