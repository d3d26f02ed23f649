/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. A QP takes one receive at a time into its own queue, as a Send arrives. */
#ifndef VERBS_SRQ_H
#define VERBS_SRQ_H

#include "verbs/qp.h"

/* For the device's operations. */
int srq_post_receive(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

uint32_t srq_max_sge(struct ibv_srq *verbs);

/* A queue cannot be destroyed while a QP is attached. */
void srq_attach(struct qp *qp);
void srq_detach(struct qp *qp);

/* The stream's refill, whose context is the QP. If there is none, the next post resumes the QP. */
void srq_refill(void *context);

#endif
