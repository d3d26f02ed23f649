/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket activation and notifications. Without systemd or libsystemd these do nothing. */
#ifndef IWCMD_OS_SERVICE_H
#define IWCMD_OS_SERVICE_H

#include <stdbool.h>
#include <stdint.h>

/* How many sockets were passed in, or a negative errno. *fd gets the first. */
int service_take_sockets(int *fd);

/* The longest that systemd waits between calls of service_tell_alive(); 0 if it does not. */
uint64_t service_watchdog_ns(void);

void service_tell_ready(const char *status);
void service_tell_reloading(void);
void service_tell_stopping(void);
void service_tell_alive(void);

#endif
