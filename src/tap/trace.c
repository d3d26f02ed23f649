/* SPDX-License-Identifier: BSD-2-Clause */
#include "tap/trace.h"

#include "tap/words.h"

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

void trace_post(const struct qp *qp, const struct wqe *wqe)
{
	if (trace_is_on())
		trace(subject_of_request(qp, wqe->wr_id), "post %s%s", describe_wqe(wqe).text,
		      options_of(wqe).text);
}

void trace_shared_post(const struct wqe *wqe)
{
	trace((struct subject){ .has_wr_id = true, .wr_id = wqe->wr_id }, "post %s, to an SRQ",
	      describe_wqe(wqe).text);
}

void trace_completion(const struct qp *qp, const struct wqe *wqe, enum ibv_wc_status status)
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
