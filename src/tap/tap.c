/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/tap.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "tap/capture.h"
#include "tap/check.h"
#include "tap/failures.h"
#include "tap/faults.h"
#include "tap/strict.h"
#include "tap/tools.h"
#include "tap/trace.h"
#include "tap/words.h"

enum {
	HABIT_STEP = 10,
	IWARP_PORT_PATIENCE_MS = 10000, /* it stands for TCP's time-out */
};

/* What correct programs do over and over. Each is explained the first time, and then ever rarer. */
enum habit {
	HABIT_FULL_QUEUE,
	HABIT_LATE_POST, /* to a QP that is in ERR */
	HABIT_DROP,
	HABIT_DELAY,
	HABIT_COUNT,
};

struct tap {
	struct qp_tap core;
	uint64_t order; /* among the process's taps */
	uint64_t times[HABIT_COUNT];
	struct ledger ledger;
	struct checker checker;
	struct fault_history faults;
	struct capture *capture;
};

static struct tap *tap_of(const struct qp *qp)
{
	return CONTAINER_OF(qp->config.tap, struct tap, core);
}

/* True for the 1st, 10th, 100th time and so on. */
static bool is_due(const struct qp *qp, enum habit habit)
{
	uint64_t times = ++tap_of(qp)->times[habit];
	const uint64_t all = times;

	while (times % HABIT_STEP == 0)
		times /= HABIT_STEP;
	if (times == 1 && all > 1)
		say(subject_of_qp(qp), "what follows has now happened %" PRIu64 " times", all);
	return times == 1;
}

/* The QP's work */

static void on_connected(struct qp *qp)
{
	struct tap *const tap = tap_of(qp);

	tap->faults = (struct fault_history){ .connected_ns = clock_now_ns() };
	tap->checker.has_had_message = false;
	capture_end(tap->capture);
	tap->capture = tools()->captures ? capture_start(qp) : NULL;
}

static void on_posted(struct qp *qp, const struct wqe *wqe)
{
	struct tap *const tap = tap_of(qp);

	trace_post(qp, wqe);
	if (wqe_is_receive(wqe)) {
		tap->checker.receives_place = place_of_call();
		return;
	}

	const bool has_fitted = ledger_add(&tap->ledger, qp);
	if (tools()->checks)
		check_posted_send(&tap->checker, qp, has_fitted);
}

static void on_completed(struct qp *qp, const struct wqe *wqe, enum ibv_wc_status status)
{
	trace_completion(qp, wqe, status);
	if (wqe_is_receive(wqe) || (!wqe->signalled && status == IBV_WC_SUCCESS))
		return;
	ledger_note_completion(&tap_of(qp)->ledger, qp);
	tap_watch_polls(qp, tools()->checks || tools()->is_strict);
}

static void on_polled(struct qp *qp)
{
	struct tap *const tap = tap_of(qp);

	tap_watch_polls(qp, ledger_note_poll(&tap->ledger, qp));
	if (tools()->checks)
		check_buffers_up_to(&tap->checker, qp, tap->ledger.entries.head);
}

static void on_discarded(struct qp *qp)
{
	ledger_clear(&tap_of(qp)->ledger, qp);
	tap_of(qp)->checker.settled = qp->sq.wqes.head;
}

static void on_deregistering(struct qp *qp, uint32_t key)
{
	check_deregistration(&tap_of(qp)->checker, qp, key);
}

static void on_arriving(struct qp *qp, const struct packet *packet)
{
	if (tools()->checks)
		check_arrival(&tap_of(qp)->checker, qp, packet);
}

static void on_sent_frame(struct qp *qp, const struct frame *frame)
{
	capture_sent(tap_of(qp)->capture, frame);
}

static void on_got_frame(struct qp *qp, struct iovec frame)
{
	capture_received(tap_of(qp)->capture, frame);
}

