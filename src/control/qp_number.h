/* SPDX-License-Identifier: BSD-2-Clause */
/* The process's QPs by number, out of blocks leased from the daemon. All of it needs link_lock. */
#ifndef CONTROL_QP_NUMBER_H
#define CONTROL_QP_NUMBER_H

#include "verbs/qp.h"

/* Sets the QP's number. Returns 0 or a negative errno. */
int qp_number_give(struct qp *qp);
void qp_number_take_back(struct qp *qp);

/* Both give NULL if there is none. The others follow the first in by_number. */
struct qp *qp_first(void);
struct qp *qp_by_number(uint32_t number);

/* Links if need be, and leases the same blocks on a new link. 0 or a negative errno. */
int qp_numbers_renew(void);

#endif
