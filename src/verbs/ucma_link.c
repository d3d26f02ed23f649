/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/ucma_link.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cause.h"
#include "common/util.h"
#include "verbs/verbose.h"

enum {
	EVENTS_PER_TURN = 64,
};

struct link {
	struct watch watch;
	struct iwcm_channel *channel;
};

static struct link *current;

struct iwcm_channel *ucma_link(void)
{
	return current->channel;
}

static void discard(struct ucma_id *id)
{
	if (id->qp)
		qp_unclaim(id->qp);
	if (id->handle)
		iwcm_destroy_id(ucma_link(), id->handle);
	ucma_id_free(id);
}

void ucma_destroy(struct ucma_id *id)
{
	struct ucma_event *event;

	while ((event = ucma_take_event(id->channel, id))) {
		if (event->body.event == UCMA_CONNECT_REQUEST)
			discard(ucma_id_find(event->body.id));
		free(event);
	}
	discard(id);
}

/* An unstated depth reads as our largest, as on most cards, so that Reads work with revision 1. */
static uint8_t depth_of(uint16_t stated)
{
	return (uint8_t)MIN(stated, (uint16_t)DEVICE_MAX_READS);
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
	const struct conn_news news =
		id->qp ? qp_news(id->qp) : (struct conn_news){ .ended = true };

	if (cause_has_terminate(&news.cause) && !cause_has_terminate(&id->reported.cause))
		verbose_failure(&id->remote, &news.cause);
	if (id->handle && id->qp)
		conn_report(&news, &id->reported, ucma_link(), id->handle);
	id->reported = news;
	if (id->state == UCMA_CONNECTED && id->daemon_disconnected && news.ended) {
		id->state = UCMA_CLOSED;
		ucma_raise(id, UCMA_DISCONNECTED, 0);
	}
	if (id->state == UCMA_CLOSED && id->daemon_finished) {
		id->daemon_finished = false;
		ucma_raise(id, UCMA_TIMEWAIT_EXIT, 0);
		if (id->qp)
			qp_unclaim(id->qp);
		id->qp = NULL;
	}
}

void ucma_link_on_qp_news(uint32_t cookie)
{
	lock_take(&ucma_lock);

	struct ucma_id *const id = ucma_id_find(cookie);
	if (id)
		ucma_link_sync(id);
	lock_release(&ucma_lock);
}

static void refuse(iwcm_id handle, enum iwcm_reason reason)
{
	iwcm_disconnect_ex(ucma_link(), handle, IWCM_CLOSE_RESET,
	                   &(struct iwcm_cause){ .reason = (uint8_t)reason });
	iwcm_destroy_id(ucma_link(), handle);
}

static void on_request(struct ucma_id *listener, const struct iwcm_event *event)
{
	struct ucma_id *const child = data_fits(event) ? ucma_id_new(listener->channel) : NULL;

	if (!data_fits(event))
		verbose_failure(&event->info.remote, &too_long);
	if (!child) {
		iwcm_destroy_id(ucma_link(), event->id); /* which rejects it */
		return;
	}
	child->state = UCMA_REQUESTED;
	child->passive = true;
	child->handle = event->id;
	child->local = event->info.local;
	child->remote = event->info.remote;
	iwcm_set_context(ucma_link(), event->id, child);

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
	/* An id that was never accepted has no name in librdmacm. Its accept fails instead. */
	if (id->uid && data_fits(event))
		raise_with_data(id, type, event);
	else if (id->uid)
		ucma_raise(id, UCMA_CONNECT_ERROR, too_long.status);
	if (!cause_has_terminate(&id->reported.cause))
		verbose_failure(&id->remote, data_fits(event) ? &event->info.cause : &too_long);
	id->state = UCMA_FAILED;
	if (!id->qp)
		return;
	if (id->passive)
		qp_abort(id->qp);
	qp_unclaim(id->qp);
	id->qp = NULL;
}

