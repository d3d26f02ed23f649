/* SPDX-License-Identifier: BSD-2-Clause */
#include "control/datagrams.h"

#include <errno.h>

#include "common/addr.h"
#include "common/cause.h"
#include "control/alarm.h"
#include "control/gids.h"
#include "control/peer_user.h"
#include "control/request.h"
#include "control/verbose.h"
#include "engine/paths.h"

enum {
	PAUSE_MS = 100, /* after a failure, so that a stream for nobody costs few dials */
};

/* A UD QP, as the control thread sees it. */
struct hub {
	struct paths paths;
	struct answerer answerer;
};

enum line_state {
	LINE_IDLE,
	LINE_PAUSED,
	LINE_DIALLING,
	LINE_ACCEPTING,
	LINE_CONNECTED,
};

/* A path, as the control thread sees it. */
struct line {
	struct path path;
	enum line_state state;
	struct link_user link;
	struct alarm pause;
	uint32_t qp_num;
};

static void free_line(struct line *line)
{
	alarm_cancel(&line->pause);
	claim_release(&line->path.claim);
	free(line);
}

static void hang_up(struct line *line, const struct iwcm_cause *cause)
{
	if (line->link.handle)
		iwcm_disconnect_ex(link_channel(), line->link.handle, IWCM_CLOSE_ABANDONED, cause);
	link_remove(&line->link);
}

/* The line may be gone afterwards. */
static void renew(struct line *line, bool drops, uint32_t pause_ms)
{
	link_remove(&line->link);
	if (!path_renew(&line->path, drops)) {
		free_line(line);
		return;
	}
	line->state = LINE_PAUSED;
	alarm_set(&line->pause, pause_ms);
}

/* Datagrams wait for a daemon to return, but not for a peer. */
static void fail(struct line *line, const struct iwcm_cause *cause)
{
	const bool drops = line->state == LINE_DIALLING && cause->reason != IWCM_REASON_DAEMON_LOST;

	if (drops)
		verbose_datagrams_dropped(line->qp_num, line->path.key.qp_num, &line->path.key.gid,
		                          cause);
	renew(line, drops, PAUSE_MS);
}

static void fail_with_errno(struct line *line, int status)
{
	const struct iwcm_cause cause = request_cause_of(status);

	fail(line, &cause);
}

static void dial(struct line *line)
{
	const struct origin *const origin = &line->path.origin;
	const struct route route = { .source = origin->destination, .destination = origin->source };
	const struct introduction introduction = { .service = IWCM_SERVICE_UD,
		                                   .qp_num = line->qp_num,
		                                   .peer_qp_num = origin->qp_num };

	line->state = LINE_DIALLING;
	path_note_dial(&line->path);

	const int error = request_send(&line->link, &line->path.claim, &route, &introduction, 0);
	if (error)
		fail_with_errno(line, error);
}

static void on_pause_over(struct alarm *alarm)
{
	dial(CONTAINER_OF(alarm, struct line, pause));
}

static void on_report(struct report *report)
{
	struct line *const line = CONTAINER_OF(report, struct line, path.claim.report);
	const struct conn_status status = claim_status(&line->path.claim, 0);

	if (status.ended) {
		hang_up(line, &status.cause);
		renew(line, false, reason_is_orderly(status.cause.reason) ? 0 : PAUSE_MS);
	} else if (status.wants_peer && line->state == LINE_IDLE) {
		dial(line);
	}
}

static void start(struct line *line, const struct iwcm_event *event)
{
	struct conn_handoff handoff = conn_handoff_of(event);

	handoff.agreement.role = IWCM_ROLE_BY_HAND; /* so either end may speak first */

	const int error = claim_start(&line->path.claim, &handoff);
	if (error)
		fail_with_errno(line, error);
	else
		line->state = LINE_CONNECTED;
}

static void on_event(struct link_user *user, const struct iwcm_event *event)
{
	struct line *const line = CONTAINER_OF(user, struct line, link);

	if (event->type == IWCM_EVENT_ESTABLISHED)
		start(line, event);
	else if (line->state != LINE_CONNECTED)
		fail(line, &event->info.cause);
	else if (event->info.role == IWCM_ROLE_BY_HAND)
		claim_abort(&line->path.claim); /* the daemon has no socket to end it by */
}

static void explain(const struct claim *claim)
{
}

static struct path *make_line(struct paths *paths, const struct path_key *key)
{
	struct line *const line = lines_zalloc(sizeof(*line));

	if (!line)
		return NULL;
	line->path.claim = (struct claim){ .report.deliver = on_report,
		                           .explain = explain,
		                           .interests = INTEREST_WORK | INTEREST_ORDERLY_END };
	line->path.origin = (struct origin){ .source = key->gid, .qp_num = key->qp_num };
	gid_at(key->source_index, &line->path.origin.destination);
	line->link.on_event = on_event;
	line->pause.ring = on_pause_over;
	line->qp_num = paths->owner->qp.number;
	return &line->path;
}

static void answer(struct answerer *answerer, struct request *request)
{
	struct hub *const hub = CONTAINER_OF(answerer, struct hub, answerer);
	const struct in6_addr own = addr_as_v6(&request->info.local);
	const int index = gid_index_of(&own);

	if (index < 0) {
		request_reject(request, IWCM_REASON_WRONG_GID);
		return;
	}

	const struct path_key key = { addr_as_v6(&request->info.remote),
		                      request->introduction.qp_num, (uint32_t)index };
	/* The QP number is only the peer's claim. Another user must not get that QP's datagrams. */
	struct path *const path = paths_add(&hub->paths, &key, peer_is_trusted(&request->info));
	if (!path) {
		request_reject(request, IWCM_REASON_NO_PEER_QP);
		return;
	}

	struct line *const line = CONTAINER_OF(path, struct line, path);
	line->state = LINE_ACCEPTING;
	if (request_accept(request, &line->link, &path->claim) != 0)
		renew(line, false, 0);
}

int datagrams_open(struct numbered_endpoint *qp)
{
	if (qp->answerer)
		return requests_expect(qp, qp->answerer);

	struct hub *const hub = malloc(sizeof(*hub));
	if (!hub)
		return -ENOMEM;
	*hub = (struct hub){ .paths.make = make_line, .answerer.answer = answer };
	qp->answerer = &hub->answerer;

	int error = paths_open(&hub->paths, &qp->endpoint);
	if (!error)
		error = requests_expect(qp, &hub->answerer);
	if (error)
		datagrams_close(qp);
	return error == -EADDRINUSE ? -EINVAL : error;
}

void datagrams_close(struct numbered_endpoint *qp)
{
	if (qp->endpoint.qp.config.service != SERVICE_UD || !qp->answerer)
		return;

	struct hub *const hub = CONTAINER_OF(qp->answerer, struct hub, answerer);
	for (struct path *path; (path = paths_close_one(&hub->paths));) {
		struct line *const line = CONTAINER_OF(path, struct line, path);

		hang_up(line, &(struct iwcm_cause){ .reason = IWCM_REASON_LOCAL_CLOSE });
		free_line(line);
	}
	qp->answerer = NULL;
	free(hub);
}
