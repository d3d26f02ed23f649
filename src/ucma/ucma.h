/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the kernel's /dev/infiniband/rdma_cm does, for the stock librdmacm. The calls behave like
 * open(2), write(2) and close(2) on that device.
 */
#ifndef UCMA_UCMA_H
#define UCMA_UCMA_H

#include <sys/socket.h>
#include <sys/types.h>

#define UCMA_DEVICE "/dev/infiniband/rdma_cm"

int ucma_open(void);
ssize_t ucma_write(int fd, const void *command, size_t len);

/* Drops a channel, whose descriptor the caller closes. */
void ucma_release(int fd);

/* The program's own bind() has found this address in use. Says so if one of its ids has the port.
 */
void ucma_explain_taken_port(const struct sockaddr *address);

#endif
