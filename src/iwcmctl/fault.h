/* SPDX-License-Identifier: BSD-2-Clause */
/* Rules for faults, as people write them. */
#ifndef IWCMCTL_FAULT_H
#define IWCMCTL_FAULT_H

#include "iwcmctl/iwcmctl.h"

/* rule is what would follow "iwcmctl fault add", in one string. A bad one exits with EXIT_USAGE. */
struct iwcm_fault fault_from_rule(const char *rule);

#endif
