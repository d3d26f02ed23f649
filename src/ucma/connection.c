/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that make and end connections. */
#include <iwcm/mpa.h>
#include <string.h>

#include "control/qp_number.h"
#include "control/verbose.h"
#include "ucma/commands.h"
#include "ucma/imports.h"
#include "ucma/infiniband.h"
#include "ucma/link.h"

int ucma_listen(struct ucma_call *call)
{
	struct ucma_id *const id = call->id;
	struct ucma_call wildcard = { .id = id, .in.bind.addr.sin6_family = AF_INET };
	int error = id->state == UCMA_IDLE ? ucma_bind(&wildcard) : 0;

	if (error)
		return error;
	if (id->state != UCMA_BOUND)
		return -EINVAL;
	/* rdma_cm's backlog counts events not yet fetched, not requests not yet answered. */
	error = ucma_result(iwcm_listen(link_channel(), id->link.handle, 0));
	verbose_listen_refused(&id->local, -error);
	if (!error)
		id->state = UCMA_LISTENING;
	return error;
}

/*
 * Returns 0 or a negative errno. On RoCE the QP is only named, so it may be one that carries
 * nothing for this id, as UCX's is, or none at all.
 */
static int claim_qp(struct ucma_id *id, uint32_t qp_num)
{
	struct numbered_endpoint *const qp = qp_number_find(qp_num);

	if (!qp || qp->endpoint.qp.config.service == SERVICE_UD ||
	    id->service == IWCM_SERVICE_LOOKUP)
		return id->service == IWCM_SERVICE_IWARP ? -EINVAL : 0;
	if (qp->endpoint.qp.config.service != SERVICE_RC && id->service == IWCM_SERVICE_IWARP)
		return -EINVAL;
	/* The daemon waits for a responder's RTR. On RoCE a peer's close does not end the QP. */
	id->claim.interests = (id->passive ? INTEREST_PEER : 0U) |
	                      (id->service == IWCM_SERVICE_ROCE ? INTEREST_ORDERLY_END : 0U);

	const int error = claim_take(&id->claim, &qp->endpoint,
	                             id->peer_extensions || id->service == IWCM_SERVICE_ROCE);
	id->has_qp = !error;
	return error;
}

static struct iwcm_conn_param conn_param_of(struct ucma_id *id,
                                            const struct rdma_ucm_conn_param *param)
{
	return (struct iwcm_conn_param){
		.private_data = param->private_data,
		.private_data_len = param->private_data_len,
		.flags = IWCM_CONN_RETRY_REFUSED | IWCM_CONN_EXTENSIONS |
		         (id->has_qp ? claim_conn_flags(&id->claim) : 0),
		.qp_num = id->has_qp ? param->qp_num : 0,
		.ird = param->responder_resources,
		.ord = param->initiator_depth,
		.max_ird = QP_MAX_READS,
		.rtr_set = id->has_qp ? IWCM_RTR_ALL : IWCM_RTR_NONE,
	};
}

/* The RTR stands for InfiniBand's "ready to use", so no setting may take it away. */
static void introduce(struct iwcm_conn_param *param, const struct introduced_data *data)
{
	param->private_data = data->bytes;
	param->private_data_len = data->len;
	param->flags |= IWCM_CONN_EXACT_RTR;
	param->rtr_set &= IWCM_RTR_WRITE;
	param->revision = MPA_REVISION_2;
}

static int connect_or_accept(struct ucma_id *id, const struct rdma_ucm_conn_param *param)
{
	const bool is_introduced = id->service != IWCM_SERVICE_IWARP;
	struct introduced_data data;

	if (!param->valid || param->responder_resources > QP_MAX_READS ||
	    param->initiator_depth > QP_MAX_READS ||
	    (is_introduced &&
	     !infiniband_compose(id, id->passive ? CM_REPLY : CM_REQUEST, param, &data)))
		return -EINVAL;

	int error = claim_qp(id, param->qp_num);
	if (error)
		return error;

	struct iwcm_conn_param ours = conn_param_of(id, param);
	if (is_introduced)
		introduce(&ours, &data);
	error = ucma_result(
		id->passive ? iwcm_accept(link_channel(), id->link.handle, &ours)
			    : iwcm_connect(link_channel(), id->link.handle, &id->remote.sa, &ours));
	if (error) {
		ucma_release_qp(id);
		return error;
	}
	by_hand_unreserve(&id->reservation);
	id->state = UCMA_CONNECTING;
	return 0;
}

int ucma_connect(struct ucma_call *call)
{
	const int error = call->id->state == UCMA_HAS_ROUTE ? ucma_link_add(call->id) : -EINVAL;

	call->id->wants_response =
		call->id->service != IWCM_SERVICE_IWARP || program_may_establish();
	return error ? error : connect_or_accept(call->id, &call->in.connect.conn_param);
}

static int check_pending(const struct ucma_id *id)
{
	if (!id->passive || id->answered)
		return -EINVAL;
	return id->state == UCMA_REQUESTED && id->link.handle ? 0 : -ECONNRESET;
}

int ucma_accept(struct ucma_call *call)
{
	struct ucma_id *const id = call->id;

	/* librdmacm's answer to CONNECT_RESPONSE. */
	if (id->response_due) {
		id->response_due = false;
		return ucma_link_establish(id);
	}

	int error = check_pending(id);
	if (!error)
		error = connect_or_accept(id, &call->in.accept.conn_param);
	if (error)
		return error;
	id->uid = call->in.accept.uid;
	id->answered = true;
	return 0;
}

static int send_reject(struct ucma_id *id, const struct rdma_ucm_reject *in)
{
	struct rdma_ucm_conn_param param = { .private_data_len = in->private_data_len };
	struct introduced_data data;

	if (id->service == IWCM_SERVICE_IWARP)
		return ucma_result(iwcm_reject(link_channel(), id->link.handle, in->private_data,
		                               in->private_data_len));
	memcpy(param.private_data, in->private_data, in->private_data_len);
	if (!infiniband_compose(id, CM_REJECT, &param, &data))
		return -EINVAL;
	return ucma_result(iwcm_reject(link_channel(), id->link.handle, data.bytes, data.len));
}

int ucma_reject(struct ucma_call *call)
{
	struct ucma_id *const id = call->id;
	int error = check_pending(id);

	if (!error)
		error = send_reject(id, &call->in.reject);
	if (error)
		return error;
	id->state = UCMA_FAILED;
	id->answered = true;
	return 0;
}

int ucma_disconnect(struct ucma_call *call)
{
	struct ucma_id *const id = call->id;

	if (id->state == UCMA_CLOSED || id->state == UCMA_FAILED || id->state == UCMA_REQUESTED)
		return 0;
	if (id->state != UCMA_CONNECTING && id->state != UCMA_CONNECTED)
		return -EINVAL;
	if (id->has_qp)
		claim_close(&id->claim);
	else
		iwcm_disconnect(link_channel(), id->link.handle);
	ucma_link_sync(id);
	return 0;
}

int ucma_notify(struct ucma_call *call)
{
	const uint32_t event = call->in.notify.event;

	if (call->id->state < UCMA_LISTENING ||
	    (event != IBV_EVENT_COMM_EST && event != IBV_EVENT_PATH_MIG))
		return -EINVAL;
	if (call->id->state != UCMA_CONNECTED || !call->id->link.handle)
		return 0;
	return ucma_result(iwcm_notify(link_channel(), call->id->link.handle,
	                               event == IBV_EVENT_COMM_EST ? IWCM_NOTIFY_COMM_EST
	                                                           : IWCM_NOTIFY_PATH_MIG));
}
