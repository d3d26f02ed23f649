/* SPDX-License-Identifier: BSD-2-Clause */
/* What verbs calls do to an endpoint. Sending happens on the poster's thread. */
#include "engine/direct.h"
#include "engine/grants.h"
#include "engine/inside.h"
#include "engine/traffic.h"

enum {
	MAX_CORKED_LEN = 256 * 1024,
	CORKED_WQE_CHARGE = MAX_CORKED_LEN / 64,
};

void engine_enlist(struct engine *engine, struct endpoint *endpoint)
{
	endpoint->deadline.due_ns = NEVER;
	LIST_INSERT_HEAD(&engine->endpoints, endpoint, siblings);
	engine->endpoint_count++;
}

void engine_delist(struct engine *engine, struct endpoint *endpoint)
{
	LIST_REMOVE(endpoint, siblings);
	engine->endpoint_count--;
}

int endpoint_init(struct endpoint *endpoint, const struct qp_config *config,
                  struct engine_member *const queues[], size_t queue_count)
{
	engine_join(&endpoint->member, queues, queue_count);

	struct engine *const engine = engine_enter(&endpoint->member);
	const int error = qp_init(&endpoint->qp, config);
	if (!error) {
		conn_init(&endpoint->conn, &endpoint->qp);
		endpoint->anchor = &endpoint->member;
		engine_enlist(engine, endpoint);
	}
	engine_leave(engine);
	if (error)
		engine_remove(&endpoint->member);
	return error;
}

static void uncork(struct endpoint *endpoint)
{
	if (endpoint->corked_len > 0)
		conn_send(&endpoint->conn);
	endpoint->corked_len = 0;
}

bool endpoints_settle(struct engine *engine)
{
	struct endpoint *endpoint;
	bool has_backlog = false;

	LIST_FOREACH(endpoint, &engine->endpoints, siblings) {
		uncork(endpoint);
		traffic_collect(endpoint);
		has_backlog |=
			endpoint->paths && !endpoint->claim && paths_have_backlog(endpoint->paths);
	}
	return !has_backlog;
}

void endpoint_abort(struct endpoint *endpoint)
{
	uncork(endpoint);
	conn_abort(&endpoint->conn);
}

/* An accepted QP is ready to send before its socket has come. Only iWARP closes gracefully. */
void endpoint_close(struct endpoint *endpoint)
{
	if (endpoint->qp.state >= QP_RTS && endpoint->qp.rules == RULES_IWARP)
		conn_close(&endpoint->conn);
	else
		conn_abort(&endpoint->conn);
}

/* Its work ends without completions, and what is left of the close is the daemon's. */
static void drop_connection(struct engine *engine, struct endpoint *endpoint)
{
	struct conn *const conn = &endpoint->conn;

	uncork(endpoint);
	conn_discard(conn);
	if (endpoint->claim) {
		struct conn_status status = conn_status(conn);

		status.gone = true;
		claim_follow(endpoint->claim, status);
	}
	grants_close(endpoint);
	endpoint->last_direct = (struct last_direct){ 0 };
	traffic_collect(endpoint);
	endpoint_unwatch(engine, endpoint);
	endpoint->end_due_ns = 0;
	conn_destroy(conn);
}

void endpoint_destroy(struct endpoint *endpoint)
{
	struct engine *const engine = engine_enter(&endpoint->member);

	drop_connection(engine, endpoint);
	if (endpoint->claim)
		endpoint->claim->endpoint = NULL;
	qp_destroy(&endpoint->qp);
	engine_delist(engine, endpoint);
	engine_leave(engine);
	engine_remove(&endpoint->member);
}

/* Returns whether the WQEs from first on are to wait for the next turn. */
static bool corks(struct endpoint *endpoint, uint64_t first)
{
	const struct wq *const sq = &endpoint->qp.sq;

	if (endpoint->heat == HEAT_COLD || endpoint->conn.carrier->in_memory)
		return false;
	for (uint64_t index = first; endpoint->is_corked && index < sq->wqes.tail; index++)
		endpoint->corked_len += wq_at(sq, index)->len + (size_t)CORKED_WQE_CHARGE;
	if (endpoint->is_corked && endpoint->corked_len < MAX_CORKED_LEN)
		return true;
	endpoint->is_corked = true;
	endpoint->corked_len = 0;
	return false;
}

