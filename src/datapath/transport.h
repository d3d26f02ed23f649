/* SPDX-License-Identifier: BSD-2-Clause */
/* What carries DDP segments, in order, between two ends. No call blocks. */
#ifndef DATAPATH_TRANSPORT_H
#define DATAPATH_TRANSPORT_H

#include <iwcm/types.h>

#include "rdmap/stream.h"

enum transport_status {
	TRANSPORT_OK,
	TRANSPORT_AGAIN, /* poll fd, and ask again */
	TRANSPORT_END,
	TRANSPORT_TRUNCATED,
	TRANSPORT_BAD_CRC,
	TRANSPORT_BAD_MARKER,
	TRANSPORT_BROKEN,
};

struct transport {
	const struct transport_ops *ops;
	int fd;
	size_t max_segment;
	bool in_memory; /* so moving data takes no system call */
};

struct transport_ops {
	/* The limit for the next batch; 0 if that has to wait. */
	size_t (*room)(struct transport *transport);
	/*
	 * Takes the whole batch, and keeps no pointer into it. After AGAIN some of it is held back,
	 * and flush must give OK before the next batch.
	 */
	enum transport_status (*send)(struct transport *transport, const struct rdmap_batch *batch);
	enum transport_status (*flush)(struct transport *transport);
	/* Ends the sending direction. Nothing may be held back. */
	void (*finish)(struct transport *transport);

	/* Call it when fd may have had an event. */
	void (*attend)(struct transport *transport);
	/* Fetches what has arrived; OK if that was anything. Call it once next has given AGAIN. */
	enum transport_status (*fetch)(struct transport *transport);
	/* The next fetched segment, already checked. It stays good until the next of these calls.
	 */
	enum transport_status (*next)(struct transport *transport, struct iovec *segment);
	/* Throws away what has arrived, in place of fetch, once nothing more is wanted. */
	enum transport_status (*discard)(struct transport *transport);

	/*
	 * Returns what to poll fd for, in order to fetch (POLLIN) or to send (POLLOUT). While the
	 * caller is spinning, it needs no event for those.
	 */
	short (*await)(struct transport *transport, short wanted, bool spinning);
	/*
	 * Gives back the memory that traffic has made it take, while no segment is in use. Returns
	 * false if that has to be tried again later. May be NULL.
	 */
	bool (*rest)(struct transport *transport);
	void (*destroy)(struct transport *transport);
};

/* MPA on any stream socket. Takes over fd, unless it returns NULL for lack of memory. */
struct transport *transport_over_socket(int fd, const struct iwcm_agreement *agreement);

/* Rings in memory_fd, which it only maps. Exactly one end is first. Takes over fd in the same way.
 */
struct transport *transport_over_memory(int fd, int memory_fd, bool first);

#endif
