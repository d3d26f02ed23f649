/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/link.h"

#include <stdlib.h>
#include <string.h>

#include "common/cause.h"
#include "common/descriptor.h"
#include "common/util.h"
#include "control/verbose.h"
#include "tap/words.h"
#include "ucma/infiniband.h"

void ucma_release_qp(struct ucma_id *id)
{
	if (id->has_qp)
		claim_release(&id->claim);
	id->has_qp = false;
}

static void drop_held(struct ucma_id *id)
{
	if (id->held && id->held->fd >= 0) {
		const struct conn_handoff handoff = conn_handoff_of(id->held);

		conn_refuse(&handoff);
	}
	free(id->held);
	id->held = NULL;
}

static void discard(struct ucma_id *id)
{
	drop_held(id);
	by_hand_unreserve(&id->reservation);
	ucma_release_qp(id);
	link_remove(&id->link);
	ucma_id_free(id);
}

/* Tells the daemon what the data path has found, and returns that. */
static struct conn_status report(struct ucma_id *id)
{
	const struct conn_status status =
		id->has_qp ? claim_status(&id->claim,
	                                  id->daemon_disconnected ? INTEREST_ORDERLY_END : 0)
			   : (struct conn_status){ .ended = true };

	if (id->link.handle && id->has_qp)
		conn_report(&status, &id->reported, link_channel(), id->link.handle);
	id->reported = status;
	return status;
}

void ucma_destroy(struct ucma_id *id)
{
	struct ucma_event *event;

	report(id); /* one may still be on its way, with the reason for an end */
	while ((event = ucma_take_event(id->channel, id))) {
		if (event->body.event == UCMA_CONNECT_REQUEST)
			discard(ucma_id_find(event->body.id));
		free(event);
	}
	discard(id);
}

static bool data_fits(const struct iwcm_event *event)
{
	return event->private_data_len <= UINT8_MAX;
}

static const struct iwcm_cause too_long = { .status = -EMSGSIZE,
	                                    .reason = IWCM_REASON_PRIVATE_DATA_TOO_LONG };

/* Says in an event what the peer's frame has said to this id. */
static void describe(struct ucma_id *id, enum cm_message message, const struct iwcm_event *event,
                     struct rdma_ucm_event_resp *body)
{
	if (id->service != IWCM_SERVICE_IWARP) {
		infiniband_describe(id, message, event, body);
		return;
	}
	body->param.conn.responder_resources = ucma_depth_of(event->peer_ord);
	body->param.conn.initiator_depth = ucma_depth_of(event->peer_ird);
	body->param.conn.private_data_len = (uint8_t)event->private_data_len;
	memcpy(body->param.conn.private_data, event->private_data, event->private_data_len);
}

static void raise_with_data(struct ucma_id *id, enum ucma_event_type type,
                            const struct iwcm_event *event)
{
	struct rdma_ucm_event_resp *const body = ucma_raise(id, type, event->status);
	const bool is_reply = event->type == IWCM_EVENT_ESTABLISHED && !id->passive;

	if (body && (is_reply || id->service == IWCM_SERVICE_IWARP))
		describe(id, CM_REPLY, event, body);
}

/* librdmacm turns CONNECT_RESPONSE into ESTABLISHED if it manages the QP. */
static void raise_established(struct ucma_id *id, const struct iwcm_event *event)
{
	id->state = UCMA_CONNECTED;
	id->response_due = !id->passive;
	raise_with_data(id, id->wants_response ? UCMA_CONNECT_RESPONSE : UCMA_ESTABLISHED, event);
}

/* Whether all that the peer will ever send has been delivered. */
static bool has_all_data(const struct ucma_id *id, const struct conn_status *status)
{
	return status->ended ||
	       (id->service == IWCM_SERVICE_ROCE && (status->peer_left || id->held));
}

void ucma_link_sync(struct ucma_id *id)
{
	const struct conn_status status = report(id);

	if (id->service == IWCM_SERVICE_IWARP && id->held && !status.awaits_answer) {
		raise_established(id, id->held);
		drop_held(id);
	}
	/* On RoCE, nothing else would tell the daemon that the RTR will never come. */
	if (id->state == UCMA_CONNECTING && status.peer_left && !status.heard_peer && !status.ended)
		claim_miss_peer(&id->claim,
		                &(struct iwcm_cause){ .reason = IWCM_REASON_PEER_CLOSED });
	if (id->state == UCMA_CONNECTED && (id->daemon_disconnected || status.peer_silent) &&
	    has_all_data(id, &status)) {
		id->state = UCMA_CLOSED;
		ucma_raise(id, UCMA_DISCONNECTED, 0);
	}
	if (id->state == UCMA_CLOSED && id->daemon_finished) {
		id->daemon_finished = false;
		ucma_raise(id, UCMA_TIMEWAIT_EXIT, 0);
		drop_held(id);
		ucma_release_qp(id);
	}
}

