/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies of the segments that queue up behind a Send which waits for its receive. */
#ifndef DATAPATH_BACKLOG_H
#define DATAPATH_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/* Starts as zero. */
struct backlog {
	struct parked *first; /* NULL while it is empty */
	struct parked *last;
	size_t len;
};

/* Returns false if it is full, or memory has run out. */
bool backlog_add(struct backlog *backlog, struct iovec segment);

/* Both need a backlog that is not empty. */
struct iovec backlog_first(const struct backlog *backlog);
void backlog_drop_first(struct backlog *backlog);

#endif
