/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/by_hand.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/addr.h"
#include "common/cause.h"
#include "common/clock.h"
#include "control/alarm.h"
#include "control/gids.h"
#include "control/itself.h"
#include "control/peer_user.h"
#include "control/request.h"
#include "control/verbose.h"

enum {
	/* A card needs no set-up, so programs allow for none. */
	MIN_PATIENCE_MS = 5000,
	MAX_DIAL_MS = 50000, /* a QP that is more patient dials again */
	FIRST_PAUSE_MS = 20,
	MAX_PAUSE_MS = 1000,
};

enum pairing_state {
	PAIRING_IDLE,
	PAIRING_DIALLING,
	PAIRING_PAUSED, /* between two dials */
	PAIRING_ACCEPTING,
	PAIRING_ACCEPTED, /* until the peer is heard */
	PAIRING_CONNECTED,
};

struct pairing {
	enum pairing_state state;
	struct link_user link;
	struct claim claim;
	struct answerer answerer;
	struct alarm pause;
	struct route route;
	uint32_t qp_num;
	uint32_t peer_qp_num;
	uint32_t receive_psn;
	uint32_t pause_ms;
	uint64_t give_up_ns;
	_Atomic uint64_t id_number; /* of its latest try. Engines read this, and the next */
	atomic_bool is_explained;   /* the daemon has said why it ended */
	bool is_impatient; /* UC: the peer has had its time, so work waits for one dial at most */
};

static LIST_HEAD(, reservation) reservations;

static void dissolve(struct pairing *pairing)
{
	struct numbered_endpoint *const qp = qp_number_find(pairing->qp_num);
	const uint32_t qp_num = pairing->qp_num;

	if (qp && qp->answerer == &pairing->answerer)
		qp->answerer = NULL;
	alarm_cancel(&pairing->pause);
	link_remove(&pairing->link);
	claim_release(&pairing->claim);
	free(pairing);
	requests_review(qp_num);
}

static void report_failure(const struct pairing *pairing, const struct iwcm_cause *cause)
{
	verbose_pair_failure(
		(struct subject){ .id_number = pairing->id_number, .qp_num = pairing->qp_num },
		pairing->peer_qp_num, &pairing->route.destination, cause);
}

static void explain(const struct claim *claim)
{
	const struct pairing *const pairing = CONTAINER_OF(claim, struct pairing, claim);
	const enum iwcm_reason reason = claim->status.cause.reason;

	if (reason != IWCM_REASON_NONE && reason != IWCM_REASON_LOCAL_CLOSE &&
	    !(pairing->is_explained && reason_is_symptom(reason)))
		report_failure(pairing, &claim->status.cause);
}

static bool is_unreliable(const struct pairing *pairing)
{
	return pairing->claim.endpoint->qp.config.service == SERVICE_UC;
}

static void give_up(struct pairing *pairing, const struct iwcm_cause *cause)
{
	pairing->state = PAIRING_IDLE;
	pairing->is_impatient = is_unreliable(pairing);
	if (is_unreliable(pairing))
		report_failure(pairing, cause); /* it does not end, and only drops its work */
	claim_miss_peer(&pairing->claim, cause);
}

/* Whether dialling again may help. The daemon itself keeps at a port where nobody listens. */
static bool may_pass(const struct iwcm_cause *cause)
{
	switch (cause->reason) {
	case IWCM_REASON_NO_LISTENER:
	case IWCM_REASON_NO_ROUTE:
	case IWCM_REASON_LINK_DOWN:
	case IWCM_REASON_TOO_MANY_HALF_OPEN:
	case IWCM_REASON_DAEMON_LOST:
	case IWCM_REASON_PEER_CLOSED:
	case IWCM_REASON_RESET:
	case IWCM_REASON_CROSSED:
		return true;
	default:
		return cause->status == -ETIMEDOUT;
	}
}

