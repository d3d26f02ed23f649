/* SPDX-License-Identifier: BSD-2-Clause */
/* The local QP table. A QP has one connection, from connect or accept to the end of timewait. */
#include "cm/step.h"

#include <assert.h>
#include <errno.h>

int cm_qp_claim(struct cm_node *node, const struct iwcm_abi_params *params)
{
	const struct cm_qp_key key = { node->qp.client, params->device, params->qp_num };
	struct cm_node *holder;

	assert(!node->has_qp);
	if (key.number == 0)
		return 0;
	HASH_FIND(by_qp, node->cm->qps, &key, sizeof(key), holder);
	if (holder)
		return EADDRINUSE;
	node->qp = key;
	HASH_ADD(by_qp, node->cm->qps, qp, sizeof(key), node);
	node->has_qp = HASH_ADDED(node->by_qp);
	return node->has_qp ? 0 : ENOMEM;
}

void cm_qp_release(struct cm_node *node)
{
	if (node->has_qp)
		HASH_DELETE(by_qp, node->cm->qps, node);
	node->has_qp = false;
}
