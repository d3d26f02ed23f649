/* SPDX-License-Identifier: BSD-2-Clause */
/* The users' rules for making their own connects go wrong. Errors are negative errnos. */
#ifndef IWCMD_FAULT_H
#define IWCMD_FAULT_H

#include "iwcmd/daemon.h"

/* Fills in what is the daemon's to set. */
int fault_add(struct daemon *daemon, uid_t uid, struct iwcm_fault *rule);

/* Returns how many the user has. */
size_t fault_list(const struct daemon *daemon, uid_t uid, struct iwcm_fault rules[IWCM_MAX_FAULTS]);

/* One of the user's or, with 0, all. */
int fault_clear(struct daemon *daemon, uid_t uid, uint64_t number);

/* The rule that a connect meets, or NULL. Once it has been applied, call fault_spend(). */
struct iwcm_fault *fault_match(const struct daemon *daemon, uid_t uid, uint16_t port);
void fault_spend(struct daemon *daemon, struct iwcm_fault *rule);

void faults_free(struct daemon *daemon);

#endif
