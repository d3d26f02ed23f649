/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules of --check that are about one QP. core/tap.h says when each hook runs. */
#ifndef TAP_CHECK_H
#define TAP_CHECK_H

#include "tap/ledger.h"

struct checker {
	struct ledger *ledger;
	uint64_t settled; /* the program may reuse the buffers of the requests before this */
	bool has_had_message;
	struct place *receives_place; /* of the latest post of one, or else of the QP's making */
};

/* has_fitted is what ledger_add() has returned. */
void check_posted_send(struct checker *checker, const struct qp *qp, bool has_fitted);
void check_refused_send(const struct qp *qp, const struct ibv_send_wr *wr);
void check_departure(const struct checker *checker, const struct qp *qp, const struct wqe *wqe);
void check_receive(struct checker *checker, const struct qp *qp, const struct wqe *wqe);
void check_arrival(struct checker *checker, const struct qp *qp, const struct packet *packet);
void check_lack_of_receive(const struct checker *checker, const struct qp *qp, bool is_here);
void check_deregistration(const struct checker *checker, const struct qp *qp, uint32_t key);

/* The program has learnt that the requests before this index are finished. */
void check_buffers_up_to(struct checker *checker, const struct qp *qp, uint64_t end);

#endif
