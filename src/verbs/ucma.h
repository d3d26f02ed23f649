/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the kernel's /dev/infiniband/rdma_cm does, for the stock librdmacm. The calls behave like
 * open(2), write(2) and close(2) on that device.
 */
#ifndef VERBS_UCMA_H
#define VERBS_UCMA_H

#include <stdbool.h>
#include <sys/types.h>

#define UCMA_DEVICE "/dev/infiniband/rdma_cm"

/* Takes no lock, and is safe in a signal handler. */
bool ucma_owns(int fd);

int ucma_open(void);
ssize_t ucma_write(int fd, const void *command, size_t len);

/* Drops the channels in a range of descriptors, which the caller closes. Does not touch those. */
void ucma_release(unsigned int first, unsigned int last);

/* In a forked child, whose copy of the channels is now its own. */
void ucma_after_fork(void);

#endif
