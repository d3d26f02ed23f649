/* SPDX-License-Identifier: BSD-2-Clause */
/* Work queues: the SQ and RQ of a QP, and the queue of an SRQ. */
#ifndef CORE_WQ_H
#define CORE_WQ_H

#include <netinet/in.h>

#include "core/fifo.h"
#include "core/packet.h"
#include "core/window.h"

enum wqe_state {
	WQE_POSTED,
	WQE_STARTED,   /* part of it has been sent or received */
	WQE_WRITTEN,   /* a Write has only its immediate data left to send */
	WQE_SENT,      /* it waits for the carrier, an ACK or a response */
	WQE_ANSWERING, /* part of its response has come */
	WQE_ANSWERED,
	WQE_APPLIED, /* a bind or an invalidation has taken effect */
	WQE_FAILED,  /* it has left its queue, with its failure or with no completion */
};

/* Where a datagram goes, and what its GRH will say. */
struct destination {
	struct in6_addr gid;
	uint32_t qp_num;
	uint8_t source_index; /* of our GID */
	uint8_t traffic_class;
	uint8_t hop_limit;
};

struct wqe {
	uint64_t wr_id;
	enum ibv_wc_opcode opcode;
	enum wqe_state state;
	enum ibv_wc_status failure; /* what it completes with if the QP fails first */
	uint32_t len;
	uint32_t done; /* bytes sent or placed */

	/* The rest is not set in a receive. */
	uint32_t number; /* once it is sent: a Read's or atomic's id, or else its message's count */
	enum attachment with;
	uint32_t value;
	uint32_t rkey; /* or a datagram's Q_Key, or the key to bind or invalidate */
	bool signalled;
	bool solicited;
	bool fenced;
	bool is_inline;
	union {
		struct {
			uint64_t remote_address;
			uint64_t operand;
			uint64_t compare;
		};
		struct destination destination;
		struct window_request bind;
	};

	struct ibv_sge sges[]; /* or the inline bytes */
};

/*
 * A WQE takes a slot from its post until its completion is polled, as on a card. So a CQ that is as
 * large as its queues together cannot overflow. A CQ with room to spare uses that room, and the
 * slot is then free as soon as the WQE completes. A queue that is attached later may find some of
 * its room in use.
 */
struct wq {
	struct fifo wqes;
	uint32_t max_sge;
	uint32_t used;     /* slots */
	struct wq *pool;   /* whose slots its WQEs take: its own, or its SRQ's */
	uint32_t held;     /* its completions in the CQ that still take a slot */
	uint32_t borrowed; /* and those that take spare room instead */
	uint64_t failed;   /* how many have ever ended as WQE_FAILED */
};

/* Returns false if memory has run out. */
bool wq_init(struct wq *wq, uint32_t depth, uint32_t max_sge, uint32_t max_inline);
void wq_destroy(struct wq *wq);

static inline struct wqe *wq_at(const struct wq *wq, uint64_t index)
{
	return fifo_at(&wq->wqes, index);
}

static inline struct wqe *wq_first(const struct wq *wq)
{
	return wq_at(wq, wq->wqes.head);
}

static inline bool wq_is_empty(const struct wq *wq)
{
	return fifo_is_empty(&wq->wqes);
}

/* The total length of the buffers; or UINT64_MAX if a WQE of this queue cannot hold so many. */
static inline uint64_t wq_measure(const struct wq *wq, const struct ibv_sge *sges, int count)
{
	uint64_t len = 0;

	if ((unsigned int)count > wq->max_sge)
		return UINT64_MAX;
	for (int i = 0; i < count; i++)
		len += sges[i].length;
	return len;
}

/* Takes a slot, and returns its WQE with what all kinds have filled in. NULL if there is none. */
static inline struct wqe *wq_append(struct wq *wq, uint64_t wr_id, enum ibv_wc_opcode opcode,
                                    uint32_t len)
{
	if (wq->used == wq->wqes.depth)
		return NULL;
	wq->used++;

	struct wqe *const wqe = wq_at(wq, wq->wqes.tail++);
	wqe->wr_id = wr_id;
	wqe->opcode = opcode;
	wqe->state = WQE_POSTED;
	wqe->failure = IBV_WC_WR_FLUSH_ERR;
	wqe->len = len;
	wqe->done = 0;
	return wqe;
}

/* Returns 0, EINVAL, or ENOMEM if the queue is full. */
int wq_post_receive(struct wq *wq, const struct ibv_recv_wr *wr);

/* Drops the WQEs that have not completed. */
void wq_discard(struct wq *wq);

/* How many have ever succeeded. */
static inline uint64_t wq_successes(const struct wq *wq)
{
	return wq->wqes.head - wq->failed;
}

static inline bool wqe_is_receive(const struct wqe *wqe)
{
	return wqe->opcode & IBV_WC_RECV;
}

static inline bool wqe_is_atomic(const struct wqe *wqe)
{
	return wqe->opcode == IBV_WC_FETCH_ADD || wqe->opcode == IBV_WC_COMP_SWAP;
}

/* Whether it sends nothing. */
static inline bool wqe_is_local(const struct wqe *wqe)
{
	return wqe->opcode == IBV_WC_BIND_MW || wqe->opcode == IBV_WC_LOCAL_INV;
}

static inline bool wqe_wants_response(const struct wqe *wqe)
{
	return wqe->opcode == IBV_WC_RDMA_READ || wqe_is_atomic(wqe);
}

#endif
