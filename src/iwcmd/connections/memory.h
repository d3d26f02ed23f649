/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that two ends on this daemon share for their data. The daemon never maps it. */
#ifndef IWCMD_CONNECTIONS_MEMORY_H
#define IWCMD_CONNECTIONS_MEMORY_H

#include "iwcmd/connections/id.h"

/* Gives both ids the same memory for their hand-offs. If that fails, they use their socket. */
void memory_share(struct id *first, struct id *second);

/* Closes the id's descriptor for it, if it has one. */
void memory_drop(struct id *id);

/* Sets *fd to a sealed memfd. Returns NULL; or the name of the call that failed, with errno set. */
const char *memory_open(off_t len, int *fd);

#endif