static void on_dial_failed(struct pairing *pairing, const struct iwcm_cause *cause)
{
	link_remove(&pairing->link);
	if (cause->reason == IWCM_REASON_CROSSED) { /* the peer's Request is on its way */
		pairing->pause_ms = MAX_PAUSE_MS;
		pairing->give_up_ns = MAX(pairing->give_up_ns, clock_after_ms(MIN_PATIENCE_MS));
	}
	if (!may_pass(cause) || clock_after_ms(pairing->pause_ms) >= pairing->give_up_ns) {
		give_up(pairing, cause);
		return;
	}
	pairing->state = PAIRING_PAUSED;
	alarm_set(&pairing->pause, pairing->pause_ms);
	pairing->pause_ms = MIN(2 * pairing->pause_ms, (uint32_t)MAX_PAUSE_MS);
}

static void dial(struct pairing *pairing)
{
	const uint32_t left_ms = (uint32_t)clock_ms_until(pairing->give_up_ns); /* -1 for ever */
	struct endpoint *const endpoint = pairing->claim.endpoint;
	struct ibv_qp_attr attr;

	endpoint_query(endpoint, &attr);

	const struct introduction introduction = {
		.service = service_of_qp(&endpoint->qp),
		.flags = (pairing->route.means_this_host ? INTRODUCTION_NO_GID : 0U) |
		         (attr.qp_state == IBV_QPS_RTR ? INTRODUCTION_NO_PSN : 0U),
		.qp_num = pairing->qp_num,
		.peer_qp_num = pairing->peer_qp_num,
		.send_psn = attr.sq_psn,
		.receive_psn = pairing->receive_psn,
	};
	const int error = request_send(&pairing->link, &pairing->claim, &pairing->route,
	                               &introduction, MIN(MAX(left_ms, 1U), (uint32_t)MAX_DIAL_MS));
	const struct iwcm_cause cause = request_cause_of(error);

	pairing->state = PAIRING_DIALLING;
	if (error)
		on_dial_failed(pairing, &cause);
}

static void dial_if_wanted(struct pairing *pairing)
{
	const struct conn_status status = claim_status(&pairing->claim, 0);

	if (pairing->state != PAIRING_IDLE || status.ended || !status.wants_peer)
		return;

	const uint64_t retry_ns = claim_retry_time_ns(&pairing->claim);
	const uint64_t floor_ns = pairing->is_impatient ? 0 : MIN_PATIENCE_MS * NS_PER_MS;

	pairing->give_up_ns = retry_ns == NEVER ? NEVER : clock_now_ns() + MAX(retry_ns, floor_ns);
	pairing->pause_ms = FIRST_PAUSE_MS;
	dial(pairing);
}

static void on_pause_over(struct alarm *alarm)
{
	struct pairing *const pairing = CONTAINER_OF(alarm, struct pairing, pause);

	if (!claim_status(&pairing->claim, 0).ended)
		dial(pairing);
}

/* A connection has come to nothing, as when a daemon dies at the wrong moment. */
static void start_afresh(struct pairing *pairing)
{
	link_remove(&pairing->link);
	pairing->state = PAIRING_IDLE;
	requests_review(pairing->qp_num);
	dial_if_wanted(pairing);
}

static void hang_up(const struct pairing *pairing, const struct iwcm_cause *cause)
{
	if (pairing->link.handle)
		iwcm_disconnect_ex(link_channel(), pairing->link.handle, IWCM_CLOSE_ABANDONED,
		                   cause);
}

static void on_report(struct report *report)
{
	struct pairing *const pairing = CONTAINER_OF(report, struct pairing, claim.report);
	const struct conn_status status = claim_status(&pairing->claim, 0);

	if (status.ended) {
		hang_up(pairing, &status.cause);
		dissolve(pairing);
	} else if (status.peer_left && is_unreliable(pairing)) {
		/* It may lose messages, so it can go on over another connection. */
		pairing->is_impatient = true;
		claim_renew(&pairing->claim);
		hang_up(pairing, &(struct iwcm_cause){ .reason = IWCM_REASON_PEER_CLOSED });
		start_afresh(pairing);
	} else if (pairing->state == PAIRING_ACCEPTED && status.peer_left && !status.heard_peer) {
		claim_renew(&pairing->claim);
		start_afresh(pairing);
	} else {
		dial_if_wanted(pairing);
	}
}

