/* SPDX-License-Identifier: BSD-2-Clause */
/* Making and destroying QPs, and posting to them. */
#include "verbs/qp.h"

#include <stdlib.h>

#include "control/datagrams.h"
#include "control/link.h"
#include "control/personality.h"
#include "control/request.h"
#include "control/verbose.h"
#include "engine/keys.h"
#include "engine/paths.h"
#include "events/async.h"
#include "tap/tap.h"
#include "verbs/builder.h"
#include "verbs/cq.h"
#include "verbs/describe.h"
#include "verbs/memory.h"
#include "verbs/notes.h"
#include "verbs/srq.h"

enum {
	MIN_INLINE = 64, /* it costs little, and some programs keep what they are offered */
};

/* SERVICE_COUNT for one that we lack. */
static enum qp_service service_of(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
		return SERVICE_RC;
	case IBV_QPT_UC:
		return SERVICE_UC;
	case IBV_QPT_UD:
		return SERVICE_UD;
	case IBV_QPT_RAW_PACKET:
		verbose_unsupported("raw packet QPs");
		return SERVICE_COUNT;
	default:
		verbose_unsupported(type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV
		                            ? "XRC"
		                            : "QPs of that type");
		return SERVICE_COUNT;
	}
}

static int check_init_attr(const struct ibv_qp_init_attr *attr)
{
	static const char call[] = "ibv_create_qp";
	const struct ibv_qp_cap *const cap = &attr->cap;

	if (service_of(attr->qp_type) == SERVICE_COUNT)
		return EOPNOTSUPP;
	if (!attr->send_cq || !attr->recv_cq)
		return say_refusal(call, EINVAL, "send_cq or recv_cq is NULL");
	if (check_range(call, "max_send_wr", cap->max_send_wr, 0, DEVICE_MAX_WR) ||
	    check_range(call, "max_send_sge", cap->max_send_sge, 0, MAX_SGE) ||
	    check_range(call, "max_inline_data", cap->max_inline_data, 0, DEVICE_MAX_INLINE))
		return EINVAL;
	return !attr->srq && (check_range(call, "max_recv_wr", cap->max_recv_wr, 0,
	                                  DEVICE_MAX_WR) ||
	                      check_range(call, "max_recv_sge", cap->max_recv_sge, 0, MAX_SGE))
	               ? EINVAL
	               : 0;
}

static void raise_event(struct qp *qp, enum ibv_event_type type)
{
	struct ibv_qp *const verbs =
		&CONTAINER_OF(qp, struct verbs_qp, numbered.endpoint.qp)->verbs;

	async_raise(verbs->context, type, verbs);
}

static void after_fork(struct engine_member *member)
{
	section_init(&CONTAINER_OF(member, struct verbs_qp, numbered.endpoint.member)->building);
}

static struct qp_config config_of(const struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	return (struct qp_config){
		.service = service_of(attr->qp_type),
		.is_roce = device_is_roce(),
		.keys = { &all_regions, pd_protection(pd) },
		.send_cq = &verbs_cq_of(attr->send_cq)->served.cq,
		.recv_cq = &verbs_cq_of(attr->recv_cq)->served.cq,
		.srq = attr->srq ? &verbs_srq_of(attr->srq)->srq : NULL,
		.cap = { .max_send_wr = attr->cap.max_send_wr,
		         .max_recv_wr = attr->srq ? 0 : attr->cap.max_recv_wr,
		         .max_send_sge = MAX(attr->cap.max_send_sge, 1U),
		         .max_recv_sge = attr->srq ? 0 : MAX(attr->cap.max_recv_sge, 1U),
		         .max_inline_data = MAX(attr->cap.max_inline_data, (uint32_t)MIN_INLINE) },
		.signal_all = attr->sq_sig_all,
		.is_strict = tools()->is_strict,
		.raise = raise_event,
	};
}

/* Gives it an engine and a number. Returns 0 or an errno. */
static int enlist(struct verbs_qp *qp, const struct qp_config *config)
{
	struct endpoint *const endpoint = &qp->numbered.endpoint;
	struct engine_member *const queues[] = {
		&verbs_cq_of(qp->verbs.send_cq)->served.member,
		&verbs_cq_of(qp->verbs.recv_cq)->served.member,
		qp->verbs.srq ? &verbs_srq_of(qp->verbs.srq)->member : NULL,
	};

	section_init(&qp->building);
	endpoint->member.after_fork = after_fork;

	int error = endpoint_init(endpoint, config, queues, ARRAY_LEN(queues));
	if (error)
		return error;
	link_enter();
	error = -qp_number_give(&qp->numbered);
	if (!error && tap_is_wanted() && !endpoint_retap(endpoint, tap_attach)) {
		qp_number_take_back(&qp->numbered);
		error = ENOMEM;
	}
	if (error)
		endpoint_destroy(endpoint);
	else
		endpoint->member.describe = describe_qp;
	link_leave();
	return error;
}

