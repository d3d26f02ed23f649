/* SPDX-License-Identifier: BSD-2-Clause */
/* A forked child gets consistent tables, and none of its parent's sockets. */
#ifndef CONTROL_FORK_H
#define CONTROL_FORK_H

#include <stdbool.h>

/* Call before the first use of the device. It makes the process ready for that. */
void fork_prepare(void);

/* False before that, and in a child of vfork(), whose descriptors are not what our tables say. */
bool fork_owns_memory(void);

#endif