static void on_lacks_receive(struct qp *qp, bool is_here)
{
	if (tools()->checks)
		check_lack_of_receive(&tap_of(qp)->checker, qp, is_here);
}

/* Its failures */

static void on_failing(struct qp *qp, bool has_got_terminate)
{
	const bool has_work = !wq_is_empty(&qp->sq) || !wq_is_empty(&qp->rq);

	if (qp->state != QP_ERROR || (has_work && is_due(qp, HABIT_LATE_POST)))
		explain_failing_qp(qp, has_got_terminate);
}

static void on_waits(struct qp *qp, bool is_here)
{
	explain_wait(qp, is_here);
}

static void on_refused_packet(struct qp *qp, const struct packet *packet, enum qp_error error)
{
	if (!qp_may_drop(qp) || is_due(qp, HABIT_DROP))
		explain_refused_packet(qp, packet, error);
}

static void on_dropped_datagram(struct qp *qp, const struct origin *origin,
                                const struct datagram *datagram)
{
	if (!is_due(qp, HABIT_DROP))
		return;
	if (tap_is_stalling(qp))
		say(subject_of_qp(qp), "a datagram is dropped: a fault is injected");
	else
		explain_dropped_datagram(qp, origin, datagram);
}

static void say_refused_post(const struct qp *qp, const char *call, uint64_t wr_id,
                             struct refusal refusal)
{
	if (refusal.error != ENOMEM || is_due(qp, HABIT_FULL_QUEUE))
		say(subject_of_request(qp, wr_id), "%s in %s: %s (%s)", call,
		    qp_state_name(qp_verbs_state(qp)), refusal.why, strerrorname_np(refusal.error));
}

static void on_refused_send(struct qp *qp, const struct ibv_send_wr *wr, struct refusal refusal)
{
	if (tools()->checks)
		check_refused_send(qp, wr);
	say_refused_post(qp, "ibv_post_send", wr->wr_id, refusal);
}

static void on_refused_receive(struct qp *qp, const struct ibv_recv_wr *wr, struct refusal refusal)
{
	say_refused_post(qp, "ibv_post_recv", wr->wr_id, refusal);
}

static void on_refused_change(struct qp *qp, const struct ibv_qp_attr *attr, struct refusal refusal)
{
	say(subject_of_qp(qp), "ibv_modify_qp from %s to %s: %s%s%s (%s)",
	    qp_state_name(qp_verbs_state(qp)), qp_state_name(attr->qp_state), refusal.why,
	    refusal.missing ? " " : "", attribute_names(refusal.missing).text,
	    strerrorname_np(refusal.error));
}

/* Steering */

static bool is_full(struct qp *qp)
{
	return qp->config.is_strict && qp->state != QP_ERROR &&
	       ledger_is_full(&tap_of(qp)->ledger, qp);
}

static bool is_stalled(struct qp *qp)
{
	return faults_cut_port() || faults_stall(&tap_of(qp)->faults, qp);
}

bool tap_is_stalling(const struct qp *qp)
{
	return qp->config.tap && (faults_cut_port() || tap_of(qp)->faults.stalled_by != 0);
}

static uint64_t delay_ns(struct qp *qp, uint64_t index, enum stage stage)
{
	struct tap *const tap = tap_of(qp);
	const struct wqe *const wqe = wq_at(&qp->sq, index);
	const uint64_t slow_ns =
		stage == STAGE_DEPARTURE ? faults_delay_ns(&tap->faults, qp, wqe) : 0;

	if (slow_ns > 0 && is_due(qp, HABIT_DELAY))
		say(subject_of_request(qp, wqe->wr_id),
		    "a fault is injected: %s leaves %" PRIu64 " ms late", describe_wqe(wqe).text,
		    slow_ns / NS_PER_MS);
	return slow_ns + (qp->config.is_strict ? strict_delay_ns(tap->order, index, stage) : 0);
}