/*
 * The depths that ibv_modify_qp() takes only matter to a card, so we allow the most. The end that
 * has dialled sends a Write RTR, which shows the other that the Reply has arrived.
 */
static void start(struct pairing *pairing, const struct iwcm_event *event)
{
	const bool has_dialled = pairing->state == PAIRING_DIALLING;
	struct conn_handoff handoff = conn_handoff_of(event);
	struct iwcm_cause cause = { .status = -ECONNREFUSED, .reason = IWCM_REASON_OTHER_USER };

	handoff.agreement.role = has_dialled ? IWCM_ROLE_ACTIVE : IWCM_ROLE_PASSIVE;
	handoff.agreement.rtr = IWCM_RTR_WRITE;
	handoff.agreement.ird = handoff.agreement.ord = QP_MAX_READS;
	pairing->state = has_dialled ? PAIRING_CONNECTED : PAIRING_ACCEPTED;
	if (has_dialled && !peer_is_trusted(&event->info))
		conn_refuse(&handoff);
	else
		cause = request_cause_of(claim_start(&pairing->claim, &handoff));
	if (cause.status == 0 || cause.status == -ECONNABORTED)
		return;
	iwcm_disconnect_ex(link_channel(), pairing->link.handle, IWCM_CLOSE_RESET, &cause);
	link_remove(&pairing->link);
	give_up(pairing, &cause);
}

/* A QP misses its peer only when it has work, unless an operator wants it stopped. */
static void on_disconnected(struct pairing *pairing, const struct iwcm_cause *cause)
{
	const bool by_operator = !cause->from_partner && (cause->reason == IWCM_REASON_OPERATOR ||
	                                                  cause->reason == IWCM_REASON_ABORTED);

	pairing->is_explained =
		by_operator || (cause->status != 0 && !reason_is_terminate(cause->reason));
	if (pairing->is_explained)
		report_failure(pairing, cause);
	if (by_operator)
		claim_abort(&pairing->claim);
}

static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	struct pairing *const pairing = CONTAINER_OF(user, struct pairing, link);
	const struct iwcm_cause failure = request_failure(event);

	pairing->id_number = event->info.number;
	if (event->type == IWCM_EVENT_ESTABLISHED)
		start(pairing, event);
	else if (event->type == IWCM_EVENT_DISCONNECTED)
		on_disconnected(pairing, &event->info.cause);
	else if (event->type == IWCM_EVENT_TIMEWAIT_EXIT || !pairing->claim.endpoint)
		link_remove(user);
	else if (pairing->state == PAIRING_DIALLING)
		on_dial_failed(pairing, &failure);
	else
		start_afresh(pairing);
}

static bool has_right_gids(const struct pairing *pairing, const struct request *request)
{
	const struct in6_addr source = addr_as_v6(&request->info.remote);
	const struct in6_addr destination = addr_as_v6(&request->info.local);
	const struct route *const route = &pairing->route;

	if (request->introduction.flags & INTRODUCTION_NO_GID)
		return peer_is_here(&request->info) && gid_is_local(&route->destination);
	if (!IN6_ARE_ADDR_EQUAL(&destination, &route->source))
		return route->means_this_host && gid_index_of(&destination) >= 0 &&
		       peer_is_here(&request->info);
	return route->means_this_host ? peer_is_here(&request->info)
	                              : IN6_ARE_ADDR_EQUAL(&source, &route->destination);
}

static enum iwcm_reason check(const struct pairing *pairing, const struct request *request)
{
	const struct introduction *const theirs = &request->introduction;

	if (!has_right_gids(pairing, request))
		return IWCM_REASON_WRONG_GID;
	if (theirs->qp_num != pairing->peer_qp_num)
		return IWCM_REASON_WRONG_QP_NUMBER;
	/* A UC QP takes up whatever sequence a message starts. */
	if (theirs->service == IWCM_SERVICE_RC && !(theirs->flags & INTRODUCTION_NO_PSN) &&
	    theirs->send_psn != pairing->receive_psn)
		return IWCM_REASON_WRONG_PSN;
	return IWCM_REASON_NONE;
}

