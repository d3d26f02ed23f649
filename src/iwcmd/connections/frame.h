/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads MPA start-up frames. The id may be gone after either call. */
#ifndef IWCMD_CONNECTIONS_FRAME_H
#define IWCMD_CONNECTIONS_FRAME_H

#include "iwcmd/connections/id.h"

/* Reads what has come of the peer's Request or Reply. */
void frame_read(struct id *id);

/* For a peer that must wait for our Reply: fails the id if it has sent more, or has closed. */
void frame_expect_none(struct id *id);

#endif
