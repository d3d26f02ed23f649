/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/window.h"

#include <stdlib.h>

#include "engine/keys.h"
#include "verbs/domain.h"
#include "verbs/qp.h"

struct ibv_mw *verbs_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	if (MEET_TOOLS(IWCM_CALL_ALLOC_MW))
		return NULL;
	if (check_range("ibv_alloc_mw", "type", type, IBV_MW_TYPE_1, IBV_MW_TYPE_2))
		return fail_null(EINVAL);

	struct ibv_mw *const mw = malloc(sizeof(*mw));
	if (!mw)
		return NULL;
	*mw = (struct ibv_mw){ .context = pd->context, .pd = pd, .type = type };

	const int error = keys_add_window(pd_protection(pd), type, &mw->rkey);
	if (error) {
		free(mw);
		return fail_null(error);
	}
	mw->handle = mw->rkey; /* the program may write to rkey */
	pd_get(pd);
	return mw;
}

int verbs_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr wr = { .wr_id = bind->wr_id,
		                  .opcode = IBV_WR_BIND_MW,
		                  .send_flags = bind->send_flags,
		                  .bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info } };
	struct ibv_send_wr *bad;
	const int error = verbs_post_send(qp, &wr, &bad);

	if (!error)
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

int verbs_dealloc_mw(struct ibv_mw *mw)
{
	lock_take(&keys_lock);
	window_remove(&all_regions, mw->handle);
	lock_release(&keys_lock);
	pd_put(mw->pd);
	free(mw);
	return 0;
}
