/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes and ends the connections of a UD QP's paths. Both calls need the link's lock. */
#ifndef CONTROL_DATAGRAMS_H
#define CONTROL_DATAGRAMS_H

#include "control/qp_number.h"

/* For a QP that has reached RTR, even if not for the first time. Returns 0 or a negative errno. */
int datagrams_open(struct numbered_endpoint *qp);

/* For any QP, before it is destroyed. */
void datagrams_close(struct numbered_endpoint *qp);

#endif
