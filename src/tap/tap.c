/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/tap.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "tap/failures.h"
#include "tap/words.h"

enum {
	HABIT_STEP = 10,
};

/* True for the 1st, 10th, 100th time and so on. */
static bool is_due(const struct qp *qp, enum habit habit)
{
	uint64_t times = ++CONTAINER_OF(qp->config.tap, struct tap, hooks)->times[habit];
	const uint64_t all = times;

	while (times % HABIT_STEP == 0)
		times /= HABIT_STEP;
	if (times == 1 && all > 1)
		say(subject_of_qp(qp), "what follows has now happened %" PRIu64 " times", all);
	return times == 1;
}

static struct phrase options_of(const struct wqe *wqe)
{
	static const char *const attachments[] = {
		[WITH_IMMEDIATE] = "immediate", [WITH_INVALIDATE] = "invalidating"
	};
	struct phrase extra = { "" };

	if (wqe_is_receive(wqe))
		return extra;
	if (wqe->with != WITH_NOTHING)
		extra = phrase(", %s 0x%x", attachments[wqe->with], wqe->value);
	return phrase("%s%s%s%s%s", extra.text,
	              !wqe_is_local(wqe) && wqe->is_inline ? ", inline" : "",
	              wqe->fenced ? ", fenced" : "", wqe->solicited ? ", solicited" : "",
	              wqe->signalled ? "" : ", unsignalled");
}

static void on_posted(struct qp *qp, const struct wqe *wqe)
{
	if (trace_is_on())
		trace(subject_of_request(qp, wqe->wr_id), "post %s%s", describe_wqe(wqe).text,
		      options_of(wqe).text);
}

static void on_completed(struct qp *qp, const struct wqe *wqe, enum ibv_wc_status status)
{
	if (!trace_is_on())
		return;

	const struct subject subject = subject_of_request(qp, wqe->wr_id);
	if (wqe_is_receive(wqe) && status == IBV_WC_SUCCESS)
		trace(subject, "done success: %s of %u bytes",
		      wqe->opcode == IBV_WC_RECV ? "receive" : "immediate data after a Write",
		      wqe->done);
	else
		trace(subject, "done %s: %s%s", status_name(status), describe_wqe(wqe).text,
		      options_of(wqe).text);
}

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
	if (is_due(qp, HABIT_DROP))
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

struct qp_tap *tap_init(struct tap *tap)
{
	*tap = (struct tap){ .hooks = { .posted = on_posted,
		                        .completed = on_completed,
		                        .failing = on_failing,
		                        .waits = on_waits,
		                        .refused_packet = on_refused_packet,
		                        .dropped_datagram = on_dropped_datagram,
		                        .refused_send = on_refused_send,
		                        .refused_receive = on_refused_receive,
		                        .refused_change = on_refused_change } };
	return trace_open() || say_is_on() ? &tap->hooks : NULL;
}
