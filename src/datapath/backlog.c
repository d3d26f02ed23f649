/* SPDX-License-Identifier: BSD-2-Clause */
#include "datapath/backlog.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "rdmap/stream.h"

enum {
	BACKLOG_MAX_LEN =
		RDMAP_WINDOW + UINT16_MAX + RDMAP_SEGMENT_CHARGE, /* more than a peer may send */
};

struct parked {
	struct parked *next;
	size_t len;
	uint8_t bytes[];
};

bool backlog_add(struct backlog *backlog, struct iovec segment)
{
	const size_t size = sizeof(struct parked) + segment.iov_len;
	struct parked *const parked = backlog->len + size <= BACKLOG_MAX_LEN ? malloc(size) : NULL;

	if (!parked)
		return false;
	parked->next = NULL;
	parked->len = segment.iov_len;
	memcpy(parked->bytes, segment.iov_base, segment.iov_len);
	*(backlog->first ? &backlog->last->next : &backlog->first) = parked;
	backlog->last = parked;
	backlog->len += size;
	return true;
}

struct iovec backlog_first(const struct backlog *backlog)
{
	return (struct iovec){ backlog->first->bytes, backlog->first->len };
}

void backlog_drop_first(struct backlog *backlog)
{
	struct parked *const first = backlog->first;

	backlog->first = first->next;
	backlog->len -= sizeof(*first) + first->len;
	free(first);
}
