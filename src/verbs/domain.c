/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/domain.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "common/util.h"
#include "events/async.h"

/* It promises that one thread at a time uses its objects. An engine needs its lock all the same. */
struct td {
	struct ibv_td verbs;
	atomic_uint users; /* parent domains */
};

struct pd {
	struct ibv_pd verbs;
	struct pd *protection; /* itself, unless it is a parent domain */
	struct td *td;         /* may be NULL */
	atomic_uint users;     /* queues and parent domains */
	/* Its regions, windows and parent domains, and the program until it deallocates it. */
	atomic_uint references;
	atomic_bool forgives_regions;
};

static struct pd *pd_of(const struct ibv_pd *pd)
{
	return CONTAINER_OF(pd, struct pd, verbs);
}

static struct td *td_of(struct ibv_td *td)
{
	return CONTAINER_OF(td, struct td, verbs);
}

void pd_hold(struct ibv_pd *pd)
{
	pd_of(pd)->users++;
}

void pd_release(struct ibv_pd *pd)
{
	pd_of(pd)->users--;
}

const void *pd_protection(const struct ibv_pd *pd)
{
	return pd_of(pd)->protection;
}

bool pd_is_parent_domain(const struct ibv_pd *pd)
{
	return pd_of(pd)->protection != pd_of(pd);
}

void pd_forgive_regions(struct ibv_pd *pd)
{
	pd_of(pd)->protection->forgives_regions = true;
}

void pd_get(struct ibv_pd *pd)
{
	pd_of(pd)->references++;
}

/* Returns whether that was the last reference. */
static bool drop_reference(struct pd *pd)
{
	if (--pd->references > 0)
		return false;
	context_release(pd->verbs.context);
	free(pd);
	return true;
}

void pd_put(struct ibv_pd *pd)
{
	struct pd *const protection = pd_is_parent_domain(pd) ? pd_of(pd)->protection : NULL;

	if (drop_reference(pd_of(pd)) && protection)
		drop_reference(protection);
}

static struct pd *make_pd(struct ibv_context *context)
{
	struct pd *const pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->verbs.context = context;
	pd->protection = pd;
	pd->references = 1;
	context_hold(context);
	return pd;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	if (MEET_TOOLS(IWCM_CALL_ALLOC_PD))
		return NULL;

	struct pd *const pd = make_pd(context);

	return pd ? &pd->verbs : NULL;
}

static bool is_valid(const struct ibv_context *context,
                     const struct ibv_parent_domain_init_attr *attr)
{
	const uint32_t known =
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

	return attr->pd && attr->pd->context == context && !(attr->comp_mask & ~known) &&
	       (!attr->td || attr->td->context == context);
}

/*
 * Its allocator is never called. That is for memory which a card reaches by DMA, and which must be
 * kept from a forked child. Our queues are not, and a child goes through them.
 */
struct ibv_pd *verbs_alloc_parent_domain(struct ibv_context *context,
                                         struct ibv_parent_domain_init_attr *attr)
{
	if (!is_valid(context, attr))
		return fail_null(EINVAL);

	struct pd *const pd = make_pd(context);
	if (!pd)
		return NULL;
	pd->protection = pd_of(attr->pd)->protection;
	pd_hold(&pd->protection->verbs);
	pd_get(&pd->protection->verbs);
	if (attr->td) {
		pd->td = td_of(attr->td);
		pd->td->users++;
	}
	return &pd->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	const struct pd *const self = pd_of(pd);

	if (self->users > 0)
		return refuse_code(EBUSY,
		                   "a QP, SRQ, address handle or parent domain is still in it");
	if (self->references > 1 && !self->protection->forgives_regions)
		return refuse_code(EBUSY, "a region or window is still in it");
	if (self->td)
		self->td->users--;
	if (pd_is_parent_domain(pd))
		pd_release(&self->protection->verbs);
	pd_put(pd);
	return 0;
}

struct ibv_td *verbs_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	if (attr->comp_mask)
		return fail_null(EINVAL);

	struct td *const td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->verbs.context = context;
	context_hold(context);
	return &td->verbs;
}

int verbs_dealloc_td(struct ibv_td *td)
{
	if (td_of(td)->users > 0)
		return fail_code(EBUSY);
	context_release(td->context);
	free(td_of(td));
	return 0;
}
