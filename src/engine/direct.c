/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/direct.h"

#include <errno.h>

#include "common/clock.h"
#include "engine/reach.h"

enum {
	MAX_LEN = 1 << 20,      /* a deregistration may have to wait for so much */
	STREAM_GAP_NS = 10000,  /* about what waking the target takes */
	LONG_RUN_LEN = 1 << 20, /* is worth the wait for the ring to drain */
	DRAIN_PATIENCE_NS = 100000,
	DRAIN_RETRY_NS = 10000000, /* the peer may need our processor, so waiting must be rare */
};

#define GET(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)

/* Grows whenever the peer has sent or done something. */
static uint64_t news_of(const struct endpoint *endpoint)
{
	const struct conn *const conn = &endpoint->conn;

	return endpoint->counted.bytes_received + conn->traffic.bytes_received +
	       GET(carrier_peers_board(conn->carrier)->epoch);
}

/* A stream of small requests is faster through the ring, which makes no system calls. */
static bool is_in_stream(const struct endpoint *endpoint, const struct wqe *wqe)
{
	const struct qp *const qp = &endpoint->qp;
	const bool needs_answer = wqe->opcode == IBV_WC_RDMA_READ || qp->rules != RULES_IWARP;

	if (needs_answer && qp->config.send_cq->polled != endpoint->last_direct.polled)
		return false;
	return news_of(endpoint) == endpoint->last_direct.news &&
	       clock_now_ns() < endpoint->last_direct.end_ns + STREAM_GAP_NS;
}

/* Returns NULL if the key has none. */
static const struct grant *find_grant(const struct board *board, uint32_t key, uint64_t *serial)
{
	for (const struct grant *grant = board->grants; grant < board->grants + BOARD_GRANTS;
	     grant++) {
		*serial = grant->serial;
		if (*serial != 0 && GET(grant->key) == key)
			return grant;
	}
	return NULL;
}

static void ask_for(struct endpoint *endpoint, struct board *board, uint32_t key)
{
	const int saved_errno = errno;

	board->initiators_guard = reach_guard();
	errno = saved_errno;
	endpoint->last_direct.is_refused = reach_guard() == 0;
	board->wanted_key = key;
	board->wishes++;
}

/*
 * The kernel copies fewer than eight bytes one by one, so it would tear a word of two or four. On
 * Intel processors with FSRM it also loads the last byte of any copy apart from the rest.
 */
static bool would_tear(const struct access *access, uint64_t len)
{
	const uint64_t end = access->memory + len;

	if (!access->is_write)
		return len > 1 && len <= sizeof(uint64_t) && powerof2(len) && end % len == 0;
	return len > 1 && end % sizeof(uint16_t) == 0 &&
	       (len < sizeof(uint64_t) || end % sizeof(uint64_t) != 0);
}

/* Sets where its memory is, or returns false. */
static bool is_covered(struct access *access, const struct wqe *wqe)
{
	const struct grant *const grant = access->grant;
	const struct region_spec spec = { .address = GET(grant->address),
		                          .len = GET(grant->len),
		                          .access = GET(grant->access) };

	access->memory = GET(grant->memory) + (wqe->remote_address - spec.address);
	return region_check(&spec, NULL, wqe->remote_address, wqe->len,
	                    access->is_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ) ==
	               REGION_GRANTED &&
	       !would_tear(access, wqe->len);
}

static void finish(struct endpoint *endpoint, struct board *board, bool is_write, uint32_t len)
{
	_Atomic uint64_t *const count = is_write ? &board->bytes_written : &board->bytes_read;

	atomic_store_explicit(count, GET(*count) + len, memory_order_relaxed);
	conn_count_direct(&endpoint->conn, is_write ? len : 0, is_write ? 0 : len);
	qp_finish_access(&endpoint->qp);
	endpoint->last_direct.polled = endpoint->qp.config.send_cq->polled;
	endpoint->last_direct.end_ns = clock_now_ns();
}

