/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/request.h"

#include <stdlib.h>

#include "common/addr.h"
#include "control/peer_user.h"
#include "control/verbose.h"

enum {
	HOLD_MS = 5000, /* for a QP to get ready */
};

static LIST_HEAD(, request) waiting;

enum iwcm_service service_of_qp(const struct qp *qp)
{
	static const enum iwcm_service services[SERVICE_COUNT] = {
		[SERVICE_RC] = IWCM_SERVICE_RC,
		[SERVICE_UC] = IWCM_SERVICE_UC,
		[SERVICE_UD] = IWCM_SERVICE_UD,
	};

	return services[qp->config.service];
}

/* The peer knows us by our source address. On loopback, which may be down, that is the same. */
static int bind_source(const struct link_user *user, const struct route *route)
{
	const union iwcm_addr source = addr_from_v6(&route->source, 0);

	iwcm_set_option(link_channel(), user->handle, IWCM_OPTION_LATE_PORT, true);
	if (route->traffic_class != 0)
		iwcm_set_option(link_channel(), user->handle, IWCM_OPTION_TOS,
		                route->traffic_class);
	if (route->means_this_host || addr_is_loopback(&source))
		return 0;
	if (IN6_IS_ADDR_V4MAPPED(&route->source) != IN6_IS_ADDR_V4MAPPED(&route->destination))
		return -ENETUNREACH;
	return iwcm_bind(link_channel(), user->handle, &source.sa, NULL) == 0 ? 0 : -errno;
}

static union iwcm_addr address_to_dial(const struct route *route, uint32_t qp_num)
{
	const uint16_t port = (uint16_t)(qp_num >> QP_INDEX_BITS);

