/* SPDX-License-Identifier: BSD-2-Clause */
/* A client of the test's daemon that speaks the socket ABI itself, as a user of its own. */
#ifndef TESTS_ROGUE_H
#define TESTS_ROGUE_H

#include <iwcm/abi.h>

#include "support/load.h"

struct rogue {
	int commands;
	int events;
};

/* Connects without a word. Returns -1 if the daemon's queue is full. Skips the test unless root. */
int rogue_dial(void);

struct rogue rogue_link(void);
void rogue_close(struct rogue rogue);

struct rogue_command {
	enum iwcm_abi_op op;
	uint64_t handle;
	const void *body;
	size_t body_len;
	const int *fd; /* NULL if none goes along */
};

#define COMMAND(op, handle, body, fd)                                                              \
	((struct rogue_command){ IWCM_ABI_##op, handle, &(body), sizeof(body), fd })
#define BARE_COMMAND(op, handle, fd) ((struct rogue_command){ IWCM_ABI_##op, handle, NULL, 0, fd })

/* These send a command: with no reply, if there is room, and waiting for the reply's status. */
void rogue_send(int link, struct rogue_command command);
bool rogue_try_send(int link, struct rogue_command command, enum iwcm_abi_header_flags flags);
int rogue_call(int link, struct rogue_command command);

/* Makes ids that cost no descriptor, with the handles 2, 4 and so on. */
void rogue_make_ids(int link, uint32_t count);

/* A bound TCP socket. */
int rogue_socket(union iwcm_addr *bound);

/* A TCP socket whose last close waits for a quarter of an hour. Its peer never reads. */
int lingering_socket(void);

/* While the daemon stands still a test can line things up for it, in an order that load cannot
 * change. */
void daemon_freeze(void);
void daemon_thaw(void);

/* Makes and ends a connection from a new channel to the listener. Returns how long making it took.
 */
uint64_t time_a_connection(void);

/* Logs a delay, and fails over 5 s. Load adds to it, so 100 ms needs TEST_IDLE_MACHINE set. */
void judge_delay(const char *cause, uint64_t ns);

#endif
