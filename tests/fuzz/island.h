/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For targets whose input can name any address: a network namespace with nothing but loopback, and
 * in it a daemon, as a thread of this process.
 */
#ifndef TESTS_FUZZ_ISLAND_H
#define TESTS_FUZZ_ISLAND_H

#include "fuzz/fuzz.h"

/* Call it before any thread or socket is made. Sets IWCM_SOCKET. Returns as fuzz_prepare() does. */
const char *island_enter(void);

/* Gives the daemon a turn, and requires that it still answers. */
void island_settle(void);

/* Takes the descriptors that are open, once the daemon has no ids, as those that may stay. */
void island_mark(void);

/* Requires that the daemon's ids, and all other descriptors, go. */
void island_await_empty(void);

#endif
