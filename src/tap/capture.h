/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's frames for --capture, as standard iWARP whatever has carried them. */
#ifndef TAP_CAPTURE_H
#define TAP_CAPTURE_H

#include "provider/provider.h"

struct capture;

/* Returns NULL if it cannot, or if the other end writes this connection to the same file. */
struct capture *capture_start(const struct qp *qp);

/* These do nothing with NULL. */
void capture_sent(struct capture *capture, const struct frame *frame);
void capture_received(struct capture *capture, struct iovec frame);
void capture_end(struct capture *capture);

#endif
