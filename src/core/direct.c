/* SPDX-License-Identifier: BSD-2-Clause */
/* A Write or Read that the requester carries out by itself, with no packet. */
#include "core/roles.h"

static bool is_plain(const struct wqe *wqe)
{
	return (wqe->opcode == IBV_WC_RDMA_READ ||
	        (wqe->opcode == IBV_WC_RDMA_WRITE && wqe->with == WITH_NOTHING)) &&
	       wqe->state == WQE_POSTED && wqe->len > 0;
}

const struct wqe *qp_next_access(const struct qp *qp)
{
	if (qp->config.tap || !requester_may_go_on(qp))
		return NULL;

	const struct wqe *const wqe = wq_at(&qp->sq, qp->requester.next);
	return is_plain(wqe) && (wqe->opcode != IBV_WC_RDMA_READ || qp->requester.ord > 0) ? wqe
	                                                                                   : NULL;
}

bool qp_has_bulk_run(const struct qp *qp, uint64_t len)
{
	const uint64_t end = MIN(qp->sq.wqes.tail, qp->requester.limit);
	const uint32_t key = wq_at(&qp->sq, qp->requester.next)->rkey;
	uint64_t sum = 0;

	for (uint64_t index = qp->requester.next; index < end && sum < len; index++) {
		const struct wqe *const wqe = wq_at(&qp->sq, index);

		if (!is_plain(wqe) || wqe->len < QP_BULK_LEN || wqe->rkey != key)
			break;
		sum += wqe->len;
	}
	return sum >= len;
}

bool qp_map_access(struct qp *qp, struct payload *payload)
{
	struct wqe *const wqe = wq_first(&qp->sq);

	payload_clear(payload);
	if (wqe->opcode == IBV_WC_RDMA_READ)
		return buffers_map_sink(&qp->config.keys, wqe, payload);

	const bool is_mapped = buffers_gather(&qp->config.keys, wqe, wqe->len, payload);
	wqe->done = 0;
	return is_mapped;
}

/* It takes the number of the last message, which the peer has acknowledged. */
void qp_finish_access(struct qp *qp)
{
	struct wqe *const wqe = wq_first(&qp->sq);

	wqe->done = wqe->len;
	wqe->number = qp->requester.sent;
	wqe->state = wqe->opcode == IBV_WC_RDMA_READ ? WQE_ANSWERED : WQE_SENT;
	qp->requester.carried = ++qp->requester.next;
	completer_retire(qp);
}

bool qp_may_grant(const struct qp *qp)
{
	return qp->state >= QP_RTR && qp->state <= QP_SQD && !qp->config.tap;
}

bool qp_describe_grant(const struct qp *qp, uint32_t key, struct region_spec *spec)
{
	struct region *const region = region_find(qp->config.keys.regions, key);

	if (!qp_may_grant(qp) || !region || region->invalidated ||
	    region->spec.pd != qp->config.keys.pd)
		return false;
	*spec = region->spec;
	spec->access &= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	if (qp->rules != RULES_IWARP)
		spec->access &= qp->attr.qp_access_flags;
	if (spec->access != 0)
		region_note_peer(region, qp->responder.peer);
	return spec->access != 0;
}
