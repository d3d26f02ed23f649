/* SPDX-License-Identifier: BSD-2-Clause */
/* A lock that a program holds from one call to another, as from ibv_wr_start() to its end. */
#ifndef VERBS_SECTION_H
#define VERBS_SECTION_H

#include "common/lock.h"

struct section {
	pthread_mutex_t mutex;
	int cancel_type; /* of the holder */
};

/* Also for a forked child, where the holder may be no more. */
static inline void section_init(struct section *section)
{
	pthread_mutex_init(&section->mutex, NULL);
}

/* An asynchronous cancellation waits for the end. */
static inline void section_begin(struct section *section)
{
	const int cancel_type = cancel_defer();

	pthread_mutex_lock(&section->mutex);
	section->cancel_type = cancel_type;
}

static inline void section_end(struct section *section)
{
	const int cancel_type = section->cancel_type;

	pthread_mutex_unlock(&section->mutex);
	cancel_restore(cancel_type);
}

#endif
