/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connections to the ports at which by-hand QPs are reached. They are ordinary ones, except that
 * the settings for the device apply to them, and that they also join two clients with no network
 * between them.
 */
#ifndef IWCMD_CONNECTIONS_QP_PORT_H
#define IWCMD_CONNECTIONS_QP_PORT_H

#include "iwcmd/connections/id.h"

/* Takes what the private data of an id's Request, sent or received, says about it. */
void qp_port_read_request(struct id *id, const uint8_t *data, size_t len);

/* Whether the remote address is another host's. */
bool qp_port_leaves_host(const struct id *id);

/* Whether the id is by hand, and device.reach forbids its peer. */
bool qp_port_is_out_of_reach(const struct id *id);

/* Records a listener under the lease of its port's QP numbers. */
void qp_port_register(const struct id *listener);

/* The listener of ours at the port of this QP, or NULL. */
struct id *qp_port_listener(const struct connections *connections, uint32_t qp_num);

/* The same for the address that an active id dials. */
struct id *qp_port_dialled(const struct id *id);

/* Whether TCP from one cannot be trusted to reach the other. */
bool qp_port_is_apart(const struct id *id, const struct id *listener);

/* Replaces an active id's socket with one end of a pair, and sets pair_fd. 0 or an errno. */
int qp_port_make_pair(struct id *id);

#endif
