/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/memory.h"

#include <stdlib.h>

#include "common/accessible.h"
#include "common/util.h"
#include "control/verbose.h"
#include "engine/endpoint.h"
#include "engine/keys.h"
#include "tap/keys.h"
#include "tap/marks.h"
#include "tap/strict.h"
#include "verbs/window.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct mr {
	struct ibv_mr verbs;
	uint64_t iova;
	unsigned int access;
};

static int check_access(const char *call, unsigned int access)
{
	const unsigned int writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	const unsigned int known = writes | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
	                           IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_ZERO_BASED |
	                           IBV_ACCESS_OPTIONAL_RANGE;

	if (access & IBV_ACCESS_ON_DEMAND) {
		verbose_unsupported("on-demand paging");
		return EOPNOTSUPP;
	}
	if (access & ~known)
		return say_refusal(call, EINVAL, "access has the unknown flags 0x%x",
		                   access & ~known);
	if ((access & writes) && !(access & IBV_ACCESS_LOCAL_WRITE))
		return say_refusal(call, EINVAL,
		                   "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
	return 0;
}

/* Returns 0 or an errno. */
static int check_mr(const char *call, const struct mr *mr)
{
	const int error = check_access(call, mr->access);

	if (error)
		return error;
	/* Otherwise a peer's Write to a read-only page would kill us. */
	if (!memory_is_accessible(mr->verbs.addr, mr->verbs.length,
	                          mr->access & IBV_ACCESS_LOCAL_WRITE))
		return say_refusal(call, EFAULT, "some of the %zu bytes at %p are not mapped%s",
		                   mr->verbs.length, mr->verbs.addr,
		                   mr->access & IBV_ACCESS_LOCAL_WRITE ? ", or are read-only" : "");
	return tools()->is_strict ? strict_pin(call, mr->verbs.addr, mr->verbs.length) : 0;
}

/* Undoes a check_mr() that has passed. */
static void unpin(const struct ibv_mr *mr)
{
	if (tools()->is_strict)
		strict_unpin(mr->addr, mr->length);
}

static void mark(const struct ibv_mr *mr)
{
	if (tools()->checks)
		marks_add(mr->lkey, mr->addr, mr->length);
}

static void release(const struct ibv_mr *mr)
{
	unpin(mr);
	if (tools()->checks)
		marks_remove(mr->lkey);
	pd_put(mr->pd);
}

static struct region_spec spec_of(const struct mr *mr)
{
	return (struct region_spec){ pd_protection(mr->verbs.pd), mr->verbs.addr,
		                     mr->access & IBV_ACCESS_ZERO_BASED ? 0 : mr->iova,
		                     mr->verbs.length, mr->access };
}

static struct ibv_mr *register_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                  unsigned int access)
{
	struct mr *const mr = malloc(sizeof(*mr));

	if (!mr)
		return NULL;
	*mr = (struct mr){ { pd->context, pd, .addr = addr, .length = length }, iova, access };

	const struct region_spec spec = spec_of(mr);
	int error = check_mr("ibv_reg_mr", mr);
	if (!error && (error = keys_add_region(&spec, &mr->verbs.lkey)))
		unpin(&mr->verbs);
	if (error) {
		free(mr);
		return fail_null(error);
	}
	mr->verbs.rkey = mr->verbs.lkey;
	pd_get(pd);
	mark(&mr->verbs);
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
	int error = valid ? check_mr(__func__, &changed)
	                  : refuse_code(EINVAL, "its arguments do not go with its flags");
	if (!error && (error = replace_region(&changed)))
		unpin(&changed.verbs);
	if (error) {
		errno = error;
		return IBV_REREG_MR_ERR_INPUT; /* the region is as it was */
	}
	pd_get(changed.verbs.pd);
	release(mr);
	*self = changed;
	mark(mr);
	return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
	return MEET_TOOLS(IWCM_CALL_REG_MR) ? NULL : register_mr(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                               int access)
{
	return MEET_TOOLS(IWCM_CALL_REG_MR)
	               ? NULL
	               : register_mr(pd, addr, length, iova, (unsigned int)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return MEET_TOOLS(IWCM_CALL_REG_MR)
	               ? NULL
	               : register_mr(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	if (MEET_TOOLS(IWCM_CALL_DEREG_MR))
		return errno;
	if (tools()->checks)
		endpoints_tap_deregistration(mr->lkey);
	keys_note_removal(mr->lkey);
	lock_take(&keys_lock);

	const int error = region_remove(&all_regions, mr->lkey);
	lock_release(&keys_lock);
	if (error)
		return refuse_code(error, "a window is still bound to the region");
	release(mr);
	free(CONTAINER_OF(mr, struct mr, verbs));
	return 0;
}

void memory_equip_context(struct verbs_context *context)
{
	context->context.ops.alloc_mw = verbs_alloc_mw;
	context->context.ops.bind_mw = verbs_bind_mw;
	context->context.ops.dealloc_mw = verbs_dealloc_mw;
	context->alloc_parent_domain = verbs_alloc_parent_domain;
	context->alloc_td = verbs_alloc_td;
	context->dealloc_td = verbs_dealloc_td;
}
