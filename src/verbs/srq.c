/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/srq.h"

#include "events/async.h"
#include "tap/trace.h"
#include "verbs/describe.h"
#include "verbs/domain.h"
#include "verbs/notes.h"

static void on_limit(struct srq *core)
{
	struct ibv_srq *const srq = &CONTAINER_OF(core, struct verbs_srq, srq)->verbs;

	async_raise(srq->context, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
}

static void free_srq(struct verbs_srq *srq)
{
	wq_destroy(&srq->srq.wq);
	free(srq);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *const attr = &srq_init_attr->attr;

	if (MEET_TOOLS(IWCM_CALL_CREATE_SRQ))
		return NULL;
	if (check_range(__func__, "max_wr", attr->max_wr, 1, DEVICE_MAX_SRQ_WR) ||
	    check_range(__func__, "max_sge", attr->max_sge, 0, MAX_SGE))
		return fail_null(EINVAL);
	attr->max_sge = MAX(attr->max_sge, 1U);

	struct verbs_srq *const srq = lines_zalloc(sizeof(*srq));
	if (!srq)
		return NULL;
	srq->verbs = (struct ibv_srq){ .context = pd->context,
		                       .srq_context = srq_init_attr->srq_context,
		                       .pd = pd };
	trace_open();
	srq->member.describe = describe_srq;
	if (!srq_init(&srq->srq, pd_protection(pd), attr, on_limit) ||
	    !engine_create_for(&srq->member)) {
		free_srq(srq);
		return fail_null(ENOMEM);
	}
	pd_hold(pd);
	return &srq->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct verbs_srq *const self = verbs_srq_of(srq);

	if (self->users > 0)
		return refuse_code(EBUSY, "a QP still uses the SRQ");
	note_owed_events("SRQ", srq, 0);
	async_forget(srq->context, srq);
	engine_remove(&self->member);
	pd_release(srq->pd);
	free_srq(self);
	return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	struct verbs_srq *const self = verbs_srq_of(srq);

	if (srq_attr_mask & IBV_SRQ_MAX_WR)
		return refuse_code(EOPNOTSUPP, "the device cannot resize an SRQ");
	if (!(srq_attr_mask & IBV_SRQ_LIMIT))
		return 0;
	if (check_range(__func__, "srq_limit", srq_attr->srq_limit, 0, self->srq.wq.wqes.depth))
		return fail_code(EINVAL);

	struct engine *const engine = engine_enter(&self->member);
	self->srq.limit = srq_attr->srq_limit;
	engine_leave(engine);
	return 0;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	struct verbs_srq *const self = verbs_srq_of(srq);
	struct engine *const engine = engine_enter(&self->member);

	*srq_attr = (struct ibv_srq_attr){ .max_wr = self->srq.wq.wqes.depth,
		                           .max_sge = self->srq.wq.max_sge,
		                           .srq_limit = self->srq.limit };
	engine_leave(engine);
	return 0;
}

static int post(struct verbs_srq *self, struct ibv_recv_wr **wr)
{
	struct engine *const engine = engine_enter(&self->member);
	struct wq *const wq = &self->srq.wq;
	int error = 0;

	for (; *wr && !(error = wq_post_receive(wq, *wr)); *wr = (*wr)->next) {
		if (trace_is_on())
			trace_shared_post(wq_at(wq, wq->wqes.tail - 1));
	}
	endpoints_resume(engine, &self->srq);
	engine_leave(engine);
	return error;
}

static int refuse_post(struct verbs_srq *self, int error)
{
	static const char call[] = "ibv_post_srq_recv";

	if (error != ENOMEM)
		return say_refusal(
			call, error,
			"num_sge is above the SRQ's max_sge, or the buffers reach 4 GiB");
	/* Many programs fill an SRQ until it refuses, over and over. */
	return atomic_exchange(&self->has_been_full, true)
	               ? fail_code(error)
	               : say_refusal(call, error, "the SRQ is full, which is said only once");
}

int verbs_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const int injected = MEET_TOOLS(IWCM_CALL_POST_SRQ_RECV);
	const int error = injected ? injected : post(verbs_srq_of(srq), &wr);

	if (!error)
		return 0;
	*bad_wr = wr;
	return injected ? injected : refuse_post(verbs_srq_of(srq), error);
}