/* Of two QPs that dial at once, the one with the lower number wins, or else the lower GID. */
static bool has_precedence(const struct pairing *pairing)
{
	const struct route *const route = &pairing->route;

	if (pairing->qp_num != pairing->peer_qp_num)
		return pairing->qp_num < pairing->peer_qp_num;
	return memcmp(&route->source, &route->destination, sizeof(route->source)) < 0;
}

static void accept_request(struct pairing *pairing, struct request *request)
{
	const uint32_t psn = request->introduction.receive_psn;

	if (pairing->state == PAIRING_DIALLING)
		iwcm_disconnect_ex(link_channel(), pairing->link.handle, IWCM_CLOSE_RESET,
		                   &(struct iwcm_cause){ .reason = IWCM_REASON_CROSSED });
	link_remove(&pairing->link);
	alarm_cancel(&pairing->pause);
	if (request_accept(request, &pairing->link, &pairing->claim) != 0) {
		pairing->state = PAIRING_IDLE;
		dial_if_wanted(pairing);
		return;
	}
	pairing->state = PAIRING_ACCEPTING;
	claim_expect_psn(&pairing->claim, psn);
}

/* A request waits for a QP that is connected or has ended, since that may be reset soon. */
static void answer(struct answerer *answerer, struct request *request)
{
	struct pairing *const pairing = CONTAINER_OF(answerer, struct pairing, answerer);
	const enum iwcm_reason reason = check(pairing, request);

	if (claim_status(&pairing->claim, 0).ended)
		return;
	if (pairing->state >= PAIRING_ACCEPTING)
		request->objection = reason != IWCM_REASON_NONE ? reason : IWCM_REASON_NO_PEER_QP;
	else if (reason != IWCM_REASON_NONE)
		request_reject(request, reason);
	else if (pairing->state == PAIRING_DIALLING && has_precedence(pairing))
		request_reject(request, IWCM_REASON_CROSSED);
	else
		accept_request(pairing, request);
}

static int pair(struct numbered_endpoint *qp, const struct ibv_qp_attr *attr,
                const struct route *route)
{
	struct pairing *const pairing = malloc(sizeof(*pairing));

	if (!pairing)
		return -ENOMEM;
	*pairing = (struct pairing){
		.link.on_event = on_event,
		.claim = { .report.deliver = on_report,
		           .explain = explain,
		           .interests = INTEREST_WORK | INTEREST_ORDERLY_END },
		.answerer.answer = answer,
		.pause.ring = on_pause_over,
		.route = *route,
		.qp_num = qp->endpoint.qp.number,
		.peer_qp_num = attr->dest_qp_num,
		.receive_psn = attr->rq_psn & PSN_MASK,
	};

	int error = claim_take(&pairing->claim, &qp->endpoint, true);
	if (!error)
		error = requests_expect(qp, &pairing->answerer);
	if (error)
		dissolve(pairing);
	return error;
}

void by_hand_reserve(struct reservation *reservation)
{
	LIST_INSERT_HEAD(&reservations, reservation, siblings);
	reservation->is_held = true;
}

void by_hand_unreserve(struct reservation *reservation)
{
	if (reservation->is_held)
		LIST_REMOVE(reservation, siblings);
	reservation->is_held = false;
}

static bool is_reserved(const struct ibv_qp_attr *attr)
{
	const struct reservation *reservation;

	LIST_FOREACH(reservation, &reservations, siblings) {
		if (reservation->peer_qp_num == attr->dest_qp_num &&
		    reservation->receive_psn == attr->rq_psn)
			return true;
	}
	return false;
}

int by_hand_connect(struct numbered_endpoint *qp)
{
	struct ibv_qp_attr attr;
	struct route route;

	reports_deliver(); /* the QP's last pairing may have yet to hear that it has ended */
	endpoint_query(&qp->endpoint, &attr);

	int error = -route_from(&attr.ah_attr, &route);
	if (error || is_reserved(&attr))
		return error;
	if (attr.dest_qp_num == qp->endpoint.qp.number &&
	    IN6_ARE_ADDR_EQUAL(&route.source, &route.destination))
		error = connect_to_itself(&qp->endpoint);
	else
		error = pair(qp, &attr, &route);
	return error == -EADDRINUSE ? -EINVAL : error;
}
