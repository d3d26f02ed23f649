/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors from a client, other than the one TCP socket that a command may bring; and a client's
 * socket with unread packets, which may hold more. Closing one can wait for a file server that the
 * client runs, which no signal interrupts, or free gigabytes. So a thread of its own does that.
 */
#ifndef IWCMD_STRAY_H
#define IWCMD_STRAY_H

#include <pthread.h>
#include <stdbool.h>

#include "common/packet.h"

struct stray {
	enum {
		STRAY_NONE,
		STRAY_HELD,
		STRAY_CLOSING
	} state;
	struct packet_fds held;
	pthread_t closer;
};

/* Takes over fd. No close may be under way, and there must be room. */
void stray_take(struct stray *stray, int fd);

/* Moves the close along, without waiting. Call it until it returns true. */
bool stray_is_gone(struct stray *stray);

/* For a daemon that exits: leaves what remains to that. */
void stray_abandon(struct stray *stray);

/* For clients' own sockets that no link holds. Their numbers are free on return. */
void strays_dismiss(const struct packet_fds *sockets);

#endif
