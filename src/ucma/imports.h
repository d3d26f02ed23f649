/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which event an initiator gets when the Reply has come. Linux's iWARP gives ESTABLISHED. But a
 * program with its own QP that was written for InfiniBand waits for CONNECT_RESPONSE, and then
 * calls rdma_establish(). No command shows which kind we have, so we go by what it is linked to.
 */
#ifndef UCMA_IMPORTS_H
#define UCMA_IMPORTS_H

#include <stdbool.h>

/* Whether the program, or a library that it has loaded, imports rdma_establish(). */
bool program_may_establish(void);

#endif
