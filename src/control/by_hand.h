/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connects an RC or UC QP that ibv_modify_qp() has told nothing but a GID and a QP number.
 * Everything here needs the link's lock.
 */
#ifndef CONTROL_BY_HAND_H
#define CONTROL_BY_HAND_H

#include "control/qp_number.h"

/*
 * As RoCE, a responder takes its QP to RTR before it accepts, with what rdma_cm has told it. A QP
 * that is given these two numbers is therefore left for rdma_cm to connect.
 */
struct reservation {
	uint32_t peer_qp_num;
	uint32_t receive_psn;
	bool is_held;
	LIST_ENTRY(reservation) siblings;
};

void by_hand_reserve(struct reservation *reservation);
void by_hand_unreserve(struct reservation *reservation); /* it need not be held */

/*
 * Claims a QP that has just reached RTR, until it ends. From then on it takes its peer's Request,
 * and dials once it has work. Returns 0 or a negative errno.
 */
int by_hand_connect(struct numbered_endpoint *qp);

#endif
