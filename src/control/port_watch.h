/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The thread that watches the host's interfaces, and raises PORT_ERR, PORT_ACTIVE and GID_CHANGE.
 * It has to run from the first ibv_open_device() on, since a program may do no more than poll for
 * those. Any thread may call these, but with none of the device's locks except the link's.
 */
#ifndef CONTROL_PORT_WATCH_H
#define CONTROL_PORT_WATCH_H

#include <stdbool.h>

/* Does nothing if it runs already. Without a thread or a netlink socket there are no such events.
 */
void port_watch_start(void);

/* For calls that need a process with one thread. Returns whether it was running. */
bool port_watch_stop(void);

/*
 * The port goes down when the last interface with a GID loses its link. A host that never had one
 * still has loopback, so its port is active. A fault can take it down too. This one takes no lock.
 */
bool port_is_active(void);

/* Round fork(). The child has no watch until it is started again. */
void port_watch_before_fork(void);
void port_watch_after_fork(bool in_child);

#endif
