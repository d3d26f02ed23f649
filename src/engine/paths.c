/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/paths.h"

#include <string.h>

#include "common/clock.h"
#include "common/syscalls.h"
#include "engine/inside.h"
#include "engine/traffic.h"
#include "provider/native/datagram.h"

enum {
	MAX_QUEUED_LEN = 256 * 1024,
	DATAGRAM_CHARGE = 64,    /* what one counts against that, beyond its bytes */
	FULL_PATIENCE_MS = 2000, /* longer than a receiver waits before it drops */
};

struct queued_datagram {
	STAILQ_ENTRY(queued_datagram) next;
	uint32_t len;
	uint8_t header[DATAGRAM_HEADER_LEN];
	uint8_t bytes[];
};

static struct path *path_of(struct provider *provider)
{
	return CONTAINER_OF(provider, struct path, endpoint.conn.provider);
}

static bool enqueue(struct path *path, const struct datagram *datagram,
                    const struct payload *payload)
{
	struct queued_datagram *const queued = malloc(sizeof(*queued) + datagram->len);

	if (!queued)
		return false;
	queued->len = datagram->len;
	datagram_encode_header(datagram, queued->header);

	uint8_t *to = queued->bytes;
	for (size_t i = 0; i < payload->count; i++)
		to = mempcpy(to, payload->pieces[i].iov_base, payload->pieces[i].iov_len);
	STAILQ_INSERT_TAIL(&path->queue, queued, next);
	path->queued_len += queued->len + DATAGRAM_CHARGE;
	path->endpoint.conn.provider.has_backlog = true;
	return true;
}

static struct queued_datagram *dequeue(struct path *path)
{
	free(path->taken);
	path->taken = STAILQ_FIRST(&path->queue);
	STAILQ_REMOVE_HEAD(&path->queue, next);
	path->queued_len -= path->taken->len + DATAGRAM_CHARGE;
	path->predating_dial -= path->predating_dial > 0;
	path->full_until_ns = 0;
	path->endpoint.conn.provider.has_backlog = !STAILQ_EMPTY(&path->queue);
	return path->taken;
}

/* Both carriers copy a payload this small as it is put, so the one before can be freed. */
static bool produce(struct provider *provider, struct qp *qp, uint32_t max_len, struct frame *frame)
{
	qp->owes_terminate = false; /* nobody would act on it */
	if (!provider->has_backlog || qp->state == QP_ERROR)
		return false;

	struct queued_datagram *const queued = dequeue(path_of(provider));
	frame->header_len = sizeof(queued->header);
	memcpy(frame->header, queued->header, sizeof(queued->header));
	payload_clear(&frame->payload);
	frame->payload.count = 1;
	frame->payload.len = queued->len;
	frame->payload.pieces[0] = (struct iovec){ queued->bytes, queued->len };
	return true;
}

static enum qp_error consume(struct provider *provider, struct qp *qp, const uint8_t *bytes,
                             size_t len)
{
	struct path *const path = path_of(provider);
	struct paths *const paths = path->endpoint.paths;
	struct datagram datagram;
	const enum qp_error error = datagram_decode(bytes, len, &datagram);

	if (error != ERROR_NONE)
		return error;

	const enum datagram_fate fate = qp_receive_datagram(&paths->owner->qp, &path->origin,
	                                                    &datagram, !qp->responder.is_impatient);
	qp->responder.is_impatient &= fate != DATAGRAM_PLACED;
	qp->responder.dropped += fate == DATAGRAM_DROPPED;
	paths->has_stalled |= fate == DATAGRAM_WAITS;
	return fate == DATAGRAM_WAITS ? ERROR_NO_RECEIVE : ERROR_NONE;
}

static void ignore_event(struct qp *qp, enum ibv_event_type type)
{
}

/* With no queues to allocate, this cannot fail. */
static void prepare_for_connection(struct path *path)
{
	static const struct provider_ops ops = { produce, consume, NULL };
	struct endpoint *const endpoint = &path->endpoint;
	const struct qp_config *const shared = &endpoint->paths->owner->qp.config;

	qp_init(&endpoint->qp, &(struct qp_config){ .service = SERVICE_UD,
	                                            .send_cq = shared->send_cq,
	                                            .recv_cq = shared->recv_cq,
	                                            .raise = ignore_event });
	endpoint->qp.state = QP_RTS;
	conn_init(&endpoint->conn, &endpoint->qp);
	endpoint->conn.provider = provider_of(&ops, IWCM_RTR_NONE, false);
	endpoint->conn.provider.has_backlog = !STAILQ_EMPTY(&path->queue);
	path->claim.status = (struct conn_status){ 0 };
}