static void free_qp(struct verbs_qp *qp)
{
	tap_free(&qp->numbered.endpoint.qp);
	free(qp->builder);
	free(qp);
}

/* None of these can be destroyed while it has a user. */
static void count_as_user(struct ibv_qp *qp, int count)
{
	const struct ibv_qp_cap *const cap = &endpoint_of(qp)->qp.config.cap;

	verbs_cq_of(qp->send_cq)->demand += (int64_t)cap->max_send_wr * count;
	verbs_cq_of(qp->recv_cq)->demand += (int64_t)cap->max_recv_wr * count;
	verbs_cq_of(qp->send_cq)->users += count;
	verbs_cq_of(qp->recv_cq)->users += count;
	if (qp->srq)
		verbs_srq_of(qp->srq)->users += count;
}

static struct ibv_qp *create(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, bool extended)
{
	int error = check_init_attr(attr);

	if (error)
		return fail_null(error);

	const struct qp_config config = config_of(pd, attr);
	struct verbs_qp *const qp = lines_zalloc(sizeof(*qp));
	if (!qp)
		return NULL;
	/* An RNIC's starts out ready for receives, though only a query says so. */
	qp->verbs = (struct ibv_qp){ .context = pd->context,
		                     .qp_context = attr->qp_context,
		                     .pd = pd,
		                     .send_cq = attr->send_cq,
		                     .recv_cq = attr->recv_cq,
		                     .srq = attr->srq,
		                     .state = IBV_QPS_RESET,
		                     .qp_type = attr->qp_type };
	error = extended && !builder_equip(qp, &config.cap) ? ENOMEM : enlist(qp, &config);
	if (error) {
		free_qp(qp);
		return fail_null(error);
	}
	qp->verbs.handle = qp->verbs.qp_num = qp->numbered.endpoint.qp.number;
	pd_hold(pd);
	count_as_user(&qp->verbs, 1);
	note_cq_size(attr->send_cq);
	note_cq_size(attr->recv_cq);
	attr->cap = config.cap;
	return &qp->verbs;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	if (MEET_TOOLS(IWCM_CALL_CREATE_QP))
		return NULL;
	return create(pd, qp_init_attr, false);
}

struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
	                       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	const bool extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

	if (MEET_TOOLS(IWCM_CALL_CREATE_QP))
		return NULL;
	if (service_of(attr->qp_type) == SERVICE_COUNT)
		return fail_null(EOPNOTSUPP);
	if ((attr->comp_mask & ~known) ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags) ||
	    (extended && !builder_can(attr->send_ops_flags)))
		return fail_null(
			say_refusal("ibv_create_qp_ex", EOPNOTSUPP,
		                    "the device lacks something in comp_mask, create_flags or "
		                    "send_ops_flags"));
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD))
		return fail_null(say_refusal("ibv_create_qp_ex", EINVAL,
		                             "comp_mask lacks IBV_QP_INIT_ATTR_PD"));
	/* The extended struct begins with the plain one. */
	return create(attr->pd, (struct ibv_qp_init_attr *)attr, extended);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct verbs_qp *const self = verbs_qp_of(qp);

	if (MEET_TOOLS(IWCM_CALL_DESTROY_QP))
		return errno;
	paths_drain(&self->numbered.endpoint);
	link_enter();
	datagrams_close(&self->numbered);
	qp_number_take_back(&self->numbered);
	endpoint_destroy(&self->numbered.endpoint);
	requests_review(qp->qp_num);
	link_leave();
	note_owed_events("QP", qp, 0);
	async_forget(qp->context, qp);
	count_as_user(qp, -1);
	pd_release(qp->pd);
	free_qp(self);
	return 0;
}

int verbs_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct ibv_send_wr *bad = wr; /* not bad_wr, since NULL would mean all or none */
	int error = MEET_TOOLS(IWCM_CALL_POST_SEND);

	if (!error)
		error = endpoint_post_send(endpoint_of(qp), wr, &bad);
	if (!error)
		return 0;
	*bad_wr = bad;
	return fail_code(error);
}

int verbs_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	if (MEET_TOOLS(IWCM_CALL_POST_RECV)) {
		*bad_wr = wr;
		return errno;
	}

	const int error = endpoint_post_receive(endpoint_of(qp), wr, bad_wr);
	return error ? fail_code(error) : 0;
}
