/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects an RC or UC QP that ibv_modify_qp() has told nothing but a GID and a QP number. */
#ifndef CONTROL_BY_HAND_H
#define CONTROL_BY_HAND_H

#include "control/qp_number.h"

/*
 * Claims a QP that has just reached RTR, until it ends. From then on it takes its peer's Request,
 * and dials once it has work. It needs the link's lock. Returns 0 or a negative errno.
 */
int by_hand_connect(struct numbered_endpoint *qp);

#endif
