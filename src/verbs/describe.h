/* SPDX-License-Identifier: BSD-2-Clause */
/* What the device's objects tell iwcmctl objects. */
#ifndef VERBS_DESCRIBE_H
#define VERBS_DESCRIBE_H

#include "engine/engine.h"

/* For struct engine_member. */
void describe_qp(struct engine_member *member, FILE *out);
void describe_cq(struct engine_member *member, FILE *out);
void describe_srq(struct engine_member *member, FILE *out);

#endif
