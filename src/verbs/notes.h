/* SPDX-License-Identifier: BSD-2-Clause */
/* The notes of --check, which are about CQs and events. Each does nothing unless that is on. */
#ifndef VERBS_NOTES_H
#define VERBS_NOTES_H

#include <infiniband/verbs.h>

/* After a QP has begun to use the CQ. */
void note_cq_size(struct ibv_cq *cq);

/* Before an object is destroyed, which waits for the acknowledgements. */
void note_owed_events(const char *what, const void *object, unsigned int completion_events);

/* These count completion events. */
void note_event_taken(const void *caller);
void note_events_acknowledged(unsigned int count);
void note_owed_events_at_exit(void);

#endif
