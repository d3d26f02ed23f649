/* SPDX-License-Identifier: BSD-2-Clause */
/* Two hosts, each a network namespace, and a cable between them that can lose packets. */
#ifndef TESTS_CABLE_H
#define TESTS_CABLE_H

#include <iwcm/types.h>

enum host {
	NEAR,
	FAR,
	HOST_COUNT,
};

/* Needs a process with one thread, which never gets back. Skips the test if it cannot be done. */
void cable_lay(void);

/* The sockets that this thread makes from now on are that host's. Returns its address. */
union iwcm_addr enter_host(enum host host);

/* Loses this share of packets, each way, from a fixed seed. At 100 the hosts are cut off. */
void cable_lose(unsigned int percent);

unsigned int cable_losses(void);

#endif
