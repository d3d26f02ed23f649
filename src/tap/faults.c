/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/faults.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "tap/tools.h"
#include "tap/words.h"

struct rule {
	uint64_t serial; /* 0 in a free slot */
	ino_t identity;  /* of its tally. Its number will not do, since a new daemon starts those
	                    again */
	uint64_t since_ns;
	uint64_t cut_port_ns; /* when it has taken the port down; or 0 */
	uint64_t calls;       /* that have matched */
	struct iwcm_abi_tally *tally;
	struct iwcm_fault fault;
};

/* Under tools_lock. A slot is also the index into each QP's history. */
static struct rule rules[IWCM_MAX_FAULTS];
static uint64_t last_serial;
static atomic_uint rule_count;
static atomic_bool port_is_cut;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_RULE(rule, wanted)                                                                \
	for (struct rule *rule = rules; (rule) < rules + ARRAY_LEN(rules); (rule)++)               \
		if ((rule)->serial != 0 && (rule)->fault.kind == (wanted))
// NOLINTEND(bugprone-macro-parentheses)

bool faults_exist(void)
{
	return rule_count > 0;
}

bool faults_cut_port(void)
{
	return port_is_cut;
}

static ino_t identity_of(const struct offer *offer)
{
	struct stat status;

	return fstat(offer->tally_fd, &status) == 0 ? status.st_ino : 0;
}

static bool is_offered(const struct rule *rule, const struct offer *offer)
{
	return rule->serial != 0 && rule->fault.number == offer->fault->number &&
	       rule->identity == identity_of(offer);
}

/* Only this thread changes the rules, so it may read them without the lock. */
static void add_unless_known(const struct offer *offer)
{
	struct rule *vacant = NULL;

	for (struct rule *rule = rules; rule < rules + ARRAY_LEN(rules); rule++) {
		if (is_offered(rule, offer))
			return;
		if (rule->serial == 0 && !vacant)
			vacant = rule;
	}

	void *const tally = vacant ? mmap(NULL, sizeof(*vacant->tally), PROT_READ | PROT_WRITE,
	                                  MAP_SHARED, offer->tally_fd, 0)
	                           : MAP_FAILED;
	if (tally == MAP_FAILED)
		return;
	lock_take(&tools_lock);
	*vacant = (struct rule){ ++last_serial, identity_of(offer), clock_now_ns(), .tally = tally,
		                 .fault = *offer->fault };
	rule_count++;
	lock_release(&tools_lock);
	tools_watch_calls = true;
}

static void drop_unless_offered(struct rule *rule, const struct offer *offers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (is_offered(rule, &offers[i]))
			return;
	}
	lock_take(&tools_lock);
	rule->serial = 0;
	rule_count--;
	lock_release(&tools_lock);
	munmap(rule->tally, sizeof(*rule->tally));
}

void faults_set(const struct offer *offers, size_t count)
{
	for (struct rule *rule = rules; rule < rules + ARRAY_LEN(rules); rule++) {
		if (rule->serial != 0)
			drop_unless_offered(rule, offers, count);
	}
	for (size_t i = 0; i < count; i++)
		add_unless_known(&offers[i]);
}

