/* SPDX-License-Identifier: BSD-2-Clause */
/* Bytes on their way. It grows with the traffic, so a quiet connection stays small. */
#ifndef DATAPATH_BUFFER_H
#define DATAPATH_BUFFER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "datapath/pages.h"

enum {
	BUFFER_FIRST_ROOM = 4 * 1024,
};

/* It starts as zero. Free its bytes in the end. */
struct buffer {
	uint8_t *bytes;
	size_t room;
	size_t start;
	size_t end;
};

/* Moves the contents to the front, and makes the buffer at least this large. */
static inline bool buffer_prepare(struct buffer *buffer, size_t size)
{
	if (buffer->start > 0)
		memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end - buffer->start);
	buffer->end -= buffer->start;
	buffer->start = 0;
	if (size <= buffer->room)
		return true;
	size = roundup(size, (size_t)BUFFER_FIRST_ROOM);

	uint8_t *const bytes = realloc(buffer->bytes, size);
	if (!bytes)
		return false;
	buffer->bytes = bytes;
	buffer->room = size;
	return true;
}

/* There must be room. */
static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t len)
{
	memcpy(buffer->bytes + buffer->end, bytes, len);
	buffer->end += len;
}

/* Gives back the pages that hold nothing. */
static inline void buffer_rest(struct buffer *buffer)
{
	buffer_prepare(buffer, 0);
	if (buffer->room > BUFFER_FIRST_ROOM)
		pages_give_back(buffer->bytes + buffer->end, buffer->room - buffer->end,
		                MADV_DONTNEED);
}

#endif
