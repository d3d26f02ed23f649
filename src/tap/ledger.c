/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/ledger.h"

#include "common/clock.h"

bool ledger_init(struct ledger *ledger, const struct qp *qp)
{
	const struct fifo *const wqes = &qp->sq.wqes;

	if (!fifo_init(&ledger->entries, wqes->depth, sizeof(struct entry)))
		return false;
	ledger_clear(ledger, qp);
	for (uint64_t index = wqes->head; index < wqes->tail; index++)
		*ledger_at(ledger, index) = (struct entry){ .posted_ns = clock_now_ns() };
	return true;
}

bool ledger_add(struct ledger *ledger, const struct qp *qp)
{
	const uint64_t tail = qp->sq.wqes.tail;
	const bool fits = tail - ledger->entries.head <= ledger->entries.depth;

	if (!fits) {
		ledger->entries.head = tail - ledger->entries.depth;
		ledger->scanned = MAX(ledger->scanned, ledger->entries.head);
	}
	*ledger_at(ledger, tail - 1) =
		(struct entry){ .posted_ns = clock_now_ns(), .place = place_of_call() };
	return fits;
}

void ledger_note_completion(struct ledger *ledger, const struct qp *qp)
{
	const struct cq *const cq = qp->config.send_cq;

	ledger_at(ledger, qp->sq.wqes.head - 1)->polled_at = cq->polled + cq_count(cq);
}

bool ledger_note_poll(struct ledger *ledger, const struct qp *qp)
{
	while (ledger->scanned < qp->sq.wqes.head) {
		const uint64_t polled_at = ledger_at(ledger, ledger->scanned)->polled_at;

		if (polled_at > qp->config.send_cq->polled)
			return true;
		ledger->scanned++;
		if (polled_at != 0)
			ledger->entries.head = ledger->scanned;
	}
	return false;
}

void ledger_clear(struct ledger *ledger, const struct qp *qp)
{
	ledger->entries.head = ledger->scanned = qp->sq.wqes.head;
}