/* Counts a hit, unless this or another process has had the last one. */
static bool spend(const struct rule *rule)
{
	struct iwcm_abi_tally *const tally = rule->tally;
	uint64_t hits = __atomic_load_n(&tally->hits, __ATOMIC_RELAXED);

	while (tally->limit == 0 || hits < tally->limit) {
		if (__atomic_compare_exchange_n(&tally->hits, &hits, hits + 1, false,
		                                __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return true;
	}
	return false;
}

/* It counts from when the port really went, so that a late look cannot miss the cut. */
static uint64_t end_of_cut(const struct rule *rule)
{
	return rule->fault.for_ms == 0 ? NEVER : rule->cut_port_ns + rule->fault.for_ms * NS_PER_MS;
}

uint64_t faults_review_port(void)
{
	const uint64_t now_ns = clock_now_ns();
	uint64_t next_ns = NEVER;
	bool is_cut = false;

	FOR_EACH_RULE(rule, IWCM_FAULT_PORT_DOWN) {
		const uint64_t from_ns = rule->since_ns + rule->fault.after_ms * NS_PER_MS;

		if (now_ns < from_ns)
			next_ns = MIN(next_ns, from_ns);
		else if (rule->cut_port_ns == 0 && spend(rule))
			rule->cut_port_ns = now_ns;
		if (rule->cut_port_ns != 0 && now_ns < end_of_cut(rule)) {
			next_ns = MIN(next_ns, end_of_cut(rule));
			is_cut = true;
		}
	}
	port_is_cut = is_cut;
	return next_ns;
}

int faults_meet_call(enum iwcm_call call)
{
	uint64_t number = 0;
	int error = 0;

	if (!faults_exist())
		return 0;
	lock_take(&tools_lock);
	FOR_EACH_RULE(rule, IWCM_FAULT_CALL) {
		if (rule->fault.call == call && ++rule->calls > rule->fault.skip && !error &&
		    spend(rule)) {
			number = rule->fault.number;
			error = rule->fault.error;
		}
	}
	lock_release(&tools_lock);
	return error ? say_refusal(call_name(call), error, "fault %" PRIu64 " is injected", number)
	             : 0;
}

static bool is_for_qp(const struct rule *rule, const struct qp *qp)
{
	return rule->fault.port == 0 || rule->fault.port == qp->label.listeners_port;
}

static enum iwcm_fault_opcode opcode_of(const struct wqe *wqe)
{
	if (wqe_is_receive(wqe))
		return IWCM_OPCODE_RECV;
	if (wqe_wants_response(wqe))
		return wqe_is_atomic(wqe) ? IWCM_OPCODE_ATOMIC : IWCM_OPCODE_READ;
	return wqe->opcode == IBV_WC_SEND ? IWCM_OPCODE_SEND : IWCM_OPCODE_WRITE;
}

static bool matches(const struct rule *rule, const struct qp *qp, const struct wqe *wqe)
{
	const struct iwcm_fault *const fault = &rule->fault;

	return is_for_qp(rule, qp) && wqe->len >= fault->min_size &&
	       (fault->opcode == IWCM_OPCODE_ANY ? !wqe_is_receive(wqe)
	                                         : fault->opcode == opcode_of(wqe)) &&
	       !(qp_may_drop(qp) && status_is_remote(fault->status));
}

/* Counts a request that matches, and returns whether it is past those that are spared. */
static bool is_due(struct fault_history *history, const struct rule *rule)
{
	const ptrdiff_t slot = rule - rules;

	if (history->of_rule[slot].serial != rule->serial) {
		history->of_rule[slot].serial = rule->serial;
		history->of_rule[slot].matches = 0;
	}
	return ++history->of_rule[slot].matches > rule->fault.skip;
}

/* Copies the rule of this kind that a request meets. Every rule that matches counts it. */
static bool pick(enum iwcm_fault_kind kind, struct fault_history *history, const struct qp *qp,
                 const struct wqe *wqe, struct iwcm_fault *picked)
{
	bool has_picked = false;

	if (!faults_exist())
		return false;
	lock_take(&tools_lock);
	FOR_EACH_RULE(rule, kind) {
		if (matches(rule, qp, wqe) && is_due(history, rule) && !has_picked && spend(rule)) {
			*picked = rule->fault;
			has_picked = true;
		}
	}
	lock_release(&tools_lock);
	return has_picked;
}

struct doom faults_doom(struct fault_history *history, const struct qp *qp, const struct wqe *wqe)
{
	struct iwcm_fault fault;

	if (!pick(IWCM_FAULT_COMPLETION, history, qp, wqe, &fault))
		return (struct doom){ IBV_WC_SUCCESS, 0 };
	say(subject_of_request(qp, wqe->wr_id), "fault %" PRIu64 " is injected into this %s",
	    fault.number, describe_wqe(wqe).text);
	return (struct doom){ fault.status, fault.placed };
}

uint64_t faults_delay_ns(struct fault_history *history, const struct qp *qp, const struct wqe *wqe)
{
	struct iwcm_fault fault;

	return pick(IWCM_FAULT_SLOW, history, qp, wqe, &fault) ? fault.after_ms * NS_PER_MS : 0;
}

/* Returns the number of a rule that has just begun to stall the QP, or 0. */
static uint64_t review_stall(struct fault_history *history, const struct qp *qp)
{
	const uint64_t now_ns = clock_now_ns();

	FOR_EACH_RULE(rule, IWCM_FAULT_STALL) {
		if (rule->serial == history->stalled_by)
			return 0;
	}
	history->stalled_by = 0;
	FOR_EACH_RULE(rule, IWCM_FAULT_STALL) {
		if (is_for_qp(rule, qp) &&
		    now_ns >= MAX(rule->since_ns, history->connected_ns) +
		                      rule->fault.after_ms * NS_PER_MS &&
		    spend(rule)) {
			history->stalled_by = rule->serial;
			history->stays_stalled = rule->fault.remaining != 0;
			return rule->fault.number;
		}
	}
	return 0;
}

bool faults_stall(struct fault_history *history, const struct qp *qp)
{
	if (history->stays_stalled || (history->stalled_by == 0 && !faults_exist()))
		return history->stays_stalled;
	lock_take(&tools_lock);

	const uint64_t number = review_stall(history, qp);
	lock_release(&tools_lock);
	if (number != 0)
		say(subject_of_qp(qp), "fault %" PRIu64 " is injected: its data stops", number);
	return history->stalled_by != 0;
}
