/* SPDX-License-Identifier: BSD-2-Clause */
/* An id in the forms that clients are sent. */
#ifndef IWCMD_CONNECTIONS_DESCRIBE_H
#define IWCMD_CONNECTIONS_DESCRIBE_H

#include "iwcmd/connections/id.h"

void id_describe(const struct id *id, struct iwcm_id_info *info);

/* The event that a step raises, with no listen_handle yet. */
void id_compose_event(const struct id *id, const struct cm_actions *actions,
                      struct iwcm_abi_event *event);

/* Of two dials that cross, one is rejected or else withdrawn. Neither is a failure. */
bool id_has_crossed(const struct id *id);
bool id_has_failed(const struct id *id);

#endif
