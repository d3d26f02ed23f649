/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Direct access. A Write or Read through the ring has to wake a thread of the target, unless its
 * program is polling. So a lone one is copied by the initiator instead, with one system call.
 *
 * - The initiator asks for a key on the connection's board, and sends that request by the ring. The
 *   target then publishes a grant, against which the initiator checks later requests.
 * - A request goes direct only if all before it has been placed. One that is not covered, or whose
 *   copy fails, goes by the ring, and the target judges it as always.
 * - A bulk request also goes direct in a stream, or to a peer that polls, since that saves a copy.
 *   A long run of them waits a moment for the ring to drain.
 * - The target takes a grant back before its key or its QP changes. It waits for a copy that is in
 *   the kernel, and for no initiator that is stopped: see reach_call_off().
 * - Each copy first touches the target's guard, which is one page at a random place among 2^32.
 *   After an exec, or if the pid has gone to another process, it fails there.
 */
#ifndef ENGINE_DIRECT_H
#define ENGINE_DIRECT_H

#include "engine/endpoint.h"

/* These need the engine's lock, and a connection with a peer_pid. */

/* After a post. Returns whether it has done a lone request. */
bool direct_try(struct endpoint *endpoint);

/* For the bypass of an endpoint's conn. */
enum bypass direct_bypass(struct conn *conn);

#endif
