/* SPDX-License-Identifier: BSD-2-Clause */
/* The RDMA devices of the kernel. */
#ifndef IWCMD_OS_CARDS_H
#define IWCMD_OS_CARDS_H

#include <stdbool.h>

/* Whether there is an iWARP card, or siw. */
bool host_has_iwarp_device(void);

#endif
