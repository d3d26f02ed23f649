/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands of <iwcm/abi.h>. */
#ifndef IWCMD_COMMANDS_H
#define IWCMD_COMMANDS_H

#include <event2/event.h>

/*
 * Has the commands that have come on the link, which is the context, run in its user's turn. At the
 * link's end, destroys its ids and frees it.
 */
void commands_on_readable(evutil_socket_t fd, short what, void *context);

#endif
