/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine/direct.h"

#include <errno.h>

#include "common/clock.h"
#include "engine/reach.h"

enum {
	MAX_LEN = 1 << 20,     /* a deregistration may have to wait for so much */
	STREAM_GAP_NS = 10000, /* about what waking the target takes */
	BULK_LEN =
		32 * 1024, /* from here on, the ring's second copy costs more than a system call */
};

#define GET(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)

/* Grows whenever the peer has sent or done something. */
static uint64_t news_of(const struct endpoint *endpoint)
{
	const struct conn *const conn = &endpoint->conn;

	return endpoint->counted.bytes_received + conn->traffic.bytes_received +
	       GET(carrier_peers_board(conn->carrier)->epoch);
}

/* Such a stream is faster through the ring, which makes no system calls. */
static bool is_in_small_stream(const struct endpoint *endpoint, const struct wqe *wqe)
{
	const struct qp *const qp = &endpoint->qp;
	const bool needs_answer = wqe->opcode == IBV_WC_RDMA_READ || qp->rules != RULES_IWARP;

	if (wqe->len >= BULK_LEN)
		return false;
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
	qp_finish_lone_access(&endpoint->qp);
	endpoint->last_direct.polled = endpoint->qp.config.send_cq->polled;
	endpoint->last_direct.end_ns = clock_now_ns();
}

static __attribute__((noinline)) bool try_access(struct endpoint *endpoint, const struct wqe *wqe)
{
	struct board *const board = carrier_our_board(endpoint->conn.carrier);
	struct payload local;
	struct access access = { .is_write = wqe->opcode == IBV_WC_RDMA_WRITE, .local = &local };

	if (wqe->len > MAX_LEN || endpoint->last_direct.is_refused ||
	    is_in_small_stream(endpoint, wqe))
		return false;
	access.grant = find_grant(board, wqe->rkey, &access.serial);
	if (!access.grant) {
		ask_for(endpoint, board, wqe->rkey);
		return false;
	}
	if (!is_covered(&access, wqe) || !qp_map_lone_access(&endpoint->qp, &local))
		return false;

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

bool direct_try(struct endpoint *endpoint)
{
	const struct wqe *const wqe = qp_lone_access(&endpoint->qp);

	return wqe && conn_is_steady(&endpoint->conn) &&
	       carrier_peer_is_idle(endpoint->conn.carrier) && try_access(endpoint, wqe);
}
