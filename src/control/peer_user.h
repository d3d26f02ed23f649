/* SPDX-License-Identifier: BSD-2-Clause */
/* Whose the other end of a by-hand connection is. */
#ifndef CONTROL_PEER_USER_H
#define CONTROL_PEER_USER_H

#include <iwcm/types.h>
#include <stdbool.h>

/* Whether the other end is on this host, or at least on this daemon. */
bool peer_is_here(const struct iwcm_id_info *info);

/*
 * Whether it is our own user's, or on another host, all of which is trusted. It asks the kernel
 * where the daemon does not know, and says no if that does not answer.
 */
bool peer_is_trusted(const struct iwcm_id_info *info);

#endif