static struct path *find(const struct paths *paths, const struct path_key *key)
{
	struct path *path;

	HASH_FIND(hh, paths->by_key, key, sizeof(*key), path);
	return path;
}

static struct path *add(struct engine *engine, struct paths *paths, const struct path_key *key,
                        bool may_send)
{
	struct path *const path = engine_prepare(engine, engine->endpoint_count + 1) == 0
	                                  ? paths->make(paths, key)
	                                  : NULL;

	if (!path)
		return NULL;
	path->key = *key;
	STAILQ_INIT(&path->queue);
	path->claim.endpoint = &path->endpoint;
	path->endpoint.claim = &path->claim;
	path->endpoint.paths = paths;
	path->endpoint.anchor = &paths->owner->member;
	prepare_for_connection(path);
	engine_enlist(engine, &path->endpoint);
	LIST_INSERT_HEAD(&paths->all, path, siblings);
	if (may_send && !find(paths, key)) {
		HASH_ADD(hh, paths->by_key, key, sizeof(*key), path);
		path->is_listed = HASH_ADDED(path->hh);
	}
	return path;
}

/* The path for the next datagram. NULL if memory has run out. */
static struct path *path_to(struct engine *engine, struct paths *paths,
                            const struct destination *destination)
{
	const struct path_key key = { destination->gid, destination->qp_num,
		                      destination->source_index };
	struct path *const path = find(paths, &key);

	return path ? path : add(engine, paths, &key, true);
}

static bool is_full(const struct path *path)
{
	return path->queued_len >= MAX_QUEUED_LEN;
}

static bool holds_up_sq(struct path *path)
{
	if (!is_full(path))
		return false;
	if (path->full_until_ns == 0)
		path->full_until_ns = clock_after_ms(FULL_PATIENCE_MS);
	return clock_now_ns() < path->full_until_ns;
}

static void send_on(struct engine *engine, struct endpoint *endpoint)
{
	const uint64_t before = endpoint->conn.effort;

	if (engine_stands_back(engine))
		endpoint_heat(engine, endpoint);
	conn_send(&endpoint->conn);
	engine->effort += endpoint->conn.effort - before;
	endpoint_follow(engine, endpoint);
}

/* Moves the SQ's datagrams to their paths. Returns when to try again at the latest. */
static uint64_t distribute(struct engine *engine, struct paths *paths)
{
	struct qp *const qp = &paths->owner->qp;
	const struct destination *destination;
	struct datagram datagram;
	struct payload payload;

	while ((destination = qp_next_destination(qp))) {
		struct path *const path = path_to(engine, paths, destination);

		if (path && holds_up_sq(path))
			return path->full_until_ns;
		if (!qp_next_datagram(qp, &datagram, &payload))
			break;

		const bool is_queued = path && !is_full(path) && enqueue(path, &datagram, &payload);
		qp_carried(qp);
		if (is_queued)
			send_on(engine, &path->endpoint);
		else
			(path ? &path->endpoint.qp : qp)->responder.dropped++;
	}
	return NEVER;
}

static bool is_any_stalled(const struct paths *paths)
{
	const struct path *path;

	LIST_FOREACH(path, &paths->all, siblings) {
		if (path->endpoint.conn.rx == RX_STALLED)
			return true;
	}
	return false;
}

static void resume_stalled(struct engine *engine, struct paths *paths)
{
	struct qp *const qp = &paths->owner->qp;
	struct path *path;

	if (wq_is_empty(&qp->rq) && qp->state >= QP_RTR && qp->state != QP_ERROR &&
	    is_any_stalled(paths))
		return;
	paths->has_stalled = false;
	qp_lose_peer(qp); /* so it takes no more from an SRQ until a datagram asks */
	LIST_FOREACH(path, &paths->all, siblings) {
		if (path->endpoint.conn.rx == RX_STALLED) {
			conn_resume(&path->endpoint.conn);
			endpoint_follow_changes(engine, &path->endpoint);
		}
	}
}

