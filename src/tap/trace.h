/* SPDX-License-Identifier: BSD-2-Clause */
/* The lines of --trace. */
#ifndef TAP_TRACE_H
#define TAP_TRACE_H

#include "core/qp.h"

void trace_post(const struct qp *qp, const struct wqe *wqe);
void trace_shared_post(const struct wqe *wqe); /* to an SRQ */
void trace_completion(const struct qp *qp, const struct wqe *wqe, enum ibv_wc_status status);

#endif
