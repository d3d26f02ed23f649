/* SPDX-License-Identifier: BSD-2-Clause */
#include "datapath/ring.h"

#include "common/util.h"

enum {
	/* A writer sleeps only on a ring that is over half full, so the reader gets this far. */
	WAKE_WRITER_EVERY = RING_LEN / 4,
	CLEAR_AHEAD = 4 * RING_LINE,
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

uint8_t *ring_begin(struct ring_writer *writer, size_t len)
{
	const uint64_t end = writer->position + record_size(len);

	if (writer->cleared <= end) {
		atomic_store_explicit(length_at(writer->ring, end), 0, memory_order_relaxed);
		writer->cleared = end + RING_LINE;
	}
	return (uint8_t *)(length_at(writer->ring, writer->position) + 1);
}

/*
 * A line that the reader has used is in its cache, and a store to it waits until it has been
 * fetched. Clearing some in advance gets that done while the next record is not waiting.
 */
static void clear_ahead(struct ring_writer *writer)
{
	const uint64_t end = writer->position + MIN(known_room(writer), (size_t)CLEAR_AHEAD);

	for (; writer->cleared < end; writer->cleared += RING_LINE)
		atomic_store_explicit(length_at(writer->ring, writer->cleared), 0,
		                      memory_order_relaxed);
}

void ring_commit(struct ring_writer *writer, size_t len)
{
	atomic_store_explicit(length_at(writer->ring, writer->position), (uint32_t)len,
	                      memory_order_release);
	writer->position += record_size(len);
	clear_ahead(writer);
}

bool ring_wakes_reader(const struct ring_writer *writer)
{
	return take_sleeper(&writer->ring->reader_sleeps);
}

bool ring_is_drained(struct ring_writer *writer)
{
	return ring_room(writer, RING_LEN) == RING_LEN - RING_LINE;
}

bool ring_reader_is_idle(struct ring_writer *writer)
{
	return atomic_load_explicit(&writer->ring->reader_sleeps, memory_order_acquire) &&
	       ring_is_drained(writer);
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

const _Atomic uint32_t *ring_next_length(const struct ring_reader *reader)
{
	return length_at(reader->ring, reader->position);
}

bool ring_is_empty(const struct ring_reader *reader)
{
	return atomic_load_explicit(ring_next_length(reader), memory_order_relaxed) == 0;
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
