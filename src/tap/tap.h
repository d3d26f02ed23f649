/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's tap on a QP, which passes what it sees on to the tools that are on. */
#ifndef TAP_TAP_H
#define TAP_TAP_H

#include "core/qp.h"

/* Whether a QP needs one now. */
bool tap_is_wanted(void);

/* Gives a QP a tap unless it has one, with its engine locked. Returns false if memory has run out.
 */
bool tap_attach(struct qp *qp);

/* Whether a fault has stopped its data. */
bool tap_is_stalling(const struct qp *qp);

/* Once the QP is destroyed. */
void tap_free(struct qp *qp);

#endif
