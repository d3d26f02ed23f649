/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that make and end connections. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/util.h"
#include "iwcmd/commands/call.h"
#include "iwcmd/connections/accept.h"
#include "iwcmd/connections/fault.h"
#include "iwcmd/connections/lookup.h"
#include "iwcmd/connections/mapper.h"
#include "iwcmd/connections/multipath.h"
#include "iwcmd/connections/qp_port.h"
#include "iwcmd/connections/record.h"
#include "iwcmd/os/tcp.h"
#include "iwcmd/tls/policy.h"

bool call_has_new_handle(const struct call *call)
{
	const uint64_t handle = call->header.handle;
	const struct id *const id = id_by_handle(call->link, handle);

	return handle != 0 && handle % 2 == 0 && (!id || id_is_idle(id));
}

static enum iwcm_reason limit_reached(const struct call *call)
{
	struct user *const user = call->link->user;

	if (user_is_at_limit(user, QUOTA_IDS))
		return IWCM_REASON_TOO_MANY_IDS;
	if (!outboxes_are_full(user))
		return IWCM_REASON_NONE;
	/* Programs take a listen's EDQUOT to mean limits.ids, so here it gets twice the room. */
	if (call->header.op == IWCM_ABI_LISTEN &&
	    user->held[QUOTA_UNREAD] / 2 < call->connections->config->user_limits[QUOTA_UNREAD])
		return IWCM_REASON_NONE;
	return IWCM_REASON_TOO_MANY_UNREAD;
}

int call_make_id(struct call *call, int fd)
{
	struct link *const link = call->link;
	struct id *const idle = id_by_handle(link, call->header.handle);

	call->limit = limit_reached(call);
	if (idle && !call->limit) {
		call->id = idle;
		id_wake(idle, link_owner(link), fd);
		return 0;
	}
	call_drop_idle_id(call);
	call->id = call->limit ? NULL : id_new(call->connections, link->user, link_owner(link), fd);
	if (call->id && id_attach(call->id, call->link, call->header.handle)) {
		call->id->netns = socket_netns(fd);
		return 0;
	}
	if (call->id)
		id_free(call->id);
	else if (fd >= 0)
		close(fd);
	if (!call->limit)
		return -ENOMEM;
	user_note_refusal(link->user, call->limit);
	return -EDQUOT;
}

int call_adopt_socket(struct call *call)
{
	bool is_mptcp = false;
	int error = call->fd < 0 ? EMFILE : tcp_adopt(call->fd, &is_mptcp);

	if (error)
		return -error;

	const int fd = call->fd = accept_make_room(call->link->user, call->fd);
	if (!user_may_keep(call->link->user, fd))
		return -EMFILE;
	call->fd = -1;
	error = call_make_id(call, fd);
	if (!error)
		call->id->offers_mptcp = is_mptcp;
	return error;
}

/* An id does without the port mapper rather than take one of the last descriptors. */
static void give_mapper_fd(struct call *call, void (*take)(struct id *id, int fd))
{
	const int fd = call->mapper_fd;

	if (fd < 0 || !user_may_keep(call->link->user, fd) || socket_netns(fd) != call->id->netns)
		return;
	call->mapper_fd = -1;
	take(call->id, fd);
}

static int open_port(const struct id *id)
{
	const struct tls_settings *const tls = &id->connections->config->tls;

	if (id->service != IWCM_SERVICE_QP_PORT &&
	    tls_policy_covers(tls, addr_port(&id->local), NULL) &&
	    !tls_policy_allows(tls, id->owner.uid))
		return -EACCES;
	/* The state machine applies the caller's backlog, so the kernel's queue can be long. */
	return listen(id->fd, SOMAXCONN) == 0 ? 0 : -errno;
}

