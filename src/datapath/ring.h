/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Records from one process to another, through memory that both can write. Neither end trusts what
 * it finds there: each keeps its own position, and takes from the other only a length or a count
 * that it checks. No I/O: an end that has to be woken says so, and the caller rings the doorbell.
 */
#ifndef DATAPATH_RING_H
#define DATAPATH_RING_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "datapath/board.h"

enum {
	RING_LINE = 64, /* records start on a cache line */
	RING_LEN = 256 * 1024,
	RING_MAX_RECORD = 16 * 1024 + RING_LINE,
	RING_RECORD_OVERHEAD = sizeof(uint32_t) + RING_LINE, /* at most */
};

/* Starts as zero. A record is its length and its bytes; a length of 0 is where the next will be. */
struct ring {
	alignas(RING_LINE) _Atomic uint64_t released;
	alignas(RING_LINE) _Atomic uint32_t reader_sleeps;
	alignas(RING_LINE) _Atomic uint32_t writer_sleeps;
	struct board board;
	/* A record runs over the end rather than wrap. */
	alignas(RING_LINE) uint8_t bytes[RING_LEN + RING_MAX_RECORD + RING_LINE];
};

struct ring_writer {
	struct ring *ring;
	uint64_t position;
	uint64_t released; /* as last seen */
	uint64_t cleared;  /* each line from position up to here starts with 0 */
};

struct ring_reader {
	struct ring *ring;
	uint64_t position;
	uint64_t released_at_last_look;
};

/* How many bytes can be written, overhead included. It looks afresh if that is under wanted. */
size_t ring_room(struct ring_writer *writer, size_t wanted);

/*
 * Write a record's bytes where the first says, and then call the second. len is from 1 to
 * RING_MAX_RECORD, and must have room.
 */
uint8_t *ring_begin(struct ring_writer *writer, size_t len);
void ring_commit(struct ring_writer *writer, size_t len);

/* After writing: whether to wake the reader. */
bool ring_wakes_reader(const struct ring_writer *writer);

/* Whether the reader has released every record; and whether it has also gone to sleep. */
bool ring_is_drained(struct ring_writer *writer);
bool ring_reader_is_idle(struct ring_writer *writer);

/* Asks to be woken. Returns false if wanted bytes, at most half the ring, have room already. */
bool ring_writer_may_sleep(struct ring_writer *writer, size_t wanted);

enum ring_result {
	RING_RECORD,
	RING_EMPTY,
	RING_CORRUPT,
};

/* The record's bytes stay in place until ring_release(), but a hostile writer may change them. */
enum ring_result ring_read(struct ring_reader *reader, struct iovec *record);
bool ring_is_empty(const struct ring_reader *reader);

/* It is 0 while the ring is empty. */
const _Atomic uint32_t *ring_next_length(const struct ring_reader *reader);

/* Gives back all that has been read. Returns whether to wake the writer. */
bool ring_release(struct ring_reader *reader);

/* Asks to be woken. Returns false if there is a record already. */
bool ring_reader_may_sleep(const struct ring_reader *reader);

#endif
