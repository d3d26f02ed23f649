/* SPDX-License-Identifier: BSD-2-Clause */
/* The user's own daemon. Both functions return 0 or a negative errno. */
#ifndef LIBIWCM_LOCATE_H
#define LIBIWCM_LOCATE_H

#include <limits.h>
#include <stdbool.h>

/* Where its socket belongs. -EPERM if that directory is not the user's alone. */
int own_socket_path(char path[PATH_MAX], bool make_directory);

/* $IWCM_DAEMON, or where iwcmd was installed. */
const char *own_daemon_program(void);

/*
 * Runs iwcmd for that socket, and returns once some daemon has claimed it. Why it cannot start goes
 * to stderr if it may complain, and else to its log.
 */
int own_daemon_start(const char *socket_path, bool may_complain);

#endif
