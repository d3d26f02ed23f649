/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/cq.h"

#include "engine/endpoint.h"
#include "events/async.h"
#include "events/notifier.h"
#include "verbs/describe.h"
#include "verbs/domain.h"
#include "verbs/notes.h"

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	if (MEET_TOOLS(IWCM_CALL_CREATE_COMP_CHANNEL))
		return NULL;
	return channel_new(context);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return channel_free(channel) ? 0 : refuse_code(EBUSY, "a CQ still uses the channel");
}

static void on_signal(struct cq *core, enum cq_signal signal)
{
	struct verbs_cq *const cq = CONTAINER_OF(core, struct verbs_cq, served.cq);

	if (signal == CQ_SIGNAL_EVENT)
		engine_fire(&cq->served);
	else
		async_raise(cq->verbs.context, IBV_EVENT_CQ_ERR, &cq->verbs);
}

static void after_fork(struct engine_member *member)
{
	section_init(&CONTAINER_OF(member, struct verbs_cq, served.member)->polling);
}

static void free_cq(struct verbs_cq *cq)
{
	cq_destroy(&cq->served.cq);
	free(cq);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
	if (MEET_TOOLS(IWCM_CALL_CREATE_CQ))
		return NULL;
	if (check_range(__func__, "cqe", cqe, 1, DEVICE_MAX_CQE) ||
	    check_range(__func__, "comp_vector", comp_vector, 0, context->num_comp_vectors - 1))
		return fail_null(EINVAL);

	struct verbs_cq *const cq = lines_zalloc(sizeof(*cq));
	if (!cq)
		return NULL;
	cq->verbs = (struct ibv_cq){ .context = context,
		                     .channel = channel,
		                     .cq_context = cq_context,
		                     .cqe = cqe,
		                     .mutex = PTHREAD_MUTEX_INITIALIZER,
		                     .cond = PTHREAD_COND_INITIALIZER };
	cq->served.source = (struct channel_source){ .verbs = &cq->verbs, .cq = &cq->served.cq };
	cq->served.member.after_fork = after_fork;
	cq->served.member.describe = describe_cq;
	section_init(&cq->polling);
	if (!cq_init(&cq->served.cq, (uint32_t)cqe, on_signal) ||
	    !engine_create_for(&cq->served.member)) {
		free_cq(cq);
		return fail_null(ENOMEM);
	}
	if (tools()->is_strict)
		cq_hold_all_slots(&cq->served.cq);
	context_hold(context);
	channel_attach(&cq->served.source);
	return &cq->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct verbs_cq *const self = verbs_cq_of(cq);

	if (MEET_TOOLS(IWCM_CALL_DESTROY_CQ))
		return errno;
	if (self->users > 0)
		return refuse_code(EBUSY, "a QP still uses the CQ");
	note_owed_events("CQ", cq, channel_count(&self->served.source).unacknowledged);
	/* Whoever has yet to acknowledge an event may still arm and poll it. */
	channel_detach(&self->served.source);
	async_forget(cq->context, cq);
	engine_remove(&self->served.member);
	if (self->parent_domain)
		pd_release(self->parent_domain);
	context_release(cq->context);
	free_cq(self);
	return 0;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	struct engine_cq *const served = &verbs_cq_of(cq)->served;

	if (check_range(__func__, "cqe", cqe, 1, DEVICE_MAX_CQE))
		return fail_code(EINVAL);

	struct engine *const engine = engine_enter(&served->member);
	const int error = cq_resize(&served->cq, (uint32_t)cqe);
	if (!error)
		cq->cqe = cqe;
	engine_leave(engine);
	if (error == EINVAL)
		return refuse_code(error, "the CQ holds more than %d completions", cqe);
	return error ? fail_code(error) : 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct ibv_cq *ready;

	while (!(ready = channel_take(channel))) {
		if (!engine_before_wait(channel) && notifier_wait(channel->fd) != 0)
			return -1;
	}
	if (tools_are_watching())
		note_event_taken(__builtin_return_address(0));
	*cq = ready;
	*cq_context = ready->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	if (tools_are_watching())
		note_events_acknowledged(nevents);
	channel_acknowledge(&verbs_cq_of(cq)->served.source, nevents);
}

int verbs_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	if (MEET_TOOLS(IWCM_CALL_REQ_NOTIFY_CQ))
		return errno;
	engine_arm(&verbs_cq_of(cq)->served, solicited_only);
	return 0;
}

int verbs_cq_take(struct verbs_cq *cq, int count, struct ibv_wc *out)
{
	const int error = MEET_TOOLS(IWCM_CALL_POLL_CQ);
	const int taken = error ? -error : engine_poll(&cq->served, count, out);

	if (taken <= 0)
		return taken;
	cq_quiesce_if_required(&cq->served.cq, engines_quiesce);
	if (tools_are_watching())
		endpoints_tap_poll(&cq->served);
	return taken;
}

/* A poll changes the last stamp, which a thread in the section may be about to read. */
static SLOW_PATH int poll_stamped(struct verbs_cq *cq, int count, struct ibv_wc *out)
{
	section_begin(&cq->polling);

	const int taken = verbs_cq_take(cq, count, out);
	section_end(&cq->polling);
	return taken;
}

int verbs_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *out)
{
	struct verbs_cq *const self = verbs_cq_of(cq);

	return self->served.cq.clock ? poll_stamped(self, count, out)
	                             : verbs_cq_take(self, count, out);
}
