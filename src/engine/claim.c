/* SPDX-License-Identifier: BSD-2-Clause */
/* What the connection manager does to an endpoint, and what it hears from it. */
#include "engine/inside.h"

#include <errno.h>

#include "engine/direct.h"
#include "engine/grants.h"
#include "engine/traffic.h"

static bool is_worth_report(const struct claim *claim, const struct conn_status *before)
{
	const struct conn_status *const now = &claim->status;
	const bool is_orderly = now->ended && !now->peer_silent && !now->gone;

	if ((claim->interests & INTEREST_PEER) && now->heard_peer != before->heard_peer)
		return true;
	if (before->awaits_answer && !now->awaits_answer)
		return true;
	if ((claim->interests & INTEREST_WORK) && now->wants_peer && !before->wants_peer)
		return true;
	if (now->ended && (!is_orderly || (claim->interests & INTEREST_ORDERLY_END)))
		return true;
	if ((claim->interests & INTEREST_ORDERLY_END) && now->peer_left != before->peer_left)
		return true;
	return now->cause.reason != before->cause.reason &&
	       now->cause.reason != IWCM_REASON_PEER_CLOSED;
}

void claim_follow(struct claim *claim, struct conn_status status)
{
	const struct conn_status before = claim->status;

	/* After an end, the QP may have been reset and have gone on to other things. */
	if (before.ended) {
		claim->status.gone |= status.gone;
		if (claim->status.gone != before.gone)
			reports_add(&claim->report);
		return;
	}
	claim->status = status;
	if (status.ended) {
		const struct cancel_mode mode = cancel_forbid();

		claim->explain(claim);
		cancel_allow(mode);
	}
	if (is_worth_report(claim, &before))
		reports_add(&claim->report);
}

static int take_locked(struct engine *engine, struct endpoint *endpoint)
{
	if (endpoint->claim)
		return -EADDRINUSE;
	if (endpoint->conn.carrier || conn_has_ended(&endpoint->conn))
		return -EINVAL;
	return engine_prepare(engine, engine->endpoint_count);
}

int claim_take(struct claim *claim, struct endpoint *endpoint, bool peer_is_ours)
{
	struct engine *const engine = engine_enter(&endpoint->member);
	struct qp *const qp = &endpoint->qp;
	const int error = take_locked(engine, endpoint);

	if (!error) {
		claim->endpoint = endpoint;
		claim->status = (struct conn_status){ 0 };
		endpoint->claim = claim;
		qp_expect_peer(qp, peer_is_ours);
		endpoint_follow_changes(engine, endpoint);
	}
	engine_leave(engine);
	return error;
}

static void release_rings(struct claim *claim)
{
	carrier_release_rings(claim->rings);
	claim->rings = NULL;
}

void claim_release(struct claim *claim)
{
	struct endpoint *const endpoint = claim->endpoint;

	if (endpoint) {
		struct engine *const engine = engine_enter(&endpoint->member);

		endpoint->claim = NULL;
		if (endpoint->conn.carrier)
			endpoint_abort(endpoint);
		else
			qp_expect_nobody(&endpoint->qp);
		endpoint_follow_changes(engine, endpoint);
		engine_leave(engine);
	}
	claim->endpoint = NULL;
	reports_withdraw(&claim->report);
	release_rings(claim);
}

uint32_t claim_conn_flags(struct claim *claim)
{
	if (!claim->rings)
		claim->rings = carrier_reserve_rings();
	return claim->rings ? IWCM_CONN_NATIVE : 0;
}

/* Returns NULL, with nothing locked, if the connection has ended. */
static struct engine *enter_unless_ended(const struct claim *claim)
{
	struct engine *const engine =
		claim->endpoint ? engine_enter(claim->endpoint->anchor) : NULL;

	if (!engine || !claim->status.ended)
		return engine;
	engine_leave(engine);
	return NULL;
}

static void follow_and_leave(struct engine *engine, const struct claim *claim)
{
	endpoint_follow_changes(engine, claim->endpoint);
	engine_leave(engine);
}

int claim_start(struct claim *claim, const struct conn_handoff *handoff)
{
	release_rings(claim);

	struct engine *const engine = enter_unless_ended(claim);
	if (!engine) {
		conn_refuse(handoff);
		return -ECONNABORTED;
	}

	const int error = conn_start(&claim->endpoint->conn, handoff);
	grants_note_new_peer();
	if (claim->endpoint->conn.peer_pid != 0)
		claim->endpoint->conn.bypass = direct_bypass;
	/* If the RTR is there already, that saves waking both of our threads. */
	if (!error && (claim->interests & INTEREST_PEER))
		conn_spin(&claim->endpoint->conn);
	follow_and_leave(engine, claim);
	return error;
}

uint64_t claim_retry_time_ns(const struct claim *claim)
{
	struct engine *const engine = enter_unless_ended(claim);

	if (!engine)
		return 0;

	const struct qp *const qp = &claim->endpoint->qp;
	const uint64_t time_ns = qp->rules == RULES_INFINIBAND ? qp_retry_time_ns(qp) : 0;
	engine_leave(engine);
	return time_ns;
}

void claim_expect_psn(struct claim *claim, uint32_t psn)
{
	struct engine *const engine = enter_unless_ended(claim);

	if (!engine)
		return;
	qp_expect_psn(&claim->endpoint->qp, psn);
	follow_and_leave(engine, claim);
}

void claim_miss_peer(struct claim *claim, const struct iwcm_cause *cause)
{
	release_rings(claim);

	struct engine *const engine = enter_unless_ended(claim);
	if (!engine)
		return;
	conn_miss_peer(&claim->endpoint->conn, cause);
	traffic_collect(claim->endpoint);
	follow_and_leave(engine, claim);
}

void claim_renew(struct claim *claim)
{
	struct engine *const engine = enter_unless_ended(claim);

	if (!engine)
		return;
	endpoint_unwatch(engine, claim->endpoint);
	grants_close(claim->endpoint);
	traffic_collect(claim->endpoint);
	conn_destroy(&claim->endpoint->conn);
	if (claim->endpoint->qp.rules == RULES_UNRELIABLE)
		qp_drop_partial_messages(&claim->endpoint->qp);
	follow_and_leave(engine, claim);
}

void claim_close(struct claim *claim)
{
	struct engine *const engine = enter_unless_ended(claim);

	if (!engine)
		return;
	endpoint_close(claim->endpoint);
	follow_and_leave(engine, claim);
}

void claim_abort(struct claim *claim)
{
	struct engine *const engine = enter_unless_ended(claim);

	if (!engine)
		return;
	endpoint_abort(claim->endpoint);
	follow_and_leave(engine, claim);
}

struct conn_status claim_status(struct claim *claim, unsigned int interests)
{
	if (!claim->endpoint)
		return claim->status;

	struct engine *const engine = engine_enter(claim->endpoint->anchor);
	const struct conn_status status = claim->status;
	claim->interests |= interests;
	engine_leave(engine);
	return status;
}
