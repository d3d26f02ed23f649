/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The descriptor of an event queue: an eventfd that is readable while the queue has something.
 * The application may poll it and set O_NONBLOCK on it, as it would with the kernel's.
 */
#ifndef EVENTS_NOTIFIER_H
#define EVENTS_NOTIFIER_H

#include <stdbool.h>

/* Returns the descriptor, or -1 with errno. */
int notifier_open(void);

/* This and notifier_set() do nothing once the program has closed it itself. */
void notifier_close(int fd);

/* In a forked child: replaces each notifier with a new one, or it would silence its parent's. */
void notifiers_after_fork(void);

/* Call under the queue's lock whenever the queue has changed. It never blocks. */
void notifier_set(int fd, bool has_events);

/*
 * Waits, without the lock, until the queue is worth another look. Like read(2) it may fail with
 * EAGAIN or EINTR, and may be cancelled. Returns 0, or -1 with errno.
 */
int notifier_wait(int fd);

#endif
