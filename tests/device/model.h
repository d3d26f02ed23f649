/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What RC queue pairs must do with the requests that they are given: the model predicts every
 * completion and every byte, and fails the test where the device differs. It makes no verbs call.
 *
 * All buffers lie in one arena, of which the model keeps the expected image. So that the result
 * does not depend on timing, the caller never changes the source of a Send or Write, gives each
 * outstanding Read, atomic and receive a buffer of its own, and aims only one QP at any byte.
 * Several threads may call, if each QP and its receive queue belong to just one.
 */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "device/pairs.h"

struct model_qp;

/* A receive queue, of one QP or shared. */
struct model_rq;

/* Takes the arena's present bytes as the expected ones. */
void model_start(const uint8_t *arena, size_t len);

struct model_rq *model_new_rq(bool shared);
struct model_qp *model_new_qp(uint32_t qp_num, struct model_rq *rq);
void model_connect(struct model_qp *one, struct model_qp *other);

/* Whether the request could overtake one of the last Reads or atomics, and change its result. */
bool model_needs_fence(const struct model_qp *qp, const struct ibv_send_wr *wr);

/*
 * Call these before the post. A QP numbers its requests from 0 in wr_id, and has at most DEPTH
 * outstanding. A receive's wr_id is its slot, below DEPTH, which must be free.
 */
void model_post_send(struct model_qp *qp, const struct ibv_send_wr *wr);
void model_post_receive(struct model_rq *rq, const struct ibv_recv_wr *wr);

/* Checks a completion, and the bytes that it vouches for. */
void model_complete(const struct ibv_wc *wc);

/* A request is outstanding until it, or a later one, has given a completion. */
size_t model_outstanding(const struct model_qp *qp);
bool model_awaits_completion(const struct model_qp *qp);
bool model_slot_is_free(const struct model_rq *rq, size_t slot);

/* Whether all that any QP posted has completed, at both ends. */
bool model_is_settled(void);

/* Compares the whole arena. */
void model_check_memory(void);

#endif
