/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's side of direct access: which keys it has left to which peer. See engine/direct.h. */
#ifndef ENGINE_GRANTS_H
#define ENGINE_GRANTS_H

#include "engine/endpoint.h"

/* These need the engine's lock. */

/* Grants what the peer has asked for, or takes all back if the QP may no longer grant. */
void grants_follow(struct endpoint *endpoint);

/* Takes all back. The second also forgets the peer, before its connection is destroyed. */
void grants_revoke_all(struct endpoint *endpoint);
void grants_close(struct endpoint *endpoint);

/* Adds what the peer has moved by itself to the connection's counts. */
void grants_count(struct endpoint *endpoint);

/* For struct region_table. An engine's lock may be held or not. */
void grants_revoke_key(uint32_t key);

/*
 * A new peer may invalidate what no other has used since it came, and only the making of a grant
 * counts as a use. So this takes every grant back, and those who still need one ask again.
 */
void grants_note_new_peer(void);

/* Round fork(), with all engines locked. */
void grants_before_fork(void);
void grants_after_fork(bool in_child);

#endif
