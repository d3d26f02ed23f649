/* SPDX-License-Identifier: BSD-2-Clause */
/* The ibv_wr_* calls, which build work requests piece by piece and post all of them or none. */
#ifndef VERBS_BUILDER_H
#define VERBS_BUILDER_H

#include "verbs/qp.h"

/* Whether we have each of these enum ibv_qp_create_send_ops_flags. */
bool builder_can(uint64_t send_ops);

/* Sets qp->builder, which free() frees, and the calls of qp->extended. False without memory. */
bool builder_equip(struct verbs_qp *qp, const struct ibv_qp_cap *cap);

#endif