int call_start_listener(struct call *call, const struct iwcm_abi_listen *terms)
{
	struct id *const id = call->id;

	id->service = terms->flags & IWCM_ABI_QP_PORT ? IWCM_SERVICE_QP_PORT : IWCM_SERVICE_IWARP;

	const int error = open_port(id);
	if (error) {
		id_free(id);
		return error;
	}
	if (id->service == IWCM_SERVICE_QP_PORT)
		qp_port_register(id);
	id->report_drops = terms->flags & IWCM_ABI_REPORT_DROPS;
	cm_init_listener(&id->node, &id->connections->cm, terms->backlog);
	give_mapper_fd(call, mapper_join);
	return id_dispatch(id, &(struct cm_input){ .kind = CM_IN_LISTEN });
}

int call_listen(struct call *call)
{
	const int error = call_has_new_handle(call) ? call_adopt_socket(call) : -EINVAL;

	return error ? error : call_start_listener(call, &call->body.listen);
}

static bool params_are_valid(const struct iwcm_abi_params *params)
{
	return params->private_data_len <= IWCM_MAX_PRIVATE_DATA && params->ird <= IWCM_MAX_DEPTH &&
	       params->ord <= IWCM_MAX_DEPTH && params->max_ird <= IWCM_MAX_DEPTH &&
	       params->rtr_set <= IWCM_RTR_ALL && params->revision <= MPA_REVISION_2;
}

int call_report_connect(const struct call *call, enum iwcm_role role, int error)
{
	const enum iwcm_reason reason = call->limit ? call->limit : IWCM_REASON_SYSTEM_ERROR;
	const struct iwcm_abi_event event = {
		.handle = call->header.handle,
		.type = IWCM_EVENT_CONNECT_ERROR,
		.peer_ird = IWCM_DEPTH_UNSTATED,
		.peer_ord = IWCM_DEPTH_UNSTATED,
		.info = { .state = IWCM_STATE_CLOSED,
		          .role = (uint8_t)role,
		          .cause = { .status = error, .reason = (uint8_t)reason } },
	};

	if (!error || (!call->limit && (call->header.flags & IWCM_ABI_WANT_REPLY)))
		return error;
	call_drop_idle_id(call);
	outbox_send_refusal(call->link, &event);
	return 0;
}

/* IWCM_REASON_NONE if it may be dialled. */
static enum iwcm_reason obstacle_to(const struct id *id)
{
	if (qp_port_is_out_of_reach(id))
		return IWCM_REASON_OUT_OF_REACH;
	return is_awaited_by_pair(id) ? IWCM_REASON_PEER_RELEASE : IWCM_REASON_NONE;
}

static int start_connect(struct call *call)
{
	const struct iwcm_abi_connect *const body = &call->body.connect;
	struct id *const id = call->id;
	struct connections *const connections = id->connections;
	struct iwcm_fault *const fault =
		fault_match(connections, id->owner.uid, addr_port(&body->remote));
	const bool is_deferred = fault && fault->kind == IWCM_FAULT_RESET;
	const uint64_t number = id->number;
	struct iwcm_id_detail detail;

	id->fault_number = is_deferred ? fault->number : 0;
	addr_copy(&id->remote, &body->remote.sa);
	cm_init_active(&id->node, &connections->cm);
	id->node.qp.client = id->link->number;
	id->service =
		body->params.flags & IWCM_CONN_BY_HAND ? IWCM_SERVICE_QP_PORT : IWCM_SERVICE_IWARP;
	give_mapper_fd(call, lookup_prepare);
	qp_port_read_request(id, body->params.private_data, body->params.private_data_len);

	const enum iwcm_reason obstacle = obstacle_to(id);
	const int refusal =
		id_dispatch(id, &(struct cm_input){ .kind = obstacle ? CM_IN_ABORT : CM_IN_CONNECT,
	                                            .reason = obstacle,
	                                            .params = &body->params,
	                                            .fault = fault });
	if (refusal)
		id_free(id);
	else if (fault && !is_deferred && record_detail(connections, number, &detail) &&
	         detail.info.fault)
		fault_spend(connections, fault);
	return refusal;
}

