/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Telling librdmacm an id's source port. It asks for an iWARP id's addresses only once, when they
 * are resolved, and the kernel chooses our port later, at the connect. Binding one earlier would
 * be slow beside many sockets in TIME_WAIT, and would keep each port from the whole host until its
 * TIME_WAIT is over.
 */
#ifndef UCMA_SOURCE_PORT_H
#define UCMA_SOURCE_PORT_H

#include "ucma/id.h"

/*
 * Fills in the port in the program's struct rdma_cm_id. Call it while handing out an event of that
 * id: librdmacm does not free the struct until the event is acknowledged.
 */
void ucma_publish_source_port(const struct ucma_id *id);

#endif
