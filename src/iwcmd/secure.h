/* SPDX-License-Identifier: BSD-2-Clause */
/* The ids whose connections use TLS: giving them a relay, and the relays their turns. */
#ifndef IWCMD_SECURE_H
#define IWCMD_SECURE_H

#include "iwcmd/id.h"

/*
 * For an id whose TCP connection has just come up: gives it a relay, if the settings call for one.
 * Returns 0, or an errno with which the id must fail: EACCES if its owner may not use TLS.
 */
int secure_start(struct id *id);

/* Frees the id's relay, if it has one. */
void secure_stop(struct id *id);

/* Puts the id's relay in line, unless it is there already. */
void secure_wake(struct id *id);

/* Takes the first id of the line out of it. Returns NULL if there is none. */
struct id *secure_next(struct user *user, enum relay_line line);

#endif
