/* SPDX-License-Identifier: BSD-2-Clause */
/* An id in the forms that clients are sent. */
#ifndef IWCMD_CONNECTIONS_DESCRIBE_H
#define IWCMD_CONNECTIONS_DESCRIBE_H

#include "iwcmd/connections/id.h"

void id_describe(const struct id *id, struct iwcm_id_info *info);

/* The event that a step raises, with no listen_handle yet. */
void id_compose_event(const struct id *id, const struct cm_actions *actions,
                      struct iwcm_abi_event *event);

#endif