	if (!route->means_this_host)
		return addr_from_v6(&route->destination, port);
	return (union iwcm_addr){ .in = { .sin_family = AF_INET,
		                          .sin_port = htons(port),
		                          .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
}

int request_send(struct link_user *user, struct claim *claim, const struct route *route,
                 const struct introduction *introduction, uint32_t patience_ms)
{
	const union iwcm_addr peer = address_to_dial(route, introduction->peer_qp_num);
	uint8_t data[INTRODUCTION_LEN];
	const struct iwcm_conn_param param = {
		.private_data = data,
		.private_data_len = sizeof(data),
		.flags = IWCM_CONN_BY_HAND | claim_conn_flags(claim) |
		         (patience_ms != 0 ? IWCM_CONN_RETRY_REFUSED : 0U),
		.timeout_ms = patience_ms,
	};
	int error = link_add(user);

	introduction_encode(introduction, data);
	if (!error)
		error = bind_source(user, route);
	if (!error && iwcm_connect(link_channel(), user->handle, &peer.sa, &param) != 0)
		error = -errno;
	if (error)
		link_remove(user);
	return error;
}

struct iwcm_cause request_cause_of(int status)
{
	if (status == -ENOTCONN)
		return (struct iwcm_cause){ .status = status, .reason = IWCM_REASON_DAEMON_LOST };
	return (struct iwcm_cause){ .status = status,
		                    .reason = status == -ENETUNREACH ? IWCM_REASON_WRONG_GID
		                                                     : IWCM_REASON_SYSTEM_ERROR };
}

struct iwcm_cause request_failure(const struct iwcm_event *event)
{
	struct iwcm_cause cause = event->info.cause;
	struct introduction theirs;

	introduction_decode(event->private_data, event->private_data_len, &theirs);
	if (theirs.reason != IWCM_REASON_NONE)
		cause.reason = (uint8_t)theirs.reason; /* an earlier daemon cannot read it */
	if (theirs.flags & INTRODUCTION_NOT_YET)
		cause.status = -ETIMEDOUT;
	return cause;
}

static void forget(struct request *request)
{
	alarm_cancel(&request->expiry);
	link_remove(&request->link);
	LIST_REMOVE(request, siblings);
	free(request);
}

static void encode_answer(const struct request *request, enum iwcm_reason reason,
                          unsigned int flags, uint8_t data[INTRODUCTION_LEN])
{
	introduction_encode(&(struct introduction){ .service = request->introduction.service,
	                                            .flags = flags,
	                                            .reason = reason,
	                                            .qp_num = request->introduction.peer_qp_num,
	                                            .peer_qp_num = request->introduction.qp_num },
	                    data);
}

int request_accept(struct request *request, struct link_user *user, struct claim *claim)
{
	uint8_t data[INTRODUCTION_LEN];
	const struct iwcm_conn_param param = { .private_data = data,
		                               .private_data_len = sizeof(data),
		                               .flags = claim_conn_flags(claim) };

	encode_answer(request, IWCM_REASON_NONE, 0, data);

	const int error =
		iwcm_accept(link_channel(), request->link.handle, &param) == 0 ? 0 : -errno;
	if (!error)
		link_pass_on(&request->link, user);
	forget(request);
	return error;
}

static void reject(struct request *request, enum iwcm_reason reason, unsigned int flags)
{
	uint8_t data[INTRODUCTION_LEN];

	if (reason != IWCM_REASON_CROSSED)
		verbose_refusal(&request->introduction, &request->info.remote, reason);
	encode_answer(request, reason, flags, data);
	iwcm_reject(link_channel(), request->link.handle, data, sizeof(data));
	forget(request);
}

void request_reject(struct request *request, enum iwcm_reason reason)
{
	reject(request, reason, 0);
}

static void on_expiry(struct alarm *alarm)
{
	struct request *const request = CONTAINER_OF(alarm, struct request, expiry);

	reject(request, request->objection, INTRODUCTION_NOT_YET);
}

/*
 * Whether a QP that nothing answers for is worth a wait. An RC peer that recovers from an error may
 * be back before ours is reset. A datagram never waits.
 */
static bool may_get_ready(struct endpoint *endpoint)
{
	struct ibv_qp_attr attr;

	endpoint_query(endpoint, &attr);
	return endpoint->qp.config.service == SERVICE_RC ||
	       (endpoint->qp.config.service == SERVICE_UC && attr.qp_state != IBV_QPS_ERR);
}

static void review(struct request *request)
{
	struct numbered_endpoint *const qp = qp_number_find(request->introduction.peer_qp_num);

	if (!qp)
		request_reject(request, IWCM_REASON_WRONG_QP_NUMBER);
	else if (request->introduction.service != service_of_qp(&qp->endpoint.qp))
		request_reject(request, IWCM_REASON_WRONG_QP_TYPE);
	else if (qp->answerer)
		qp->answerer->answer(qp->answerer, request);
	else if (!may_get_ready(&qp->endpoint))
		request_reject(request, IWCM_REASON_NO_PEER_QP);
}

void requests_review(uint32_t qp_num)
{
	for (struct request *next = LIST_FIRST(&waiting); next;) {
		struct request *const request = next;

		next = LIST_NEXT(request, siblings);
		if (request->introduction.peer_qp_num == qp_num)
			review(request);
	}
}

/* Its sender has given up, or the daemon has. */
static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	forget(CONTAINER_OF(user, struct request, link));
}

static void on_link_lost(struct link_user *user)
{
	forget(CONTAINER_OF(user, struct request, link));
}

/* A UD QP hears anyone, since its Q_Key is the check. */
static enum iwcm_reason vet(const struct request *request)
{
	const enum iwcm_service service = request->introduction.service;

	if (request->info.standing == IWCM_STANDING_OUT_OF_REACH)
		return IWCM_REASON_OUT_OF_REACH;
	if (service <= IWCM_SERVICE_QP_PORT)
		return IWCM_REASON_WRONG_QP_TYPE;
	return service == IWCM_SERVICE_UD || peer_is_trusted(&request->info)
	               ? IWCM_REASON_NONE
	               : IWCM_REASON_OTHER_USER;
}

static void on_request(const struct iwcm_event *event)
{
	struct request *const request = malloc(sizeof(*request));

	if (!request) {
		iwcm_destroy_id(link_channel(), event->id); /* which rejects it */
		return;
	}
	*request = (struct request){ .link = { .on_event = on_event, .on_link_lost = on_link_lost },
		                     .info = event->info,
		                     .expiry.ring = on_expiry,
		                     .objection = IWCM_REASON_NO_PEER_QP };
	introduction_decode(event->private_data, event->private_data_len, &request->introduction);
	link_adopt(&request->link, event->id);
	LIST_INSERT_HEAD(&waiting, request, siblings);
	alarm_set(&request->expiry, HOLD_MS);

	const enum iwcm_reason reason = vet(request);
	if (reason == IWCM_REASON_NONE)
		review(request);
	else
		request_reject(request, reason);
}

int requests_expect(struct numbered_endpoint *qp, struct answerer *answerer)
{
	const int error = qp_number_listen(qp->endpoint.qp.number, on_request);

	if (error)
		return error;
	qp->answerer = answerer;
	requests_review(qp->endpoint.qp.number);
	return 0;
}