static struct subject subject_of(const struct iwcm_event *event)
{
	return (struct subject){ .id_number = event->info.number, .qp_num = event->info.qp_num };
}

static void explain_terminate(const struct claim *claim)
{
	const struct ucma_id *const id = CONTAINER_OF(claim, struct ucma_id, claim);

	if (cause_has_terminate(&claim->status.cause) ||
	    claim->status.cause.reason == IWCM_REASON_PEER_NOT_READY)
		verbose_failure(subject_of_qp(&claim->endpoint->qp), &id->remote,
		                &claim->status.cause);
}

/* A Terminate has been explained already, and says more than what the daemon saw. */
static void explain_failure(struct ucma_id *id, const struct iwcm_event *event,
                            const struct iwcm_cause *cause)
{
	const struct conn_status status = claim_status(&id->claim, 0);

	if (cause_has_terminate(&status.cause))
		return;
	if (event->type != IWCM_EVENT_DISCONNECTED && !id->passive &&
	    portmap_text(event->info.portmap) && cause->reason != IWCM_REASON_PORTMAP_REJECTED)
		verbose_failed_lookup(subject_of(event), &id->remote, cause, event->info.portmap);
	else
		verbose_failure(subject_of(event), &id->remote, cause);
}

/* Over MPTCP, only the data path may know of a reset, and have yet to report it. */
static void explain_close(struct ucma_id *id, const struct iwcm_event *event)
{
	if (event->status != 0) {
		explain_failure(id, event, &event->info.cause);
	} else if (event->info.multipath) {
		const struct iwcm_cause found = claim_status(&id->claim, 0).cause;

		if (found.reason == IWCM_REASON_RESET)
			explain_failure(id, event, &found);
	}
}

static void on_report(struct report *report)
{
	ucma_link_sync(CONTAINER_OF(report, struct ucma_id, claim.report));
}

static void refuse(struct ucma_id *id, enum iwcm_reason reason)
{
	/* That one has been sent a Terminate, which a reset could destroy. */
	const bool is_graceful = reason == IWCM_REASON_PRIVATE_DATA_TOO_LONG;

	iwcm_disconnect_ex(link_channel(), id->link.handle,
	                   is_graceful ? IWCM_CLOSE_ABANDONED : IWCM_CLOSE_RESET,
	                   &(struct iwcm_cause){ .reason = (uint8_t)reason });
	link_remove(&id->link);
}

/* Why the end that has sent this Request or Reply is no peer for the id, if it is none. */
static enum iwcm_reason mismatch(const struct ucma_id *id, const struct iwcm_event *event)
{
	struct introduction theirs;

	introduction_decode(event->private_data, event->private_data_len, &theirs);
	if (theirs.service == id->service)
		return IWCM_REASON_NONE;
	return MAX(theirs.service, id->service) == IWCM_SERVICE_ROCE ? IWCM_REASON_OTHER_PERSONALITY
	                                                             : IWCM_REASON_WRONG_QP_TYPE;
}

static void turn_away(const struct ucma_id *listener, const struct iwcm_event *event,
                      enum iwcm_reason reason)
{
	uint8_t data[INTRODUCTION_LEN];

	verbose_failure(subject_of(event), &event->info.remote,
	                &(struct iwcm_cause){ .reason = (uint8_t)reason });
	introduction_encode(
		&(struct introduction){ .service = listener->service, .reason = reason }, data);
	iwcm_reject(link_channel(), event->id, data, sizeof(data));
	iwcm_destroy_id(link_channel(), event->id);
}

static void announce(struct ucma_id *listener, struct ucma_id *child,
                     const struct iwcm_event *event)
{
	struct rdma_ucm_event_resp *const body = ucma_raise(listener, UCMA_CONNECT_REQUEST, 0);

	if (!body) {
		discard(child);
		return;
	}
	body->id = child->number;
	describe(child, CM_REQUEST, event, body);
	if (child->service == IWCM_SERVICE_ROCE) {
		child->reservation.peer_qp_num = child->theirs.qp_num;
		child->reservation.receive_psn = child->ours.receive_psn;
		by_hand_reserve(&child->reservation);
	}
}

