/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A UD QP's paths: one for each QP that it talks to, with a connection and a queue of the datagrams
 * that wait for that. A datagram completes once it is queued. A full queue holds up the SQ for a
 * while, and after that its datagrams are dropped. Paths share their QP's engine.
 */
#ifndef ENGINE_PATHS_H
#define ENGINE_PATHS_H

#include "common/hash.h"
#include "core/datagram.h"
#include "engine/endpoint.h"

enum {
	PATHS_DRAIN_MS = 1000, /* how long a QP that goes waits for its queued datagrams to leave */
};

/* A hash key, so it has no padding. */
struct path_key {
	struct in6_addr gid;
	uint32_t qp_num;
	uint32_t source_index;
};

struct path {
	struct endpoint endpoint; /* its QP has no queues, and only follows the connection */
	struct claim claim;
	struct path_key key;
	struct origin origin;

	STAILQ_HEAD(, queued_datagram) queue;
	struct queued_datagram *taken; /* the carrier may still point into this one */
	size_t queued_len;
	size_t predating_dial;  /* so many in the queue are older than the latest dial */
	uint64_t full_until_ns; /* when a full queue stops holding up the SQ; or 0 */

	bool is_listed; /* in by_key. If both QPs have dialled, each sends on one of two paths */
	UT_hash_handle hh;
	LIST_ENTRY(path) siblings;
};

struct paths {
	/*
	 * Set this. It returns a path that is zero but for its origin and its claim's callbacks, or
	 * NULL. It runs under the engine's lock. The claim hears when the path wants a peer.
	 */
	struct path *(*make)(struct paths *paths, const struct path_key *key);
	struct endpoint *owner;
	struct path *by_key;
	LIST_HEAD(, path) all;
	bool is_following;
	bool has_stalled; /* a path waits for a receive */
};

/* All of these take the engine's lock, and all but the last need the link's. */

/* Gives a UD QP its paths, which start as zero. Returns 0 or a negative errno. */
int paths_open(struct paths *paths, struct endpoint *owner);

/* For a QP that goes: removes a path and returns it. Call it until it returns NULL. */
struct path *paths_close_one(struct paths *paths);

/* A new path for a peer that has dialled, or NULL. Unless may_send, it only receives. */
struct path *paths_add(struct paths *paths, const struct path_key *key, bool may_send);

void path_note_dial(struct path *path);

/*
 * Call it when the path's connection has ended or could not be made. With drops, the datagrams that
 * were queued before the last dial are dropped. Returns true if datagrams remain, for a new
 * connection. Otherwise the path has been removed, and is the caller's to free.
 */
bool path_renew(struct path *path, bool drops);

/* Waits, for a limited time, until the QP's queued datagrams have left. It need not be UD. */
void paths_drain(struct endpoint *owner);

#endif