void paths_follow(struct engine *engine, struct paths *paths)
{
	/* Following a path in turn leads here again. */
	if (paths->is_following)
		return;
	paths->is_following = true;
	if (paths->has_stalled)
		resume_stalled(engine, paths);
	endpoint_set_deadline(engine, paths->owner, distribute(engine, paths));
	paths->is_following = false;
}

bool paths_have_backlog(const struct paths *paths)
{
	const struct path *path;

	LIST_FOREACH(path, &paths->all, siblings) {
		const enum tx_state tx = path->endpoint.conn.tx;

		if (tx == TX_BLOCKED ||
		    (path->endpoint.conn.provider.has_backlog && tx != TX_CLOSED))
			return true;
	}
	return false;
}

int paths_open(struct paths *paths, struct endpoint *owner)
{
	struct engine *const engine = engine_enter(&owner->member);
	const int error = engine_prepare(engine, engine->endpoint_count);

	paths->owner = owner;
	if (!error) {
		owner->paths = paths;
		paths_follow(engine, paths);
	}
	engine_leave(engine);
	return error;
}

struct path *paths_add(struct paths *paths, const struct path_key *key, bool may_send)
{
	struct engine *const engine = engine_enter(&paths->owner->member);
	struct path *const path = add(engine, paths, key, may_send);

	engine_leave(engine);
	return path;
}

void path_note_dial(struct path *path)
{
	struct engine *const engine = engine_enter(path->endpoint.anchor);
	const struct queued_datagram *queued;

	path->predating_dial = 0;
	STAILQ_FOREACH(queued, &path->queue, next)
	path->predating_dial++;
	engine_leave(engine);
}

static void drop_queued(struct path *path, size_t count)
{
	for (; count > 0 && !STAILQ_EMPTY(&path->queue); count--) {
		dequeue(path);
		path->endpoint.qp.responder.dropped++;
	}
}

static void end_connection(struct engine *engine, struct path *path)
{
	traffic_collect(&path->endpoint);
	endpoint_unwatch(engine, &path->endpoint);
	conn_destroy(&path->endpoint.conn);
	qp_destroy(&path->endpoint.qp);
	free(path->taken);
	path->taken = NULL;
}

static void remove_path(struct engine *engine, struct paths *paths, struct path *path)
{
	if (path->is_listed)
		HASH_DELETE(hh, paths->by_key, path);
	LIST_REMOVE(path, siblings);
	engine_delist(engine, &path->endpoint);
	path->claim.endpoint = NULL;
}

bool path_renew(struct path *path, bool drops)
{
	struct paths *const paths = path->endpoint.paths;
	struct engine *const engine = engine_enter(path->endpoint.anchor);

	drop_queued(path, drops ? path->predating_dial : 0);
	end_connection(engine, path);

	const bool remains = !STAILQ_EMPTY(&path->queue);
	if (remains) {
		prepare_for_connection(path);
		path->claim.status.wants_peer = true;
	} else {
		remove_path(engine, paths, path);
	}
	paths_follow(engine, paths);
	engine_leave(engine);
	return remains;
}

struct path *paths_close_one(struct paths *paths)
{
	struct engine *const engine = engine_enter(&paths->owner->member);
	struct path *const path = LIST_FIRST(&paths->all);

	paths->is_following = true; /* for good, so that no path is added */
	if (path) {
		drop_queued(path, SIZE_MAX);
		end_connection(engine, path);
		remove_path(engine, paths, path);
	} else {
		paths->owner->paths = NULL;
	}
	engine_leave(engine);
	return path;
}

void paths_drain(struct endpoint *owner)
{
	if (owner->qp.config.service != SERVICE_UD)
		return;
	for (const uint64_t deadline_ns = clock_after_ms(PATHS_DRAIN_MS);; sys_poll(NULL, 0, 1)) {
		struct engine *const engine = engine_enter(&owner->member);
		const bool waits = owner->paths && paths_have_backlog(owner->paths);

		engine_leave(engine);
		if (!waits || clock_now_ns() >= deadline_ns)
			return;
	}
}