/* Fills in all but the local memory if a grant covers the request, and else asks for one. */
static bool prepare(struct endpoint *endpoint, const struct wqe *wqe, struct access *access)
{
	struct board *const board = carrier_our_board(endpoint->conn.carrier);

	if (wqe->len > MAX_LEN || endpoint->last_direct.is_refused)
		return false;
	access->is_write = wqe->opcode == IBV_WC_RDMA_WRITE;
	access->grant = find_grant(board, wqe->rkey, &access->serial);
	if (!access->grant)
		ask_for(endpoint, board, wqe->rkey);
	return access->grant && is_covered(access, wqe);
}

/* The kernel also cuts a copy where our own pieces meet. */
static bool splits_last_word(const struct payload *local)
{
	return local->count > 1 && local->pieces[local->count - 1].iov_len < sizeof(uint64_t);
}

static bool carry_out(struct endpoint *endpoint, const struct wqe *wqe, struct access access)
{
	struct board *const board = carrier_our_board(endpoint->conn.carrier);
	struct payload local;

	if (!qp_map_access(&endpoint->qp, &local) || (access.is_write && splits_last_word(&local)))
		return false;
	access.local = &local;

	/* Before the copy, since the answer may come before that returns. */
	const uint64_t news = news_of(endpoint);
	const int error = reach_copy(endpoint->conn.peer_pid, board, &access);
	endpoint->last_direct.is_refused = error != 0 && error != EFAULT && error != ECANCELED;
	if (error)
		return false;
	endpoint->last_direct.news = news + (access.is_write ? 0 : wqe->len);
	finish(endpoint, board, access.is_write, wqe->len);
	return true;
}

static bool all_sent_has_completed(const struct qp *qp)
{
	return qp->requester.next == qp->sq.wqes.head;
}

static __attribute__((noinline)) bool try_lone_request(struct endpoint *endpoint)
{
	const struct wqe *const wqe = qp_next_access(&endpoint->qp);
	struct access access;

	return wqe && !is_in_stream(endpoint, wqe) && prepare(endpoint, wqe, &access) &&
	       carry_out(endpoint, wqe, access);
}

bool direct_try(struct endpoint *endpoint)
{
	const struct qp *const qp = &endpoint->qp;

	return qp->sq.wqes.tail - qp->sq.wqes.head == 1 && all_sent_has_completed(qp) &&
	       conn_is_steady(&endpoint->conn) && carrier_peer_is_idle(endpoint->conn.carrier) &&
	       try_lone_request(endpoint);
}

static bool waits_for_drain(struct endpoint *endpoint)
{
	uint64_t *const since_ns = &endpoint->last_direct.drain_ns;
	const uint64_t now_ns = clock_now_ns();

	if (now_ns - *since_ns > DRAIN_RETRY_NS && qp_has_bulk_run(&endpoint->qp, LONG_RUN_LEN))
		*since_ns = now_ns;
	return now_ns - *since_ns < DRAIN_PATIENCE_NS;
}

enum bypass direct_bypass(struct conn *conn)
{
	struct endpoint *const endpoint = CONTAINER_OF(conn, struct endpoint, conn);
	const struct qp *const qp = &endpoint->qp;
	const struct wqe *const wqe = qp_next_access(qp);
	struct access access;

	/* What we owe the peer must not wait behind our own work. */
	if (!wqe || qp->state != QP_RTS || conn->rx != RX_OPEN || qp_owes_response(qp) ||
	    qp_owes_control(qp) || !prepare(endpoint, wqe, &access))
		return BYPASS_DECLINED;
	if (!all_sent_has_completed(qp) || !carrier_is_drained(conn->carrier))
		return waits_for_drain(endpoint) ? BYPASS_SOON : BYPASS_DECLINED;
	endpoint->last_direct.drain_ns = 0;
	return carry_out(endpoint, wqe, access) ? BYPASS_DONE : BYPASS_DECLINED;
}
