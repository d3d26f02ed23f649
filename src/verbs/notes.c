/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/notes.h"

#include "tap/findings.h"
#include "verbs/cq.h"

static _Atomic int64_t events_owed;
static struct place *_Atomic last_taker;

void note_event_taken(const void *caller)
{
	if (!tools()->checks)
		return;
	place_enter(caller);
	last_taker = place_of_call();
	events_owed++;
}

void note_events_acknowledged(unsigned int count)
{
	if (tools()->checks)
		events_owed -= count;
}

void note_cq_size(struct ibv_cq *cq)
{
	const int64_t demand = verbs_cq_of(cq)->demand;

	if (tools()->checks && demand > cq->cqe)
		find(MISTAKE_SMALL_CQ, place_of_call(), NO_SUBJECT,
		     "a CQ of %d entries now serves queues of %jd together, and so can overflow",
		     cq->cqe, (intmax_t)demand);
}

void note_owed_events(const char *what, const void *object, unsigned int completion_events)
{
	const unsigned int count =
		tools()->checks ? completion_events + async_unacknowledged(object) : 0;

	if (count > 0)
		find(MISTAKE_UNACKNOWLEDGED_EVENTS, place_of_call(), NO_SUBJECT,
		     "%u events of this %s are not acknowledged, and destroying it waits until "
		     "they are",
		     count, what);
}

void note_owed_events_at_exit(void)
{
	const int64_t count = tools()->checks ? events_owed : 0;

	if (count > 0)
		find(MISTAKE_UNACKNOWLEDGED_EVENTS, last_taker, NO_SUBJECT,
		     "%jd completion events were taken and never acknowledged", (intmax_t)count);
}