int call_connect(struct call *call)
{
	const struct iwcm_abi_connect *const body = &call->body.connect;
	const bool valid = call_has_new_handle(call) && params_are_valid(&body->params) &&
	                   addr_len(&body->remote) != 0;
	int error = valid ? call_adopt_socket(call) : -EINVAL;

	if (!error)
		error = start_connect(call);
	return call_report_connect(call, IWCM_ROLE_ACTIVE, error);
}

int call_answer(struct call *call)
{
	const struct cm_input input = {
		.kind = call->header.op == IWCM_ABI_ACCEPT ? CM_IN_ACCEPT : CM_IN_REJECT,
		.params = &call->body.params,
	};

	if (!params_are_valid(input.params) || call->id->node.role != IWCM_ROLE_PASSIVE)
		return -EINVAL;
	if (input.kind == CM_IN_ACCEPT && call->id->node.state == IWCM_STATE_MPAREQ_RCVD &&
	    outboxes_are_full(call->link->user)) {
		id_refuse(call->id, IWCM_REASON_TOO_MANY_UNREAD);
		return 0;
	}
	if (input.kind == CM_IN_ACCEPT)
		call->id->owner = *link_owner(call->link);
	call->id->node.qp.client = call->link->number;

	const int refusal = id_dispatch(call->id, &input);
	/* Without a reply the client would wait for ever, so fail the id, which sends an event. */
	if (refusal && !(call->header.flags & IWCM_ABI_WANT_REPLY) &&
	    call->id->node.state == IWCM_STATE_MPAREQ_RCVD)
		id_dispatch(call->id,
		            &(struct cm_input){ .kind = CM_IN_TCP_ERROR, .error = -refusal });
	return refusal;
}

int call_notify(struct call *call)
{
	if (call->body.notify.event == IWCM_NOTIFY_COMM_EST)
		return id_dispatch(call->id, &(struct cm_input){ .kind = CM_IN_COMM_EST });
	if (call->body.notify.event != IWCM_NOTIFY_PATH_MIG ||
	    call->id->node.state != IWCM_STATE_TSA)
		return -EINVAL;
	if (call->id->multipath)
		multipath_review(call->id);
	else
		record_path_migration(call->id);
	return 0;
}

int call_disconnect(struct call *call)
{
	static const enum cm_input_kind kinds[] = {
		[IWCM_CLOSE_GRACEFUL] = CM_IN_DISCONNECT,
		[IWCM_CLOSE_ANNOUNCED] = CM_IN_FIN_SENT,
		[IWCM_CLOSE_RESET] = CM_IN_ABORT,
		[IWCM_CLOSE_ABANDONED] = CM_IN_DISCONNECT,
	};
	const struct iwcm_abi_disconnect *const body = &call->body.disconnect;

	if (body->mode >= ARRAY_LEN(kinds))
		return -EINVAL;
	/* The data path may have seen the peer's FIN before we did. */
	if (body->reason == IWCM_REASON_PEER_CLOSED && call->id->node.state == IWCM_STATE_TSA) {
		id_dispatch(call->id, &(struct cm_input){ .kind = CM_IN_PEER_FIN });
		call->id = id_by_handle(call->link, call->header.handle);
	}
	if (!call->id)
		return 0;
	return id_dispatch(call->id,
	                   &(struct cm_input){ .kind = kinds[body->mode],
	                                       .reason = body->reason,
	                                       .abandoned = body->mode == IWCM_CLOSE_ABANDONED,
	                                       .terminate = body->terminate });
}

void destroy_id(struct id *id, enum iwcm_reason reason)
{
	id_detach(id);
	if (id_is_idle(id))
		id_free(id);
	else
		id_dispatch(id, &(struct cm_input){ .kind = CM_IN_DESTROY, .reason = reason });
}

int call_destroy(struct call *call)
{
	destroy_id(call->id, IWCM_REASON_ID_DESTROYED);
	return 0;
}
