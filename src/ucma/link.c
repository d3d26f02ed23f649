/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/link.h"

#include <stdlib.h>
#include <string.h>

#include "common/cause.h"
#include "common/util.h"
#include "control/verbose.h"

void ucma_release_qp(struct ucma_id *id)
{
	if (id->has_qp)
		claim_release(&id->claim);
	id->has_qp = false;
}

static void discard(struct ucma_id *id)
{
	ucma_release_qp(id);
	link_remove(&id->link);
	ucma_id_free(id);
}

void ucma_destroy(struct ucma_id *id)
{
	struct ucma_event *event;

	ucma_link_sync(id); /* a report may still be on its way, with the reason for an end */
	while ((event = ucma_take_event(id->channel, id))) {
		if (event->body.event == UCMA_CONNECT_REQUEST)
			discard(ucma_id_find(event->body.id));
		free(event);
	}
	discard(id);
}

/* MPA revision 1 states no Read depths. Report our largest then, as most cards do. */
static uint8_t depth_of(uint16_t stated)
{
	return (uint8_t)MIN(stated, (uint16_t)QP_MAX_READS);
}

static bool data_fits(const struct iwcm_event *event)
{
	return event->private_data_len <= UINT8_MAX;
}

static const struct iwcm_cause too_long = { .status = -EMSGSIZE,
	                                    .reason = IWCM_REASON_PRIVATE_DATA_TOO_LONG };

static struct rdma_ucm_event_resp *raise_with_data(struct ucma_id *owner, enum ucma_event_type type,
                                                   const struct iwcm_event *event)
{
	struct rdma_ucm_event_resp *const body = ucma_raise(owner, type, event->status);

	if (!body)
		return NULL;
	body->param.conn.responder_resources = depth_of(event->peer_ord);
	body->param.conn.initiator_depth = depth_of(event->peer_ird);
	body->param.conn.private_data_len = (uint8_t)event->private_data_len;
	memcpy(body->param.conn.private_data, event->private_data, event->private_data_len);
	return body;
}

void ucma_link_sync(struct ucma_id *id)
{
	const struct conn_status status =
		id->has_qp ? claim_status(&id->claim,
	                                  id->daemon_disconnected ? INTEREST_ORDERLY_END : 0)
			   : (struct conn_status){ .ended = true };

	if (id->link.handle && id->has_qp)
		conn_report(&status, &id->reported, link_channel(), id->link.handle);
	id->reported = status;
	if (id->state == UCMA_CONNECTED && (id->daemon_disconnected || status.peer_silent) &&
	    status.ended) {
		id->state = UCMA_CLOSED;
		ucma_raise(id, UCMA_DISCONNECTED, 0);
	}
	if (id->state == UCMA_CLOSED && id->daemon_finished) {
		id->daemon_finished = false;
		ucma_raise(id, UCMA_TIMEWAIT_EXIT, 0);
		ucma_release_qp(id);
	}
}

static void explain_terminate(const struct claim *claim)
{
	const struct ucma_id *const id = CONTAINER_OF(claim, struct ucma_id, claim);

	if (cause_has_terminate(&claim->status.cause))
		verbose_failure(&id->remote, &claim->status.cause);
}

/* A Terminate has been explained already, and says more than what the daemon saw. */
static void explain_failure(struct ucma_id *id, const struct iwcm_cause *cause)
{
	const struct conn_status status = claim_status(&id->claim, 0);

	if (!cause_has_terminate(&status.cause))
		verbose_failure(&id->remote, cause);
}

static void on_report(struct report *report)
{
	ucma_link_sync(CONTAINER_OF(report, struct ucma_id, claim.report));
}

static void refuse(struct ucma_id *id, enum iwcm_reason reason)
{
	iwcm_disconnect_ex(link_channel(), id->link.handle, IWCM_CLOSE_RESET,
	                   &(struct iwcm_cause){ .reason = (uint8_t)reason });
	link_remove(&id->link);
}

static void on_request(struct ucma_id *listener, const struct iwcm_event *event)
{
	struct ucma_id *const child = data_fits(event) ? ucma_create(listener->channel) : NULL;

	if (!data_fits(event))
		verbose_failure(&event->info.remote, &too_long);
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

	struct rdma_ucm_event_resp *const body =
		raise_with_data(listener, UCMA_CONNECT_REQUEST, event);
	if (body)
		body->id = child->number;
	else
		discard(child);
}

static void on_failure(struct ucma_id *id, enum ucma_event_type type,
                       const struct iwcm_event *event)
{
	/* A request has no uid to address an event to until it is accepted. That fails instead. */
	if (id->uid && data_fits(event))
		raise_with_data(id, type, event);
	else if (id->uid)
		ucma_raise(id, UCMA_CONNECT_ERROR, too_long.status);
	explain_failure(id, data_fits(event) ? &event->info.cause : &too_long);
	id->state = UCMA_FAILED;
	if (id->has_qp && id->passive)
		claim_abort(&id->claim);
	ucma_release_qp(id);
}

/* Returns false if the id has failed. */
static bool take_socket(struct ucma_id *id, const struct iwcm_event *event)
{
	const struct conn_handoff handoff = { event->fd, event->memory_fd, event->info.agreement };
	struct iwcm_cause cause = too_long;

	id->local = event->info.local;
	if (data_fits(event))
		cause = (struct iwcm_cause){ .status = claim_start(&id->claim, &handoff),
			                     .reason = IWCM_REASON_SYSTEM_ERROR };
	else
		conn_refuse(&handoff);
	if (cause.status == 0)
		return true;
	refuse(id, cause.reason);
	on_failure(id, UCMA_CONNECT_ERROR,
	           &(struct iwcm_event){ .status = cause.status, .info.cause = cause });
	return false;
}

static void translate(struct link_user *user, const struct iwcm_event *event)
{
	struct ucma_id *const id = CONTAINER_OF(user, struct ucma_id, link);

	if (event->fd >= 0 && !take_socket(id, event))
		return;
	switch (event->type) {
	case IWCM_EVENT_CONNECT_REQUEST:
		on_request(id, event);
		return;
	case IWCM_EVENT_ESTABLISHED:
		/* librdmacm turns CONNECT_RESPONSE into ESTABLISHED if it manages the QP. */
		id->state = UCMA_CONNECTED;
		id->response_due = !id->passive;
		raise_with_data(id, id->passive ? UCMA_ESTABLISHED : UCMA_CONNECT_RESPONSE, event);
		break;
	case IWCM_EVENT_REJECTED:
		on_failure(id, UCMA_REJECTED, event);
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
		if (event->status != 0)
			explain_failure(id, &event->info.cause);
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

	if (id->state == UCMA_BOUND || id->state == UCMA_HAS_ADDR || id->state == UCMA_HAS_ROUTE)
		id->state = UCMA_FAILED;
}

struct ucma_id *ucma_create(struct ucma_channel *channel)
{
	struct ucma_id *const id = ucma_id_new(channel);

	if (!id)
		return NULL;
	id->link = (struct link_user){ .on_event = translate, .on_link_lost = on_link_lost };
	id->claim = (struct claim){ .report.deliver = on_report, .explain = explain_terminate };
	return id;
}

int ucma_link_add(struct ucma_id *id)
{
	if (id->link.handle)
		return 0;

	const int error = link_add(&id->link);
	for (size_t i = 0; !error && i < ARRAY_LEN(id->options); i++) {
		if (id->options[i] >= 0)
			iwcm_set_option(link_channel(), id->link.handle, (enum iwcm_option)i,
			                id->options[i]);
	}
	return error;
}
