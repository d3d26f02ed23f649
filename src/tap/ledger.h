/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the tools remember of each request of an SQ, for as long as a card would hold its slot:
 * until the program has polled its completion, or that of a later one.
 */
#ifndef TAP_LEDGER_H
#define TAP_LEDGER_H

#include "core/qp.h"
#include "tap/findings.h"

struct entry {
	uint64_t posted_ns;
	uint64_t due_ns;    /* of the stage that it is at; 0 until that is asked for */
	uint64_t polled_at; /* how far its CQ must be polled to get it; 0 if it has no completion */
	struct place *place;
	bool has_checksum;
	uint32_t checksum;
};

/* Its indexes are the SQ's. */
struct ledger {
	struct fifo entries; /* its head is the first that the program has not seen finished */
	uint64_t scanned;    /* no completion before this is unpolled */
};

/* Returns false if memory has run out. free(ledger->entries.entries) destroys it. */
bool ledger_init(struct ledger *ledger, const struct qp *qp);

static inline struct entry *ledger_at(const struct ledger *ledger, uint64_t index)
{
	return fifo_at(&ledger->entries, index);
}

static inline bool ledger_is_full(const struct ledger *ledger, const struct qp *qp)
{
	return qp->sq.wqes.tail - ledger->entries.head >= ledger->entries.depth;
}

/* For the WQE that was just posted. Returns false if the oldest has had to make room. */
bool ledger_add(struct ledger *ledger, const struct qp *qp);

/* For the WQE that has just left the SQ with a completion. */
void ledger_note_completion(struct ledger *ledger, const struct qp *qp);

/*
 * Moves the head past what the program has now seen. Those entries last until the next post.
 * Returns whether a completion is still unpolled.
 */
bool ledger_note_poll(struct ledger *ledger, const struct qp *qp);

void ledger_clear(struct ledger *ledger, const struct qp *qp);

#endif
