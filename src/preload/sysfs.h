/* SPDX-License-Identifier: BSD-2-Clause */
/* The files that Linux would have in /sys and /dev for the device. */
#ifndef PRELOAD_SYSFS_H
#define PRELOAD_SYSFS_H

#include "control/gids.h"
#include "verbs/device.h"
#include "verbs/port.h"

#define NODE_DIRECTORY "/dev/infiniband"
#define VERBS_NODE NODE_DIRECTORY "/" DEVICE_VERBS_NAME
#define NODE_STAND_IN "/dev/null"

/* Writes them under root, an empty directory. Returns false if any is missing. */
bool sysfs_write(const char *root, const struct gid_table *gids, const struct ibv_port_attr *port);

#endif
