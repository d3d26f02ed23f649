/* SPDX-License-Identifier: BSD-2-Clause */
/* Carries out what the state machine decides: on the socket, to the owner and in the records. */
#ifndef IWCMD_CONNECTIONS_ACTIONS_H
#define IWCMD_CONNECTIONS_ACTIONS_H

#include "cm/cm.h"

/* For nodes that are part of a struct id. */
extern const struct cm_host actions_host;

#endif
