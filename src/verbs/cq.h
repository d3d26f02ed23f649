/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues and their channels. */
#ifndef VERBS_CQ_H
#define VERBS_CQ_H

#include <stdbool.h>

#include "verbs/device.h"

int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *out);
int cq_request_notify(struct ibv_cq *verbs, int solicited_only);

/* Returns false if the queue is full; polls then fail once it has been drained. */
bool cq_push(struct ibv_cq *verbs, const struct ibv_wc *completion, bool solicited);

/* A queue cannot be destroyed while it is held. */
void cq_hold(struct ibv_cq *verbs);
void cq_release(struct ibv_cq *verbs);

#endif
