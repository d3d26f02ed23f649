/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/fault.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util.h"

struct fault {
	TAILQ_ENTRY(fault) siblings;
	struct iwcm_fault rule;
};

size_t fault_list(const struct connections *connections, uid_t uid,
                  struct iwcm_fault rules[IWCM_MAX_FAULTS])
{
	const struct fault *fault;
	size_t count = 0;

	TAILQ_FOREACH(fault, &connections->faults, siblings) {
		if (fault->rule.uid == uid)
			rules[count++] = fault->rule;
	}
	return count;
}

int fault_add(struct connections *connections, uid_t uid, struct iwcm_fault *rule)
{
	struct iwcm_fault existing[IWCM_MAX_FAULTS];

	if (rule->kind == IWCM_FAULT_NONE || rule->kind > IWCM_FAULT_RESET ||
	    rule->private_data_len > IWCM_MAX_PRIVATE_DATA)
		return -EINVAL;
	if (fault_list(connections, uid, existing) == IWCM_MAX_FAULTS)
		return -ENOSPC;

	struct fault *const fault = malloc(sizeof(*fault));
	if (!fault)
		return -ENOMEM;
	rule->number = ++connections->last_fault_number;
	rule->uid = uid;
	rule->hits = 0;
	fault->rule = *rule;
	TAILQ_INSERT_TAIL(&connections->faults, fault, siblings);
	return 0;
}

int fault_clear(struct connections *connections, uid_t uid, uint64_t number)
{
	struct fault *next = TAILQ_FIRST(&connections->faults);
	int result = number == 0 ? 0 : -ENOENT;

	while (next) {
		struct fault *const fault = next;

		next = TAILQ_NEXT(fault, siblings);
		if (fault->rule.uid != uid || (number != 0 && fault->rule.number != number))
			continue;
		TAILQ_REMOVE(&connections->faults, fault, siblings);
		free(fault);
		result = 0;
	}
	return result;
}

struct iwcm_fault *fault_match(const struct connections *connections, uid_t uid, uint16_t port)
{
	struct fault *fault;

	TAILQ_FOREACH(fault, &connections->faults, siblings) {
		if (fault->rule.uid == uid && (fault->rule.port == 0 || fault->rule.port == port))
			return &fault->rule;
	}
	return NULL;
}

struct iwcm_fault *fault_by_number(const struct connections *connections, uint64_t number)
{
	struct fault *fault;

	TAILQ_FOREACH(fault, &connections->faults, siblings) {
		if (fault->rule.number == number)
			return &fault->rule;
	}
	return NULL;
}

void fault_spend(struct connections *connections, struct iwcm_fault *rule)
{
	rule->hits++;
	if (rule->remaining > 0 && --rule->remaining == 0)
		fault_clear(connections, rule->uid, rule->number);
}

void faults_free(struct connections *connections)
{
	struct fault *next = TAILQ_FIRST(&connections->faults);

	while (next) {
		struct fault *const fault = next;

		next = TAILQ_NEXT(fault, siblings);
		free(fault);
	}
	TAILQ_INIT(&connections->faults);
}