static uint64_t port_patience_ns(const struct qp *qp)
{
	if (qp->rules == RULES_IWARP)
		return IWARP_PORT_PATIENCE_MS * NS_PER_MS;
	return qp->rules == RULES_INFINIBAND ? qp_retry_time_ns(qp) : NEVER;
}

/* A request that has outwaited the port goes on, to be doomed. */
static uint64_t hold_for_port(const struct qp *qp, const struct entry *entry)
{
	const uint64_t patience_ns = port_patience_ns(qp);
	const uint64_t due_ns = patience_ns == NEVER ? NEVER : entry->posted_ns + patience_ns;

	return clock_now_ns() < due_ns ? due_ns : 0;
}

/* Delays count from the post, and so overlap as they do on a long wire. */
static uint64_t holds(struct qp *qp, uint64_t index, enum stage stage)
{
	struct entry *const entry = ledger_at(&tap_of(qp)->ledger, index);

	if (qp->rules == RULES_DATAGRAM || wqe_is_local(wq_at(&qp->sq, index)))
		return 0;
	if (stage == STAGE_DEPARTURE && is_stalled(qp))
		return faults_cut_port() ? hold_for_port(qp, entry) : NEVER;
	if (entry->due_ns == 0)
		entry->due_ns = entry->posted_ns + delay_ns(qp, index, stage);
	if (clock_now_ns() < entry->due_ns)
		return entry->due_ns;
	if (stage == STAGE_DEPARTURE)
		entry->due_ns = clock_now_ns() + delay_ns(qp, index, STAGE_COMPLETION);
	return 0;
}

static struct doom dooms(struct qp *qp, const struct wqe *wqe)
{
	struct tap *const tap = tap_of(qp);

	if (tools()->checks && wqe_is_receive(wqe))
		check_receive(&tap->checker, qp, wqe);
	else if (tools()->checks)
		check_departure(&tap->checker, qp, wqe);
	if (!wqe_is_receive(wqe) && faults_cut_port() &&
	    hold_for_port(qp, ledger_at(&tap->ledger, qp->requester.next)) == 0)
		return (struct doom){ IBV_WC_RETRY_EXC_ERR, 0 };
	return faults_doom(&tap->faults, qp, wqe);
}

static const struct tap_hooks hooks = {
	.connected = on_connected,
	.posted = on_posted,
	.completed = on_completed,
	.polled = on_polled,
	.failing = on_failing,
	.discarded = on_discarded,
	.deregistering = on_deregistering,
	.arriving = on_arriving,
	.sent_frame = on_sent_frame,
	.got_frame = on_got_frame,
	.lacks_receive = on_lacks_receive,
	.waits = on_waits,
	.refused_packet = on_refused_packet,
	.dropped_datagram = on_dropped_datagram,
	.refused_send = on_refused_send,
	.refused_receive = on_refused_receive,
	.refused_change = on_refused_change,
	.is_full = is_full,
	.holds = holds,
	.dooms = dooms,
	.is_stalled = is_stalled,
};

bool tap_is_wanted(void)
{
	return trace_open() || say_is_on() || tools()->checks || tools()->is_strict ||
	       tools()->captures || faults_exist();
}

bool tap_attach(struct qp *qp)
{
	static _Atomic uint64_t count;

	if (qp->config.tap)
		return true;

	struct tap *const tap = calloc(1, sizeof(*tap));
	if (!tap || !ledger_init(&tap->ledger, qp)) {
		free(tap);
		return false;
	}
	tap->core = (struct qp_tap){ .hooks = &hooks, .wake_ns = NEVER };
	tap->order = count++;
	tap->checker =
		(struct checker){ .ledger = &tap->ledger, .receives_place = place_of_call() };
	qp->config.tap = &tap->core;
	return true;
}

void tap_free(struct qp *qp)
{
	if (!qp->config.tap)
		return;
	capture_end(tap_of(qp)->capture);
	free(tap_of(qp)->ledger.entries.entries);
	free(tap_of(qp));
}
