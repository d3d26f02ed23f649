/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A descriptor from a client that is no TCP socket. Closing it can wait for a file server that the
 * client runs, which no signal interrupts, or free gigabytes. So a thread of its own does that.
 */
#ifndef IWCMD_STRAY_H
#define IWCMD_STRAY_H

#include <pthread.h>
#include <stdbool.h>

struct stray {
	enum {
		STRAY_NONE,
		STRAY_HELD,
		STRAY_CLOSING
	} state;
	int fd;
	pthread_t closer;
};

/* Takes over fd. The one before it must be gone. */
void stray_take(struct stray *stray, int fd);

/* Moves the close along, without waiting. Call it until it returns true. */
bool stray_is_gone(struct stray *stray);

/* For a daemon that exits: leaves what remains to that. */
void stray_abandon(struct stray *stray);

#endif
