/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/memory.h"

#include <stdlib.h>
#include <sys/random.h>

#include "common/accessible.h"
#include "common/util.h"
#include "control/verbose.h"
#include "engine/keys.h"
#include "events/async.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct pd {
	struct ibv_pd verbs;
	atomic_uint users;      /* QPs and SRQs */
	atomic_uint references; /* its regions, and the program until it deallocates it */
	atomic_bool forgives_regions;
};

struct mr {
	struct ibv_mr verbs;
	uint64_t iova;
	unsigned int access;
};

static struct pd *pd_of(struct ibv_pd *pd)
{
	return CONTAINER_OF(pd, struct pd, verbs);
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
	return pd;
}

void pd_forgive_regions(struct ibv_pd *pd)
{
	pd_of(pd)->forgives_regions = true;
}

static void pd_put(struct ibv_pd *pd)
{
	if (--pd_of(pd)->references > 0)
		return;
	context_release(pd->context);
	free(pd_of(pd));
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct pd *const pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->verbs.context = context;
	pd->references = 1;
	context_hold(context);
	return &pd->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	const struct pd *const self = pd_of(pd);

	if (self->users > 0 || (self->references > 1 && !self->forgives_regions))
		return fail_code(EBUSY);
	pd_put(pd);
	return 0;
}

static int check_access(unsigned int access)
{
	const unsigned int writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	const unsigned int known = writes | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
	                           IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_ZERO_BASED |
	                           IBV_ACCESS_OPTIONAL_RANGE;

	if (access & IBV_ACCESS_ON_DEMAND) {
		verbose_unsupported("on-demand paging");
		return EOPNOTSUPP;
	}
	if ((access & ~known) || ((access & writes) && !(access & IBV_ACCESS_LOCAL_WRITE)))
		return EINVAL;
	return 0;
}

/* All 32 bits of a key are random. Returns 0 or an errno. */
static int add_region(const struct region_spec *spec, uint32_t *key)
{
	int error;

	lock_take(&keys_lock);
	do {
		error = getrandom(key, sizeof(*key), 0) < 0 ? errno
		                                            : region_add(&all_regions, *key, spec);
	} while (error == EEXIST || error == EINTR);
	lock_release(&keys_lock);
	return error;
}

/* Returns 0 or an errno. */
static int check_mr(const struct mr *mr)
{
	const int error = check_access(mr->access);

	if (error)
		return error;
	/* Otherwise a peer's Write to a read-only page would kill us. */
	return memory_is_accessible(mr->verbs.addr, mr->verbs.length,
	                            mr->access & IBV_ACCESS_LOCAL_WRITE)
	               ? 0
	               : EFAULT;
}

static struct region_spec spec_of(const struct mr *mr)
{
	return (struct region_spec){ mr->verbs.pd, mr->verbs.addr,
		                     mr->access & IBV_ACCESS_ZERO_BASED ? 0 : mr->iova,
		                     mr->verbs.length, mr->access };
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
	struct mr *const mr = malloc(sizeof(*mr));

	if (!mr)
		return NULL;
	*mr = (struct mr){ { pd->context, pd, .addr = addr, .length = length }, iova, access };

	const struct region_spec spec = spec_of(mr);
	int error = check_mr(mr);
	if (!error)
		error = add_region(&spec, &mr->verbs.lkey);
	if (error) {
		free(mr);
		return fail_null(error);
	}
	mr->verbs.rkey = mr->verbs.lkey;
	pd_of(pd)->references++;
	return &mr->verbs;
}

static int replace_region(const struct mr *mr)
{
	const struct region_spec spec = spec_of(mr);

	lock_take(&keys_lock);

	const int error = region_replace(&all_regions, mr->verbs.lkey, &spec);
	lock_release(&keys_lock);
	return error;
}

/* The keys stay the same. */
int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
                 int access)
{
	struct mr *const self = CONTAINER_OF(mr, struct mr, verbs);
	struct mr changed = *self;

	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		changed.verbs.addr = addr;
		changed.verbs.length = length;
		changed.iova = (uintptr_t)addr;
	}
	if (flags & IBV_REREG_MR_CHANGE_PD)
		changed.verbs.pd = pd;
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		changed.access = (unsigned int)access;

	const bool valid = !(flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) && changed.verbs.pd &&
	                   (access == 0 || (flags & IBV_REREG_MR_CHANGE_ACCESS)) &&
	                   (!(flags & IBV_REREG_MR_CHANGE_TRANSLATION) || (addr && length > 0));
	int error = valid ? check_mr(&changed) : EINVAL;
	if (!error)
		error = replace_region(&changed);
	if (error) {
		errno = error;
		return IBV_REREG_MR_ERR_INPUT; /* the region is as it was */
	}
	pd_of(changed.verbs.pd)->references++;
	pd_put(mr->pd);
	*self = changed;
	return 0;
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                               int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned int)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	lock_take(&keys_lock);
	region_remove(&all_regions, mr->lkey);
	lock_release(&keys_lock);
	pd_put(mr->pd);
	free(CONTAINER_OF(mr, struct mr, verbs));
	return 0;
}
