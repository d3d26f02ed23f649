/* SPDX-License-Identifier: BSD-2-Clause */
/* What carries frames, in order, between two ends. No call blocks or is a cancellation point. */
#ifndef DATAPATH_CARRIER_H
#define DATAPATH_CARRIER_H

#include "provider/provider.h"

enum {
	CARRIER_FRAME_CHARGE = 72, /* what a frame counts against the room, beyond its bytes */
};

enum carrier_status {
	CARRIER_OK,
	CARRIER_AGAIN, /* poll fd, and ask again */
	CARRIER_END,
	CARRIER_TRUNCATED,
	CARRIER_BAD_CRC,
	CARRIER_BAD_FRAMING,
	CARRIER_BROKEN,
};

struct carrier {
	const struct carrier_ops *ops;
	int fd;
	uint32_t max_frame;
	bool in_memory;    /* so moving data takes no system call */
	bool expects_more; /* a flush may leave its bytes in the kernel until the next, or a push */
	/* If this is not NULL, nothing has arrived for as long as it points at 0. */
	const _Atomic uint32_t *arrival;
};

struct carrier_ops {
	/*
	 * Starts a batch, and brings max_frame up to date for it. Returns its limit, which its last
	 * frame may cross; 0 if the batch has to wait.
	 */
	size_t (*room)(struct carrier *carrier, bool peer_is_ours);
	/* It may keep pointers into the payload until the flush. Returns false if it is broken. */
	bool (*put)(struct carrier *carrier, const struct frame *frame);
	/* Sends what has been put. After AGAIN, it must give OK before anything more is put. */
	enum carrier_status (*flush)(struct carrier *carrier);
	/* Has the kernel send those at once. It does so by itself after 0.2 s, and at a close. */
	void (*push)(struct carrier *carrier);
	/* Ends the sending direction, after a flush that gave OK. */
	void (*finish)(struct carrier *carrier);
	/* How many of the bytes that it has sent the other end has yet to take. */
	size_t (*backlog)(struct carrier *carrier);

	/* Call it when fd may have had an event. */
	void (*attend)(struct carrier *carrier);
	/* Fetches what has arrived; OK if that was anything. Call it once next has given AGAIN. */
	enum carrier_status (*fetch)(struct carrier *carrier);
	/* The next fetched frame, already checked. It stays good until the next of these calls. */
	enum carrier_status (*next)(struct carrier *carrier, struct iovec *frame);
	/* Throws away what has arrived, in place of fetch, once nothing more is wanted. */
	enum carrier_status (*discard)(struct carrier *carrier);

	/*
	 * Returns what to poll fd for, in order to fetch (POLLIN) or to send (POLLOUT). A caller
	 * that is spinning tries those over and over, and needs no event for them.
	 */
	short (*await)(struct carrier *carrier, short wanted, bool spinning);
	/*
	 * Gives back the memory that traffic has made it take, while no frame is in use. Returns
	 * false if that has to be tried again later.
	 */
	bool (*rest)(struct carrier *carrier);
	void (*destroy)(struct carrier *carrier);
};

/* MPA on any stream socket. Takes over fd, unless it returns NULL for lack of memory. */
struct carrier *carrier_over_socket(int fd, const struct iwcm_agreement *agreement);

/* Rings in memory_fd, which it only maps. Exactly one end is first. It takes fd in the same way. */
struct carrier *carrier_over_memory(int fd, int memory_fd, bool first);

/* The ops of such a carrier that every message takes, for a caller that knows which it has. */
size_t shared_room(struct carrier *carrier, bool peer_is_ours);
bool shared_put(struct carrier *carrier, const struct frame *frame);
enum carrier_status shared_flush(struct carrier *carrier);
enum carrier_status shared_fetch(struct carrier *carrier);
enum carrier_status shared_next(struct carrier *carrier, struct iovec *frame);

/* For such a carrier: the board for our accesses, and that for the peer's. */
struct board *carrier_our_board(struct carrier *carrier);
struct board *carrier_peers_board(struct carrier *carrier);

/* See ring_is_drained(). */
bool carrier_is_drained(struct carrier *carrier);
bool carrier_peer_is_idle(struct carrier *carrier);

/*
 * Once the daemon has given two ends their memory, there is no way back to TCP. So reserve the
 * address space before asking for it, and release that just before the rings are mapped. The first
 * returns NULL if there is none, which the second takes too.
 */
void *carrier_reserve_rings(void);
void carrier_release_rings(void *reservation);

#endif
