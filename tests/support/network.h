/* SPDX-License-Identifier: BSD-2-Clause */
/* Network namespaces for tests that need addresses or interfaces of their own. */
#ifndef TESTS_NETWORK_H
#define TESTS_NETWORK_H

#include <iwcm/types.h>

/*
 * Moves this thread to a new one, with lo up, and returns a descriptor for setns(). Without root
 * the first call needs a process with one thread. Skips the test if it cannot be done.
 */
int network_new(void);

/* Runs shell commands in this thread's. "add ADDRESS INTERFACE" is at hand. */
void network_configure(const char *commands);

union iwcm_addr address_of(const char *host, uint16_t port);

#endif
