/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/srq.h"

#include <stdlib.h>

#include "common/util.h"
#include "events/async.h"
#include "verbs/memory.h"

struct receive {
	uint64_t id;
	uint32_t sge_count;
	struct rdmap_sge sges[];
};

struct srq {
	struct ibv_srq verbs;
	atomic_uint users;

	struct lock lock;         /* for all that follows */
	struct ibv_srq_attr attr; /* a limit of 0 is not armed */
	uint8_t *entries;
	uint64_t head;
	uint64_t tail;
	TAILQ_HEAD(, qp) starved;
};

static struct srq *srq_of(struct ibv_srq *srq)
{
	return CONTAINER_OF(srq, struct srq, verbs);
}

static size_t stride(const struct ibv_srq_attr *attr)
{
	return sizeof(struct receive) + attr->max_sge * sizeof(struct rdmap_sge);
}

static struct receive *receive_at(const struct srq *srq, uint64_t index)
{
	return (void *)(srq->entries + index % srq->attr.max_wr * stride(&srq->attr));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *const attr = &srq_init_attr->attr;

	if (attr->max_wr == 0 || attr->max_wr > DEVICE_MAX_SRQ_WR || attr->max_sge > RDMAP_MAX_SGE)
		return fail_null(EINVAL);
	attr->max_sge = MAX(attr->max_sge, 1U);

	struct srq *const srq = calloc(1, sizeof(*srq));
	uint8_t *const entries = calloc(attr->max_wr, stride(attr));
	if (!srq || !entries) {
		free(srq);
		free(entries);
		return fail_null(ENOMEM);
	}
	srq->verbs = (struct ibv_srq){ .context = pd->context,
		                       .srq_context = srq_init_attr->srq_context,
		                       .pd = pd };
	srq->attr = (struct ibv_srq_attr){ .max_wr = attr->max_wr, .max_sge = attr->max_sge };
	srq->entries = entries;
	lock_init(&srq->lock);
	TAILQ_INIT(&srq->starved);
	pd_hold(pd);
	return &srq->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct srq *const self = srq_of(srq);

	if (self->users > 0)
		return fail_code(EBUSY);
	async_forget(srq->context, srq);
	pd_release(srq->pd);
	free(self->entries);
	free(self);
	return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	struct srq *const self = srq_of(srq);

	if (srq_attr_mask & IBV_SRQ_MAX_WR)
		return fail_code(EOPNOTSUPP);
	if (!(srq_attr_mask & IBV_SRQ_LIMIT))
		return 0;
	if (srq_attr->srq_limit > self->attr.max_wr)
		return fail_code(EINVAL);
	lock_take(&self->lock);
	self->attr.srq_limit = srq_attr->srq_limit;
	lock_release(&self->lock);
	return 0;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	struct srq *const self = srq_of(srq);

	lock_take(&self->lock);
	*srq_attr = self->attr;
	lock_release(&self->lock);
	return 0;
}

uint32_t srq_max_sge(struct ibv_srq *verbs)
{
	return srq_of(verbs)->attr.max_sge;
}

static void set_starved(struct srq *srq, struct qp *qp, bool starved)
{
	if (starved && !qp->starved)
		TAILQ_INSERT_TAIL(&srq->starved, qp, starved_siblings);
	else if (!starved && qp->starved)
		TAILQ_REMOVE(&srq->starved, qp, starved_siblings);
	qp->starved = starved;
}

void srq_attach(struct qp *qp)
{
	srq_of(qp->verbs.srq)->users++;
}

void srq_detach(struct qp *qp)
{
	struct srq *const srq = srq_of(qp->verbs.srq);

	lock_take(&srq->lock);
	set_starved(srq, qp, false);
	lock_release(&srq->lock);
	srq->users--;
}

void srq_refill(void *context)
{
	struct qp *const qp = context;
	struct srq *const srq = srq_of(qp->verbs.srq);

	lock_take(&srq->lock);
	set_starved(srq, qp, srq->head == srq->tail);
	if (!qp->starved) {
		const struct receive *const receive = receive_at(srq, srq->head++);
		const struct rdmap_request request = { .id = receive->id,
			                               .work = RDMAP_WORK_RECEIVE,
			                               .signalled = true,
			                               .sge_count = receive->sge_count };

		rdmap_post(&qp->conn.stream, &request, receive->sges);
		if (srq->tail - srq->head < srq->attr.srq_limit) {
			srq->attr.srq_limit = 0;
			async_raise(srq->verbs.context, IBV_EVENT_SRQ_LIMIT_REACHED, &srq->verbs);
		}
	}
	lock_release(&srq->lock);
}

/* Returns 0 or an errno. */
static int post(struct srq *srq, const struct ibv_recv_wr *wr)
{
	if (wr->num_sge < 0 || (uint32_t)wr->num_sge > srq->attr.max_sge)
		return EINVAL;
	if (srq->tail - srq->head == srq->attr.max_wr)
		return ENOMEM;

	struct receive *const receive = receive_at(srq, srq->tail);
	if (qp_copy_sges(receive->sges, wr->sg_list, wr->num_sge) > UINT32_MAX)
		return EINVAL;
	receive->id = wr->wr_id;
	receive->sge_count = (uint32_t)wr->num_sge;
	srq->tail++;
	return 0;
}

/* A QP's lock comes before ours, so ours is given up for each. */
static void feed_starved(struct srq *srq)
{
	while (srq->head != srq->tail && !TAILQ_EMPTY(&srq->starved)) {
		struct qp *const qp = TAILQ_FIRST(&srq->starved);

		set_starved(srq, qp, false);
		qp->references++;
		lock_release(&srq->lock);
		lock_take(&qp->lock);
		conn_resume(&qp->conn);
		qp_leave(qp);
		qp_put(qp);
		lock_take(&srq->lock);
	}
}

int srq_post_receive(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct srq *const srq = srq_of(verbs);
	int error = 0;

	lock_take(&srq->lock);
	while (wr && !(error = post(srq, wr)))
		wr = wr->next;
	feed_starved(srq);
	lock_release(&srq->lock);
	if (!error)
		return 0;
	*bad_wr = wr;
	return fail_code(error);
}
