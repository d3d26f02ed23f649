/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP that names itself as its peer, as MPI's and NCCL's do. It needs no dial. */
#ifndef CONTROL_ITSELF_H
#define CONTROL_ITSELF_H

#include "engine/endpoint.h"

/* Claims the QP until it ends. It needs the link's lock. Returns 0 or a negative errno. */
int connect_to_itself(struct endpoint *endpoint);

#endif
