/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which descriptors are ours, in a program that does not know that we are there and may close or
 * replace any of them. Only the preloaded device needs that. Elsewhere nothing is ever hidden, and
 * these calls come down to close(2).
 */
#ifndef COMMON_DESCRIPTOR_H
#define COMMON_DESCRIPTOR_H

#include <stdbool.h>

enum descriptor_kind {
	DESCRIPTOR_FOREIGN,
	DESCRIPTOR_HIDDEN,   /* the program cannot close it */
	DESCRIPTOR_NOTIFIER, /* the program polls it, and may close it */
	DESCRIPTOR_CHANNEL,  /* the same, and it stands for the rdma_cm device */
};

/* Raises the soft limit on descriptors to the hard one, and has descriptor_keep() hide them. */
void descriptor_start_hiding(void);

/*
 * For a close-on-exec descriptor that we hold beyond one call. Returns the number to use from now
 * on, which if possible is beyond those that select(2) takes. -1 passes through, with its errno.
 */
int descriptor_keep(int fd);

/* Closes a descriptor of any kind. */
void descriptor_close(int fd);

/*
 * These are safe in a signal handler, but for marking one that is not yet ours. That fails past
 * 2^20 descriptors, or without memory.
 */
bool descriptor_mark(int fd, enum descriptor_kind kind);
enum descriptor_kind descriptor_kind(int fd);

/* The lowest of ours from first to last, or -1. */
int descriptor_find(unsigned int first, unsigned int last);

#endif