int endpoint_post_send(struct endpoint *endpoint, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct engine *const engine = engine_enter(&endpoint->member);
	struct conn *const conn = &endpoint->conn;
	const uint64_t first = endpoint->qp.sq.wqes.tail;
	const uint64_t effort = conn->effort;
	const int error =
		bad ? qp_post_send(&endpoint->qp, wr, bad) : qp_post_all_or_none(&endpoint->qp, wr);

	conn_note_post(conn);
	if (conn->peer_pid != 0 && direct_try(endpoint))
		standby_program_spins(&engine->standby);
	else if (endpoint->heat == HEAT_COLD && engine_stands_back(engine))
		endpoint_heat(engine, endpoint);
	if (error || !corks(endpoint, first))
		conn_send(conn);
	endpoint_follow(engine, endpoint);
	engine_count_post(engine, conn->effort - effort);
	engine_leave(engine);
	return error;
}

static SLOW_PATH void resume(struct engine *engine, struct endpoint *endpoint)
{
	conn_resume(&endpoint->conn);
	endpoint_follow_changes(engine, endpoint);
}

int endpoint_post_receive(struct endpoint *endpoint, struct ibv_recv_wr *wr,
                          struct ibv_recv_wr **bad)
{
	struct engine *const engine = engine_enter(&endpoint->member);
	const int error = qp_post_receive(&endpoint->qp, wr, bad);

	if (conn_awaits_receive(&endpoint->conn))
		resume(engine, endpoint);
	engine_leave(engine);
	return error;
}

void endpoints_resume(struct engine *engine, struct srq *srq)
{
	for (struct srq_waiter *waiter; (waiter = srq_serve_waiter(srq));)
		resume(engine, CONTAINER_OF(waiter, struct endpoint, qp.waiter));
}

static void act(struct engine *engine, struct endpoint *endpoint, enum qp_action action)
{
	switch (action) {
	case ACTION_CLOSE:
		endpoint_close(endpoint);
		break;
	case ACTION_FLUSH:
		endpoint_abort(endpoint);
		break;
	case ACTION_RESET:
		drop_connection(engine, endpoint);
		qp_reset(&endpoint->qp);
		break;
	default:
		conn_send(&endpoint->conn);
	}
}

void endpoint_query(struct endpoint *endpoint, struct ibv_qp_attr *attr)
{
	struct engine *const engine = engine_enter(&endpoint->member);

	qp_query(&endpoint->qp, attr);
	engine_leave(engine);
}

int endpoint_modify(struct endpoint *endpoint, const struct ibv_qp_attr *attr, int mask,
                    enum qp_action *action)
{
	struct engine *const engine = engine_enter(&endpoint->member);
	const int error = qp_modify(&endpoint->qp, attr, mask, action);

	if (!error) {
		grants_revoke_all(endpoint); /* its access flags may have changed */
		act(engine, endpoint, *action);
		endpoint_follow_changes(engine, endpoint);
	}
	engine_leave(engine);
	return error;
}

SLOW_PATH void endpoints_tap_poll(struct engine_cq *cq)
{
	struct engine *const engine = engine_enter(&cq->member);

	taps_note_poll(&cq->cq);
	engine_leave(engine);
}

void endpoints_tap_deregistration(uint32_t key)
{
	struct endpoint *endpoint;

	for (struct engine *engine = engine_first(); engine; engine = engine->next) {
		engine_lock(engine);
		LIST_FOREACH(endpoint, &engine->endpoints, siblings) {
			if (endpoint->conn.rx != RX_CLOSED)
				TAP(&endpoint->qp, deregistering, key);
		}
		engine_leave(engine);
	}
}

bool endpoint_retap(struct endpoint *endpoint, bool (*attach)(struct qp *qp))
{
	struct engine *const engine = engine_enter(&endpoint->member);
	const bool has_tap = attach(&endpoint->qp);

	if (has_tap && endpoint->conn.carrier) {
		conn_wake(&endpoint->conn);
		endpoint_follow_changes(engine, endpoint);
	}
	engine_leave(engine);
	return has_tap;
}
