/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two ends on one host tell each other for direct access, beside the ring that goes from the
 * initiator to the target. engine/direct.h has the rules.
 */
#ifndef DATAPATH_BOARD_H
#define DATAPATH_BOARD_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
	BOARD_LINE = 64,
	BOARD_GRANTS = 8,
};

/* A region that the initiator may reach by itself. */
struct grant {
	_Atomic uint64_t serial; /* 0 if it is void. No two are alike */
	_Atomic uint32_t key;
	_Atomic uint32_t access; /* enum ibv_access_flags */
	_Atomic uint64_t address;
	_Atomic uint64_t len;
	_Atomic uint64_t memory;
};

/* A struct iovec of a 64-bit process. */
struct piece {
	_Atomic uint64_t base;
	_Atomic uint64_t len;
};

enum piece_index {
	PIECE_GUARD,
	PIECE_BODY,
	PIECE_END,
	PIECE_COUNT,
};

/* Starts as zero. */
struct board {
	/* The target writes these. */
	alignas(BOARD_LINE) _Atomic uint64_t targets_guard;
	struct grant grants[BOARD_GRANTS];

	/* The initiator asks for a key by these. */
	alignas(BOARD_LINE) _Atomic uint64_t initiators_guard;
	_Atomic uint32_t wanted_key;
	_Atomic uint32_t wishes; /* counts them */

	/* Its access, which the target may spoil. */
	alignas(BOARD_LINE) _Atomic uint32_t epoch; /* odd while there is one */
	_Atomic int32_t thread;
	struct piece pieces[PIECE_COUNT];
	_Atomic uint64_t bytes_written;
	_Atomic uint64_t bytes_read;
};

#endif
