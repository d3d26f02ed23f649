/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a link's commands, which <iwcm/abi.h> defines, and gives each to its handler. */
#ifndef IWCMD_COMMANDS_DISPATCH_H
#define IWCMD_COMMANDS_DISPATCH_H

#include <event2/event.h>

/*
 * The on_due of a link whose context is the struct connections. It posts a task that runs the
 * commands that have come. At the link's end, that task destroys its ids and frees it.
 */
void dispatch_on_readable(evutil_socket_t fd, short what, void *context);

#endif
