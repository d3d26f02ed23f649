/* SPDX-License-Identifier: BSD-2-Clause */
#include <inttypes.h>
#include <string.h>

#include "common/escape.h"
#include "common/util.h"
#include "core/names.h"
#include "iwcmctl/json.h"
#include "iwcmctl/objects.h"

/* JSON's numbers do not hold 64 bits everywhere. */
static json_t *hex_number(uint64_t number)
{
	return json_sprintf("0x%" PRIx64, number);
}

/* clang-format off */
static json_t *queue_object(const struct object_queue *queue)
{
	json_t *const requests = json_array();

	for (const struct object_request *request = queue->requests;
	     request < queue->requests + ARRAY_LEN(queue->requests) && request->progress != REQUEST_NONE;
	     request++)
		append(requests, json_pack("{so ss sI ss sb}",
			"wr_id", hex_number(request->wr_id),
			"opcode", opcode_name(request->opcode),
			"length", (json_int_t)request->len,
			"state", request_state(request),
			"signalled", request->is_signalled));
	return json_pack("{so sI sI sI sI sI so}",
		"cq", hex_number(queue->cq),
		"depth", (json_int_t)queue->depth,
		"outstanding", (json_int_t)queue->outstanding,
		"posted", (json_int_t)queue->posted,
		"succeeded", (json_int_t)queue->succeeded,
		"failed", (json_int_t)queue->failed,
		"requests", requests);
}

static json_t *qp_object(const struct object_qp *qp)
{
	return json_pack("{sI ss ss so so ss sI sI sI so so so}",
		"qp_num", (json_int_t)qp->qp_num,
		"qp_type", qp_type_of(qp),
		"state", qp_state_name(qp->state),
		"id", optional_number(qp->id_number),
		"peer_qp_num", optional_number(qp->peer_qp_num),
		"waits_for", wait_words(qp->wait).name,
		"bytes_sent", (json_int_t)qp->bytes_sent,
		"bytes_received", (json_int_t)qp->bytes_received,
		"bytes_unread", (json_int_t)qp->bytes_unread,
		"srq", qp->srq ? hex_number(qp->srq) : json_null(),
		"send", queue_object(&qp->send),
		"receive", queue_object(&qp->receive));
}

static json_t *cq_object(const struct object_cq *cq)
{
	return json_pack("{so sI sI sI sb sb sb sI sI}",
		"address", hex_number(cq->address),
		"depth", (json_int_t)cq->depth,
		"unpolled", (json_int_t)cq->unpolled,
		"polled", (json_int_t)cq->polled,
		"overflowed", cq->has_overflowed,
		"channel", cq->has_channel,
		"armed", cq->is_armed,
		"events_pending", (json_int_t)cq->events_pending,
		"events_unacknowledged", (json_int_t)cq->events_unacknowledged);
}
/* clang-format on */

static json_t *region_object(const struct object_region *region)
{
	json_t *const access = json_array();

	for (unsigned int bit = 0; access_flag_name(bit); bit++) {
		if (region->access >> bit & 1)
			append(access, json_string(access_flag_name(bit)));
	}
	return json_pack("{so sI so so}", "address", hex_number(region->address), "length",
	                 (json_int_t)region->len, "key", hex_number(region->key), "access", access);
}

json_t *objects_as_json(const struct answer *answer)
{
	const struct iwcm_abi_device *const device = &answer->device;
	json_t *const qps = json_array();
	json_t *const cqs = json_array();
	json_t *const srqs = json_array();
	json_t *const regions = json_array();
	char comm[ESCAPED_SIZE(IWCM_COMM_LEN)];
	struct object_qp qp;
	struct object_cq cq;
	struct object_srq srq;
	struct object_region region;

	for (size_t at = 0; answer_next(answer, &at, OBJECT_QP, &qp, sizeof(qp));)
		append(qps, qp_object(&qp));
	for (size_t at = 0; answer_next(answer, &at, OBJECT_CQ, &cq, sizeof(cq));)
		append(cqs, cq_object(&cq));
	for (size_t at = 0; answer_next(answer, &at, OBJECT_SRQ, &srq, sizeof(srq));)
		append(srqs, json_pack("{so sI sI}", "address", hex_number(srq.address), "depth",
		                       (json_int_t)srq.depth, "outstanding",
		                       (json_int_t)srq.outstanding));
	for (size_t at = 0; answer_next(answer, &at, OBJECT_REGION, &region, sizeof(region));)
		append(regions, region_object(&region));
	return json_pack("{sI sI ss sb sb so so so so}", "pid", (json_int_t)device->pid, "uid",
	                 (json_int_t)device->uid, "comm",
	                 escape(comm, device->comm, strnlen(device->comm, sizeof(device->comm))),
	                 "answered", answer->state == ANSWER_WHOLE, "stopped",
	                 answer->state == ANSWER_STOPPED, "qps", qps, "cqs", cqs, "srqs", srqs,
	                 "regions", regions);
}
