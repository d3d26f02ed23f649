/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory windows, as verbs shows them. */
#ifndef VERBS_WINDOW_H
#define VERBS_WINDOW_H

#include "verbs/device.h"

/* For the device's operations. */
struct ibv_mw *verbs_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int verbs_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int verbs_dealloc_mw(struct ibv_mw *mw);

#endif
