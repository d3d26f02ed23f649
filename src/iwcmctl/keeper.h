/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The processes of iwcmctl run --private, and of --check, which needs no daemon of its own.
 *
 *   iwcmctl -+- the private daemon
 *            +- the keeper --- the program, and whatever that leaves behind
 *
 * iwcmctl ends with the program, as the shell expects. The keeper adopts the program's orphans and
 * keeps the daemon alive for as long as there is one, and then prints the summary.
 */
#ifndef IWCMCTL_KEEPER_H
#define IWCMCTL_KEEPER_H

#include "iwcmctl/iwcmctl.h"

/* Calls program in a process of its own. Returns its exit status, or dies of the same signal. */
enum exit_status keeper_run(const struct options *options, command_fn *program);

#endif