/* Returns false if the id has failed. */
static bool take_socket(struct ucma_id *id, const struct iwcm_event *event)
{
	struct iwcm_cause cause = too_long;

	id->local = event->info.local;
	if (data_fits(event))
		cause = (struct iwcm_cause){ .status = qp_start(id->qp, event->fd,
			                                        &event->info.agreement),
			                     .reason = IWCM_REASON_SYSTEM_ERROR };
	else
		close(event->fd);
	if (cause.status == 0)
		return true;
	refuse(id->handle, cause.reason);
	id->handle = 0;
	on_failure(id, UCMA_CONNECT_ERROR,
	           &(struct iwcm_event){ .status = cause.status, .info.cause = cause });
	return false;
}

static void translate(const struct iwcm_event *event)
{
	struct ucma_id *const id = event->context;

	if (event->fd >= 0 && !take_socket(id, event))
		return;
	switch (event->type) {
	case IWCM_EVENT_CONNECT_REQUEST:
		on_request(id, event);
		return;
	case IWCM_EVENT_ESTABLISHED:
		/* librdmacm makes ESTABLISHED of CONNECT_RESPONSE, unless the QP is the program's.
		 */
		id->state = UCMA_CONNECTED;
		raise_with_data(id, id->passive ? UCMA_ESTABLISHED : UCMA_CONNECT_RESPONSE, event);
		break;
	case IWCM_EVENT_REJECTED:
		on_failure(id, UCMA_REJECTED, event);
		break;
	case IWCM_EVENT_UNREACHABLE:
		on_failure(id, UCMA_UNREACHABLE, event);
		break;
	case IWCM_EVENT_CONNECT_ERROR:
		/* Linux gives a listener no such event, and servers exit on it with all their
		 * peers. */
		if (id->state == UCMA_LISTENING) {
			verbose_listener_gone(&id->local, &event->info.cause);
			id->state = UCMA_FAILED;
		} else {
			on_failure(id, UCMA_CONNECT_ERROR, event);
		}
		break;
	case IWCM_EVENT_DISCONNECTED:
		if (event->status != 0 && !cause_has_terminate(&id->reported.cause))
			verbose_failure(&id->remote, &event->info.cause);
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

/* Established connections go on without the daemon. The next id that needs one links anew. */
static void forget_link(void)
{
	for (struct ucma_id *id = ucma_ids; id; id = id->hh.next) {
		id->handle = 0;
		if (id->state == UCMA_BOUND || id->state == UCMA_HAS_ADDR ||
		    id->state == UCMA_HAS_ROUTE)
			id->state = UCMA_FAILED;
	}
	iwcm_close(current->channel);
	current = NULL;
}

static void on_readable(struct watch *watch)
{
	struct iwcm_event event;

	lock_take(&ucma_lock);
	for (int i = 0; i < EVENTS_PER_TURN && current && watch == &current->watch; i++) {
		if (iwcm_get_event(ucma_link(), &event, 0) == 0) {
			translate(&event);
		} else if (errno == ENOTCONN) {
			progress_retire(watch);
			forget_link();
		} else {
			break;
		}
	}
	lock_release(&ucma_lock);
}

static void on_release(struct watch *watch)
{
	free(CONTAINER_OF(watch, struct link, watch));
}

/* A child that kept the link open would hide its parent's death from the daemon. */
static void on_disown(struct watch *watch)
{
	forget_link();
}

static int open_link(void)
{
	struct link *const link = malloc(sizeof(*link));

	if (!link)
		return -ENOMEM;
	*link = (struct link){
		.watch = { .ready = on_readable, .release = on_release, .disown = on_disown },
		.channel = iwcm_open(NULL, IWCM_OPEN_START_DAEMON),
	};

	if (!link->channel)
		verbose_no_daemon();

	int error = link->channel ? progress_add(&link->watch, iwcm_fd(link->channel)) : -ENODEV;
	if (error) {
		iwcm_close(link->channel);
		free(link);
		return error;
	}
	current = link;
	error = progress_update(&link->watch, POLLIN, NEVER);
	if (error) {
		progress_retire(&link->watch);
		forget_link();
	}
	return error;
}

int ucma_link_add(struct ucma_id *id)
{
	if (id->handle)
		return 0;

	const int error = current ? 0 : open_link();
	if (error)
		return error;
	return iwcm_create_id(ucma_link(), &id->handle, id) == 0 ? 0 : -errno;
}
