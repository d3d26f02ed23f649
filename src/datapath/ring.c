/* SPDX-License-Identifier: BSD-2-Clause */
#include "datapath/ring.h"

#include <string.h>

#include "common/copy.h"
#include "common/util.h"

enum {
	/* A writer sleeps only on a ring that is over half full, so the reader will get this far.
	 */
	WAKE_WRITER_EVERY = RING_LEN / 4,
};

static _Atomic uint32_t *length_at(struct ring *ring, uint64_t position)
{
	return (void *)&ring->bytes[position % RING_LEN];
}

static size_t record_size(size_t len)
{
	return roundup(sizeof(uint32_t) + len, (size_t)RING_LINE);
}

/* Each side stores, fences and then loads, so one of them sees the other's store. */
static bool take_sleeper(_Atomic uint32_t *sleeps)
{
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load_explicit(sleeps, memory_order_relaxed) && atomic_exchange(sleeps, false);
}

static void announce_sleep(_Atomic uint32_t *sleeps)
{
	if (!atomic_load_explicit(sleeps, memory_order_relaxed))
		atomic_store_explicit(sleeps, true, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
}

/* One line stays free for the 0 behind the last record. A count that cannot be leaves no room. */
static size_t known_room(const struct ring_writer *writer)
{
	const uint64_t used = writer->position - writer->released;

	return used < RING_LEN - RING_LINE ? (size_t)(RING_LEN - RING_LINE - used) : 0;
}

size_t ring_room(struct ring_writer *writer, size_t wanted)
{
	if (known_room(writer) < wanted)
		writer->released =
			atomic_load_explicit(&writer->ring->released, memory_order_acquire);
	return known_room(writer);
}

void ring_write(struct ring_writer *writer, const struct iovec *pieces, size_t count, size_t len)
{
	_Atomic uint32_t *const length = length_at(writer->ring, writer->position);
	uint8_t first_line[RING_LINE - sizeof(*length)] = { 0 };
	size_t at = 0;

	writer->position += record_size(len);
	atomic_store_explicit(length_at(writer->ring, writer->position), 0, memory_order_relaxed);
	/* The reader spins on the first line, and would pull it away after each store. So it goes
	 * last. */
	for (const struct iovec *piece = pieces; piece < pieces + count; at += piece++->iov_len) {
		const size_t early =
			at < sizeof(first_line) ? MIN(piece->iov_len, sizeof(first_line) - at) : 0;

		if (early > 0)
			memcpy(first_line + at, piece->iov_base, early);
		copy_payload((uint8_t *)(length + 1) + at + early,
		             (const uint8_t *)piece->iov_base + early, piece->iov_len - early);
	}
	memcpy((void *)(length + 1), first_line, sizeof(first_line));
	atomic_store_explicit(length, (uint32_t)len, memory_order_release);
}

bool ring_wakes_reader(const struct ring_writer *writer)
{
	return take_sleeper(&writer->ring->reader_sleeps);
}

bool ring_writer_may_sleep(struct ring_writer *writer, size_t wanted)
{
	announce_sleep(&writer->ring->writer_sleeps);
	return ring_room(writer, wanted) < wanted;
}

enum ring_result ring_read(struct ring_reader *reader, struct iovec *record)
{
	_Atomic uint32_t *const length = length_at(reader->ring, reader->position);
	const uint32_t len = atomic_load_explicit(length, memory_order_acquire);

	if (len == 0)
		return RING_EMPTY;
	if (len > RING_MAX_RECORD)
		return RING_CORRUPT;
	/* These misses then overlap: the rest of a small record, and the next one's length. */
	__builtin_prefetch((const uint8_t *)length + RING_LINE);
	__builtin_prefetch(length_at(reader->ring, reader->position + record_size(len)));
	*record = (struct iovec){ (void *)(length + 1), len };
	reader->position += record_size(len);
	return RING_RECORD;
}

bool ring_is_empty(const struct ring_reader *reader)
{
	return atomic_load_explicit(length_at(reader->ring, reader->position),
	                            memory_order_relaxed) == 0;
}

bool ring_release(struct ring_reader *reader)
{
	atomic_store_explicit(&reader->ring->released, reader->position, memory_order_release);
	if (reader->position - reader->released_at_last_look < WAKE_WRITER_EVERY)
		return false;
	reader->released_at_last_look = reader->position;
	return take_sleeper(&reader->ring->writer_sleeps);
}

bool ring_reader_may_sleep(const struct ring_reader *reader)
{
	announce_sleep(&reader->ring->reader_sleeps);
	return ring_is_empty(reader);
}