static void on_request(struct ucma_id *listener, const struct iwcm_event *event)
{
	const enum iwcm_reason reason = mismatch(listener, event);

	if (reason != IWCM_REASON_NONE) {
		turn_away(listener, event, reason);
		return;
	}

	struct ucma_id *const child =
		data_fits(event) ? ucma_create(listener->channel, listener->service) : NULL;
	if (!data_fits(event))
		verbose_failure(subject_of(event), &event->info.remote, &too_long);
	if (!child) {
		iwcm_destroy_id(link_channel(), event->id); /* which rejects it */
		return;
	}
	child->state = UCMA_REQUESTED;
	child->passive = true;
	child->peer_extensions = event->info.agreement.peer_extensions;
	child->local = event->info.local;
	child->remote = event->info.remote;
	link_adopt(&child->link, event->id);
	announce(listener, child, event);
}

static void on_failure(struct ucma_id *id, enum ucma_event_type type,
                       const struct iwcm_event *event)
{
	/* A request has no uid to address an event to until it is accepted. That fails instead. */
	if (id->uid && type == UCMA_REJECTED && id->service != IWCM_SERVICE_IWARP)
		infiniband_raise_reject(id, event);
	else if (id->uid && data_fits(event))
		raise_with_data(id, type, event);
	else if (id->uid)
		ucma_raise(id, UCMA_CONNECT_ERROR, too_long.status);
	explain_failure(id, event, data_fits(event) ? &event->info.cause : &too_long);
	id->state = UCMA_FAILED;
	if (id->has_qp && id->passive)
		claim_abort(&id->claim);
	ucma_release_qp(id);
}

/* A device's own reason is no private data for the program. An earlier daemon cannot read it. */
static void on_reject(struct ucma_id *id, struct iwcm_event event)
{
	struct introduction theirs;

	introduction_decode(event.private_data, event.private_data_len, &theirs);
	if (theirs.reason != IWCM_REASON_NONE) {
		event.reason = theirs.reason;
		event.info.cause.reason = (uint8_t)theirs.reason;
		event.private_data_len = 0;
	}
	on_failure(id, UCMA_REJECTED, &event);
}

static void fail(struct ucma_id *id, struct iwcm_cause cause)
{
	refuse(id, cause.reason);
	on_failure(id, UCMA_CONNECT_ERROR,
	           &(struct iwcm_event){ .status = cause.status, .info.cause = cause });
}

static struct iwcm_cause system_error(int status)
{
	return (struct iwcm_cause){ .status = status, .reason = IWCM_REASON_SYSTEM_ERROR };
}

/* Keeps the event, with its descriptors or without. Returns 0 or -ENOMEM. */
static int hold(struct ucma_id *id, const struct iwcm_event *event, bool with_descriptors)
{
	id->held = malloc(sizeof(*id->held));
	if (!id->held)
		return -ENOMEM;
	*id->held = *event;
	id->held->fd = with_descriptors ? event->fd : -1;
	id->held->memory_fd = with_descriptors ? descriptor_keep(event->memory_fd) : -1;
	return 0;
}

/* On RoCE the depths are the QP's own business, and we allow the most. */
static int start(struct ucma_id *id, const struct iwcm_event *event)
{
	struct conn_handoff handoff = conn_handoff_of(event);

	if (id->service == IWCM_SERVICE_ROCE)
		handoff.agreement.ird = handoff.agreement.ord = QP_MAX_READS;
	return claim_start(&id->claim, &handoff);
}

/* The status is 0 if the id can go on with the connection that this event brings. */
static struct iwcm_cause check_handoff(const struct ucma_id *id, const struct iwcm_event *event)
{
	const enum iwcm_reason reason = id->passive ? IWCM_REASON_NONE : mismatch(id, event);

	if (!data_fits(event))
		return too_long;
	return (struct iwcm_cause){ .status = reason ? -EPROTONOSUPPORT : 0,
		                    .reason = (uint8_t)reason };
}

/*
 * On RoCE an initiator's QP is not ready until the program has seen the Reply, and an id may have
 * no QP at all. The socket then waits with the id. Returns false if the id has failed.
 */
