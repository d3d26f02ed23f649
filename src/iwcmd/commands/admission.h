/* SPDX-License-Identifier: BSD-2-Clause */
/* Accepts clients at the daemon's socket. Each gets a link, or is told why it cannot have one. */
#ifndef IWCMD_COMMANDS_ADMISSION_H
#define IWCMD_COMMANDS_ADMISSION_H

#include "iwcmd/connections/connections.h"

struct admission {
	struct connections *connections;
	int fd;
	struct event *readable;
	struct event *pause; /* while descriptors or memory are short */
};

/* Borrows fd, a socket that listens. Returns false on failure. */
bool admission_open(struct admission *admission, struct connections *connections, int fd);

/* Also takes one that is zero, or that could not be opened. */
void admission_close(struct admission *admission);

#endif
