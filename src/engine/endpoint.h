/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP with its connection, as its engine and the control thread see it. */
#ifndef ENGINE_ENDPOINT_H
#define ENGINE_ENDPOINT_H

#include "datapath/conn.h"
#include "engine/engine.h"
#include "engine/reports.h"

enum {
	MAX_HOT_SOCKETS = 2, /* beyond that, epoll is cheaper than trying each */
};

enum heat {
	HEAT_COLD,
	HEAT_HOT,
	HEAT_STEADY, /* hot, and with nothing to follow for as long as its conn is steady */
};

/* A report wakes a thread, so these changes make one only on request. */
enum claim_interest {
	INTEREST_PEER = 1 << 0,        /* the peer has been heard */
	INTEREST_ORDERLY_END = 1 << 1, /* the peer's FIN has come, which the daemon sees too */
	INTEREST_WORK = 1 << 2,        /* it wants a peer */
};

/* An rdma_cm id's or a pairing's hold on a QP, for one connection. */
struct claim {
	struct report report; /* set its callback, which hears of changes in status */
	/*
	 * Set this too. It may say why the connection has ended, before the program can see a flush
	 * and abort. It runs under the engine's lock.
	 */
	void (*explain)(const struct claim *claim);
	unsigned int interests; /* enum claim_interest; under the engine's lock once it is taken */
	struct endpoint *endpoint; /* NULL once the QP is destroyed */
	struct conn_status status; /* under the engine's lock. An end stays, even after a reset */
	void *rings;               /* address space for them, if there was any, until the start */
};

/* An initiator's latest direct access. */
struct last_direct {
	uint64_t end_ns;
	uint64_t polled;   /* of its CQ then */
	uint64_t news;     /* of the peer then */
	uint64_t drain_ns; /* when it began to wait for the ring to drain, if in vain so far */
	bool is_refused;   /* by the kernel, so it is not tried again */
};

struct endpoint {
	struct engine_member member;
	enum heat heat;
	LIST_ENTRY(endpoint) hot_siblings;
	struct deadline deadline;
	/* On a hot socket, posts after a turn's first wait for the next, to share a system call. */
	bool is_corked;
	size_t corked_len;
	struct conn conn;
	struct qp qp;

	struct iwcm_traffic counted; /* all that has been collected */
	short events;                /* that the epoll descriptor watches for */
	uint64_t effort_at_look;
	struct last_direct last_direct;
	struct grants *grants; /* NULL until the peer has asked for one */
	struct claim *claim;
	const struct engine_member *anchor; /* that has its engine: its own, or a path's QP's */
	struct paths *paths;                /* of a UD QP, or those among which it is; else NULL */
	uint64_t end_due_ns; /* when to tell of the peer's close at the latest; or 0 */
	LIST_ENTRY(endpoint) siblings;
};

/* For verbs. Each takes the engine's lock. Those that can fail return 0 or an errno. */

/* It starts as zero. queues are the members that the config's queues belong to. */
int endpoint_init(struct endpoint *endpoint, const struct qp_config *config,
                  struct engine_member *const queues[], size_t queue_count);

/* This one needs the link's lock. */
void endpoint_destroy(struct endpoint *endpoint);

/* Without bad, it posts all or none. */
int endpoint_post_send(struct endpoint *endpoint, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int endpoint_post_receive(struct endpoint *endpoint, struct ibv_recv_wr *wr,
                          struct ibv_recv_wr **bad);

/* It does all that qp_modify() asks for, but for ACTION_CONNECT. */
int endpoint_modify(struct endpoint *endpoint, const struct ibv_qp_attr *attr, int mask,
                    enum qp_action *action);

/* With the lock held: goes on with the QPs that were waiting for what was posted to an SRQ. */
void endpoints_resume(struct engine *engine, struct srq *srq);

void endpoint_query(struct endpoint *endpoint, struct ibv_qp_attr *attr);

/* For the tools. Each takes the locks, and calls that hook of each QP that has a tap. */
void endpoints_tap_poll(struct engine_cq *cq);
void endpoints_tap_deregistration(uint32_t key);

/* Has attach give its QP a tap, and goes on with what that has held back. Returns what attach does.
 */
bool endpoint_retap(struct endpoint *endpoint, bool (*attach)(struct qp *qp));

/*
 * With the lock held, when the program exits: sends what is corked, and collects the counts.
 * Returns false while datagrams have yet to leave.
 */
bool endpoints_settle(struct engine *engine);

/* For the control thread and rdma_cm, under the link's lock. */

/* Returns 0, -EADDRINUSE while another has it, -EINVAL if it has to be reset first, or the like. */
int claim_take(struct claim *claim, struct endpoint *endpoint, bool peer_is_ours);

/* Ends the connection, if there is one, and gives the QP up. */
void claim_release(struct claim *claim);

/* The flags to connect or accept with. It reserves what they ask for. */
uint32_t claim_conn_flags(struct claim *claim);

/* Takes over the descriptors in any case. Returns 0 or a negative errno. */
int claim_start(struct claim *claim, const struct conn_handoff *handoff);

/* See qp_retry_time_ns(), qp_expect_psn() and conn_miss_peer(). UC has no time to retry. */
uint64_t claim_retry_time_ns(const struct claim *claim);
void claim_expect_psn(struct claim *claim, uint32_t psn);
void claim_miss_peer(struct claim *claim, const struct iwcm_cause *cause);

/* Drops a UC QP's connection, or one on which nothing was said, so that the claim can start again.
 */
void claim_renew(struct claim *claim);

/* Closes gracefully, or flushes at once. */
void claim_close(struct claim *claim);
void claim_abort(struct claim *claim);

/* It also adds to the interests, so that no change falls between the two. */
struct conn_status claim_status(struct claim *claim, unsigned int interests);

#endif