static bool take_socket(struct ucma_id *id, const struct iwcm_event *event)
{
	const struct conn_handoff handoff = conn_handoff_of(event);
	const bool waits = !id->has_qp || (id->service == IWCM_SERVICE_ROCE && !id->passive);
	struct iwcm_cause cause = check_handoff(id, event);

	id->local = event->info.local;
	if (cause.reason == IWCM_REASON_PRIVATE_DATA_TOO_LONG)
		conn_terminate_reply(&handoff);
	if (cause.status == 0 && !waits)
		cause = system_error(start(id, event));
	else if (cause.status != 0 || (cause = system_error(hold(id, event, true))).status != 0)
		conn_refuse(&handoff);
	if (cause.status != 0)
		fail(id, cause);
	return cause.status == 0;
}

int ucma_link_establish(struct ucma_id *id)
{
	struct iwcm_event *const held = id->held;

	if (!held || !id->has_qp)
		return 0;
	id->held = NULL;

	const int error = start(id, held);
	free(held);
	if (error == -ENOMEM)
		claim_abort(&id->claim);
	return error == -ENOMEM ? error : 0;
}

/* A look-up is over with its Reply. Only the end that has asked gets an event. */
static void finish_lookup(struct ucma_id *id, const struct iwcm_event *event)
{
	if (!id->passive)
		raise_with_data(id, UCMA_ESTABLISHED, event);
	id->state = UCMA_CLOSED;
	drop_held(id);
	link_remove(&id->link);
}

/* An iWARP initiator learns from the answer to its RTR what its peer can do, so that comes first.
 */
static void on_established(struct ucma_id *id, const struct iwcm_event *event)
{
	if (id->service == IWCM_SERVICE_LOOKUP)
		finish_lookup(id, event);
	else if (!claim_status(&id->claim, 0).awaits_answer || hold(id, event, false) != 0)
		raise_established(id, event);
}

static void translate(struct link_user *user, const struct iwcm_event *event)
{
	struct ucma_id *const id = CONTAINER_OF(user, struct ucma_id, link);

	if (event->id == 0) {
		verbose_dropped_peer(&event->info);
		return;
	}
	if (event->fd >= 0 && !take_socket(id, event))
		return;
	switch (event->type) {
	case IWCM_EVENT_CONNECT_REQUEST:
		on_request(id, event);
		return;
	case IWCM_EVENT_ESTABLISHED:
		on_established(id, event);
		break;
	case IWCM_EVENT_REJECTED:
		on_reject(id, *event);
		break;
	case IWCM_EVENT_UNREACHABLE:
		on_failure(id, UCMA_UNREACHABLE, event);
		break;
	case IWCM_EVENT_CONNECT_ERROR:
		/* Linux gives a listener no such event, and a server would exit on it. */
		if (id->state == UCMA_LISTENING) {
			verbose_listener_gone(&id->local, &event->info.cause);
			id->state = UCMA_FAILED;
		} else {
			on_failure(id, UCMA_CONNECT_ERROR, event);
		}
		break;
	case IWCM_EVENT_DISCONNECTED:
		explain_close(id, event);
		id->daemon_disconnected = true;
		break;
	case IWCM_EVENT_TIMEWAIT_EXIT:
		id->daemon_finished = true;
		break;
	default:
		break;
	}
	ucma_link_sync(id);
}

/* In a forked child. Closing the link has closed the socket of an id that was only bound. */
static void on_link_lost(struct link_user *user)
{
	struct ucma_id *const id = CONTAINER_OF(user, struct ucma_id, link);

	drop_held(id);
	if (id->is_bound && id->state <= UCMA_HAS_ROUTE)
		id->state = UCMA_FAILED;
}

struct ucma_id *ucma_create(struct ucma_channel *channel, enum iwcm_service service)
{
	struct ucma_id *const id = ucma_id_new(channel);

	if (!id)
		return NULL;
	id->service = service;
	if (service != IWCM_SERVICE_IWARP)
		infiniband_prepare(id);
	id->link = (struct link_user){ .on_event = translate, .on_link_lost = on_link_lost };
	id->claim = (struct claim){ .report.deliver = on_report, .explain = explain_terminate };
	return id;
}

int ucma_link_add(struct ucma_id *id)
{
	if (id->link.handle)
		return 0;

	const int error = link_add(&id->link);
	if (!error && say_is_on())
		iwcm_set_option(link_channel(), id->link.handle, IWCM_OPTION_REPORT_DROPS, true);
	for (size_t i = 0; !error && i < ARRAY_LEN(id->options); i++) {
		if (id->options[i] >= 0)
			iwcm_set_option(link_channel(), id->link.handle, (enum iwcm_option)i,
			                id->options[i]);
	}
	return error;
}
