/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the peer of a QP that ibv_modify_qp() has told nothing but a QP number. */
#ifndef CONTROL_BY_HAND_H
#define CONTROL_BY_HAND_H

#include "engine/endpoint.h"

/*
 * Claims the QP until it ends, and starts it when its peer names it in turn. Does not wait for
 * that. Takes the link's lock. Returns 0 or a negative errno.
 */
int by_hand_connect(struct endpoint *endpoint, uint32_t peer_qp_num);

#endif
