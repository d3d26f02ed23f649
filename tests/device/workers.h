/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The soak's server and clients, each a process that never returns. They check every byte that they
 * get, and exit with a message at the first thing that is wrong.
 */
#ifndef TESTS_WORKERS_H
#define TESTS_WORKERS_H

#include <stdatomic.h>

#include "support/device.h"

enum {
	CLIENT_COUNT = 3,
};

/* In memory that all of them share. */
struct board {
	atomic_ushort port;   /* set once the server listens */
	atomic_bool resting;  /* clients make no new connection */
	atomic_uint accepted; /* connections that the server holds */
	_Atomic uint64_t connections;
	_Atomic uint64_t bytes;
	struct {
		_Atomic uint64_t rounds;
		atomic_bool rests;
	} clients[CLIENT_COUNT];
};

_Noreturn void run_server(struct board *board);
_Noreturn void run_client(struct board *board, size_t index, unsigned int seed);

#endif
