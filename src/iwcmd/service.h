/* SPDX-License-Identifier: BSD-2-Clause */
/* Life under systemd. Without it, or without libsystemd, nothing is passed in and nobody is told.
 */
#ifndef IWCMD_SERVICE_H
#define IWCMD_SERVICE_H

#include <stdbool.h>
#include <stdint.h>

/* How many sockets were passed in, or a negative errno. *fd gets the first. */
int service_take_sockets(int *fd);

/* The time within which service_tell_alive() is due, again and again; or 0. */
uint64_t service_watchdog_ns(void);

void service_tell_ready(const char *status);
void service_tell_reloading(void);
void service_tell_stopping(void);
void service_tell_alive(void);

#endif
