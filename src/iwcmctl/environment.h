/* SPDX-License-Identifier: BSD-2-Clause */
/* The environment in which a program sees the device. */
#ifndef IWCMCTL_ENVIRONMENT_H
#define IWCMCTL_ENVIRONMENT_H

#include "iwcmctl/iwcmctl.h"

/* Checks the options, and sets what they ask for. It needs no daemon. Exits on failure. */
void environment_set_options(const struct options *options);

/* Adds the daemon's socket, which must be there by now, and the preload. Exits on failure. */
void environment_set_device(const struct options *options);

#endif
