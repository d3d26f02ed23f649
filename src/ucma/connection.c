/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that make and end connections. */
#include "common/addr.h"
#include "control/qp_number.h"
#include "control/verbose.h"
#include "ucma/commands.h"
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
	verbose_limit("cannot listen", -error, IWCM_REASON_TOO_MANY_IDS);
	if (!error)
		id->state = UCMA_LISTENING;
	return error;
}

static struct iwcm_conn_param conn_param_of(const struct rdma_ucm_conn_param *param,
                                            struct claim *claim)
{
	return (struct iwcm_conn_param){
		.private_data = param->private_data,
		.private_data_len = param->private_data_len,
		.flags = IWCM_CONN_RETRY_REFUSED | IWCM_CONN_EXTENSIONS | claim_conn_flags(claim),
		.qp_num = param->qp_num,
		.ird = param->responder_resources,
		.ord = param->initiator_depth,
		.max_ird = QP_MAX_READS,
		.rtr_set = IWCM_RTR_ALL,
	};
}

static int connect_or_accept(struct ucma_id *id, const struct rdma_ucm_conn_param *param)
{
	struct numbered_endpoint *const qp = qp_number_find(param->qp_num);

	if (!param->valid || !qp || param->responder_resources > QP_MAX_READS ||
	    param->initiator_depth > QP_MAX_READS)
		return -EINVAL;
	id->claim.interests = id->passive ? INTEREST_PEER : 0; /* the daemon waits for the RTR */

	int error = claim_take(&id->claim, &qp->endpoint, id->peer_extensions);
	if (error)
		return error;
	id->has_qp = true;

	const struct iwcm_conn_param ours = conn_param_of(param, &id->claim);
	error = ucma_result(
		id->passive ? iwcm_accept(link_channel(), id->link.handle, &ours)
			    : iwcm_connect(link_channel(), id->link.handle, &id->remote.sa, &ours));
	if (error) {
		ucma_release_qp(id);
		return error;
	}
	id->state = UCMA_CONNECTING;
	return 0;
}

int ucma_connect(struct ucma_call *call)
{
	const int error = call->id->state == UCMA_HAS_ROUTE ? ucma_link_add(call->id) : -EINVAL;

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

	/* librdmacm's answer to CONNECT_RESPONSE. On iWARP there is nothing left to do. */
	if (id->response_due) {
		id->response_due = false;
		return 0;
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

int ucma_reject(struct ucma_call *call)
{
	const struct rdma_ucm_reject *const in = &call->in.reject;
	struct ucma_id *const id = call->id;
	int error = check_pending(id);

	if (!error)
		error = ucma_result(iwcm_reject(link_channel(), id->link.handle, in->private_data,
		                                in->private_data_len));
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
	claim_close(&id->claim);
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

int ucma_init_qp_attr(struct ucma_call *call)
{
	struct ib_uverbs_qp_attr *const out = &call->out.qp_attr;
	const uint32_t state = call->in.qp_attr.qp_state;

	if (addr_is_wildcard(&call->id->local) || call->id->state == UCMA_LISTENING ||
	    (state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS))
		return -EINVAL;
	out->qp_attr_mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT;
	out->qp_state = state;
	out->qp_access_flags =
		IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	out->port_num = DEVICE_PORT;
	if (call->id->ack_timeout >= 0) {
		out->qp_attr_mask |= IBV_QP_TIMEOUT;
		out->timeout = (uint8_t)call->id->ack_timeout;
	}
	return 0;
}
