/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fault injection: users' rules for making their own connects, requests and calls fail. Only the
 * first kind acts here. Devices copy the others. Errors are negative errnos.
 */
#ifndef IWCMD_CONNECTIONS_FAULT_H
#define IWCMD_CONNECTIONS_FAULT_H

#include "iwcmd/connections/connections.h"

/* Adds a copy of the rule, and sets its number, uid and hits. */
int fault_add(struct connections *connections, uid_t uid, struct iwcm_fault *rule);

/* Returns how many the user has. */
size_t fault_list(struct connections *connections, uid_t uid,
                  struct iwcm_fault rules[IWCM_MAX_FAULTS]);

/* Removes one of the user's rules or, with 0, all. */
int fault_clear(struct connections *connections, uid_t uid, uint64_t number);

/* The rule that a connect meets, or NULL. Once it has been applied, call fault_spend(). */
struct iwcm_fault *fault_match(const struct connections *connections, uid_t uid, uint16_t port);
struct iwcm_fault *fault_by_number(const struct connections *connections, uint64_t number);
void fault_spend(struct connections *connections, struct iwcm_fault *rule);

/* The descriptor of a rule's struct iwcm_abi_tally, which stays ours; or -ENOENT. */
int fault_tally(const struct connections *connections, uid_t uid, uint64_t number);

/* Reads the tallies, and removes the rules that devices have used up. */
void faults_review(struct connections *connections);

void faults_free(struct connections *connections);

#endif
