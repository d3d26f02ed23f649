/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The progress thread, which moves data and events while the application does something else.
 * It starts with the first watch, blocks every signal, and sleeps while nothing happens.
 * The calls on one watch must be serialised by its owner.
 */
#ifndef ENGINE_PROGRESS_H
#define ENGINE_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "common/lock.h"
#include "engine/deadlines.h"

enum watch_heat {
	WATCH_COLD,
	WATCH_HOT_SOCKET,
	WATCH_HOT_MEMORY,
};

struct watch {
	/* These run on the thread or in its place (see turns.h), one at a time, with no lock held.
	 * ready may also run for no reason. */
	void (*ready)(struct watch *watch);
	void (*release)(struct watch *watch);
	/*
	 * May be NULL. A busy watch is hot: this is called over and over, so it needs no events
	 * until the last time. Returns a measure of the work done since the call before.
	 */
	size_t (*spin)(struct watch *watch, bool last_time);
	/* Runs in a forked child, to close the descriptors that it should not keep open. */
	void (*disown)(struct watch *watch);

	int fd;
	short events;
	uint64_t asked_deadline_ns;
	struct deadline deadline; /* the thread's copy, which it clears when it is due */
	unsigned int generation;
	LIST_ENTRY(watch) siblings;

	atomic_bool in_memory; /* spinning takes no system call; its owner sets this */
	enum watch_heat heat;
	uint64_t active_ns;
	LIST_ENTRY(watch) hot_siblings;
};

/* For the thread's lists and timer. Moving data does not take it. */
extern struct lock progress_lock;

/* The callbacks must be set. fd may be changed while no event is asked for. Both return 0 or
 * a negative errno. */
int progress_add(struct watch *watch, int fd);

/* Waits for POLLIN, POLLOUT or neither, and for a deadline or NEVER. Cheap if neither changes. */
int progress_update(struct watch *watch, short events, uint64_t deadline_ns);

/* Stops watching, so that fd may be closed. release runs once ready cannot run any more. */
void progress_retire(struct watch *watch);

/* In a forked child, which has no thread: disowns every watch, and starts afresh. */
void progress_after_fork(void);

#endif
