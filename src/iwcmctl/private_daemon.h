/* SPDX-License-Identifier: BSD-2-Clause */
/* A daemon for one command, with its socket in a directory of its own. */
#ifndef IWCMCTL_PRIVATE_DAEMON_H
#define IWCMCTL_PRIVATE_DAEMON_H

#include <sys/types.h>

#include "iwcmctl/iwcmctl.h"

struct private_daemon {
	pid_t pid;
	int lifeline; /* it exits once every copy of this is closed */
	char directory[sizeof("/tmp/iwcm-private-XXXXXX")];
};

/*
 * Starts it as our child with the options' settings and faults, and points IWCM_SOCKET at it. Exits
 * on failure, and then leaves nothing behind.
 */
void private_daemon_start(struct private_daemon *daemon, const struct options *options);

/* Removes its files, and closes our copy of the lifeline. */
void private_daemon_stop(struct private_daemon *daemon);

#endif
