/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Closes a client's descriptors in a thread. A client can pass in any descriptor, and closing one
 * may free gigabytes, or wait for a FUSE server that the client runs, which no signal interrupts.
 * The same goes for a client's own socket, whose unread packets may hold such descriptors.
 */
#ifndef IWCMD_OS_CLOSER_H
#define IWCMD_OS_CLOSER_H

#include <pthread.h>
#include <stdbool.h>

#include "common/packet.h"

enum closer_state {
	CLOSER_IDLE,
	CLOSER_HOLDING, /* it has descriptors, and no thread yet */
	CLOSER_RUNNING,
};

struct closer {
	enum closer_state state;
	struct packet_fds held;
	pthread_t thread;
};

/* Takes over fd. The closer must not be running, and holds one packet's descriptors at most. */
void closer_take(struct closer *closer, int fd);

/* Starts the thread, or looks whether it has finished. It never waits, so call it until true. */
bool closer_is_done(struct closer *closer);

/* For a daemon that is about to exit: does not wait for the thread. */
void closer_abandon(struct closer *closer);

/* Closes sockets that nobody waits for. Their numbers are free on return. */
void close_in_background(const struct packet_fds *sockets);

#endif
