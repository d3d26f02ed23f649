/* SPDX-License-Identifier: BSD-2-Clause */
#include "iwcmd/connections/fault.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cause.h"
#include "common/util.h"
#include "iwcmd/connections/memory.h"
#include "iwcmd/os/log.h"

enum {
	TALLY_PART = 16, /* all users' tallies together get a 16th of our descriptors */
};

struct fault {
	TAILQ_ENTRY(fault) siblings;
	struct iwcm_fault rule;
	int tally_fd; /* -1 unless it is for devices */
	uint32_t limit;
};

/* A forked child has its parent's rules and hears no notes, so it has to find this one spent. */
static void close_tally(struct connections *connections, int fd)
{
	const struct iwcm_abi_tally spent = { .hits = 1, .limit = 1 };

	if (pwrite(fd, &spent, sizeof(spent), 0) != sizeof(spent))
		log_error("a fault may outlast its rule: %s", strerror(errno));
	close(fd);
	connections->tally_count--;
}

static void remove_fault(struct connections *connections, struct fault *fault)
{
	TAILQ_REMOVE(&connections->faults, fault, siblings);
	if (fault->tally_fd >= 0)
		close_tally(connections, fault->tally_fd);
	free(fault);
}

/* Devices need not hear of it, since they see the tally too. */
void faults_review(struct connections *connections)
{
	for (struct fault *next = TAILQ_FIRST(&connections->faults); next;) {
		struct fault *const fault = next;
		struct iwcm_abi_tally tally;

		next = TAILQ_NEXT(fault, siblings);
		if (fault->tally_fd < 0 ||
		    pread(fault->tally_fd, &tally, sizeof(tally), 0) != sizeof(tally))
			continue;
		fault->rule.hits = tally.hits;
		if (tally.hits < fault->limit)
			fault->rule.remaining = fault->limit - (uint32_t)tally.hits;
		else if (fault->limit != 0)
			remove_fault(connections, fault);
	}
}

size_t fault_list(struct connections *connections, uid_t uid,
                  struct iwcm_fault rules[IWCM_MAX_FAULTS])
{
	const struct fault *fault;
	size_t count = 0;

	faults_review(connections);
	TAILQ_FOREACH(fault, &connections->faults, siblings) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
		if (fault->rule.uid == uid)
			rules[count++] = fault->rule;
	}
	return count;
}

static void tell_devices(const struct connections *connections, uid_t uid)
{
	const struct iwcm_abi_event event = { .type = IWCM_EVENT_MONITOR,
		                              .note.kind = IWCM_NOTE_FAULTS };
	struct link *link;

	LIST_FOREACH(link, &connections->clients->links, siblings) {
		if (link->is_device && link->owner.uid == uid)
			outbox_send_note(link, &event);
	}
}

static bool is_valid(const struct iwcm_fault *rule)
{
	if (rule->kind == IWCM_FAULT_COMPLETION)
		return rule->status != 0 && rule->opcode <= IWCM_OPCODE_RECV;
	if (rule->kind == IWCM_FAULT_CALL)
		return rule->call != IWCM_CALL_NONE && rule->call < IWCM_CALL_COUNT &&
		       rule->error > 0;
	return rule->kind != IWCM_FAULT_NONE && rule->kind <= IWCM_FAULT_PORT_DOWN;
}

static int open_tally(struct connections *connections, struct fault *fault)
{
	const struct iwcm_abi_tally tally = { .limit = fault->limit };

	if (connections->tally_count >= connections->clients->descriptor_limit / TALLY_PART)
		return -EMFILE;
	if (!memory_open(sizeof(tally), &fault->tally_fd) &&
	    pwrite(fault->tally_fd, &tally, sizeof(tally), 0) == sizeof(tally)) {
		connections->tally_count++;
		return 0;
	}

	const int error = -errno;
	if (fault->tally_fd >= 0)
		close(fault->tally_fd);
	return error;
}

int fault_add(struct connections *connections, uid_t uid, struct iwcm_fault *rule)
{
	struct iwcm_fault existing[IWCM_MAX_FAULTS];

	if (!is_valid(rule) || rule->private_data_len > IWCM_MAX_PRIVATE_DATA)
		return -EINVAL;
	if (fault_list(connections, uid, existing) == IWCM_MAX_FAULTS)
		return -ENOSPC;

	struct fault *const fault = malloc(sizeof(*fault));
	if (!fault)
		return -ENOMEM;
	*fault = (struct fault){ .tally_fd = -1, .limit = rule->remaining };

	const int error = fault_is_for_devices(rule) ? open_tally(connections, fault) : 0;
	if (error) {
		free(fault);
		return error;
	}
	rule->number = ++connections->last_fault_number;
	rule->uid = uid;
	rule->hits = 0;
	fault->rule = *rule;
	TAILQ_INSERT_TAIL(&connections->faults, fault, siblings);
	if (fault_is_for_devices(rule))
		tell_devices(connections, uid);
	return 0;
}

int fault_clear(struct connections *connections, uid_t uid, uint64_t number)
{
	const uint32_t tally_count = connections->tally_count;
	struct fault *next = TAILQ_FIRST(&connections->faults);
	int result = number == 0 ? 0 : -ENOENT;

	while (next) {
		struct fault *const fault = next;

		next = TAILQ_NEXT(fault, siblings);
		if (fault->rule.uid != uid || (number != 0 && fault->rule.number != number))
			continue;
		remove_fault(connections, fault);
		result = 0;
	}
	if (connections->tally_count != tally_count)
		tell_devices(connections, uid);
	return result;
}

int fault_tally(const struct connections *connections, uid_t uid, uint64_t number)
{
	const struct iwcm_fault *const rule = fault_by_number(connections, number);

	return rule && rule->uid == uid && fault_is_for_devices(rule)
	               ? CONTAINER_OF(rule, struct fault, rule)->tally_fd
	               : -ENOENT;
}

struct iwcm_fault *fault_match(const struct connections *connections, uid_t uid, uint16_t port)
{
	struct fault *fault;

	TAILQ_FOREACH(fault, &connections->faults, siblings) {
		if (fault->rule.uid == uid && !fault_is_for_devices(&fault->rule) &&
		    (fault->rule.port == 0 || fault->rule.port == port))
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
		remove_fault(connections, fault);
	}
}
